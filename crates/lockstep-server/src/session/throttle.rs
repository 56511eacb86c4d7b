//! Finds the rate that the slowest machine can hold.
//!
//! In lockstep nobody can run faster than the others let them, so reports show that a rate is too
//! high, but never that it could be higher. A match that keeps up therefore tries for more.

use std::time::Duration;

use lockstep_core::run_ahead::Governor;
use lockstep_core::{Rate, Slot, Time};
use lockstep_proto::wire::Report;

/// After a change of rate, this long passes before reports are about the new one.
const RATE_SETTLES: Duration = Duration::from_millis(2500);
/// How long the match stays below a rate that has proved too high. Each try costs a short stutter.
const RETRY_INTERVAL: Duration = Duration::from_secs(15);
/// A rate just above the limit takes this long to fail, since the cushion goes first.
const TRIAL: Duration = Duration::from_secs(6);
/// A machine at its very limit sends in bursts, which stall the others, so it is given this share.
const LOAD_PERCENT: u32 = 90;

/// The most that a machine was last seen to manage.
#[derive(Debug, Clone, Copy)]
struct Limit {
    slot: Slot,
    hz: u32,
    retry_at: Time,
}

#[derive(Debug)]
pub(super) struct Throttle {
    settled_at: Time,
    limit: Option<Limit>,
}

impl Throttle {
    pub(super) fn new(start: Time) -> Self {
        Self { settled_at: start + RATE_SETTLES, limit: None }
    }

    /// The seat that was last too slow.
    pub(super) fn slowest(&self) -> Option<Slot> {
        self.limit.map(|limit| limit.slot)
    }

    pub(super) fn note_change(&mut self, now: Time) {
        self.settled_at = now + RATE_SETTLES;
    }

    /// The logic rate for the governor to take as the slowest player's, in a match at `rate`.
    pub(super) fn slowest_hz(
        &mut self,
        now: Time,
        governor: &Governor,
        rate: Rate,
        mut reports: impl Iterator<Item = (Slot, Report)> + Clone,
    ) -> u32 {
        if now < self.settled_at {
            return rate.hz();
        }
        let overloaded = reports.clone().filter(|(_, report)| report.overloaded);
        if let Some((hz, slot)) = overloaded.map(|(slot, it)| (it.logic_rate_hz, slot)).min() {
            self.limit = Some(Limit { slot, hz, retry_at: now + RETRY_INTERVAL });
            return (hz.saturating_mul(LOAD_PERCENT) / 100).min(rate.hz());
        }
        let faster = governor.one_step_faster(rate).hz();
        if !reports.all(|(_, report)| report.logic_rate_hz >= rate.hz() - 1) {
            return rate.hz();
        }
        match &mut self.limit {
            Some(limit) if faster >= limit.hz && now < limit.retry_at => return rate.hz(),
            Some(limit) if (rate.hz()..=faster).contains(&limit.hz) => limit.retry_at = now + TRIAL,
            _ => {}
        }
        faster
    }
}
