//! Keeps the players in step, in one of two ways, and tells them how each of them is doing.

mod delay_advice;
mod health;
mod rate_limit;
mod run_ahead;
mod shared_clock;

use std::time::Duration;

pub(super) use health::Health;
use lockstep_core::{Anchor, Frame, Slot, Time};
use lockstep_proto::history::History;
use lockstep_proto::{DirectiveLog, Pacing, Rules};
use run_ahead::RunAhead;
use shared_clock::SharedClock;

use super::seats::{Player, Roster};
use crate::config::SessionConfig;
use crate::outbox::Outbox;

/// The players' clocks may run this much faster than the relay's, as one part in so many.
const DRIFT_DIVISOR: u32 = 20;

/// The relay's side of a match's [`Pacing`].
#[derive(Debug)]
pub(super) enum Pace {
    SharedClock(SharedClock),
    RunAhead(RunAhead),
}

impl Pace {
    /// The pace of a match that goes on from `start`, with the `directives` given so far.
    pub(super) fn new(
        config: &SessionConfig,
        rules: &Rules,
        start: Anchor,
        directives: &DirectiveLog,
    ) -> Self {
        match rules.pacing {
            Pacing::RunAhead => Self::RunAhead(RunAhead::new(rules, start, directives)),
            _ => Self::SharedClock(SharedClock::new(config, rules, start)),
        }
    }

    /// When frames are due. Under run-ahead it only says when the match started.
    pub(super) fn clock(&self) -> Anchor {
        match self {
            Self::SharedClock(pace) => pace.anchor(),
            Self::RunAhead(pace) => pace.start(),
        }
    }

    /// The first frame that no player may stamp yet.
    pub(super) fn stamp_limit(&self, now: Time, rules: &Rules, history: &History) -> Frame {
        let clock = self.clock();
        let elapsed = rules.sim_rate_hz.frames_in(now.since(clock.at));
        let by_time = clock.frame + elapsed + elapsed / DRIFT_DIVISOR + rules.max_frames_ahead;
        by_time.min(history.complete()) + rules.max_frames_ahead
    }

    /// The seat for whose machine the match runs below the session's rate.
    pub(super) fn slowed_by(&self) -> Option<Slot> {
        match self {
            Self::SharedClock(_) => None,
            Self::RunAhead(pace) => pace.slowed_by(),
        }
    }

    /// A player's inputs up to `end` have arrived.
    pub(super) fn note_inputs(&mut self, now: Time, player: &Player, end: Frame) {
        if let Self::SharedClock(pace) = self {
            pace.note_inputs(now, player, end);
        }
    }

    /// Something has been published that may end a stall. Call this before that is sent.
    pub(super) fn note_progress(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        history: &History,
    ) {
        if let Self::SharedClock(pace) = self {
            pace.move_if_stalled(now, out, roster, history);
        }
    }

    /// Fits the delays to the links. Returns how long the relay may hold inputs, if it decides that.
    pub(super) fn tune(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        rules: &Rules,
        roster: &Roster,
        history: &History,
        directives: &mut DirectiveLog,
    ) -> Option<Duration> {
        match self {
            Self::SharedClock(pace) => {
                pace.advise(now, out, rules, roster, history);
                None
            }
            Self::RunAhead(pace) => pace.govern(now, out, rules, roster, history, directives),
        }
    }
}
