//! What a client tells the relay and its replay after each call: checksums, its absence, and its load.

use std::time::Duration;

use lockstep_proto::wire::ToRelay;
use lockstep_proto::{Game, Outcome};

use super::Match;
use super::stage::Stage;
use crate::context::Context;
use crate::pacing::Call;
use crate::replay::Source;

/// A player who is catching up votes only once a call on checksums older than this.
const OLD_CHECKSUM: Duration = Duration::from_secs(5);

impl<G: Game> Match<G> {
    /// Hands the new checksums to the vote, and them and the new frames to the replay.
    pub(super) fn report_checksums(&mut self, cx: &mut Context) {
        let (history, runner) = (self.history.get(), &mut self.runner);
        let source = Source { info: &self.info, history, origin: cx.session.origin.of(&self.info) };
        if let Some(recorder) = &mut cx.recorder {
            recorder.poll(cx.now, source);
        }
        let recent = history.complete() - self.info.rules.sim_rate_hz.frames_in(OLD_CHECKSUM);
        let last = self.confirmed - self.info.rules.checksum_interval_frames;
        while let Some(checkpoint) = runner.take_checkpoint_until(self.confirmed) {
            if let Some(recorder) = &mut cx.recorder {
                let state = runner.engine().state_at(checkpoint.frame);
                recorder.checkpoint(source, checkpoint, state);
            }
            self.checksums.handle_own(
                &mut cx.uplink,
                &mut cx.events,
                self.on_link.is_live() && (checkpoint.frame > recent || checkpoint.frame > last),
                runner,
                checkpoint,
            );
        }
    }

    /// A recording that was begun after the end is for the next match, and is left to it.
    pub(crate) fn finish_replay(&self, cx: &mut Context, outcome: Option<Outcome>) {
        if let Some(recorder) = cx.recorder.take_if(|_| !self.has_ended()) {
            let origin = cx.session.origin.of(&self.info);
            recorder.finish(Source { info: &self.info, history: self.history(), origin }, outcome);
        }
    }

    pub(super) fn report_presence(&mut self, cx: &mut Context, call: Call) {
        if call.behind_head == 0 && self.resync.is_idle() && !self.runner.is_halted() {
            self.presence.end_healing();
        }
        let (frame, clock) = (self.frame(), self.pace.clock());
        let is_absent = !self.presence.takes_part(frame, clock.head(), clock.rate());
        if is_absent && self.can_send() && !self.slots.is_empty() {
            self.presence.report(cx.now, &mut cx.uplink, frame);
        }
    }

    /// Returns whether a report was due, as one is once a second.
    pub(super) fn report_load(&mut self, cx: &mut Context, call: Call) -> bool {
        if self.stage != Stage::Playing
            || self.on_link.clock.is_none()
            || self.tempo.stop().is_some()
        {
            return false;
        }
        let is_blamed = self.peers.blames_local_cpu();
        let Some(report) = self.pace.end_call(cx.now, &mut cx.events, call, is_blamed) else {
            return false;
        };
        if self.on_link.is_live() && !self.slots.is_empty() {
            cx.uplink.queue(&ToRelay::Report { report });
        }
        true
    }
}
