//! Puts the live lane's stream together, and cuts it into messages.

use lockstep_core::Time;

use super::{
    FIRST_CAPACITY_BYTES, FIRST_OFFSET, LONG_REACH_BYTES, MAX_MESSAGE_BYTES, SHORT_REACH_BYTES,
    release_if_empty,
};
use crate::delivery::{Arrivals, Reassembly, Receipt, nearest};
use crate::packet::expand;

/// A live datagram that more than this many have overtaken is ignored, since its 16-bit offset could
/// be taken for another place in the stream.
const MAX_REORDERING: u64 = 24;
/// The most gaps that the stream may have.
const MAX_GAPS: usize = 128;
/// A peer may be this many of its largest messages ahead of a gap. So one that may send only small
/// messages cannot take much memory.
const MAX_MESSAGES_AHEAD: u64 = 4;

/// A peer announced a message above the limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a message is larger than allowed")]
#[non_exhaustive]
pub struct MessageTooLarge;

#[derive(Debug)]
pub(crate) struct Receiver {
    stream: Reassembly,
    /// How many of the stream's whole bytes have been taken.
    read: usize,
    /// The highest packet number of a live datagram or a piece.
    newest: u64,
    arrivals: Arrivals,
    pub(crate) is_extended: bool,
    pub(crate) max_message_bytes: usize,
}

impl Receiver {
    pub(crate) fn new() -> Self {
        let mut stream = Reassembly::new(FIRST_OFFSET, MAX_GAPS);
        stream.bytes.reserve(FIRST_CAPACITY_BYTES);
        Self {
            stream,
            read: 0,
            newest: 0,
            arrivals: Arrivals::default(),
            is_extended: false,
            max_message_bytes: MAX_MESSAGE_BYTES,
        }
    }

    /// The acknowledgement for a live datagram.
    pub(crate) fn ack(&self) -> u16 {
        self.stream.received as u16
    }

    /// Takes a live datagram's segment. It gets a receipt only while the stream has a gap.
    pub(crate) fn accept_segment(&mut self, now: Time, number: u64, offset: u16, segment: &[u8]) {
        self.newest = self.newest.max(number);
        if self.newest - number > MAX_REORDERING || segment.is_empty() {
            return;
        }
        let lowest = self.stream.received + SHORT_REACH_BYTES - u64::from(u16::MAX);
        let is_kept = self.insert(expand(offset, u16::BITS, lowest), segment);
        if is_kept && self.is_extended && self.stream.has_gap() {
            self.arrivals.note(now, number);
        }
    }

    pub(crate) fn accept_piece(&mut self, now: Time, number: u64, offset: u32, bytes: &[u8]) {
        self.newest = self.newest.max(number);
        if self.insert(nearest(offset, self.stream.received), bytes) {
            self.arrivals.note(now, number);
        }
    }

    pub(crate) fn deadline(&self) -> Time {
        self.arrivals.deadline()
    }

    pub(crate) fn poll_receipt(
        &mut self,
        now: Time,
        max_datagram_bytes: usize,
    ) -> Option<Receipt<'_>> {
        self.arrivals.poll(now, self.stream.received, max_datagram_bytes)
    }

    pub(crate) fn next_message(&mut self) -> Result<Option<&[u8]>, MessageTooLarge> {
        let unread = &self.stream.whole()[self.read..];
        let mut len = 0;
        for (index, byte) in unread.iter().enumerate() {
            len |= usize::from(byte & 0x7f) << (7 * index);
            if len > self.max_message_bytes || index == 3 {
                return Err(MessageTooLarge);
            }
            if byte & 0x80 == 0 {
                let message = unread[index + 1..].get(..len);
                self.read += message.map_or(0, |_| index + 1 + len);
                return Ok(message);
            }
        }
        Ok(None)
    }

    /// Returns whether the bytes were kept. If not they stay unacknowledged, and the sender waits.
    fn insert(&mut self, offset: u64, bytes: &[u8]) -> bool {
        self.stream.discard(std::mem::take(&mut self.read));
        release_if_empty(&mut self.stream.bytes);
        let largest = self.max_message_bytes as u64;
        let reach = (largest * MAX_MESSAGES_AHEAD).clamp(SHORT_REACH_BYTES, LONG_REACH_BYTES);
        let is_owner_reading = self.stream.whole().len() as u64 <= largest + SHORT_REACH_BYTES;
        is_owner_reading
            && offset <= self.stream.received + reach
            && self.stream.insert(offset, bytes)
    }
}
