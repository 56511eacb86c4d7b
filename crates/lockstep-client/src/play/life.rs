//! A match's part in the life of its session: it follows the board, and stops for pauses.

use std::time::Duration;

use lockstep_core::{Frame, Status, Time};
use lockstep_proto::session::{Board, Speed};
use lockstep_proto::{Action, Denial, DenialReason, Game, Refusal, RefusalReason};

use super::Match;
use crate::connection::Uplink;
use crate::context::Context;
use crate::session::Standing;
use crate::{Error, Event, Roster};

impl<G: Game> Match<G> {
    pub(crate) fn standing(&self, cx: &Context) -> Standing {
        Standing {
            client: cx.admission.client(),
            slot: self.slots.first(),
            is_ready: cx.admission.is_ready(&cx.uplink)
                && !cx.session.origin.is_lacking_for(&self.info),
            is_in_step: self.is_in_step(),
            has_ended: self.has_ended(),
        }
    }

    pub(crate) fn countdown(&self, now: Time, uplink: &Uplink) -> Option<Duration> {
        let anchor = self.on_link.clock?;
        let remaining = anchor.at.since(uplink.estimate_relay_time(now)?);
        (self.pace.clock().is_at_start() && !remaining.is_zero()).then_some(remaining)
    }

    /// The newest state that no rollback can change, and its frame.
    pub(crate) fn confirmed_state(&mut self, game: &mut G) -> Option<(Frame, Vec<u8>)> {
        let is_sound = self.resync.has_first_state() && !self.runner.is_halted() && !self.is_blamed;
        (is_sound && self.resync.is_idle()).then(|| self.runner.confirmed_state(game))
    }

    /// Sends every stamp, and has the game stop where they end, which is where the relay will pause.
    pub(crate) fn prepare_to_pause(&mut self, uplink: &mut Uplink) -> Result<(), Denial> {
        let Some(frame) = self.inputs.next_frame().filter(|_| self.can_send() && !self.has_ended())
        else {
            return Err(Denial::new(
                Action::Pause,
                DenialReason::NotNow,
                "the player is not in play",
            ));
        };
        self.send_inputs(uplink, 0);
        self.tempo.note_request(frame);
        Ok(())
    }

    pub(super) fn handle_board(&mut self, cx: &mut Context, sealed: &[u8]) -> Result<(), Error> {
        let board = Board::unpack(sealed).map_err(Error::protocol)?;
        if !self.has_started() {
            self.set_up(cx, &board)?;
        } else if self.info.setup.as_ref() != Some(&board.setup) {
            self.forget_start(cx)?;
            self.set_up(cx, &board)?;
        }
        // Another player's pause answers nothing: it may have ended by the time that the request arrives.
        let is_granted = board.pause.is_some_and(|pause| self.slots.contains(pause.by));
        if is_granted || !cx.session.is_current() {
            self.tempo.settle_request();
        }
        let has_resumed = self.tempo.follow(board.pause.map(|pause| pause.frame));
        if has_resumed {
            self.pace.resume();
        }
        self.pace.set_speed(board.speed.percent);
        let seat = self.slots.first().and_then(|slot| board.seat_at(slot));
        self.plays_from = seat.and_then(|seat| seat.plays_from);

        let earlier = cx.session.replace_board(cx.now, board.clone(), sealed);
        for seat in earlier.iter().flat_map(|it| &it.seats) {
            if board.seats.iter().all(|it| it.id != seat.id) {
                self.paths.forget(seat.slots);
            }
        }
        self.report_changes(cx, &board, earlier);
        Ok(())
    }

    /// The start that the client has heard of was lost. Only a spectator who has had no frame can wait for another.
    fn forget_start(&mut self, cx: &mut Context) -> Result<(), Error> {
        let has_had_frames =
            self.history().complete().max(self.confirmed) > self.info.first_frame();
        if !self.slots.is_empty() || has_had_frames {
            let detail =
                "a crash of the relay has lost the match, and its players are back in their lobby";
            return Err(cx.refused(Refusal::new(RefusalReason::MatchOver, detail)));
        }
        self.info.setup = None;
        cx.events.push(Event::Joined { slot: None });
        Ok(())
    }

    /// Takes what the game's first state depends on. The first board can change the first frame, so
    /// then every part is made anew.
    fn set_up(&mut self, cx: &mut Context, board: &Board) -> Result<(), Error> {
        let is_first = self.info.setup.is_none();
        board.describe(&mut self.info);
        cx.options.settings.clone_from(&board.settings);
        cx.options.save.take_if(|_| !self.info.starts_from_save());
        (cx.options.policy, cx.options.slot) = (Some(board.setup.policy), self.slots.first());
        if is_first {
            let on_link = std::mem::take(&mut self.on_link);
            *self = Self { on_link, ..Self::new(cx, self.info.clone(), self.slots)? };
        }
        if board.stage.has_started() {
            self.peers.start_without(&self.info);
        }
        Ok(())
    }

    fn report_changes(&mut self, cx: &mut Context, board: &Board, earlier: Option<Board>) {
        // A member who has just come is told of the pause and the speed, but not of old kicks.
        let speed = Speed::NORMAL;
        let earlier = earlier.unwrap_or_else(|| Board {
            pause: None,
            speed,
            host: None,
            seats: Vec::new(),
            ..board.clone()
        });
        if (board.edition, &board.settings) != (earlier.edition, &earlier.settings) {
            cx.events.push(Event::SettingsChanged);
            // The host has chosen them, and may have said to start since.
            let is_host = self.slots.first().is_some_and(|slot| board.is_host(slot));
            if cx.options.wait_for_ready && !is_host {
                cx.admission.set_unready(&mut cx.uplink);
            }
        }
        let players = self.players();
        if Roster::of(board, &players) != Roster::of(&earlier, &players) {
            cx.events.push(Event::RosterChanged);
        }
        for marker in board.markers_since(&earlier) {
            if !self.has_ended() {
                cx.record(&marker);
            }
            self.tempo.note(cx.now, marker);
        }
    }

    /// Whether the local players send input: not while a newcomer waits for its first frame, and not
    /// once the relay has closed their slots.
    pub(super) fn has_slots_in_play(&self) -> bool {
        let Some(track) = self.slots.first().map(|slot| self.history().track(slot)) else {
            return false;
        };
        let has_entered =
            self.info.setup.is_none() || self.plays_from.is_some_and(|from| track.end() >= from);
        has_entered && track.last().status() != Status::Gone
    }

    /// The frame that the game must not run: a pause's, or the one after the match's last.
    pub(super) fn stop(&self, cx: &Context) -> Frame {
        let history = self.history();
        let reported =
            cx.session.board().and_then(|it| it.outcome.as_ref()).map(|(frame, _)| *frame);
        let stops = [self.tempo.stop(), reported, history.is_over().then(|| history.complete())];
        stops.into_iter().flatten().min().unwrap_or(Frame::MAX)
    }
}
