//! Knows which of a lane's datagrams are on their way, and which bytes must be sent again.
//!
//! A datagram counts as lost once a later one has arrived and it has had time to follow, as in TCP's
//! RACK. When nothing arrives at all, the lane sends its oldest bytes again to get a receipt.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use lockstep_core::Time;

use super::{Receipt, Turn};

/// It keeps the record small, and packet numbers well within their 16 bits on the wire.
const MAX_DATAGRAMS: usize = 8192;
/// The bounds of how long a datagram that was overtaken is waited for.
const MIN_REORDERING: Duration = Duration::from_millis(4);
const MAX_REORDERING: Duration = Duration::from_millis(200);
/// How many lost datagrams are remembered, to notice those that were only late.
const MAX_GIVEN_UP: usize = 128;

#[derive(Debug, Clone)]
pub(crate) struct Sent {
    pub(crate) number: u64,
    pub(crate) at: Time,
    range: Range<u64>,
    /// How much of the window it takes.
    pub(crate) bytes: usize,
    /// The sum of `bytes` over the lane's datagrams up to this one.
    pub(crate) total_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Arrived,
    Lost,
    /// Lost while nothing arrived at all, which says nothing about how much the path can carry.
    LostInOutage,
}

/// The timing of the newest datagram in a receipt.
#[derive(Debug, Clone)]
pub(crate) struct Sample {
    pub(crate) sent: Sent,
    pub(crate) arrived_at_micros: u32,
    /// How long the oldest datagram that is new in the receipt held its part of the window.
    pub(crate) longest_wait: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Flight {
    sent: VecDeque<Sent>,
    pub(crate) bytes: usize,
    total_bytes: u64,
    /// The start and end of each run of bytes to send again.
    lost: BTreeMap<u64, u64>,
    given_up: VecDeque<Sent>,
    /// The number of the newest datagram that has arrived, and its round trip.
    newest_arrived: u64,
    pub(crate) round_trip: Duration,
    reordering: Duration,
    /// When the wait for the next sign of progress began.
    pub(crate) waiting_since: Time,
    /// How many timeouts there have been since the last progress.
    pub(crate) timeouts: u32,
    last_timeout: Time,
}

impl Flight {
    pub(crate) fn is_empty(&self) -> bool {
        self.sent.is_empty()
    }

    pub(crate) fn has_room(&self, window_bytes: usize) -> bool {
        self.bytes < window_bytes && self.sent.len() < MAX_DATAGRAMS
    }

    pub(crate) fn has_lost(&self) -> bool {
        !self.lost.is_empty()
    }

    /// Notes a datagram that carries `range`, and takes `bytes` of the window.
    pub(crate) fn push(&mut self, turn: Turn, range: Range<u64>, bytes: usize) -> &Sent {
        if self.sent.is_empty() {
            self.waiting_since = turn.now;
        }
        self.bytes += bytes;
        self.total_bytes += bytes as u64;
        let (number, at, total_bytes) = (turn.number, turn.now, self.total_bytes);
        self.sent.push_back(Sent { number, at, range, bytes, total_bytes });
        &self.sent[self.sent.len() - 1]
    }

    /// Notes a timeout, after which the lane sends its oldest bytes again with [`Flight::push_repeat`].
    pub(crate) fn time_out(&mut self, now: Time) {
        (self.waiting_since, self.last_timeout) = (now, now);
        self.timeouts += 1;
    }

    /// Notes a datagram whose bytes are already on their way. Only the latest such is kept.
    pub(crate) fn push_repeat(&mut self, turn: Turn, range: Range<u64>) {
        self.sent.retain(|sent| sent.bytes > 0);
        self.push(turn, range, 0);
    }

    /// The lowest bytes to send again, at most `room` of them.
    pub(crate) fn take_lost(&mut self, room: usize) -> Option<Range<u64>> {
        let (start, mut end) = self.lost.pop_first()?;
        let limit = start + room as u64;
        while let Some(next) = self.lost.first_entry().filter(|it| *it.key() <= end.min(limit)) {
            end = end.max(next.remove());
        }
        if end > limit {
            self.lost.insert(limit, end);
        }
        Some(start..end.min(limit))
    }

