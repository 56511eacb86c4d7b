//! Limits the frames that one call runs, so that a game that is behind catches up and still draws.

use std::time::Duration;

use lockstep_core::Time;

use super::FrameClock;
use crate::{Options, Transport};

/// Unless the game has set a limit, a call may always run this much of the match, however long that
/// takes. So a machine that can outrun the match does.
const ALWAYS_ALLOWED: Duration = Duration::from_millis(67);
const ALWAYS_ALLOWED_FRAMES: u32 = 4;
/// Further frames may take half of the usual time between calls, within these bounds.
const MIN_TIME: Duration = Duration::from_millis(10);
const MAX_TIME: Duration = Duration::from_millis(500);
/// The limit for a transport whose clock stands still during a call.
const MAX_FRAMES: u32 = 1024;

/// How many frames usually fall due in a call that has any.
pub(super) fn frames_per_call(clock: &FrameClock) -> u32 {
    clock.rate().frames_in(clock.call_gap() + clock.rate().period() / 2).max(1)
}

pub(crate) struct CallLimit<'a> {
    always_allowed: u32,
    max_frames: u32,
    max_head_frames: u32,
    /// No frame begins after this time of the transport's clock.
    deadline: Time,
    transport: &'a dyn Transport,
}

impl<'a> CallLimit<'a> {
    /// The limit of a call that began at `now`, for a game whose frames take `frame_cost`.
    pub(crate) fn new(
        now: Time,
        options: &Options,
        clock: &FrameClock,
        frame_cost: Duration,
        transport: &'a dyn Transport,
    ) -> Self {
        let (chosen, rate) = (options.max_frames_per_call, clock.rate());
        let usual = rate.frames_in(ALWAYS_ALLOWED).max(ALWAYS_ALLOWED_FRAMES);
        let max_frames = chosen.unwrap_or(MAX_FRAMES);
        let (always_allowed, time) = match options.time_budget {
            // One frame more than falls due lets a game catch up, whatever its budget.
            Some(budget) => {
                (max_frames.min(frames_per_call(clock) + 1), budget.saturating_sub(frame_cost))
            }
            None => (chosen.unwrap_or(usual), (clock.call_gap() / 2).clamp(MIN_TIME, MAX_TIME)),
        };
        Self {
            always_allowed,
            max_frames,
            max_head_frames: chosen.unwrap_or(usual.max(rate.frames_in(clock.call_gap() * 2))),
            deadline: now + time,
            transport,
        }
    }

    /// The most frames by which the head moves on in one call. After a pause it is far behind the
    /// clock, and racing there would make the other players race too.
    pub(crate) fn max_head_frames(&self) -> u32 {
        self.max_head_frames
    }

    /// Whether a call that has run so many `frames` may run another.
    pub(crate) fn allows_more(&self, frames: u32) -> bool {
        frames < self.always_allowed
            || (frames < self.max_frames && Time::ZERO + self.transport.now() < self.deadline)
    }
}
