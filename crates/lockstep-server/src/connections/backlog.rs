//! Watches what waits on a client's live lane, and finds out whether the match's stream fits its link.
//!
//! A client whose backlog is too large, or keeps growing, is sent nothing more. A refusal would wait
//! behind that backlog, so it is given once the backlog has drained. That also measures the link: if
//! it has carried less than the match sent meanwhile, a new link would fall behind as well.

use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::Link;
use lockstep_proto::limits::LINK_SILENCE;
use lockstep_proto::{Refusal, RefusalReason};

/// A client is behind while its messages take this long, beyond two round trips.
const MAX_LAG: Duration = Duration::from_secs(2);
/// A client may be behind, with a growing backlog, for this long.
const TRIAL: Duration = Duration::from_secs(15);
/// A backlog is drained only if some of it was acknowledged within this time and two round trips.
const FLOWING: Duration = Duration::from_millis(200);
/// The match's stream is measured for at least this long, so that a burst is not taken for its rate.
const MIN_MEASUREMENT: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// How far the lane has been acknowledged, and when that last moved or nothing was waiting.
    delivered: (u64, Time),
    /// A place in the lane whose delivery is being timed, and since when.
    timed: (u64, Time),
    /// While the client is behind: when it is next judged, and its least backlog so far.
    trial: Option<(Time, usize)>,
    /// The bytes that were not sent, once the client is sent nothing more.
    withheld_bytes: Option<u64>,
    drain: Option<Drain>,
}

#[derive(Debug)]
struct Drain {
    since: Time,
    bytes: u64,
    /// The last acknowledgement that has left at least a quarter, and how much that was.
    last_stretch: (Time, u64),
    /// The bytes a second that the link has carried, once it has ended.
    carried: Option<u64>,
}

impl Drain {
    /// A link that has got better meanwhile is judged by how it has ended.
    fn rate(&self, now: Time) -> u64 {
        let (since, bytes) = self.last_stretch;
        per_second(self.bytes, now.since(self.since)).max(per_second(bytes, now.since(since)))
    }
}

impl Backlog {
    /// Queues `message`, unless an earlier one was withheld. Returns whether that has just begun,
    /// because more than `limit` bytes are waiting.
    pub(super) fn send(&mut self, link: &mut Link, message: &[u8], limit: usize) -> bool {
        if let Some(bytes) = &mut self.withheld_bytes {
            *bytes += message.len() as u64;
            return false;
        }
        link.send(message);
        self.withheld_bytes = (link.backlog_bytes() > limit).then_some(0);
        self.withheld_bytes.is_some()
    }

    /// The refusal that the client is due, if any.
    pub(super) fn poll(&mut self, now: Time, link: &Link, limit: usize) -> Option<Refusal> {
        let delivered = link.mark() - link.backlog_bytes() as u64;
        if delivered > self.delivered.0 || link.backlog_bytes() == 0 {
            self.delivered = (delivered, now);
        }
        let Some(withheld_bytes) = self.withheld_bytes else {
            self.withheld_bytes = self.is_losing_ground(now, link).then_some(0);
            return None;
        };

        let reconnect = || {
            let detail = format_args!("too much was waiting, of at most {limit} bytes");
            Some(Refusal::new(RefusalReason::Backlog, detail))
        };
        let patience = if self.drain.is_some() { MAX_LAG } else { FLOWING };
        let is_stalled = exceeds(now.since(self.delivered.1), patience, link);
        // A client that is not listening says nothing about its link.
        if is_stalled || now >= link.last_heard() + LINK_SILENCE {
            return reconnect();
        }
        let bytes = link.backlog_bytes() as u64;
        let drain = self.drain.get_or_insert(Drain {
            since: now,
            bytes,
            last_stretch: (now, bytes),
            carried: None,
        });
        if bytes * 4 >= drain.bytes && bytes < drain.last_stretch.1 {
            drain.last_stretch = (now, bytes);
        }
        if bytes > 0 {
            return None;
        }
        let elapsed = now.since(drain.since);
        let carried = *drain.carried.get_or_insert(drain.rate(now));
        let needed = per_second(withheld_bytes, elapsed);
        if needed <= carried {
            return reconnect();
        }
        (elapsed >= MIN_MEASUREMENT).then(|| too_slow("live", needed, carried))
    }

    fn is_losing_ground(&mut self, now: Time, link: &Link) -> bool {
        let is_behind = exceeds(now.since(self.timed.1), MAX_LAG, link);
        if link.is_delivered(self.timed.0) {
            self.timed = (link.mark(), now);
            self.trial.take_if(|_| !is_behind);
            return false;
        }
        let bytes = link.backlog_bytes();
        if is_behind && self.trial.is_none() {
            self.trial = Some((now + TRIAL, bytes));
        }
        let Some((_, least)) = self.trial.filter(|(until, _)| now >= *until) else { return false };
        self.trial = Some((now + TRIAL, least.min(bytes)));
        bytes > least + least / 16
    }
}

/// The refusal of a client whose link carries fewer bytes a second on a `lane` than the match needs.
pub(crate) fn too_slow(lane: &str, needed: u64, carried: u64) -> Refusal {
    let detail = format_args!(
        "the match's inputs take {needed} bytes a second, and the limit of this link's {lane} lane is \
         {carried}; it needs more bandwidth, a shorter round trip, or fewer or smaller inputs"
    );
    Refusal::new(RefusalReason::TooSlow, detail)
}

/// Whether `waited` is more than `allowance` and two round trips.
fn exceeds(waited: Duration, allowance: Duration, link: &Link) -> bool {
    waited > allowance && waited > allowance + link.round_trip().median().unwrap_or_default() * 2
}

fn per_second(bytes: u64, time: Duration) -> u64 {
    bytes * 1000 / (time.as_millis() as u64).max(1)
}
