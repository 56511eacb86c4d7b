//! Spreads datagrams over time, so that they do not reach a queue on the path all at once.

use std::time::Duration;

use lockstep_core::{MedianFilter, Time};

/// An owner that calls seldom may send this much of its rate in one call, and no more.
const MAX_CATCH_UP: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(crate) struct Pacer {
    /// When everything sent so far would have left, at the rate.
    pub(crate) free_at: Time,
    last_sent: Time,
    /// How late the owner's calls come. A game calls only once a frame, and each call must then
    /// send a frame's worth.
    lateness: Option<Box<MedianFilter>>,
}

impl Pacer {
    /// Notes a datagram that takes `cost` at the rate.
    pub(crate) fn charge(&mut self, now: Time, cost: Duration) {
        let lateness = self.lateness.get_or_insert_default();
        if now > self.last_sent {
            // After a pause, lateness cannot be told from having had nothing to send.
            let late = now.since(self.free_at.max(self.last_sent));
            lateness.push(if late > MAX_CATCH_UP * 2 { Duration::ZERO } else { late });
            let catch_up = lateness.high().unwrap_or_default().min(MAX_CATCH_UP);
            self.free_at = self.free_at.max(now - catch_up);
            self.last_sent = now;
        }
        self.free_at += cost;
    }
}
