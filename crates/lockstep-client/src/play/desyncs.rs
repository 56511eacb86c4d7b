//! A match's part in a desync: it keeps the states, runs frames again for the relay, and makes the report.

use lockstep_core::{Frame, SlotSet};
use lockstep_proto::history::History;
use lockstep_proto::limits::MAX_TRACE_FRAMES;
use lockstep_proto::wire::{List, ToRelay};
use lockstep_proto::{Game, Hooks, Rollback};

use super::Match;
use crate::context::Context;
use crate::pacing::Meter;
use crate::replay::clip;
use crate::sync::{Answer, Lead, Loan, Stash};
use crate::{Checksum, Event, Options, Transport};

impl<G: Game> Match<G> {
    pub(super) fn handle_desync(&mut self, cx: &mut Context, frame: Frame, blamed: SlotSet) {
        // On a new link, the relay repeats a desync whose cure it has not heard of.
        let is_cured = !self.resync.is_idle() || self.resync.is_news_to_relay(&self.on_link);
        self.is_blamed |= !(blamed & self.slots).is_empty() && !is_cured;
        self.checksums.retract_agreed();
        let is_still_split = blamed.is_empty() && self.desyncs.was_undecided();
        if !self.desyncs.announce(&mut cx.events, frame, blamed) || self.slots.is_empty() {
            return;
        }
        if is_still_split && self.checksums.is_first_vote(frame) {
            cx.events.push(Event::ResyncFailed);
        }
        let state = self.runner.engine().state_at(frame).filter(|_| !self.desyncs.has_case(frame));
        if let Some(state) = state.map(Vec::from) {
            let lead = self.lead_to(&cx.options, frame);
            self.desyncs.open_case(frame, state, lead);
        }
    }

    pub(super) fn send_trace(&mut self, cx: &mut Context, frame: Frame) {
        if !self.desyncs.promise_trace(frame) {
            tell_trace(cx, frame, Vec::new());
        }
    }

    /// Uploads the state at `frame`, now or once it has been made again; or declines.
    pub(super) fn send_state(&mut self, cx: &mut Context, frame: Frame) {
        self.desyncs.forget_promised_state();
        // After a resync there may be two states at the frame of a desync. The relay wants the one that
        // the client has last voted for.
        let adopted =
            self.resync.state_at(frame).filter(|_| self.on_link.voted_snapshot == Some(frame));
        let state =
            adopted.or(self.desyncs.state_at(frame)).or(self.runner.engine().state_at(frame));
        if state.is_some() {
            self.on_link.upload.send_state(&mut cx.uplink, &self.info.rules, frame, state);
        } else if !self.desyncs.promise_state(frame) {
            cx.uplink.tell(&ToRelay::Decline);
        }
    }

    /// Spends some of a call on running the frames of a desync again, if any are wanted.
    pub(super) fn investigate(
        &mut self,
        cx: &mut Context,
        game: &mut G,
        transport: &dyn Transport,
    ) {
        if !self.desyncs.has_work() {
            return;
        }
        let meter = Meter::new(transport, &mut self.costs);
        let hooks = Hooks { stopwatch: Some(&meter), notes: None };
        match self.desyncs.work(&mut Loan { game, hooks, transport }) {
            Some(Answer::Trace(frame, trace)) if self.on_link.is_welcome => {
                tell_trace(cx, frame, trace)
            }
            Some(Answer::State(frame, state)) => {
                self.on_link.upload.send_state(&mut cx.uplink, &self.info.rules, frame, state);
            }
            _ => {}
        }
        self.report_desyncs(cx);
    }

    pub(super) fn report_desyncs(&mut self, cx: &mut Context) {
        self.desyncs.report(&mut cx.events, |lead, end| {
            clip(&self.info, &cx.options.game_version, &lead.state, &lead.history, lead.frame..end)
        });
    }

    /// The state at the checksum before `end`, and the inputs between the two.
    fn lead_to(&mut self, options: &Options, end: Frame) -> Option<Lead<G>> {
        let (rules, history) = (&self.info.rules, self.history.get());
        let frame = (end - rules.checksum_interval_frames).max(self.info.first_frame());
        let is_held = history.start() <= frame && end <= history.complete();
        if !is_held || end.since(frame) > MAX_TRACE_FRAMES {
            return None;
        }
        let state = self.runner.engine().state_at(frame).or(self.resync.state_at(frame))?.to_vec();
        let history = History::from_excerpt(rules.players(), &history.excerpt(frame, end)).ok()?;
        // Such a game is read from bytes in the ordinary course of a match, so that does it no harm.
        let is_read = rules.snapshot_late_join || G::Rollback::AS_BYTES.is_some();
        let start = match self.runner.engine_mut().take_copy(frame) {
            Some(copy) => Some(Stash::Copy(copy)),
            None => options.trace_desyncs.unwrap_or(is_read).then(|| Stash::Bytes(state.clone())),
        };
        Some(Lead { frame, state, start, history })
    }
}

fn tell_trace(cx: &mut Context, frame: Frame, trace: Vec<Checksum>) {
    cx.uplink.tell(&ToRelay::Trace { frame, checksums: List::new(trace, &mut Vec::new()) });
}
