//! Measures what the game's frames, saves and loads cost on this machine.

use std::cell::RefCell;
use std::time::Duration;

use lockstep_core::MedianFilter;
use lockstep_proto::{Stopwatch, Work};

use crate::Transport;

/// Samples are averaged in groups, because a browser's clock ticks more slowly than a frame runs.
const GROUP_SAMPLES: u32 = 8;

/// The usual cost of one kind of work. An interruption spoils one group, which the median ignores.
#[derive(Debug, Default)]
struct Cost {
    groups: MedianFilter,
    sum: Duration,
    samples: u32,
}

impl Cost {
    fn add(&mut self, sample: Duration) {
        (self.sum, self.samples) = (self.sum + sample, self.samples + 1);
        if self.samples == GROUP_SAMPLES {
            self.groups.push(self.sum / GROUP_SAMPLES);
            (self.sum, self.samples) = (Duration::ZERO, 0);
        }
    }

    fn usual(&self) -> Duration {
        self.groups.median().unwrap_or_else(|| self.sum / self.samples.max(1))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Costs {
    frame: Cost,
    save: Cost,
    load: Cost,
}

impl Costs {
    pub(crate) fn of(&self, work: Work) -> Duration {
        match work {
            Work::Frame => self.frame.usual(),
            Work::Save => self.save.usual(),
            Work::Load => self.load.usual(),
        }
    }
}

/// Adds the work of one call to the [`Costs`], as the transport's clock times it.
pub(crate) struct Meter<'a> {
    transport: &'a dyn Transport,
    /// With the time at which the current work began.
    costs: RefCell<(&'a mut Costs, Duration)>,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(transport: &'a dyn Transport, costs: &'a mut Costs) -> Self {
        Self { transport, costs: RefCell::new((costs, Duration::ZERO)) }
    }
}

impl Stopwatch for Meter<'_> {
    fn start(&self) {
        self.costs.borrow_mut().1 = self.transport.now();
    }

    fn stop(&self, work: Work) {
        self.transport.simulate_work(work);
        let (costs, start) = &mut *self.costs.borrow_mut();
        let cost = match work {
            Work::Frame => &mut costs.frame,
            Work::Save => &mut costs.save,
            Work::Load => &mut costs.load,
        };
        cost.add(self.transport.now().saturating_sub(*start));
    }
}
