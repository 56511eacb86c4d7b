//! Keeps the live lane's bytes until they are acknowledged, and picks those for each datagram.

use std::ops::Range;
use std::time::Duration;

use lockstep_core::Time;

use super::redundancy::Redundancy;
use super::window::Window;
use super::{
    ACK_BITS, FIRST_CAPACITY_BYTES, FIRST_OFFSET, LONG_REACH_BYTES, OVERHEAD_BYTES,
    SHORT_REACH_BYTES, release_if_empty,
};
use crate::datagram_size::Repeat;
use crate::delivery::{Fate, Flight, Pacer, Receipt, Turn, nearest};
use crate::packet::expand;
use crate::{KEEP_ALIVE, MAX_DATAGRAM_BYTES};

/// A backlog may run this far ahead of its pace, which lets its first few datagrams leave at once.
const BURST: Duration = Duration::from_millis(4);
/// While a backlog is unacknowledged, each timeout in a row adds half of the wait to the next, up to
/// this many times.
const MAX_BACK_OFFS: u32 = 2;

/// A datagram's part of the stream.
#[derive(Debug)]
pub(crate) struct Segment<'a> {
    pub(crate) offset: u64,
    pub(crate) bytes: &'a [u8],
    pub(crate) repeat: Option<Repeat>,
}

#[derive(Debug)]
pub(crate) struct Sender {
    /// The stream from `acknowledged` on.
    bytes: Vec<u8>,
    pub(crate) acknowledged: u64,
    /// The offset of the first byte not sent yet.
    sent: u64,
    /// How far the latest live datagram moved `sent`.
    last_step: u64,
    /// Whether bytes are due that the latest live datagram could not take.
    is_draining: bool,
    /// Where the latest backlog ended. Live datagrams repeat nothing before it.
    backlog_end: u64,
    /// Whether a timeout wants the oldest bytes sent again.
    is_repeat_owed: bool,
    /// How many bytes were on their way when some last arrived.
    usual_bytes: usize,
    redundancy: Redundancy,
    flight: Flight,
    window: Window,
    pacer: Pacer,
    pub(crate) is_extended: bool,
}

impl Sender {
    pub(crate) fn new() -> Self {
        Self {
            bytes: Vec::with_capacity(FIRST_CAPACITY_BYTES),
            acknowledged: FIRST_OFFSET,
            sent: FIRST_OFFSET,
            last_step: 0,
            is_draining: false,
            backlog_end: FIRST_OFFSET,
            is_repeat_owed: false,
            usual_bytes: 0,
            redundancy: Redundancy::default(),
            flight: Flight::default(),
            window: Window::new(),
            pacer: Pacer::default(),
            is_extended: false,
        }
    }

    /// Queues a message, preceded by its length. The length is written seven bits to a byte.
    pub(crate) fn push(&mut self, message: &[u8]) {
        let mut len = message.len();
        while len >= 0x80 {
            self.bytes.push(len as u8 | 0x80);
            len >>= 7;
        }
        self.bytes.push(len as u8);
        self.bytes.extend_from_slice(message);
    }

    pub(crate) fn backlog_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn end(&self) -> u64 {
        self.acknowledged + self.bytes.len() as u64
    }

    /// Whether bytes wait that are for [`Sender::poll_backlog`] to send.
    pub(crate) fn has_backlog(&self) -> bool {
        self.is_draining || self.flight.has_lost()
    }

