//! Keeps a game whose display refreshes at about the match's rate to one frame a call.
//!
//! Such calls drift slowly past the moments at which frames fall due. While the two are close, the
//! calls' jitter would decide between none, one and two frames. So the clock is read a little early or
//! late, by the *shift*, if that makes exactly one frame due. Only when the shift would grow too large
//! does a call run none or two, once.

use std::time::Duration;

use lockstep_core::{Frame, Time};

/// The shift is at most a quarter of a frame, and at most this. It must outweigh the jitter of calls
/// and of the clock's estimate, but it also makes inputs that much later or rollbacks deeper.
const MAX_SHIFT_MICROS: i64 = 5000;
/// A shift that is not needed fades by one part in so many of the time that passes.
const FADE_DIVISOR: i64 = 100;
/// Calls are at the match's rate if their mean gap is within one part in so many of a frame.
const TOLERANCE_DIVISOR: i64 = 100;
/// The mean is over about this many calls.
const MEAN_CALLS: i64 = 64;

#[derive(Debug, Default)]
pub(super) struct RefreshLock {
    shift_micros: i64,
    /// By how much the recent gaps between calls were longer than a frame, all together.
    excess_micros: i64,
    previous_head: Frame,
}

impl RefreshLock {
    /// Takes a call that comes `gap` after the last one. The frame `head` is `due` on a clock that
    /// shows `now`. Returns the time to go by instead.
    pub(super) fn read(
        &mut self,
        now: Time,
        gap: Duration,
        (head, due): (Frame, Time),
        period: Duration,
    ) -> Time {
        let (gap, period) = (micros(gap), micros(period));
        let fade = gap / FADE_DIVISOR;
        self.shift_micros -= self.shift_micros.clamp(-fade, fade);

        // A shift keeps a rhythm up, and never starts one. Steady calls thus run the same frames as
        // they would without it.
        let is_in_rhythm = head == self.previous_head + 1;
        self.previous_head = head;
        if self.is_at_match_rate(gap, period) {
            let late = micros(now.since(due)) - micros(due.since(now));
            // A frame's length is rounded, so the last microsecond may belong to the next.
            let needed = self.shift_micros.clamp(-late, period - 2 - late);
            let limit = (period / 4).min(MAX_SHIFT_MICROS);
            if needed.abs() <= if is_in_rhythm { limit } else { self.shift_micros.abs() } {
                self.shift_micros = needed;
            }
        }
        Time::from_micros(now.as_micros().saturating_add_signed(self.shift_micros))
    }

    fn is_at_match_rate(&mut self, gap: i64, period: i64) -> bool {
        // A missed refresh says nothing about the display's rate.
        if (gap - period).abs() >= period / 2 {
            return false;
        }
        self.excess_micros += gap - period - self.excess_micros / MEAN_CALLS;
        self.excess_micros.abs() / MEAN_CALLS <= period / TOLERANCE_DIVISOR
    }
}

/// Capped, so that adding a few cannot overflow.
fn micros(duration: Duration) -> i64 {
    duration.as_micros().min(1 << 60) as i64
}

#[cfg(test)]
mod tests {
    use lockstep_core::{Anchor, Rate};

    use super::*;

    /// How many calls without jitter have their time shifted, after the first second.
    fn shifted_calls(calls_per_second: u32, first_call: Duration) -> usize {
        let (rate, gap) = (Rate::new(60), Duration::from_secs(1) / calls_per_second);
        let anchor = Anchor { frame: Frame::ZERO, at: Time::ZERO + gap * 3 };
        let (mut lock, mut head) = (RefreshLock::default(), Frame::ZERO);
        let shifted = (0..calls_per_second * 10).filter(|&call| {
            let now = Time::ZERO + first_call + gap * call;
            let time = lock.read(now, gap, (head, anchor.due(head, rate)), rate.period());
            if time >= anchor.at {
                head = head.max(anchor.frames_due(time, rate));
            }
            time != now && call >= calls_per_second
        });
        shifted.count()
    }

    #[test]
    fn calls_at_exactly_the_rate_or_at_another_go_by_the_true_time() {
        for calls_per_second in [30, 50, 58, 60, 62, 75, 120, 144] {
            for first_call in (0..17).map(Duration::from_millis) {
                let first_call = first_call + Duration::from_micros(500);
                let shifted = shifted_calls(calls_per_second, first_call);
                assert_eq!(shifted, 0, "{calls_per_second} calls from {first_call:?}");
            }
        }
    }
}
