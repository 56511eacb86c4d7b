//! Measures what the game's frames, saves and loads cost on this machine, and works out how often it
//! pays to save.

use std::cell::RefCell;
use std::time::Duration;

use lockstep_core::{EngineStats, MedianFilter};
use lockstep_proto::{Stopwatch, Work};

use crate::Transport;

/// Samples are averaged in groups, because a browser's clock ticks more slowly than a frame runs.
const GROUP_SAMPLES: u32 = 8;
/// A save that is cheaper than this is not worth avoiding.
const CHEAP_SAVE: Duration = Duration::from_micros(20);
/// This bounds the frames that one rollback replays.
const MAX_SAVE_INTERVAL_FRAMES: u32 = 16;
/// The interval is chosen anew after so many frames.
const REVIEW_FRAMES: u32 = 32;
/// How much the latest of those stretches counts toward the rate of rollbacks.
const LATEST_WEIGHT: f32 = 0.25;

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
        self.groups.median().unwrap_or(self.sum / self.samples.max(1))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Costs {
    frame: Cost,
    save: Cost,
    load: Cost,
    /// The new frames since the last review, and the engine's count of rollbacks then.
    unreviewed_frames: u32,
    reviewed_rollbacks: u64,
    rollbacks_per_frame: Option<f32>,
    /// The frames that go unsaved after each save.
    unsaved_frames: u32,
}

impl Costs {
    pub(crate) fn of(&self, work: Work) -> Duration {
        match work {
            Work::Frame => self.frame.usual(),
            Work::Save => self.save.usual(),
            Work::Load => self.load.usual(),
        }
    }

    pub(crate) fn save_interval_frames(&self) -> u32 {
        self.unsaved_frames + 1
    }

    /// The most that a rollback by `depth` frames takes.
    pub(crate) fn of_rollback(&self, depth: u32) -> Duration {
        self.of(Work::Load)
            + self.of(Work::Frame) * (depth + self.unsaved_frames)
            + self.of(Work::Save) * (depth / self.save_interval_frames())
    }

    /// Takes the new `frames` of a call, and the engine's counts after it.
    pub(crate) fn review(&mut self, frames: u32, stats: EngineStats) {
        self.unreviewed_frames += frames;
        if self.unreviewed_frames < REVIEW_FRAMES {
            return;
        }
        let latest =
            (stats.rollbacks - self.reviewed_rollbacks) as f32 / self.unreviewed_frames as f32;
        let rate = self.rollbacks_per_frame.map_or(latest, |it| it + (latest - it) * LATEST_WEIGHT);
        self.rollbacks_per_frame = Some(rate);
        (self.unreviewed_frames, self.reviewed_rollbacks) = (0, stats.rollbacks);
        self.unsaved_frames = self.best_interval(rate) - 1;
    }

    /// With a save every `k` frames, a frame pays for `1 / k` saves, and each rollback for about `k / 2`
    /// replayed frames. This is the `k` with the least sum. A rollback takes one load whatever `k` is.
    fn best_interval(&self, rollbacks_per_frame: f32) -> u32 {
        let (frame, save) = (self.of(Work::Frame), self.of(Work::Save));
        if save < CHEAP_SAVE {
            return 1;
        }
        let best = (2.0 * save.div_duration_f32(frame) / rollbacks_per_frame).sqrt();
        (best.round() as u32).clamp(1, MAX_SAVE_INTERVAL_FRAMES)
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