    /// The part of the stream for a live datagram: the new bytes, after some that are repeated.
    pub(crate) fn segment(&mut self, turn: Turn, is_congested: bool) -> Segment<'_> {
        let (room, reach) = (room(turn), self.acknowledged + SHORT_REACH_BYTES);
        self.redundancy.observe(turn.now, is_congested);
        let has_timed_out = self.time_out(turn);
        if self.has_backlog() || self.sent > reach || !self.flight.has_room(self.window.bytes()) {
            self.is_draining = self.sent < self.end();
            self.is_repeat_owed |= has_timed_out;
            self.note_if_full();
            return self.cut(self.acknowledged..self.acknowledged, false);
        }
        let end = self.end().min(self.sent + room).min(reach);
        let repeats_all = has_timed_out && end - self.acknowledged <= room;
        let start = if repeats_all {
            self.acknowledged
        } else {
            let behind_backlog = self.acknowledged < self.backlog_end;
            let wanted = self.redundancy.bytes(turn.now, self.last_step, behind_backlog);
            let repeated = wanted.min(room - (end - self.sent));
            (self.sent - repeated).max(self.acknowledged).max(self.backlog_end)
        };
        if end > self.sent {
            self.flight.push(turn, self.sent..end, (end - self.sent) as usize);
        }
        self.is_repeat_owed |= has_timed_out && !repeats_all;
        (self.sent, self.last_step, self.is_draining) = (end, end - self.sent, end < self.end());
        self.cut(start..end, repeats_all)
    }

    /// When [`Sender::poll_backlog`] next has something to do. Toward a peer that `is_silent`, only
    /// timeouts send anything.
    pub(crate) fn backlog_deadline(&self, is_silent: bool) -> Time {
        if self.is_repeat_owed {
            return Time::ZERO;
        }
        let may_send = !is_silent && self.may_send_backlog();
        let send = if may_send { self.pacer.free_at - BURST } else { Time::NEVER };
        send.min(self.flight.loss_deadline())
    }

    /// The next bytes that were lost, or that did not fit in a live datagram.
    pub(crate) fn poll_backlog(&mut self, turn: Turn, is_silent: bool) -> Option<Segment<'_>> {
        self.detect_losses(turn.now);
        if turn.now < self.backlog_deadline(is_silent) {
            return None;
        }
        if std::mem::take(&mut self.is_repeat_owed) {
            let range = self.acknowledged..self.sent.min(self.acknowledged + room(turn));
            self.flight.push_repeat(turn, range.clone());
            return Some(self.cut(range, true));
        }
        let lost = self.flight.take_lost(room(turn) as usize);
        let is_repeat = lost.as_ref().is_some_and(|range| range.start == self.acknowledged);
        let range = lost.unwrap_or_else(|| {
            let range = self.sent..self.end().min(self.sent + room(turn)).min(self.reach());
            (self.sent, self.backlog_end, self.last_step) = (range.end, range.end, 0);
            self.is_draining = self.sent < self.end();
            range
        });
        let bytes = (range.end - range.start) as usize;
        self.flight.push(turn, range.clone(), bytes);
        // Without the extension, datagrams that overtake each other by far are dropped.
        let cost = self.window.cost(if self.is_extended { bytes } else { MAX_DATAGRAM_BYTES });
        self.pacer.charge(turn.now, cost);
        self.note_if_full();
        Some(self.cut(range, is_repeat))
    }

    /// Takes the acknowledgement from the newest datagram so far. If more is on its way than its
    /// bits can count, it is read too low, which does no harm.
    pub(crate) fn acknowledge(&mut self, now: Time, truncated: u16) {
        let had_timed_out = self.flight.timeouts > 0;
        self.advance(now, expand(truncated, ACK_BITS, self.acknowledged));
        self.note_news(now, had_timed_out);
    }

    /// Takes a receipt, and returns the size of the largest datagram that it is the first to confirm.
    pub(crate) fn accept(&mut self, now: Time, receipt: &Receipt<'_>, jitter: Duration) -> usize {
        let (had_timed_out, mut largest) = (self.flight.timeouts > 0, 0);
        let sample = self.flight.accept(now, receipt, jitter, |sent| {
            largest = largest.max(sent.bytes + OVERHEAD_BYTES);
            self.window.note_fate(sent, Fate::Arrived);
        });
        self.advance(now, nearest(receipt.received, self.acknowledged));
        if let Some(sample) = sample {
            self.window.note_sample(now, &sample, jitter);
        }
        self.detect_losses(now);
        self.note_news(now, had_timed_out);
        largest
    }

    fn advance(&mut self, now: Time, position: u64) {
        if position <= self.acknowledged || position > self.sent {
            return;
        }
        self.bytes.drain(..(position - self.acknowledged) as usize);
        release_if_empty(&mut self.bytes);
        (self.acknowledged, self.is_repeat_owed) = (position, false);
        self.flight.acknowledge(now, position, |sent| self.window.note_fate(sent, Fate::Arrived));
    }

    /// Follows up an acknowledgement or a receipt.
    fn note_news(&mut self, now: Time, had_timed_out: bool) {
        if self.flight.timeouts > 0 {
            return;
        }
        if had_timed_out {
            if !self.is_extended {
                self.flight.give_up_before_timeout();
            }
            self.window.restart(self.usual_bytes);
        } else if self.flight.waiting_since == now {
            self.usual_bytes = self.flight.bytes;
        }
        if !self.has_backlog() && self.flight.loss_deadline() == Time::NEVER {
            self.window.note_drained();
        }
    }

    fn detect_losses(&mut self, now: Time) {
        self.flight.detect_losses(now, |sent, fate| self.window.note_fate(sent, fate));
        self.note_if_full();
        self.window.judge_losses(now, self.flight.round_trip);
    }

    /// Returns whether nothing has arrived for too long, and starts the next wait if so.
    fn time_out(&mut self, turn: Turn) -> bool {
        let mut wait = turn.round_trip + KEEP_ALIVE;
        if self.acknowledged < self.backlog_end {
            // A backlog lengthens the round trip sooner than the probes show it.
            wait = wait.max(self.flight.round_trip + KEEP_ALIVE);
            wait = wait * (2 + self.flight.timeouts.min(MAX_BACK_OFFS)) / 2;
        }
        let is_due = self.sent > self.acknowledged && turn.now >= self.flight.waiting_since + wait;
        if is_due {
            self.flight.time_out(turn.now);
        }
        is_due
    }

    fn may_send_backlog(&self) -> bool {
        let has_bytes = self.flight.has_lost() || (self.is_draining && self.sent < self.reach());
        has_bytes && self.flight.has_room(self.window.bytes())
    }

    fn note_if_full(&mut self) {
        if self.has_backlog() && !self.flight.has_room(self.window.bytes()) {
            self.window.note_full();
        }
    }

    fn reach(&self) -> u64 {
        self.acknowledged + if self.is_extended { LONG_REACH_BYTES } else { SHORT_REACH_BYTES }
    }

    fn cut(&self, range: Range<u64>, is_repeat: bool) -> Segment<'_> {
        let place = |offset| (offset - self.acknowledged) as usize;
        Segment {
            offset: range.start,
            bytes: &self.bytes[place(range.start)..place(range.end)],
            repeat: is_repeat.then_some(Repeat { position: range.start }),
        }
    }
}

fn room(turn: Turn) -> u64 {
    (turn.max_datagram_bytes - OVERHEAD_BYTES) as u64
}
