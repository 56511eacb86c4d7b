//! What a network does to datagrams.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::time::Duration;

use crate::Rng;

/// IPv4 and UDP headers, which count against bandwidth.
const HEADER_BYTES: u64 = 28;
/// A slow link drops what would wait longer than this, unless it is given another queue.
const USUAL_QUEUE: Duration = Duration::from_millis(500);
/// The most that a reordered datagram is held back.
const REORDER_DELAY: Duration = Duration::from_millis(50);

/// The path between one client and the relay. Each fault applies to both directions on its own.
/// The default is a perfect path.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[must_use]
pub struct Conditions {
    one_way: Duration,
    pub(crate) jitter: Duration,
    pub(crate) loss_percent: u32,
    burst_datagrams: u32,
    duplicate_percent: u32,
    reorder_percent: u32,
    pub(crate) max_datagram_bytes: Option<usize>,
    uplink: Bottleneck,
    downlink: Bottleneck,
}

/// What one direction of a path lets through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Bottleneck {
    bytes_per_second: Option<u32>,
    queue: Duration,
    is_cut: bool,
}

impl Default for Bottleneck {
    fn default() -> Self {
        Self { bytes_per_second: None, queue: USUAL_QUEUE, is_cut: false }
    }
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

    /// Loses every datagram with more UDP payload than this, without a word to its sender.
    pub fn max_datagram_bytes(self, bytes: usize) -> Self {
        Self { max_datagram_bytes: Some(bytes), ..self }
    }

    /// Limits the bandwidth, headers included. What is sent faster waits in a queue.
    pub fn bytes_per_second(self, bytes: u32) -> Self {
        self.uplink_bytes_per_second(bytes).downlink_bytes_per_second(bytes)
    }

    /// [`Conditions::bytes_per_second`] on the way to the relay only.
    pub fn uplink_bytes_per_second(mut self, bytes: u32) -> Self {
        self.uplink.bytes_per_second = Some(bytes.max(1));
        self
    }

    /// [`Conditions::bytes_per_second`] on the way from the relay only.
    pub fn downlink_bytes_per_second(mut self, bytes: u32) -> Self {
        self.downlink.bytes_per_second = Some(bytes.max(1));
        self
    }

    /// Loses a datagram that would wait longer than this for a limited bandwidth. Default 500.
    pub fn queue_ms(self, ms: u32) -> Self {
        self.uplink_queue_ms(ms).downlink_queue_ms(ms)
    }

    /// [`Conditions::queue_ms`] on the way to the relay only.
    pub fn uplink_queue_ms(mut self, ms: u32) -> Self {
        self.uplink.queue = Duration::from_millis(ms.into());
        self
    }

    /// [`Conditions::queue_ms`] on the way from the relay only.
    pub fn downlink_queue_ms(mut self, ms: u32) -> Self {
        self.downlink.queue = Duration::from_millis(ms.into());
        self
    }

    /// Loses everything on the way to the relay.
    pub fn uplink_cut(mut self) -> Self {
        self.uplink.is_cut = true;
        self
    }

    /// Loses everything on the way from the relay.
    pub fn downlink_cut(mut self) -> Self {
        self.downlink.is_cut = true;
        self
    }

    /// Loses everything.
    pub fn cut(self) -> Self {
        self.uplink_cut().downlink_cut()
    }

    /// Whether either direction loses everything.
    pub(crate) fn is_cut(&self) -> bool {
        self.uplink.is_cut || self.downlink.is_cut || self.loss_percent == 100
    }

    pub(crate) fn bandwidth(&self, direction: Direction) -> Option<u32> {
        self.bottleneck(direction).bytes_per_second
    }

    /// Without any wait in a queue.
    pub(crate) fn longest_round_trip(&self) -> Duration {
        let held = if self.reorder_percent > 0 { REORDER_DELAY } else { Duration::ZERO };
        (self.one_way + self.jitter + held) * 2
    }

    /// The most that the queues add to a round trip.
    pub(crate) fn longest_queue(&self) -> Duration {
        let limited = [self.uplink, self.downlink].into_iter();
        limited.filter(|it| it.bytes_per_second.is_some()).map(|it| it.queue).sum()
    }

    fn bottleneck(&self, direction: Direction) -> Bottleneck {
        match direction {
            Direction::Up => self.uplink,
            Direction::Down => self.downlink,
        }
    }
}

/// Shows only what differs from a perfect path.
impl fmt::Debug for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Conditions");
        macro_rules! show {
            ($($($field:ident).+),+) => {$(
                if self.$($field).+ != Self::default().$($field).+ {
                    out.field(stringify!($($field).+), &self.$($field).+);
                }
            )+};
        }
        show!(one_way, jitter, loss_percent, burst_datagrams, duplicate_percent, reorder_percent);
        show!(max_datagram_bytes, uplink.bytes_per_second, uplink.queue, uplink.is_cut);
        show!(downlink.bytes_per_second, downlink.queue, downlink.is_cut);
        out.finish_non_exhaustive()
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
        let is_cut = conditions.bottleneck(self.direction).is_cut;
        let is_too_large = conditions.max_datagram_bytes.is_some_and(|max| len > max);
        if is_cut || is_too_large || self.is_lost(conditions) {
            return None;
        }
        self.queue(conditions, now, len)
    }

    /// When a datagram has passed the path's limited bandwidth. None if its queue is full.
    pub(crate) fn queue(
        &mut self,
        conditions: &Conditions,
        now: Duration,
        len: usize,
    ) -> Option<Duration> {
        let Bottleneck { bytes_per_second, queue, .. } = conditions.bottleneck(self.direction);
        let Some(rate) = bytes_per_second else { return Some(now) };
        let start = Some(self.busy_until.max(now)).filter(|&start| start <= now + queue)?;
        self.busy_until = start + Duration::from_secs(len as u64 + HEADER_BYTES) / rate;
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

    pub(crate) fn next_due(&self) -> Option<Duration> {
        self.heap.peek().map(|Reverse((at, ..))| *at)
    }

    pub(crate) fn pop_due(&mut self, now: Duration) -> Option<T> {
        self.next_due().filter(|&at| at <= now)?;
        self.heap.pop().map(|Reverse((_, _, item))| item)
    }
}
