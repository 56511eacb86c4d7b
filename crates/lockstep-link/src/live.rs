//! The live lane: an ordered stream of messages over datagrams that may be lost.
//!
//! Each datagram repeats the newest bytes that are not acknowledged, so a loss costs one send
//! interval and not a round trip. A gap too old for that is sent again after a timeout.

use std::collections::BTreeMap;
use std::time::Duration;

use lockstep_core::Time;

use crate::packet::expand;

/// The size of the largest message on the live lane.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// The most that one datagram repeats.
const REDUNDANT_BYTES: u64 = 384;
/// What a datagram repeats on a congested path: this much, or what was new in the datagram before,
/// if that is more. A queue on the path leaves more bytes unacknowledged, and repeating them all
/// would keep the queue full.
const CONGESTED_REDUNDANT_BYTES: u64 = 64;
/// The most bytes sent and not yet acknowledged. It must be small enough for the 15 bits of an
/// acknowledgement and the 16 of an offset to be unambiguous.
const WINDOW_BYTES: u64 = 16 << 10;
pub(crate) const ACK_BITS: u32 = 15;
/// A datagram that more than this many have overtaken is ignored, since its 16-bit offset could be
/// taken for another place in the stream.
pub(crate) const MAX_REORDERING: u64 = 24;
/// The most segments kept while an earlier one is missing.
const MAX_EARLY_SEGMENTS: usize = 64;
/// Only the low 16 bits of an offset are sent. Offsets start just before those wrap around, so that
/// every link exercises the wrap in its first seconds.
const FIRST_OFFSET: u64 = u16::MAX as u64 - 500;
/// A buffer that has grown past this is shrunk again once it is empty.
const KEPT_CAPACITY_BYTES: usize = 8 << 10;
const FIRST_CAPACITY_BYTES: usize = 512;

#[derive(Debug)]
pub(crate) struct Sender {
    /// The stream from `acknowledged` on.
    bytes: Vec<u8>,
    pub(crate) acknowledged: u64,
    /// The offset of the first byte not sent yet. A timeout moves it back to `acknowledged`, so
    /// that everything is sent again.
    sent: u64,
    highest_sent: u64,
    /// How far the latest datagram moved `sent`.
    last_step: u64,
    /// When the wait for the next acknowledgement began.
    waiting_since: Time,
}

impl Sender {
    pub(crate) fn new() -> Self {
        Self {
            bytes: Vec::with_capacity(FIRST_CAPACITY_BYTES),
            acknowledged: FIRST_OFFSET,
            sent: FIRST_OFFSET,
            highest_sent: FIRST_OFFSET,
            last_step: 0,
            waiting_since: Time::ZERO,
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

    /// Whether new data is waiting that the window has room for.
    pub(crate) fn has_unsent(&self) -> bool {
        self.sent < self.end().min(self.acknowledged + WINDOW_BYTES)
    }

    /// Whether the window is full.
    pub(crate) fn is_blocked(&self) -> bool {
        self.sent == self.acknowledged + WINDOW_BYTES
    }

    /// The next datagram's part of the stream, and its offset.
    pub(crate) fn segment(
        &mut self,
        now: Time,
        timeout: Duration,
        is_congested: bool,
        room: usize,
    ) -> (u16, &[u8]) {
        if self.sent == self.acknowledged || now >= self.waiting_since + timeout {
            self.sent = self.acknowledged;
            self.waiting_since = now;
        }
        let least = if is_congested { CONGESTED_REDUNDANT_BYTES } else { REDUNDANT_BYTES };
        let start = self.acknowledged.max(self.sent - self.last_step.clamp(least, REDUNDANT_BYTES));
        let end = self.end().min(start + room as u64).min(self.acknowledged + WINDOW_BYTES);
        (self.sent, self.last_step) = (end, end - self.sent);
        self.highest_sent = self.highest_sent.max(self.sent);
        let range = (start - self.acknowledged) as usize..(self.sent - self.acknowledged) as usize;
        (start as u16, &self.bytes[range])
    }

    /// Takes the acknowledgement from the newest datagram so far.
    pub(crate) fn acknowledge(&mut self, now: Time, truncated: u16) {
        let position = expand(truncated, ACK_BITS, self.acknowledged);
        if position == self.acknowledged || position > self.highest_sent {
            return;
        }
        self.bytes.drain(..(position - self.acknowledged) as usize);
        release_if_empty(&mut self.bytes);
        self.acknowledged = position;
        self.sent = self.sent.max(position);
        self.waiting_since = now;
    }
}

/// A peer announced a message above the limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a message is larger than allowed")]
#[non_exhaustive]
pub struct MessageTooLarge;

#[derive(Debug)]
pub(crate) struct Receiver {
    /// The stream up to `received`, of which the first `read` bytes have been taken.
    bytes: Vec<u8>,
    read: usize,
    pub(crate) received: u64,
    early: BTreeMap<u64, Vec<u8>>,
    pub(crate) max_message_bytes: usize,
}

impl Receiver {
    pub(crate) fn new() -> Self {
        Self {
            bytes: Vec::with_capacity(FIRST_CAPACITY_BYTES),
            read: 0,
            received: FIRST_OFFSET,
            early: BTreeMap::new(),
            max_message_bytes: MAX_MESSAGE_BYTES,
        }
    }

    pub(crate) fn accept(&mut self, truncated: u16, segment: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.read));
        release_if_empty(&mut self.bytes);
        if self.bytes.len() > self.max_message_bytes + WINDOW_BYTES as usize {
            // The caller is not taking messages. Dropping the segment leaves it unacknowledged,
            // which makes the sender wait.
            return;
        }
        let offset =
            expand(truncated, u16::BITS, self.received + WINDOW_BYTES - u64::from(u16::MAX));
        if offset > self.received {
            let is_longer = self.early.get(&offset).map_or(0, Vec::len) < segment.len();
            if is_longer && self.early.len() < MAX_EARLY_SEGMENTS {
                self.early.insert(offset, segment.into());
            }
            return;
        }
        self.append(offset, segment);
        while let Some(next) = self.early.first_entry().filter(|next| *next.key() <= self.received)
        {
            let (offset, segment) = next.remove_entry();
            self.append(offset, &segment);
        }
    }

    pub(crate) fn next_message(&mut self) -> Result<Option<&[u8]>, MessageTooLarge> {
        let unread = &self.bytes[self.read..];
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

    fn append(&mut self, offset: u64, segment: &[u8]) {
        let new = segment.get((self.received - offset) as usize..).unwrap_or_default();
        self.bytes.extend_from_slice(new);
        self.received += new.len() as u64;
    }
}

fn release_if_empty(bytes: &mut Vec<u8>) {
    if bytes.is_empty() && bytes.capacity() > KEPT_CAPACITY_BYTES {
        bytes.shrink_to(FIRST_CAPACITY_BYTES);
    }
}
