//! Limits how fast something may be used.

use core::time::Duration;

use lockstep_core::Time;

/// A token bucket on a clock.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    per_second: u32,
    burst: u32,
    /// When all that has been spent is earned back.
    full_at: Time,
}

impl Allowance {
    /// A full bucket that holds `burst`.
    #[must_use]
    pub const fn new(per_second: u32, burst: u32) -> Self {
        Self { per_second, burst, full_at: Time::ZERO }
    }

    /// Takes `amount` out, or returns false if there is not that much.
    pub fn spend(&mut self, now: Time, amount: u32) -> bool {
        let time_to_earn = |amount| Duration::from_secs(1) * amount / self.per_second;
        let full_at = self.full_at.max(now) + time_to_earn(amount);
        let is_affordable = full_at <= now + time_to_earn(self.burst);
        if is_affordable {
            self.full_at = full_at;
        }
        is_affordable
    }
}
