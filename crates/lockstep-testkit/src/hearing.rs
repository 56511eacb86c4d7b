//! What one peer was told of its game's effects. Whatever shows in the reports alone is judged as they
//! come; `check/effects.rs` compares them with the match.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use lockstep_client::{
    Checksum, Client, EffectId, EffectReport, EffectStage, Event, Frame, Game, Pass, Phase,
};
use lockstep_proto::Note;

/// A game that is further behind than this catches up in silence.
const MAX_LAG: Duration = Duration::from_millis(500);
/// Each rollback may move an effect on a little. It is settled long before the game has confirmed this much
/// more of the match.
const MAX_DOUBT: Duration = Duration::from_secs(10);
/// An effect that a rollback moves by no more than either of these is still the same one.
const MAX_SHIFT: Duration = Duration::from_millis(100);
const MAX_SHIFT_FRAMES: u32 = 3;

/// Something that happened in a call, for finding an effect that was played twice.
#[derive(Debug)]
enum Change {
    /// The frames from this one on were undone.
    Undone(Frame),
    Predicted(Frame, Checksum),
}

#[derive(Debug, Default)]
pub(crate) struct Hearing {
    /// The effects that were reported as confirmed.
    pub(crate) confirmed: Vec<Note>,
    /// The frames whose effects the client was free to leave out.
    silent: Vec<Range<Frame>>,
    /// The first report that broke a rule: its frame, and what was wrong.
    pub(crate) fault: Option<(Frame, &'static str)>,
    /// The predicted effects that have had no second report, each with its frame.
    open: BTreeMap<EffectId, Frame>,
    newest_id: Option<EffectId>,
    /// In order, for as long as they can bear on an open effect.
    changes: Vec<Change>,
    /// The furthest frame that has been confirmed.
    pub(crate) settled_until: Frame,
    /// The game's frame and the live one, after the last call.
    frame: Frame,
    live_frame: Option<Frame>,
    max_lag_frames: Option<u32>,
}

impl Hearing {
    /// Whether the effects of `frame` had to be reported.
    pub(crate) fn was_audible(&self, frame: Frame) -> bool {
        !self.silent.iter().any(|frames| frames.contains(&frame))
    }

    pub(crate) fn note_pass(&mut self, pass: Pass) {
        if pass.frame < self.frame {
            self.changes.push(Change::Undone(pass.frame));
        }
    }

    pub(crate) fn note_event(&mut self, event: &Event) {
        if let Event::ResumedFromSnapshot { .. } | Event::ResumedFromStart = event {
            self.changes.push(Change::Undone(Frame::ZERO));
        }
        match *event {
            Event::ResumedFromSnapshot { frame, .. } => {
                self.allow_silence(Frame::ZERO..frame);
                self.frame = frame;
            }
            Event::ResumedFromStart => self.frame = Frame::ZERO,
            _ => {}
        }
    }

    /// Takes the reports of a call, after its events.
    pub(crate) fn note_call<G: Game>(
        &mut self,
        client: &Client<G>,
        reports: &[EffectReport<Note>],
    ) {
        let Some(info) = client.match_info() else { return };
        let (live_frame, rate) = client.live_frame().unzip();
        // The rate may have changed in the call, before or after its first frames ran.
        let lag_now = rate.unwrap_or(info.rules.sim_rate_hz).frames_covering(MAX_LAG);
        let lag_before = self.max_lag_frames.replace(lag_now).unwrap_or(lag_now);
        let unheard = self.frame.max(self.settled_until).max(info.first_frame());
        match live_frame {
            Some(live) if live.since(unheard) <= lag_now.min(lag_before) => {}
            Some(live) => self.allow_silence(self.settled_until..live),
            None => {
                let live = self.live_frame.unwrap_or_default().max(client.received_frame());
                self.allow_silence(self.settled_until..live);
            }
        }

        let oldest_live = self.live_frame.min(live_frame).unwrap_or_default()
            - lag_now.max(lag_before)
            - if reports.is_empty() { 0 } else { client.monitor().max_prediction_frames };
        if client.frame() < self.frame {
            self.changes.push(Change::Undone(client.frame()));
        }
        let has_ended = matches!(client.phase(), Phase::Ended | Phase::Over);
        let is_out = has_ended || client.phase() == Phase::Leaving;
        let shift = info.rules.sim_rate_hz.frames_in(MAX_SHIFT).max(MAX_SHIFT_FRAMES);
        for report in reports {
            if report.stage == EffectStage::Cancelled
                && !is_out
                && self.was_replaced(&report.effect, shift)
            {
                self.fault
                    .get_or_insert((report.frame, "only moved, and was reported as a new one"));
            }
            self.judge(report, client.confirmed_frame(), oldest_live);
        }
        self.settled_until = self.settled_until.max(client.confirmed_frame());
        (self.frame, self.live_frame) = (client.frame(), live_frame);

        let doubt = info.rules.sim_rate_hz.frames_in(MAX_DOUBT);
        if self.open.is_empty() {
            self.changes.clear();
        }
        self.demand_verdicts(if has_ended { Frame::MAX } else { client.confirmed_frame() - doubt });
    }

