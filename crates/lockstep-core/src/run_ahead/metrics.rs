//! Measures how fast a player's simulation really runs.

use crate::time::micros;
use crate::{Rate, Time};

/// Counts the frames that the simulation runs from one report to the next. Drawn frames do not
/// count.
#[derive(Debug, Clone)]
pub struct FrameMetrics {
    since: Time,
    ticks: u64,
    self_slugged: bool,
}

impl FrameMetrics {
    /// Starts measuring at `now`.
    #[must_use]
    pub fn new(now: Time) -> Self {
        Self { since: now, ticks: 0, self_slugged: false }
    }

    /// Counts one frame. `self_slugged` says whether the pacer slowed it down on purpose, and is
    /// what [`Pacer::tick`](super::Pacer::tick) returned.
    pub fn tick(&mut self, self_slugged: bool) {
        self.ticks += 1;
        self.self_slugged |= self_slugged;
    }

    /// The logic frames a second since the last report.
    #[must_use]
    pub fn measured_hz(&self, now: Time) -> u32 {
        let elapsed = micros(now.since(self.since)).max(1);
        ((self.ticks * 1_000_000 + elapsed / 2) / elapsed).try_into().unwrap_or(u32::MAX)
    }

    /// Returns the rate to report to the governor, and starts counting anew. If the pacer slowed
    /// any frame down on purpose, this is `current` and not the measured rate. Otherwise the
    /// governor would take that for a slow machine, and lower the match's rate again at every
    /// report.
    pub fn report(&mut self, now: Time, current: Rate) -> u32 {
        let hz = if self.self_slugged { current.hz() } else { self.measured_hz(now) };
        *self = Self::new(now);
        hz
    }
}
