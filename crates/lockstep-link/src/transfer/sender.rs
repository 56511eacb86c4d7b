//! Sends one transfer in pieces, to a peer that answers with receipts.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use lockstep_core::Time;

use super::window::Window;
use super::{Progress, stream_bytes};
use crate::delivery::{Fate, Flight, Receipt, Turn};
use crate::extension::{Piece, TRANSFER_PIECE_OVERHEAD_BYTES};

/// Added to the round trip before a timeout, since the peer may read its socket only once a frame.
const TIMEOUT_MARGIN: Duration = Duration::from_millis(50);
/// Each timeout in a row adds half of the wait to the next, up to this many times.
const MAX_BACK_OFFS: u32 = 4;

#[derive(Debug)]
pub(super) struct Sender {
    id: u8,
    message: Arc<[u8]>,
    chunk_bytes: usize,
    acknowledged: u64,
    sent: u64,
    flight: Flight,
    window: Window,
    round_trip: Duration,
}

impl Sender {
    pub(super) fn new(
        id: u8,
        message: Arc<[u8]>,
        chunk_bytes: usize,
        round_trip: Duration,
    ) -> Self {
        let window = Window::new(round_trip);
        let flight = Flight::default();
        Self { id, message, chunk_bytes, acknowledged: 0, sent: 0, flight, window, round_trip }
    }

    pub(super) fn progress(&self) -> Progress {
        let total_bytes = self.message.len();
        Progress { done_bytes: total_bytes.min(self.acknowledged as usize), total_bytes }
    }

    pub(super) fn is_done(&self) -> bool {
        self.acknowledged == self.end()
    }

    pub(super) fn deadline(&self) -> Time {
        self.send_deadline().min(self.flight.loss_deadline()).min(self.timeout_deadline())
    }

    /// The next piece, and whether it repeats the oldest bytes that have not arrived.
    pub(super) fn poll(&mut self, turn: Turn) -> Option<(Piece<'_>, bool)> {
        let (now, sent_before) = (turn.now, self.sent);
        self.round_trip = turn.round_trip;
        self.detect_losses(now);
        let room = self.chunk_bytes.min(turn.max_datagram_bytes - TRANSFER_PIECE_OVERHEAD_BYTES);
        let range = if now >= self.timeout_deadline() {
            let range = self.acknowledged..self.sent.min(self.acknowledged + room as u64);
            self.flight.time_out(now);
            self.flight.push_repeat(turn, range.clone());
            range
        } else if now >= self.send_deadline() {
            let range = self.flight.take_lost(room).unwrap_or_else(|| self.take_new(room));
            let bytes = (range.end - range.start) as usize + TRANSFER_PIECE_OVERHEAD_BYTES;
            self.window.note_sent(self.flight.push(turn, range.clone(), bytes));
            range
        } else {
            return None;
        };
        let piece = Piece {
            id: self.id,
            total_bytes: self.message.len() as u32,
            offset: range.start as u32,
            bytes: self.message.get(range.start as usize..range.end as usize).unwrap_or(&[0]),
        };
        Some((piece, range.start == self.acknowledged && range.start < sent_before))
    }

    /// Takes a receipt, and returns the size of the largest datagram that it is the first to confirm.
    pub(super) fn accept(&mut self, now: Time, receipt: &Receipt<'_>, jitter: Duration) -> usize {
        let mut largest = 0;
        let sample = self.flight.accept(now, receipt, jitter, |sent| {
            largest = largest.max(sent.bytes);
            self.window.note_fate(sent, Fate::Arrived);
        });
        // It can lie beyond what was sent, if the transfer began as laminar's ordered chunks.
        let received = u64::from(receipt.received).min(self.end());
        if received > self.acknowledged {
            (self.acknowledged, self.sent) = (received, self.sent.max(received));
            self.flight.acknowledge(now, received, |it| self.window.note_fate(it, Fate::Arrived));
        }
        if let Some(sample) = sample {
            self.window.note_sample(now, &sample, jitter);
        }
        self.detect_losses(now);
        largest
    }

    fn detect_losses(&mut self, now: Time) {
        self.flight.detect_losses(now, |sent, fate| self.window.note_fate(sent, fate));
        self.window.conclude_pulse(now);
    }

    fn take_new(&mut self, room: usize) -> Range<u64> {
        let room = room.min(self.window.datagram_bytes() - TRANSFER_PIECE_OVERHEAD_BYTES);
        let range = self.sent..self.end().min(self.sent + room as u64);
        self.sent = range.end;
        range
    }

    fn end(&self) -> u64 {
        stream_bytes(self.message.len()) as u64
    }

    fn send_deadline(&self) -> Time {
        let has_bytes = self.flight.has_lost() || self.sent < self.end();
        if has_bytes && self.flight.has_room(self.window.limit_bytes()) {
            self.window.next_send()
        } else {
            Time::NEVER
        }
    }

    fn timeout_deadline(&self) -> Time {
        if self.flight.is_empty() && (self.flight.has_lost() || self.sent < self.end()) {
            return Time::NEVER;
        }
        let wait = self.round_trip.max(self.window.lap()) + TIMEOUT_MARGIN;
        self.flight.waiting_since + wait * (2 + self.flight.timeouts.min(MAX_BACK_OFFS)) / 2
    }
}
