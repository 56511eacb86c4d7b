//! Keeps a call's rollbacks within the game's time budget.
//!
//! A game that cannot afford them *trails* the head by some frames. Its own input is still stamped at
//! the head, so the others notice nothing. For its player each such frame is one of input delay, and
//! makes every rollback one frame shallower.

use std::time::Duration;

use lockstep_core::{Damper, MedianFilter, Rate, Time};
use lockstep_proto::Work;

use super::call_limit::frames_per_call;
use super::{Costs, FrameClock, SaveInterval};

/// It is well short of the lag at which a game no longer counts as live.
const MAX_TRAIL: Duration = Duration::from_millis(250);
/// Each step holds or skips a frame, so steps come no closer than this.
const STEP_INTERVAL: Duration = Duration::from_millis(50);
/// Guesses cost nothing while they are right, so the trail grows only this long after a rollback.
const ROLLBACK_MEMORY: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct Trail {
    frames: u32,
    next_step: Time,
    wanted: u32,
    damper: Damper,
    /// How far the head has lately been past the known inputs, as the time that those frames last.
    depths: MedianFilter,
    /// The engine's count of rollbacks, and until when the last one counts.
    rollbacks: (u64, Time),
}

impl Default for Trail {
    fn default() -> Self {
        Self {
            frames: 0,
            next_step: Time::ZERO,
            wanted: 0,
            damper: Damper::new(0),
            depths: MedianFilter::default(),
            rollbacks: (0, Time::ZERO),
        }
    }
}

/// How much a game is guessing, and at what price.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Guessing<'a> {
    /// How far the head is past the known inputs.
    pub(crate) depth_frames: u32,
    /// The engine's count of rollbacks.
    pub(crate) rollbacks: u64,
    pub(crate) costs: &'a Costs,
    pub(crate) saving: &'a SaveInterval,
}

impl Trail {
    /// At a lower `rate`, fewer frames make the longest trail.
    pub(super) fn frames(&self, rate: Rate) -> u32 {
        self.frames.min(rate.frames_in(MAX_TRAIL))
    }

    /// Moves the trail toward what is wanted, before a call runs its frames.
    pub(super) fn step(&mut self, now: Time) {
        if self.wanted != self.frames && now >= self.next_step {
            self.frames = if self.wanted > self.frames { self.frames + 1 } else { self.frames - 1 };
            self.next_step = now + STEP_INTERVAL;
        }
    }

    /// Fits the trail to `budget`, after a call that has moved the head.
    pub(super) fn update(
        &mut self,
        now: Time,
        budget: Option<Duration>,
        clock: &FrameClock,
        guessing: Guessing<'_>,
    ) {
        let needed = budget.map_or(0, |budget| self.needed(now, budget, clock, guessing));
        self.wanted = self.damper.update(now, needed);
    }

    fn needed(
        &mut self,
        now: Time,
        budget: Duration,
        clock: &FrameClock,
        Guessing { depth_frames, rollbacks, costs, saving }: Guessing<'_>,
    ) -> u32 {
        let rate = clock.rate();
        self.depths.push(rate.duration_of(depth_frames));
        let depth = rate.frames_in(self.depths.high().unwrap_or_default() + rate.period() / 2);
        if rollbacks > self.rollbacks.0 {
            self.rollbacks = (rollbacks, now + ROLLBACK_MEMORY);
        }

        let new_frames = frames_per_call(clock);
        let saves = new_frames.div_ceil(saving.frames());
        let spare = budget
            .saturating_sub(costs.of(Work::Frame) * new_frames + costs.of(Work::Save) * saves);
        let affordable =
            (1..=depth).take_while(|&it| saving.rollback_cost(costs, it) <= spare).count();
        let needed = (depth - affordable as u32).min(rate.frames_in(MAX_TRAIL));
        if now < self.rollbacks.1 { needed } else { needed.min(self.frames) }
    }
}
