//! Brings a client back into its match: takes snapshots and history, joins the live stream, and starts
//! over when the game's state no longer belongs to the match.

use lockstep_core::Frame;
use lockstep_proto::Game;
use lockstep_proto::history::History;
use lockstep_proto::wire::{Need, ToRelay};

use super::Match;
use super::stage::Stage;
use crate::connection::{Arrival, Uplink};
use crate::context::Context;
use crate::history::{Conflict, LocalHistory};
use crate::sync::send_offer;
use crate::{Error, Event};

impl<G: Game> Match<G> {
    pub(crate) fn resync(&mut self, cx: &mut Context) {
        let (has_snapshots, is_player) =
            (self.info.rules.snapshot_late_join, !self.slots.is_empty());
        let has_begun = self.resync.begin(cx.now, &mut self.on_link, has_snapshots && is_player);
        self.is_blamed = false;
        if has_begun && self.stage == Stage::Playing {
            let clock = self.pace.clock();
            self.presence.begin_healing(self.frame(), clock.head(), clock.rate());
        }
        // A spectator has no input to keep up, so it can get its snapshot as a newcomer does.
        if has_begun && has_snapshots && !is_player && self.stage.has_reached_stream() {
            self.start_over(cx);
        }
    }

    /// Starts a resync if one is called for, and the game has not opted out.
    pub(crate) fn resync_if_needed(&mut self, cx: &mut Context) {
        let is_needed = (self.is_blamed || self.runner.is_halted()) && !self.has_ended();
        if cx.options.auto_resync && is_needed && self.resync.is_idle() {
            self.resync(cx);
        }
    }

    /// Makes the offer that a relay which takes the match over would ask for, and saves it a round trip.
    pub(crate) fn offer_unasked(&mut self, uplink: &mut Uplink) {
        send_offer(uplink, self.has_started(), self.history.get(), self.pace.directives());
        if self.has_started() {
            self.inputs.set_link_pace(uplink, &self.on_link, self.pace.clock().rate());
        }
    }

    pub(super) fn handle_arrival(&mut self, cx: &mut Context, arrival: Arrival) {
        // The others have agreed on a state after this game's end, so that end was not the match's.
        if let (Arrival::Snapshot(checkpoint, _), Some(end)) = (&arrival, self.end_frame())
            && end < checkpoint.frame
            && self.take_back_end(cx, end - 1)
        {
            return self.handle_conflict(cx, Conflict(end - 1));
        }
        let (uplink, history, runner) = (&mut cx.uplink, &mut self.history, &mut self.runner);
        match arrival {
            Arrival::Origin(state) => cx.session.origin.keep(state.into()),
            // It was on its way in the session's last match.
            Arrival::Snapshot(..) if self.info.setup.is_some() && !self.stage.has_started() => {}
            Arrival::Snapshot(checkpoint, state) => {
                self.resync.take_snapshot(
                    uplink,
                    &self.on_link,
                    history,
                    runner,
                    checkpoint,
                    state,
                );
            }
            Arrival::History(_) if self.on_link.is_live() => {}
            Arrival::History(part) => {
                if let Err(conflict) = history.catch_up(uplink, part) {
                    self.handle_conflict(cx, conflict);
                }
            }
            Arrival::TheirState(evidence) => {
                self.desyncs.take_evidence(evidence);
                self.report_desyncs(cx);
            }
        }
    }

    /// Takes the excerpt from which the relay's stream carries on.
    pub(super) fn join_stream(&mut self, cx: &mut Context, excerpt: &[u8]) -> Result<(), Error> {
        let part =
            History::from_excerpt(self.info.rules.players(), excerpt).map_err(Error::protocol)?;
        let complete = part.complete();
        if let Err(conflict) = self.history.join_stream(&mut self.on_link, part) {
            self.handle_conflict(cx, conflict);
        } else if self.stage.has_reached_stream() {
            let adopted = self.resync.adopted();
            self.checksums.vote_again(&mut cx.uplink, &mut self.on_link, &self.runner, adopted);
        } else {
            self.stage.reach_stream();
            self.pace.enter_at(complete);
        }
        Ok(())
    }

    /// A player who has had no checksum since its snapshot, as in a pause, votes for that. Otherwise the relay would
    /// know of nobody to ask for a state once the donor has gone.
    pub(super) fn vote_for_snapshot(&mut self, cx: &mut Context) {
        let (link, Some(checkpoint)) = (&mut self.on_link, self.resync.adopted()) else { return };
        let is_new = link.voted_snapshot != Some(checkpoint.frame)
            && self.checksums.last().is_none_or(|last| last.frame < checkpoint.frame);
        // The news of a new state voids the seat's earlier votes, so it goes first.
        if is_new
            && link.healed_mark.is_some()
            && !self.slots.is_empty()
            && !self.runner.is_halted()
        {
            link.voted_snapshot = Some(checkpoint.frame);
            cx.uplink.queue(&ToRelay::Checksum { checkpoint });
        }
    }

    fn handle_conflict(&mut self, cx: &mut Context, Conflict(frame): Conflict) {
        if self.has_ended() && !self.take_back_end(cx, frame) {
            self.on_link.keeps_own_end = true;
            return;
        }
        cx.events.push(Event::ResyncRequired { frame });
        self.peers.take_back(frame);
        self.start_over(cx);
    }

    /// Halts the game, discards the history, and asks for the match as a newcomer would.
    pub(super) fn start_over(&mut self, cx: &mut Context) {
        self.runner.halt();
        self.stage.discard_history();
        (self.history, self.on_link.incoming) = (LocalHistory::new(&self.info), None);
        self.inputs.withdraw();
        self.presence.end_healing();
        self.resync.forget_history();
        if let Some(recorder) = &mut cx.recorder {
            recorder.cut();
        }
        cx.uplink.tell(&ToRelay::Follow { from: Frame::ZERO, need: Need::Quickest });
    }
}
