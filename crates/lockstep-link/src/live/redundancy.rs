//! Decides how much a live datagram repeats.
//!
//! A queue on the path leaves more bytes unacknowledged, and repeating them all would keep the queue
//! full. So a congested path gets less, and the rest returns gradually. If that brings the congestion
//! back, the path is too thin for the repeats, and it is spared for longer each time.

use std::time::Duration;

use lockstep_core::Time;

/// The most that one datagram repeats.
const FULL_BYTES: u64 = 384;
/// What it repeats on a congested path, if that covers the datagram before.
const SPARING_BYTES: u64 = 64;
/// The repeats grow back over this long, so that a queue shows before it overflows.
const RAMP: Duration = Duration::from_secs(4);
/// Congestion that returns this soon is put down to the repeats.
const RELAPSE: Duration = Duration::from_secs(8);
const FIRST_HOLD: Duration = Duration::from_secs(4);
const MAX_HOLD: Duration = Duration::from_secs(64);

#[derive(Debug, Default)]
pub(super) struct Redundancy {
    /// When the repeats begin to grow back, or last began to.
    sparing_until: Option<Time>,
    was_congested: bool,
    /// How long the path is still spared after congestion.
    hold: Duration,
}

impl Redundancy {
    pub(super) fn observe(&mut self, now: Time, is_congested: bool) {
        if is_congested && !self.was_congested {
            self.hold = match self.sparing_until {
                Some(until) if now < until => self.hold,
                Some(until) if now < until + RELAPSE => (self.hold * 2).clamp(FIRST_HOLD, MAX_HOLD),
                _ => Duration::ZERO,
            };
        }
        if is_congested {
            self.sparing_until = Some(now + self.hold);
        }
        self.was_congested = is_congested;
    }

    /// How many bytes to repeat, after a datagram with `last_step` new ones. Datagrams that are
    /// `behind_backlog` wait in its queue, which the probes have not seen yet.
    pub(super) fn bytes(&self, now: Time, last_step: u64, behind_backlog: bool) -> u64 {
        let sparing = if last_step <= SPARING_BYTES { SPARING_BYTES } else { 0 };
        let grown = self.sparing_until.map_or(RAMP, |until| now.since(until).min(RAMP));
        let share = if behind_backlog { 0.0 } else { grown.div_duration_f64(RAMP) };
        sparing + ((FULL_BYTES - sparing) as f64 * share) as u64
    }
}
