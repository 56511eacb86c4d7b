//! Chooses the input delay: how many frames lie between reading an input and running it.
//!
//! It starts from the session's delay, the game's own, or the run-ahead. The relay's advice can raise
//! that, a game that calls seldom adds to it, and the rules cap it.

use std::time::Duration;

use lockstep_core::{AdaptiveDelay, Frame, Rate};
use lockstep_proto::{Pacing, Rules};

use crate::Options;
use crate::connection::LinkState;

/// Under rollback, the others' prediction covers a game that calls this many frames apart.
const PREDICTED_GAP_FRAMES: u32 = 4;
/// Under run-ahead, the run-ahead covers a game that calls this many frames apart.
const MEASURED_GAP_FRAMES: u32 = 3;

#[derive(Debug)]
pub(crate) struct InputDelay {
    base: Base,
    rate: Rate,
    /// The usual time between the game's calls.
    call_gap: Duration,
    max_frames: u32,
}

#[derive(Debug)]
enum Base {
    /// The session's delay, or one that the game has set.
    Fixed(u32),
    /// It follows this client's round trip.
    Adaptive { frames: u32, control: AdaptiveDelay },
    RunAhead {
        frames: u32,
        /// The relay's advice takes the place of the run-ahead, even if it is lower.
        is_per_player: bool,
    },
}

impl InputDelay {
    pub(super) fn new(rules: &Rules, options: &Options) -> Self {
        let (frames, rate) = (rules.first_delay_frames(), rules.sim_rate_hz);
        let base = match (rules.pacing, options.input_delay_frames, options.adaptive_input_delay) {
            (Pacing::RunAhead, ..) => {
                Base::RunAhead { frames, is_per_player: rules.per_player_delay }
            }
            (_, Some(chosen), _) => Base::Fixed(chosen),
            (_, None, Some(adaptive)) => {
                Base::Adaptive { frames, control: AdaptiveDelay::new(adaptive, rate, frames) }
            }
            (_, None, None) => Base::Fixed(frames),
        };
        Self { base, rate, call_gap: Duration::ZERO, max_frames: rules.max_delay_frames() }
    }

    /// The delay in force on `link`.
    pub(crate) fn frames(&self, link: &LinkState) -> u32 {
        let advised = link.advised_delay_frames;
        let for_link = match self.base {
            Base::RunAhead { is_per_player: true, .. } if advised > 0 => advised,
            Base::Fixed(frames) | Base::Adaptive { frames, .. } | Base::RunAhead { frames, .. } => {
                frames.max(advised)
            }
        };
        for_link.saturating_add(self.frames_for_call_gap()).min(self.max_frames)
    }

    /// The pacing allows for a game that calls often. One that does not adds the rest of its wait
    /// itself, so that it does not hold the others up.
    fn frames_for_call_gap(&self) -> u32 {
        let beyond = |allowed| self.call_gap.saturating_sub(allowed);
        self.rate.frames_in(match self.base {
            // The round trip that the relay measures includes a short wait, but little of a long one.
            Base::RunAhead { .. } => beyond(self.rate.period() / 2)
                .min(beyond(self.rate.duration_of(MEASURED_GAP_FRAMES)) * 2),
            _ => beyond(self.rate.duration_of(PREDICTED_GAP_FRAMES)),
        })
    }

    /// The session's run-ahead, under that pacing.
    pub(crate) fn run_ahead_frames(&self) -> Option<u32> {
        if let Base::RunAhead { frames, .. } = self.base { Some(frames) } else { None }
    }

    /// Takes the game's own choice, which counts only under rollback pacing.
    pub(crate) fn set_fixed(&mut self, frames: u32) {
        if !matches!(self.base, Base::RunAhead { .. }) {
            self.base = Base::Fixed(frames);
        }
    }

    pub(super) fn set_run_ahead(&mut self, new_frames: u32) {
        if let Base::RunAhead { frames, .. } = &mut self.base {
            *frames = new_frames;
        }
    }

    pub(super) fn set_rate(&mut self, rate: Rate) {
        self.rate = rate;
    }

    /// Takes what a call shows: how long an input takes to another player, and the usual time between calls.
    pub(super) fn observe(
        &mut self,
        head: Frame,
        trip: impl FnOnce() -> Option<Duration>,
        call_gap: Duration,
    ) {
        self.call_gap = call_gap;
        if let Base::Adaptive { frames, control } = &mut self.base
            && let Some(trip) = trip()
        {
            *frames = control.update(head, trip);
        }
    }
}
