//! Receives transfers, one after another, while its owner allows them.

use std::time::Duration;

use lockstep_core::Time;

use super::{Progress, TransferTooLarge, ordered, stream_bytes};
use crate::delivery::{Arrivals, Reassembly};
use crate::extension::{Extension, Piece};

/// The least time between the starts of two transfers. One in ordered chunks needs a laminar
/// connection, which takes about a millisecond to make, so a peer must not start them at will.
const MIN_START_GAP: Duration = Duration::from_millis(100);
/// The most gaps that a transfer may have. Each takes about 30 bytes.
const MAX_GAPS: usize = 4096;
/// The buffer grows by this factor until it has the transfer's size. So a sender pays for the memory
/// that it claims, and the last move copies only a small part.
const GROWTH_FACTOR: usize = 8;
const FIRST_CAPACITY_BYTES: usize = 16 << 10;
/// How far past the first gap a piece may lie. The buffer grows to reach it, so a sender must earn
/// more than the first of these, by a quarter as many bytes.
const FIRST_LEAD_BYTES: u64 = 256 << 10;
const MAX_LEAD_BYTES: u64 = 16 << 20;

#[derive(Debug, Default)]
enum State {
    /// No transfer has come, or the latest was refused or abandoned.
    #[default]
    Idle,
    /// It has been admitted, and its first datagram is being read.
    Starting,
    Pieces {
        total_bytes: usize,
        stream: Reassembly,
    },
    Ordered(Box<ordered::Receiver>),
    /// A sender that missed the news, and sends more, is told again.
    Whole {
        total_bytes: usize,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Incoming {
    max_bytes: Option<usize>,
    /// The ID of the latest transfer. The first has the ID 1.
    id: u8,
    /// The highest packet number of any chunk or piece. Only the newest can start a transfer, so a
    /// late one cannot bring an old transfer back.
    newest: u64,
    next_start: Time,
    state: State,
    /// The bytes of the latest transfer's pieces, with any repeats.
    piece_bytes: u64,
    arrivals: Arrivals,
    /// The latest acknowledgement of ordered chunks.
    ack: Vec<u8>,
    ack_owed: bool,
    pub(crate) finished: Option<Result<Vec<u8>, TransferTooLarge>>,
}

impl Incoming {
    pub(crate) fn allow(&mut self, max_bytes: Option<usize>) {
        self.max_bytes = max_bytes;
        if max_bytes.is_none() && !matches!(self.state, State::Whole { .. }) {
            self.abandon();
        }
    }

    pub(crate) fn progress(&self) -> Option<Progress> {
        match &self.state {
            &State::Pieces { total_bytes, ref stream } => {
                Some(Progress { done_bytes: total_bytes.min(stream.whole().len()), total_bytes })
            }
            State::Ordered(receiver) => receiver.progress(),
            State::Idle | State::Starting | State::Whole { .. } => None,
        }
    }

    pub(crate) fn accept_piece(&mut self, now: Time, number: u64, piece: Piece<'_>) {
        let (total_bytes, offset) = (piece.total_bytes as usize, u64::from(piece.offset));
        let end = offset + piece.bytes.len() as u64;
        if end > stream_bytes(total_bytes) as u64 || !self.admit(now, number, piece.id) {
            return;
        }
        if matches!(self.state, State::Starting | State::Ordered(_)) {
            self.state = State::Pieces { total_bytes, stream: Reassembly::new(0, MAX_GAPS) };
            self.piece_bytes = 0;
        }
        self.piece_bytes += piece.bytes.len() as u64;
        let lead = (FIRST_LEAD_BYTES + 4 * self.piece_bytes).min(MAX_LEAD_BYTES);
        match &mut self.state {
            State::Pieces { total_bytes: expected, .. } if *expected != total_bytes => {}
            State::Pieces { .. } if Some(total_bytes) > self.max_bytes => self.refuse(),
            State::Pieces { stream, .. } if end <= stream.received + lead => {
                reserve(&mut stream.bytes, end as usize, stream_bytes(total_bytes));
                if stream.insert(offset, piece.bytes) {
                    self.arrivals.note(now, number);
                }
                if stream.whole().len() == stream_bytes(total_bytes) {
                    let mut message = std::mem::take(&mut stream.bytes);
                    message.truncate(total_bytes);
                    self.finish(message);
                }
            }
            State::Whole { .. } => self.arrivals.note(now, number),
            _ => {}
        }
    }

    /// Takes a reliable-ordered packet.
    pub(crate) fn accept_chunk(&mut self, now: Time, number: u64, packet: &[u8]) {
        if !ordered::transfer_of(packet).is_some_and(|id| self.admit(now, number, id)) {
            return;
        }
        if matches!(self.state, State::Starting) {
            self.state = State::Ordered(Box::new(ordered::Receiver::new(self.id)));
        }
        self.ack_owed = true;
        let State::Ordered(receiver) = &mut self.state else { return };
        receiver.accept(packet);
        let Some(Progress { done_bytes, total_bytes }) = receiver.progress() else { return };
        if Some(total_bytes.max(done_bytes)) > self.max_bytes {
            self.refuse();
        } else if done_bytes >= total_bytes {
            receiver.write_ack(&mut self.ack);
            let message = receiver.take_message();
            self.finish(message);
        }
    }

    pub(crate) fn deadline(&self) -> Time {
        if self.ack_owed { Time::ZERO } else { self.arrivals.deadline() }
    }

    /// The laminar packet that acknowledges ordered chunks.
    pub(crate) fn poll_ack(&mut self) -> Option<&[u8]> {
        if !std::mem::take(&mut self.ack_owed) {
            return None;
        }
        if let State::Ordered(receiver) = &mut self.state {
            receiver.write_ack(&mut self.ack);
        }
        (!self.ack.is_empty()).then_some(&self.ack)
    }

    pub(crate) fn poll_receipt(
        &mut self,
        now: Time,
        max_datagram_bytes: usize,
    ) -> Option<Extension<'_>> {
        let received = match &self.state {
            State::Pieces { stream, .. } => stream.received,
            State::Whole { total_bytes } => stream_bytes(*total_bytes) as u64,
            State::Idle | State::Starting | State::Ordered(_) => 0,
        };
        let receipt = self.arrivals.poll(now, received, max_datagram_bytes)?;
        Some(Extension::TransferReceipt { id: self.id, receipt })
    }

    /// Starts the transfer `id` if it is new and may start. Returns whether it is the latest one.
    fn admit(&mut self, now: Time, number: u64, id: u8) -> bool {
        self.newest = self.newest.max(number);
        let may_start = number == self.newest && self.max_bytes.is_some() && now >= self.next_start;
        if id != self.id && may_start {
            self.abandon();
            (self.id, self.next_start, self.state) = (id, now + MIN_START_GAP, State::Starting);
        }
        id == self.id
    }

    fn finish(&mut self, message: Vec<u8>) {
        self.state = State::Whole { total_bytes: message.len() };
        self.arrivals.forget();
        self.finished = Some(Ok(message));
    }

    fn refuse(&mut self) {
        self.abandon();
        self.finished = Some(Err(TransferTooLarge));
    }

    fn abandon(&mut self) {
        (self.state, self.arrivals) = (State::Idle, Arrivals::default());
        self.ack.clear();
    }
}

/// Makes room for `needed` of a transfer's `total` bytes.
fn reserve(bytes: &mut Vec<u8>, needed: usize, total: usize) {
    if needed > bytes.capacity() {
        let mut capacity = total;
        while capacity / GROWTH_FACTOR >= needed.max(FIRST_CAPACITY_BYTES) {
            capacity /= GROWTH_FACTOR;
        }
        bytes.reserve_exact(capacity - bytes.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_byte_far_ahead_takes_no_memory() {
        let mut incoming = Incoming::default();
        incoming.allow(Some(16 << 20));
        let piece = Piece { id: 1, total_bytes: 16 << 20, offset: 15 << 20, bytes: &[7] };
        incoming.accept_piece(Time::ZERO, 1, piece);
        let State::Pieces { stream, .. } = &incoming.state else { panic!("{incoming:?}") };
        assert_eq!(stream.bytes.capacity(), 0);
    }
}
