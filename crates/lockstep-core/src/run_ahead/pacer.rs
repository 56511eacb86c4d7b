//! Spaces frames evenly in time, and slows down before a player runs out of input.
//!
//! The *cushion* is the number of later frames whose input has already arrived. When it runs low,
//! the pacer *self-slugs*: it makes frames a little longer, so that the cushion can grow again.

use crate::{Rate, Time};

/// The pacer goes by the lowest cushion of this many recent frames. That spans a group of inputs
/// that arrive together. With more, one player would slow down for so long that the other had to,
/// and so on in turn.
const CUSHION_WINDOW_FRAMES: usize = 3;

/// Decides when the next frame may run, once its inputs are there. It follows the match's rate,
/// whatever the render rate.
#[derive(Debug, Clone)]
pub struct Pacer {
    rate: Rate,
    run_ahead_frames: u32,
    slack_percent: u32,
    deadline: Time,
    cushions: [Option<u32>; CUSHION_WINDOW_FRAMES],
}

impl Pacer {
    /// A pacer whose first frame is due at `start`.
    #[must_use]
    pub fn new(start: Time, rate: Rate, run_ahead_frames: u32, slack_percent: u32) -> Self {
        let cushions = [None; CUSHION_WINDOW_FRAMES];
        Self { rate, run_ahead_frames, slack_percent, deadline: start, cushions }
    }

    /// Applies a run-ahead command.
    pub fn set(&mut self, run_ahead_frames: u32, rate: Rate) {
        (self.run_ahead_frames, self.rate) = (run_ahead_frames, rate);
    }

    /// The rate in force.
    #[must_use]
    pub fn rate(&self) -> Rate {
        self.rate
    }

    /// The run-ahead in force.
    #[must_use]
    pub fn run_ahead_frames(&self) -> u32 {
        self.run_ahead_frames
    }

    /// When the next frame is due.
    #[must_use]
    pub fn deadline(&self) -> Time {
        self.deadline
    }

    /// Records that a frame ran at `now`, and sets the next deadline. `cushion` is how many later
    /// frames have their input already, if that is known.
    ///
    /// If the recent cushion was less than `slack_percent` of the run-ahead, this frame lasts 10%
    /// longer, and the result is true. If the frame ran more than two periods late, the lost time
    /// is not made up.
    pub fn tick(&mut self, now: Time, cushion: Option<u32>) -> bool {
        self.cushions.rotate_right(1);
        self.cushions[0] = cushion;
        let slack = u64::from(self.run_ahead_frames) * u64::from(self.slack_percent);
        let lowest = self.cushions.iter().flatten().min();
        let self_slugged = lowest.is_some_and(|&cushion| u64::from(cushion) * 100 < slack);

        let period = if self_slugged { self.rate.period() * 11 / 10 } else { self.rate.period() };
        self.deadline = if now > self.deadline + period * 2 { now } else { self.deadline + period };
        self_slugged
    }
}
