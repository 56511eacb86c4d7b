//! Estimates the rate that the slowest machine can hold.
//!
//! In lockstep nobody can run faster than the others let them. So the players' reports can show that
//! a rate is too high, but never that it could be higher, and a match that keeps up has to try.

use std::time::Duration;

use lockstep_core::{Rate, Slot, Time};
use lockstep_proto::wire::Report;

/// After a change of rate, this long passes before reports are about the new one.
const RATE_SETTLES: Duration = Duration::from_millis(2500);
/// How long the match stays below a rate that has proved too high. Each try costs a short stutter.
const RETRY_INTERVAL: Duration = Duration::from_secs(15);
/// A rate just above a machine's limit takes this long to fail, since the cushion is used up first.
const TRIAL: Duration = Duration::from_secs(6);
/// A machine at its very limit sends in bursts, which stall the others, so it is given this share.
const LOAD_PERCENT: u32 = 90;

/// The most that the slowest machine was last seen to manage.
#[derive(Debug, Clone, Copy)]
struct Limit {
    seat: Slot,
    hz: u32,
    retry_at: Time,
}

#[derive(Debug)]
pub(super) struct RateLimit {
    settled_at: Time,
    limit: Option<Limit>,
}

impl RateLimit {
    pub(super) fn new(start: Time) -> Self {
        Self { settled_at: start + RATE_SETTLES, limit: None }
    }

    /// The seat that was last too slow.
    pub(super) fn slowest(&self) -> Option<Slot> {
        self.limit.map(|limit| limit.seat)
    }

    pub(super) fn note_change(&mut self, now: Time) {
        self.settled_at = now + RATE_SETTLES;
    }

    /// What every machine can be asked for, in a match at `rate`: less if one is overloaded, `faster`
    /// if it is time to try that, and otherwise the same.
    pub(super) fn bearable_hz(
        &mut self,
        now: Time,
        rate: Rate,
        faster: Rate,
        mut reports: impl Iterator<Item = (Slot, Report)> + Clone,
    ) -> u32 {
        let (current, faster) = (rate.hz(), faster.hz());
        if now < self.settled_at {
            return current;
        }
        let overloaded = reports.clone().filter(|(_, report)| report.overloaded);
        if let Some((hz, seat)) = overloaded.map(|(seat, it)| (it.logic_rate_hz, seat)).min() {
            self.limit = Some(Limit { seat, hz, retry_at: now + RETRY_INTERVAL });
            return (hz.saturating_mul(LOAD_PERCENT) / 100).min(current);
        }
        if !reports.all(|(_, report)| report.logic_rate_hz >= current - 1) {
            return current;
        }
        match &mut self.limit {
            Some(limit) if faster >= limit.hz && now < limit.retry_at => return current,
            Some(limit) if (current..=faster).contains(&limit.hz) => limit.retry_at = now + TRIAL,
            _ => {}
        }
        faster
    }
}
