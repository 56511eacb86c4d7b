//! Works out the latency that the governor is given, from what the links measure.
//!
//! A match runs at full speed if the run-ahead covers the longest path between two players, plus the
//! cushion below which a client brakes. The latency is the one for which the governor chooses that.

use std::time::Duration;

use lockstep_core::Rate;
use lockstep_link::Link;

/// A mean is over about this many measurements, which come five times a second.
const MEAN_SAMPLES: u32 = 16;
/// What a lost datagram held comes with the next one. A path needs a frame for this much loss.
const LOSS_PERCENT_PER_FRAME: u32 = 6;
/// Greater loss is mostly left over from an outage, which no delay covers.
const MAX_LOSS_PERCENT: u32 = 12;
/// The cushion grows without bound as the slack nears 100%, so only this much of it is covered.
const MAX_COVERED_SLACK_PERCENT: u32 = 25;

/// The time within which nearly all inputs get from one player to the relay and back, including the
/// wait for the game's next call.
///
/// The run-ahead rises at once and falls slowly, so it would settle on the peaks of a noisy measurement.
/// Noise is therefore averaged out, and only a clear change is followed at once.
#[derive(Debug, Default)]
pub(super) struct Trip {
    typical: Mean,
    /// For jitter and loss.
    margin: Mean,
}

impl Trip {
    /// Measures `link`, on which an input leaves once a `period`. None before it has a round trip.
    pub(super) fn measure(&mut self, link: &Link, period: Duration) -> Option<Duration> {
        let (median, high) = (link.round_trip().median()?, link.round_trip().high()?);
        let loss = u32::from(link.loss_percent()).min(MAX_LOSS_PERCENT);
        let margin = high - median + period * loss / LOSS_PERCENT_PER_FRAME;

        if median.abs_diff(self.typical.value) > self.margin.value + period / 2 {
            self.typical = Mean::default();
        }
        if margin > self.margin.value * 2 + period {
            self.margin = Mean::default();
        }
        Some(self.typical.push(median) + self.margin.push(margin))
    }

    /// By how much a measurement may be too low. That grows with the jitter and the loss.
    pub(super) fn error(&self) -> Duration {
        self.margin.value / 4
    }
}

#[derive(Debug, Default)]
struct Mean {
    value: Duration,
    samples: u32,
}

impl Mean {
    fn push(&mut self, sample: Duration) -> Duration {
        self.samples = (self.samples + 1).min(MEAN_SAMPLES);
        self.value = (self.value * (self.samples - 1) + sample) / self.samples;
        self.value
    }
}

/// The latency that makes a governor with this slack cover the cushion, and a `path` that was measured
/// with this `error`.
pub(super) fn latency(path: Duration, error: Duration, rate: Rate, slack_percent: u32) -> Duration {
    let slack_percent = slack_percent.min(MAX_COVERED_SLACK_PERCENT);
    let with_cushion = |path| {
        let frames = u64::from(rate.frames_covering(path));
        (frames * 100).div_ceil((100 - slack_percent).into())
    };
    // Half a frame is added, since a path is never quite steady. Where that would cost two frames, one
    // of them for a longer cushion, only the error is added, and 0.5% of the speed may be braked away.
    let (ample, tight) = (path + rate.period() / 2, path + error - path / 200);
    let frames = with_cushion(ample).min(with_cushion(tight) + 1);
    // The governor adds the slack, and rounds up.
    rate.period() * frames.try_into().unwrap_or(u32::MAX) * 100 / (100 + slack_percent)
}

/// The inputs that a client must have in hand not to brake, as far as [`latency`] covers them.
pub(super) fn cushion_frames(run_ahead_frames: u32, slack_percent: u32) -> u32 {
    (run_ahead_frames * slack_percent.min(MAX_COVERED_SLACK_PERCENT)).div_ceil(100)
}

#[cfg(test)]
mod tests {
    use lockstep_core::run_ahead::Governor;

    use super::*;

    #[test]
    fn the_governor_covers_the_path_and_the_cushion_with_at_most_a_frame_to_spare() {
        for (hz, slack) in [(70, 10), (60, 10), (5, 10), (240, 10), (70, 0), (70, 25)] {
            let (rate, mut governor) = (Rate::new(hz), Governor::new(Rate::new(hz)));
            (governor.slack_percent, governor.min_run_ahead_frames) = (slack, 1);
            for path in (1..450).map(|tenths| rate.period() * tenths / 10) {
                let needed = rate.frames_covering(path - path / 200);
                let lowest = (1..).find(|&it| it - cushion_frames(it, slack) >= needed).unwrap();
                let latency = latency(path, Duration::ZERO, rate, slack);
                let chosen = governor.run_ahead_for(latency, rate);
                assert!((lowest..=lowest + 1).contains(&chosen), "{chosen} for {path:?} at {rate}");
            }
        }
    }
}
