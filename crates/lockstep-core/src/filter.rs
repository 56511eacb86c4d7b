//! Smoothing for measured durations.

use core::time::Duration;

use crate::time::micros;

const WINDOW: usize = 15;

/// The median of the latest 15 durations. It ignores a spike, and follows a lasting change in full
/// once that has lasted for 8 samples.
#[derive(Debug, Clone, Default)]
pub struct MedianFilter {
    /// In microseconds: in a ring, and in order of size.
    samples: [u32; WINDOW],
    sorted: [u32; WINDOW],
    len: usize,
    next: usize,
    median: u32,
    deviation: u32,
}

impl MedianFilter {
    /// Adds a sample.
    pub fn push(&mut self, sample: Duration) {
        let new = micros(sample).try_into().unwrap_or(u32::MAX);
        let old = core::mem::replace(&mut self.samples[self.next], new);
        self.next = (self.next + 1) % WINDOW;
        // The new sample takes the old one's place, or a free one, and moves from there to its own.
        let is_full = self.len == WINDOW;
        let mut at = if is_full { self.sorted.partition_point(|&it| it < old) } else { self.len };
        self.len += usize::from(!is_full);
        let sorted = &mut self.sorted[..self.len];
        sorted[at] = new;
        while at > 0 && sorted[at - 1] > new {
            sorted.swap(at - 1, at);
            at -= 1;
        }
        while sorted.get(at + 1).is_some_and(|&next| next < new) {
            sorted.swap(at, at + 1);
            at += 1;
        }

        // The half of the samples that are nearest to the median lie side by side.
        let middle = (self.len - 1) / 2;
        let median = sorted[middle];
        let halves = sorted[..=middle].iter().zip(&sorted[middle..]);
        let reach = halves.map(|(low, high)| (median - low).max(high - median));
        (self.median, self.deviation) = (median, reach.min().unwrap_or_default());
    }

    /// The typical value, once there is a sample.
    #[must_use]
    pub fn median(&self) -> Option<Duration> {
        (self.len > 0).then(|| duration(self.median))
    }

    /// How far the typical sample lies from the median.
    #[must_use]
    pub fn deviation(&self) -> Duration {
        duration(self.deviation)
    }

    /// A value that ordinary jitter seldom exceeds: the median plus three deviations. It is capped
    /// at the highest sample, because halfway through a lasting change the deviation is huge.
    #[must_use]
    pub fn high(&self) -> Option<Duration> {
        let highest = *self.sorted[..self.len].last()?;
        Some(duration(highest.min(self.median.saturating_add(self.deviation.saturating_mul(3)))))
    }
}

fn duration(micros: u32) -> Duration {
    Duration::from_micros(micros.into())
}
