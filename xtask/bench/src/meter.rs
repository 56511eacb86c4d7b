//! Adds up the time and the memory that calls take.

use std::time::{Duration, Instant};

use crate::heap;

#[derive(Debug, Clone, Copy, Default)]
pub struct Meter {
    /// Includes the cost of reading the clock once for each call. That weighs most on the fastest
    /// library.
    pub time: Duration,
    pub allocations: u64,
    /// Allocated and not freed.
    pub kept_bytes: i64,
}

impl Meter {
    // Not inlined, so that a profile shows the libraries' time apart from the benchmark's own.
    #[inline(never)]
    pub fn measure<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let (before, start) = (heap::read(), Instant::now());
        let result = call();
        self.time += start.elapsed();
        let after = heap::read();
        self.allocations += after.0 - before.0;
        self.kept_bytes += after.1 - before.1;
        result
    }
}

/// The value that `share` of `values` do not exceed.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * share).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}