    /// Takes the news that every byte before `position` has arrived.
    pub(crate) fn acknowledge(&mut self, now: Time, position: u64, arrived: impl FnMut(&Sent)) {
        self.remove_arrived(now, |sent| sent.range.end <= position, arrived);
        (self.waiting_since, self.timeouts) = (now, 0);
        while let Some(run) = self.lost.first_entry().filter(|it| *it.key() < position) {
            let end = run.remove();
            self.note_lost(position..end);
        }
        self.sent.iter_mut().for_each(|sent| sent.range.start = sent.range.start.max(position));
    }

    /// Takes a receipt's list of packets. `jitter` is the typical variation of the round trip.
    pub(crate) fn accept(
        &mut self,
        now: Time,
        receipt: &Receipt<'_>,
        jitter: Duration,
        mut arrived: impl FnMut(&Sent),
    ) -> Option<Sample> {
        let (mut oldest, mut newest) = (None, None);
        self.remove_arrived(
            now,
            |sent| receipt.has(sent.number),
            |sent| {
                oldest.get_or_insert(sent.at);
                newest = Some(sent.clone());
                arrived(sent);
            },
        );
        let newest = newest.filter(|sent| sent.number > self.newest_arrived);
        if let Some(sent) = &newest {
            (self.newest_arrived, self.round_trip) = (sent.number, now.since(sent.at));
        }
        self.notice_late_arrivals(now, receipt);
        self.reordering = self.reordering.max(jitter * 3).clamp(MIN_REORDERING, MAX_REORDERING);
        Some(Sample {
            sent: newest.filter(|sent| sent.number as u32 == receipt.newest)?,
            arrived_at_micros: receipt.arrived_at_micros,
            longest_wait: now.since(oldest?),
        })
    }

    /// When the next datagram will count as lost.
    pub(crate) fn loss_deadline(&self) -> Time {
        // Most links never get a receipt, and this spares them a read of the list.
        if self.newest_arrived == 0 {
            return Time::NEVER;
        }
        let overtaken = self.sent.front().filter(|sent| sent.number < self.newest_arrived);
        overtaken.map_or(Time::NEVER, |sent| sent.at + self.round_trip + self.reordering)
    }

    pub(crate) fn detect_losses(&mut self, now: Time, mut lost: impl FnMut(&Sent, Fate)) {
        while now >= self.loss_deadline()
            && let Some(sent) = self.give_up_oldest()
        {
            if sent.at <= self.last_timeout {
                lost(&sent, Fate::LostInOutage);
                continue;
            }
            lost(&sent, Fate::Lost);
            if self.given_up.len() == MAX_GIVEN_UP {
                self.given_up.pop_front();
            }
            self.given_up.push_back(sent);
        }
    }

    /// Counts everything from before the last timeout as lost. It is for a peer that sends no
    /// receipts.
    pub(crate) fn give_up_before_timeout(&mut self) {
        while self.sent.front().is_some_and(|sent| sent.at < self.last_timeout) {
            self.give_up_oldest();
        }
    }

    fn give_up_oldest(&mut self) -> Option<Sent> {
        let sent = self.sent.pop_front()?;
        self.bytes -= sent.bytes;
        self.note_lost(sent.range.clone());
        Some(sent)
    }

    fn note_lost(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            let end = self.lost.entry(range.start).or_default();
            *end = range.end.max(*end);
        }
    }

    fn remove_arrived(
        &mut self,
        now: Time,
        has_arrived: impl Fn(&Sent) -> bool,
        mut arrived: impl FnMut(&Sent),
    ) {
        self.sent.retain(|sent| {
            if !has_arrived(sent) {
                return true;
            }
            self.bytes -= sent.bytes;
            (self.waiting_since, self.timeouts) = (now, 0);
            arrived(sent);
            false
        });
    }

    /// A datagram that arrives after it was given up shows that the wait is too short.
    fn notice_late_arrivals(&mut self, now: Time, receipt: &Receipt<'_>) {
        self.given_up.retain(|sent| {
            if !receipt.has(sent.number) {
                return true;
            }
            let late = now.since(sent.at).saturating_sub(self.round_trip);
            self.reordering = self.reordering.max(late * 5 / 4);
            if self.lost.get(&sent.range.start) == Some(&sent.range.end) {
                self.lost.remove(&sent.range.start);
            }
            false
        });
    }
}
