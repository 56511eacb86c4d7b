//! A match's part in the life of its session: it follows the board, stops for pauses, and ends.

use std::time::Duration;

use lockstep_core::{Frame, SlotSet, Status, Time};
use lockstep_proto::limits::MAX_OUTCOME_BYTES;
use lockstep_proto::session::{Board, Speed, Stage as BoardStage};
use lockstep_proto::wire::{Rest, ToRelay};
use lockstep_proto::{Action, Denial, DenialReason, Game, Outcome, Refusal, RefusalReason};

use super::Match;
use crate::connection::Uplink;
use crate::context::Context;
use crate::session::Standing;
use crate::{Error, Event};

/// How a match has ended for this client.
#[derive(Debug, Clone)]
pub(super) struct End {
    frame: Frame,
    outcome: Option<Vec<u8>>,
    /// The outcome is this player's own, so the relay is to hear of it.
    is_claim: bool,
}

impl<G: Game> Match<G> {
    pub(crate) fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    pub(crate) fn standing(&self, cx: &Context) -> Standing {
        Standing {
            client: cx.request.client(),
            slot: self.slots.first(),
            is_ready: cx.request.is_ready(&cx.uplink)
                && !cx.session.origin.is_lacking_for(&self.info),
            is_in_step: self.is_in_step(),
            has_ended: self.has_ended(),
        }
    }

    pub(crate) fn countdown(&self, now: Time, uplink: &Uplink) -> Option<Duration> {
        let anchor = self.link.clock?;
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
            let detail =
                "a crash of the relay has lost the match, and its players are back in their lobby";
            return Err(cx.refused(Refusal::new(RefusalReason::MatchOver, detail)));
        }
        if board.pause.is_some() || !cx.session.is_current() {
            self.tempo.settle_request();
        }
        if self.tempo.is_paused() && board.pause.is_none() {
            self.pace.resume();
        }
        self.tempo.set_pause(board.pause.map(|pause| pause.frame));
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

    /// Takes what the game's first state depends on. The first board can change the first frame, so
    /// then every part is made anew.
    fn set_up(&mut self, cx: &mut Context, board: &Board) -> Result<(), Error> {
        let is_first = self.info.setup.is_none();
        board.describe(&mut self.info);
        cx.options.settings.clone_from(&board.settings);
        (cx.options.policy, cx.options.slot) = (Some(board.setup.policy), self.slots.first());
        if is_first {
            let link = std::mem::take(&mut self.link);
            *self = Self { link, ..Self::new(cx, self.info.clone(), self.slots)? };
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
                cx.request.set_unready(&mut cx.uplink);
            }
        }
        let is_starting = |board: &Board| board.stage == BoardStage::Starting;
        if (&board.seats, board.host, is_starting(board))
            != (&earlier.seats, earlier.host, is_starting(&earlier))
        {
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

    /// Ends the match if the game has confirmed its last state, and returns whether it has.
    pub(crate) fn notice_end(&mut self, cx: &mut Context, game: &G) -> Result<bool, Error> {
        let Some(end) = self.find_end(cx, game) else { return Ok(false) };
        let End { frame, outcome, .. } = end.clone();
        self.tempo.tell(Time::NEVER, frame, &mut cx.events);
        self.cancel_effects(cx);
        self.close_paths(cx);
        cx.outcome.clone_from(&outcome);
        cx.events.push(Event::MatchEnded { frame, outcome: outcome.clone() });
        if let Some(bytes) = outcome.as_ref().map(Vec::len).filter(|&it| it > MAX_OUTCOME_BYTES) {
            return Err(Error::OutcomeTooLarge { bytes, limit: MAX_OUTCOME_BYTES });
        }
        let agreed = if end.is_claim { self.slots } else { SlotSet::EMPTY };
        self.finish_replay(
            cx,
            outcome.map(|bytes| Outcome::new(frame, bytes, agreed, SlotSet::EMPTY)),
        );
        self.end = Some(end);
        self.report_outcome(cx);
        Ok(true)
    }

    fn find_end(&self, cx: &Context, game: &G) -> Option<End> {
        let (frame, history) = (self.frame(), self.history());
        let is_sound = self.resync.has_first_state() && !self.runner.is_halted();
        if self.has_ended() || !is_sound || self.confirmed < frame {
            return None;
        }
        // A game that has diverged may miss the end that most players have seen.
        let reported =
            cx.session.board().and_then(|it| it.outcome.as_ref()).filter(|it| it.0 <= frame);
        if let Some((frame, outcome)) = reported {
            return Some(End { frame: *frame, outcome: Some(outcome.clone()), is_claim: false });
        }
        let outcome = game.outcome();
        let has_run_out =
            self.stage.has_reached_stream() && history.is_over() && frame >= history.complete();
        let is_claim = outcome.is_some() && !self.slots.is_empty();
        (outcome.is_some() || has_run_out).then_some(End { frame, outcome, is_claim })
    }

    /// The frame on which the match has ended for this game.
    pub(super) fn end_frame(&self) -> Option<Frame> {
        self.end.as_ref().map(|end| end.frame)
    }

    /// The relay's history is another from the frame `lost` on. If the end was among those frames, and the
    /// others play on or have seen another, a client that waits for a rematch goes back into the match.
    /// Returns whether it does.
    pub(super) fn take_back_end(&mut self, cx: &mut Context, lost: Frame) -> bool {
        let Some(board) = cx.session.board().filter(|_| self.info.policy().rematch) else {
            return false;
        };
        let is_wrong = |end: &mut End| match &board.outcome {
            Some((frame, outcome)) => (*frame, Some(outcome)) != (end.frame, end.outcome.as_ref()),
            None => !board.stage.has_ended(),
        };
        let is_lost = self.end.take_if(|end| lost < end.frame && is_wrong(end)).is_some();
        if is_lost {
            cx.outcome = None;
            cx.session.forget_rematch();
        }
        is_lost
    }

    /// Whether the relay has yet to be told this player's outcome on the current link.
    pub(super) fn owes_outcome(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.is_claim) && !self.link.has_told_outcome
    }

    /// A relay that has restarted takes it only once the match runs again. An end that could be taken back
    /// is first compared with that relay's history.
    pub(crate) fn report_outcome(&mut self, cx: &mut Context) {
        let stands = !self.info.policy().rematch || self.link.is_live() || self.link.keeps_own_end;
        let is_heard = self.link.clock.is_some() && cx.uplink.is_alive(cx.now);
        let is_due = self.owes_outcome() && stands && is_heard;
        if let Some(End { frame, outcome: Some(outcome), .. }) =
            self.end.as_ref().filter(|_| is_due)
        {
            cx.uplink.tell(&ToRelay::Outcome { frame: *frame, outcome: Rest(outcome) });
            self.link.has_told_outcome = true;
        }
    }
}
