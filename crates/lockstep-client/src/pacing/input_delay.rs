//! Chooses the input delay: how many frames lie between reading an input and running it.
//!
//! It starts from the session's delay, the game's own, or the run-ahead. The relay's advice can raise
//! that, a game that calls seldom adds to it, and the rules cap it.

use std::time::Duration;

use lockstep_core::{AdaptiveDelay, Frame, MedianFilter, Rate};
use lockstep_proto::{Pacing, Rules};

use crate::Options;
use crate::connection::LinkState;

/// A longer gap between calls is a freeze or a loading screen, which no delay could cover.
const MAX_CALL_GAP: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct InputDelay {
    base: Base,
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
        rate: Rate,
        /// The relay's advice takes the place of the run-ahead, even if it is lower.
        is_per_player: bool,
        call_gaps: MedianFilter,
    },
}

impl InputDelay {
    pub(super) fn new(rules: &Rules, options: &Options) -> Self {
        let (frames, rate) = (rules.first_delay_frames(), rules.sim_rate_hz);
        let base = match (rules.pacing, options.input_delay_frames, options.adaptive_input_delay) {
            (Pacing::RunAhead, ..) => {
                let (is_per_player, call_gaps) = (rules.per_player_delay, MedianFilter::default());
                Base::RunAhead { frames, rate, is_per_player, call_gaps }
            }
            (_, Some(chosen), _) => Base::Fixed(chosen),
            (_, None, Some(adaptive)) => {
                Base::Adaptive { frames, control: AdaptiveDelay::new(adaptive, rate, frames) }
            }
            (_, None, None) => Base::Fixed(frames),
        };
        Self { base, max_frames: rules.max_delay_frames() }
    }

    /// The delay in force on `link`.
    pub(crate) fn frames(&self, link: &LinkState) -> u32 {
        let advised = link.advised_delay_frames;
        let frames = match self.base {
            Base::Fixed(frames) | Base::Adaptive { frames, .. } => frames.max(advised),
            Base::RunAhead { frames, rate, is_per_player, ref call_gaps } => {
                let for_link =
                    if is_per_player && advised > 0 { advised } else { frames.max(advised) };
                // The run-ahead allows for a game that calls once a frame. One that calls less often
                // adds the rest of its wait itself, so that it does not hold the others up.
                let gap = call_gaps.median().unwrap_or_default();
                for_link.saturating_add(rate.frames_in(gap.saturating_sub(rate.period() / 2)))
            }
        };
        frames.min(self.max_frames)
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

    pub(super) fn set_run_ahead(&mut self, new_frames: u32, new_rate: Rate) {
        if let Base::RunAhead { frames, rate, .. } = &mut self.base {
            (*frames, *rate) = (new_frames, new_rate);
        }
    }

    /// Takes what a call shows: the link's round trip, and the time since the last call if a frame
    /// has fallen due meanwhile.
    pub(super) fn observe(
        &mut self,
        head: Frame,
        round_trip: impl FnOnce() -> Option<Duration>,
        call_gap: impl FnOnce() -> Option<Duration>,
    ) {
        match &mut self.base {
            Base::Fixed(_) => {}
            Base::Adaptive { frames, control } => {
                if let Some(round_trip) = round_trip() {
                    *frames = control.update(head, round_trip);
                }
            }
            Base::RunAhead { call_gaps, .. } => {
                if let Some(gap) = call_gap().filter(|&gap| gap <= MAX_CALL_GAP) {
                    call_gaps.push(gap);
                }
            }
        }
    }
}
