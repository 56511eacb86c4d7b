//! Input delay that follows the network.

use core::time::Duration;

use crate::{Frame, Rate, Time};

/// The bounds and the speed of an [`AdaptiveDelay`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct AdaptiveDelayOptions {
    /// The lowest delay. Default 0.
    pub min_frames: u32,
    /// The highest delay. Any latency beyond it is left to rollback. Default 8.
    pub max_frames: u32,
    /// Headroom for jitter on top of the round trip. Default 1.
    pub margin_frames: u32,
    /// The frames between changes of the delay, each of which is by one frame. Default 30.
    pub adjust_interval_frames: u32,
}

impl Default for AdaptiveDelayOptions {
    fn default() -> Self {
        Self { min_frames: 0, max_frames: 8, margin_frames: 1, adjust_interval_frames: 30 }
    }
}

/// Chooses a client's input delay from its own round trip. The delay moves step by step toward the
/// round trip in frames, plus a margin. This assumes that the other players have a similar ping.
#[derive(Debug, Clone)]
pub struct AdaptiveDelay {
    options: AdaptiveDelayOptions,
    rate: Rate,
    frames: u32,
    last_step: Frame,
}

impl AdaptiveDelay {
    /// Starts at a delay of `frames`.
    #[must_use]
    pub fn new(options: AdaptiveDelayOptions, rate: Rate, frames: u32) -> Self {
        Self { options, rate, frames, last_step: Frame::ZERO }
    }

    /// The delay for `frame`, given the smoothed round trip.
    pub fn update(&mut self, frame: Frame, round_trip: Duration) -> u32 {
        let options = self.options;
        if frame.since(self.last_step) >= options.adjust_interval_frames.max(1) {
            let wanted =
                self.rate.frames_covering(round_trip).saturating_add(options.margin_frames);
            let wanted = wanted.min(options.max_frames).max(options.min_frames);
            if wanted != self.frames {
                self.frames = if wanted > self.frames { self.frames + 1 } else { self.frames - 1 };
                self.last_step = frame;
            }
        }
        self.frames
    }
}

/// How long a lower delay must have been enough before the first step down.
const FIRST_FALL: Duration = Duration::from_secs(2);
const NEXT_FALL: Duration = Duration::from_millis(500);

/// Steadies a delay: it rises at once, because too little stalls the match, and falls slowly,
/// because the need may return.
#[derive(Debug, Clone)]
pub struct Damper {
    frames: u32,
    /// When the next step down is due, and the highest need seen while waiting for it.
    falling: Option<(Time, u32)>,
}

impl Damper {
    /// Starts at a delay of `frames`.
    #[must_use]
    pub fn new(frames: u32) -> Self {
        Self { frames, falling: None }
    }

    /// The delay to use when `needed` frames would do right now.
    pub fn update(&mut self, now: Time, needed: u32) -> u32 {
        if needed >= self.frames {
            *self = Self::new(needed);
            return needed;
        }
        let (due, peak) = self.falling.unwrap_or((now + FIRST_FALL, needed));
        let peak = peak.max(needed);
        self.falling = Some((due, peak));
        if now >= due {
            self.frames -= (self.frames - peak).div_ceil(2);
            self.falling = (needed < self.frames).then_some((now + NEXT_FALL, needed));
        }
        self.frames
    }
}
