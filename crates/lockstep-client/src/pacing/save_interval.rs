//! Works out how often it pays to save the game. A save costs its own time, and spares a rollback the
//! frames that it would otherwise replay to reach the wrong guess. Either way the rollback takes one load.

use std::time::Duration;

use lockstep_proto::Work;

use super::{Call, Costs};

/// A save that is cheaper than this is not worth avoiding.
const CHEAP_SAVE: Duration = Duration::from_micros(20);
/// This bounds the frames that one rollback replays.
const MAX_FRAMES: u32 = 16;
/// The interval is chosen anew after so many frames.
const REVIEW_FRAMES: u32 = 32;
/// How much the latest of those stretches counts toward the rate of rollbacks.
const LATEST_WEIGHT: f32 = 0.25;

#[derive(Debug)]
pub(crate) struct SaveInterval {
    frames: u32,
    /// The game can be swapped with a saved state, so each rollback brings that up to date for free.
    can_swap: bool,
    /// The new frames since the last review, and the engine's count of rollbacks then.
    unreviewed_frames: u32,
    reviewed_rollbacks: u64,
    rollbacks_per_frame: Option<f32>,
}

/// What a frame has to expect.
#[derive(Debug, Clone, Copy)]
struct Outlook {
    /// The chance of a rollback.
    wrong: f32,
    /// The guessed frames before a new one. A wrong guess among them wastes a save.
    depth: f32,
}

impl SaveInterval {
    pub(crate) fn new(can_swap: bool) -> Self {
        Self {
            frames: 1,
            can_swap,
            unreviewed_frames: 0,
            reviewed_rollbacks: 0,
            rollbacks_per_frame: None,
        }
    }

    pub(crate) fn frames(&self) -> u32 {
        self.frames
    }

    /// The most that a rollback by `depth` frames takes.
    pub(crate) fn rollback_cost(&self, costs: &Costs, depth: u32) -> Duration {
        costs.of(Work::Load)
            + costs.of(Work::Frame) * (depth + self.frames - 1)
            + costs.of(Work::Save) * (depth / self.frames)
    }

    /// Takes a call, the frames by which the game trails in it, and the engine's count of rollbacks after it.
    pub(crate) fn review(&mut self, costs: &Costs, call: Call, trail_frames: u32, rollbacks: u64) {
        self.unreviewed_frames += call.frames;
        if self.unreviewed_frames < REVIEW_FRAMES {
            return;
        }
        let latest = (rollbacks - self.reviewed_rollbacks) as f32 / self.unreviewed_frames as f32;
        let wrong =
            self.rollbacks_per_frame.map_or(latest, |it| it + (latest - it) * LATEST_WEIGHT);
        self.rollbacks_per_frame = Some(wrong);
        (self.unreviewed_frames, self.reviewed_rollbacks) = (0, rollbacks);

        let (frame, save) = (costs.of(Work::Frame), costs.of(Work::Save));
        let depth = call.guessed_frames.saturating_sub(trail_frames + 1) as f32;
        let outlook = Outlook { wrong: wrong.clamp(0.001, 0.999), depth };
        let cost = |interval| {
            let (saves, replays) = self.work_per_frame(outlook, interval);
            save.mul_f32(saves) + frame.mul_f32(replays)
        };
        let longest = if save < CHEAP_SAVE { 1 } else { MAX_FRAMES };
        self.frames = (1..=longest).min_by_key(|&interval| cost(interval)).unwrap_or(1);
    }

    /// The saves and the replayed frames that a frame costs on average, with saves `interval` apart.
    fn work_per_frame(&self, Outlook { wrong, depth }: Outlook, interval: u32) -> (f32, f32) {
        let apart = interval as f32;
        if !self.can_swap || interval == 1 {
            return ((1.0 + wrong * depth) / apart, wrong * (apart - 1.0) / 2.0);
        }
        // A stretch begins with a fresh save, and ends at a wrong guess or at the next save.
        let lasts = |frames: f32| (1.0 - wrong).powf(frames.max(0.0));
        let stretch = (1.0 - lasts(apart)) / wrong;
        let replays: f32 = (0..interval).map(|age| age as f32 * wrong * lasts(age as f32)).sum();
        let saved_again = wrong * (depth / apart - 1.0).max(0.0);
        (lasts(apart - depth) / stretch + saved_again, replays / stretch)
    }
}