    /// The peer has gone on to another match. Takes those of `reports` that are for this one, and returns the rest.
    pub(crate) fn take_last<'a>(
        &mut self,
        confirmed: Frame,
        mut reports: &'a [EffectReport<Note>],
    ) -> &'a [EffectReport<Note>] {
        while let [report, rest @ ..] = reports
            && self.open.contains_key(&report.id)
        {
            self.judge(report, confirmed, Frame::ZERO);
            reports = rest;
        }
        self.demand_verdicts(Frame::MAX);
        reports
    }

    /// Every effect that was predicted before `frame` must have been confirmed or cancelled.
    fn demand_verdicts(&mut self, frame: Frame) {
        if let Some(&oldest) = self.open.values().next().filter(|&&it| it < frame) {
            self.fault
                .get_or_insert((oldest, "was predicted, and neither confirmed nor cancelled"));
        }
    }

    /// Whether an effect like `cancelled` was predicted on a frame nearby, after its own was last undone.
    fn was_replaced(&self, cancelled: &Note, shift: u32) -> bool {
        let latest = self.changes.iter().rev();
        let mut since =
            latest.take_while(|it| !matches!(it, Change::Undone(from) if *from <= cancelled.frame));
        since.any(|it| {
            matches!(*it, Change::Predicted(frame, key) if key == cancelled.key && frame.0.abs_diff(cancelled.frame.0) <= shift)
        })
    }

    fn judge(&mut self, report: &EffectReport<Note>, confirmed: Frame, oldest_live: Frame) {
        if let Err(fault) = self.take(report, confirmed, oldest_live) {
            self.fault.get_or_insert((report.frame, fault));
        }
    }

    fn take(
        &mut self,
        report: &EffectReport<Note>,
        confirmed: Frame,
        oldest_live: Frame,
    ) -> Result<(), &'static str> {
        let EffectReport { id, stage, is_new, frame, ref effect, .. } = *report;
        let is_first = self.newest_id < Some(id);
        self.newest_id = self.newest_id.max(Some(id));
        if is_new != is_first || (!is_new && self.open.remove(&id).is_none()) {
            return Err("was reported once too often");
        }
        match stage {
            EffectStage::Predicted if !is_new || effect.waits => {
                Err("should not have been predicted")
            }
            EffectStage::Predicted if frame < oldest_live => Err("was reported while catching up"),
            EffectStage::Predicted | EffectStage::Confirmed if frame < self.settled_until => {
                Err("was reported after its frame had been confirmed")
            }
            EffectStage::Predicted => {
                self.open.insert(id, frame);
                self.changes.push(Change::Predicted(frame, effect.key));
                Ok(())
            }
            EffectStage::Confirmed if frame >= confirmed => Err("was confirmed before its frame"),
            EffectStage::Confirmed if is_new && !effect.waits => Err("was not predicted first"),
            EffectStage::Confirmed => {
                self.confirmed.push(effect.clone());
                Ok(())
            }
            _ if is_new => Err("was cancelled without having been predicted"),
            _ => Ok(()),
        }
    }

    fn allow_silence(&mut self, frames: Range<Frame>) {
        let frames = frames.start.max(self.settled_until)..frames.end;
        match self.silent.last_mut() {
            Some(last) if (last.start..=last.end).contains(&frames.start) => {
                last.end = last.end.max(frames.end)
            }
            _ => self.silent.push(frames),
        }
    }
}
