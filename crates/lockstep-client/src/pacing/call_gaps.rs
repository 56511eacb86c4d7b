//! Finds how long a game usually goes between calls, such as a second while its window is covered.

use std::time::Duration;

use lockstep_core::MedianFilter;

/// A longer gap is a freeze or a loading screen, which no input delay could cover.
const MAX_GAP: Duration = Duration::from_millis(2500);
/// This many gaps in a row count at once, since long ones would take long to move the median.
const RUN: usize = 3;

#[derive(Debug, Default)]
pub(super) struct CallGaps {
    filter: MedianFilter,
    latest: [Duration; RUN],
    usual: Duration,
}

impl CallGaps {
    pub(super) fn push(&mut self, gap: Duration) {
        if gap > MAX_GAP {
            return;
        }
        self.filter.push(gap);
        self.latest.rotate_right(1);
        self.latest[0] = gap;
        let shortest = self.latest.into_iter().min().unwrap_or_default();
        // The median of the first few gaps may be that of a loading screen.
        if !shortest.is_zero() {
            self.usual = shortest.max(self.filter.median().unwrap_or_default());
        }
    }

    pub(super) fn usual(&self) -> Duration {
        self.usual
    }
}
