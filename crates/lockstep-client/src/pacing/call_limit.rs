//! Limits the frames that one call runs, so that a game that is behind catches up and still draws.

use std::time::Duration;

use lockstep_core::Time;

use super::FrameClock;
use crate::Options;

/// Unless the game has set a limit, a call may always run this much of the match, however long that
/// takes. So a machine that can outrun the match does.
const ALWAYS_ALLOWED: Duration = Duration::from_millis(67);
const ALWAYS_ALLOWED_FRAMES: u32 = 4;
/// Further frames may take half of the usual time between calls, within these bounds.
const MIN_TIME: Duration = Duration::from_millis(10);
const MAX_TIME: Duration = Duration::from_millis(500);
/// The limit for a transport whose clock stands still during a call.
const MAX_FRAMES: u32 = 1024;

pub(crate) struct CallLimit<'a> {
    always_allowed: u32,
    max_frames: u32,
    max_head_frames: u32,
    deadline: Time,
    read_clock: &'a mut dyn FnMut() -> Time,
}

impl<'a> CallLimit<'a> {
    /// The limit of a call that began at `now`.
    pub(crate) fn new(
        now: Time,
        options: &Options,
        clock: &FrameClock,
        read_clock: &'a mut dyn FnMut() -> Time,
    ) -> Self {
        let chosen = options.max_frames_per_call;
        let usual = clock.rate().frames_in(ALWAYS_ALLOWED).max(ALWAYS_ALLOWED_FRAMES);
        Self {
            always_allowed: chosen.unwrap_or(usual),
            max_frames: chosen.unwrap_or(MAX_FRAMES),
            max_head_frames: chosen
                .unwrap_or(usual.max(clock.rate().frames_in(clock.call_gap() * 2))),
            deadline: now + (clock.call_gap() / 2).clamp(MIN_TIME, MAX_TIME),
            read_clock,
        }
    }

    /// The most frames by which the head moves on in one call. After a pause it is far behind the
    /// clock, and racing there would make the other players race too.
    pub(crate) fn max_head_frames(&self) -> u32 {
        self.max_head_frames
    }

    /// Whether a call that has run so many `frames` may run another.
    pub(crate) fn allows_more(&mut self, frames: u32) -> bool {
        frames < self.always_allowed
            || (frames < self.max_frames && (self.read_clock)() < self.deadline)
    }
}
