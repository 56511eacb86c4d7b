//! The gate that spaces frames in time, and brakes before a player runs out of input.

use crate::{Rate, Time};

/// Long enough to span a group of frames. Any longer, and one player's braking would overshoot
/// into the other's, over and over.
const CUSHION_WINDOW_FRAMES: usize = 3;

/// Decides when the next complete frame may run. The network's rate is its only rate.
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

    /// Records that a frame ran at `now`, with `cushion` complete frames after it, if known.
    /// Returns whether the pacer self-slugged: the recent cushion was below the slack, so this
    /// frame lasts 10% longer. Lateness beyond two periods is forgiven, not made up.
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
