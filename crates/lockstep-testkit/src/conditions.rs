//! What a network does to datagrams.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use crate::Rng;

/// IPv4 and UDP headers, which count against bandwidth.
const HEADER_BYTES: u64 = 28;
/// A slow link drops what would wait longer than this.
const MAX_QUEUE: Duration = Duration::from_millis(500);
/// The most that a reordered datagram is held back.
const REORDER_DELAY: Duration = Duration::from_millis(50);

/// The path between one client and the relay. Each fault applies to both directions on its own.
/// The default is a perfect path.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[must_use]
pub struct Conditions {
    one_way: Duration,
    jitter: Duration,
    loss_percent: u32,
    burst_datagrams: u32,
    duplicate_percent: u32,
    reorder_percent: u32,
    bytes_per_second: Option<u32>,
    uplink_cut: bool,
    downlink_cut: bool,
}

impl Conditions {
    /// A path with this round trip, and no other fault.
    pub fn round_trip_ms(ms: u32) -> Self {
        Self::default().with_round_trip_ms(ms)
    }

    /// Replaces the round trip.
    pub fn with_round_trip_ms(self, ms: u32) -> Self {
        Self { one_way: Duration::from_millis(ms.into()) / 2, ..self }
    }

    /// Makes each datagram up to this much earlier or later, so that one can overtake another.
    pub fn jitter_ms(self, ms: u32) -> Self {
        Self { jitter: Duration::from_millis(ms.into()), ..self }
    }

    /// Loses this share of the datagrams.
    pub fn loss_percent(self, percent: u32) -> Self {
        Self { loss_percent: percent.min(100), ..self }
    }

    /// Makes the losses come in runs of this many datagrams, at the same share.
    pub fn loss_bursts(self, datagrams: u32) -> Self {
        Self { burst_datagrams: datagrams, ..self }
    }

    /// Delivers this share of the datagrams twice.
    pub fn duplicate_percent(self, percent: u32) -> Self {
        Self { duplicate_percent: percent, ..self }
    }

    /// Holds this share of the datagrams back by up to 50 ms.
    pub fn reorder_percent(self, percent: u32) -> Self {
        Self { reorder_percent: percent, ..self }
    }

    /// Limits the bandwidth, headers included, behind a queue of half a second.
    pub fn bytes_per_second(self, bytes: u32) -> Self {
        Self { bytes_per_second: Some(bytes.max(1)), ..self }
    }

    /// Loses everything on the way to the relay.
    pub fn uplink_cut(self) -> Self {
        Self { uplink_cut: true, ..self }
    }

    /// Loses everything on the way from the relay.
    pub fn downlink_cut(self) -> Self {
        Self { downlink_cut: true, ..self }
    }

    /// Loses everything.
    pub fn cut(self) -> Self {
        self.uplink_cut().downlink_cut()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Up,
    Down,
}

/// One direction of a path.
#[derive(Debug)]
pub(crate) struct Leg {
    direction: Direction,
    rng: Rng,
    burst_left: u32,
    busy_until: Duration,
}

impl Leg {
    pub(crate) fn new(direction: Direction, rng: Rng) -> Self {
        Self { direction, rng, burst_left: 0, busy_until: Duration::ZERO }
    }

    /// When the copies of a datagram of `len` bytes arrive: never, once or twice.
    pub(crate) fn arrivals(
        &mut self,
        conditions: &Conditions,
        now: Duration,
        len: usize,
    ) -> impl Iterator<Item = Duration> + use<> {
        let sent = self.depart(conditions, now, len);
        let first = sent.map(|sent| sent + self.travel(conditions));
        let second = sent.filter(|_| self.rng.percent(conditions.duplicate_percent));
        first.into_iter().chain(second.map(|sent| sent + self.travel(conditions)))
    }

    fn depart(&mut self, conditions: &Conditions, now: Duration, len: usize) -> Option<Duration> {
        let is_cut = if self.direction == Direction::Up {
            conditions.uplink_cut
        } else {
            conditions.downlink_cut
        };
        if is_cut || self.is_lost(conditions) {
            return None;
        }
        let Some(rate) = conditions.bytes_per_second else { return Some(now) };
        let start = Some(self.busy_until.max(now)).filter(|&start| start <= now + MAX_QUEUE)?;
        self.busy_until = start
            + Duration::from_micros((len as u64 + HEADER_BYTES) * 1_000_000 / u64::from(rate));
        Some(self.busy_until)
    }

    fn is_lost(&mut self, conditions: &Conditions) -> bool {
        let (percent, burst) = (conditions.loss_percent, conditions.burst_datagrams.clamp(1, 1000));
        // A burst cannot start inside another, so the odds are raised to keep the share of losses.
        if self.burst_left == 0
            && percent > 0
            && self.rng.below((100 - percent) * burst + percent) < percent
        {
            self.burst_left = burst;
        }
        self.burst_left.checked_sub(1).map(|left| self.burst_left = left).is_some()
    }

    fn travel(&mut self, conditions: &Conditions) -> Duration {
        let jittered = (conditions.one_way + self.rng.up_to(conditions.jitter * 2))
            .saturating_sub(conditions.jitter);
        let is_held = self.rng.percent(conditions.reorder_percent);
        jittered + if is_held { self.rng.up_to(REORDER_DELAY) } else { Duration::ZERO }
    }
}

/// Things by the time they are due. Those due together keep their order.
#[derive(Debug)]
pub(crate) struct Schedule<T> {
    heap: BinaryHeap<Reverse<(Duration, u64, T)>>,
    count: u64,
}

impl<T: Ord> Schedule<T> {
    pub(crate) fn new() -> Self {
        Self { heap: BinaryHeap::new(), count: 0 }
    }

    pub(crate) fn push(&mut self, at: Duration, item: T) {
        self.count += 1;
        self.heap.push(Reverse((at, self.count, item)));
    }

    pub(crate) fn len(&self) -> usize {
        self.heap.len()
    }

    pub(crate) fn next_due(&self) -> Option<Duration> {
        self.heap.peek().map(|Reverse((at, ..))| *at)
    }

    pub(crate) fn pop_due(&mut self, now: Duration) -> Option<T> {
        self.next_due().filter(|&at| at <= now)?;
        self.heap.pop().map(|Reverse((_, _, item))| item)
    }
}
