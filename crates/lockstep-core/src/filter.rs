//! Smoothing for measured durations.

use core::time::Duration;

use crate::time::micros;

const WINDOW: usize = 15;

/// The median of the latest 15 durations. It ignores a spike, and follows a lasting change in full
/// once that has lasted for 8 samples.
#[derive(Debug, Clone, Default)]
pub struct MedianFilter {
    samples: [u32; WINDOW],
    len: usize,
    next: usize,
    median: Duration,
    deviation: Duration,
}

impl MedianFilter {
    /// Adds a sample.
    pub fn push(&mut self, sample: Duration) {
        self.samples[self.next] = micros(sample).try_into().unwrap_or(u32::MAX);
        self.next = (self.next + 1) % WINDOW;
        self.len = (self.len + 1).min(WINDOW);

        let mut samples = self.samples;
        let samples = &mut samples[..self.len];
        let median = lower_median(samples);
        samples.iter_mut().for_each(|sample| *sample = sample.abs_diff(median));
        self.median = Duration::from_micros(median.into());
        self.deviation = Duration::from_micros(lower_median(samples).into());
    }

    /// The typical value, once there is a sample.
    #[must_use]
    pub fn median(&self) -> Option<Duration> {
        (self.len > 0).then_some(self.median)
    }

    /// How far the typical sample lies from the median.
    #[must_use]
    pub fn deviation(&self) -> Duration {
        self.deviation
    }

    /// A value that ordinary jitter seldom exceeds: the median plus three deviations. It is capped
    /// at the highest sample, because halfway through a lasting change the deviation is huge.
    #[must_use]
    pub fn high(&self) -> Option<Duration> {
        let highest = Duration::from_micros((*self.samples[..self.len].iter().max()?).into());
        Some(highest.min(self.median + self.deviation * 3))
    }
}

/// The middle value of a list that is not empty, which it reorders.
pub(crate) fn lower_median<T: Ord + Copy>(values: &mut [T]) -> T {
    values.sort_unstable();
    values[(values.len() - 1) / 2]
}
