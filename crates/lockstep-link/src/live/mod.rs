//! The live lane: an ordered stream of messages over datagrams that may be lost.
//!
//! Each live datagram repeats the newest bytes that are not acknowledged, so the loss of a small
//! message costs one send interval and not a round trip. What does not fit in one datagram is a
//! *backlog*. It is sent once, within a window, and only what is lost of it is sent again.

mod receiver;
mod redundancy;
mod sender;
mod window;

pub use receiver::MessageTooLarge;
pub(crate) use receiver::Receiver;
pub(crate) use sender::{Segment, Sender};

use crate::packet::ENVELOPE_BYTES;
use crate::probe::PROBE_BYTES;

/// The size of the largest message on the live lane.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// A live payload has two bytes of acknowledgement and two of stream offset. Then comes a probe, if
/// the acknowledgement's top bit is set, and then the stream's bytes.
const HEADER_BYTES: usize = 4;
const ACK_BITS: u32 = 15;
const HAS_PROBE: u16 = 1 << ACK_BITS;
/// The most that a datagram holds besides the stream's bytes.
pub(crate) const OVERHEAD_BYTES: usize = ENVELOPE_BYTES + HEADER_BYTES + PROBE_BYTES;
/// How far past the acknowledged bytes a live datagram may reach. It must be small enough for the 15
/// bits of an acknowledgement and the 16 of an offset to be unambiguous.
const SHORT_REACH_BYTES: u64 = 16 << 10;
/// How far a piece may reach, whose offset has 32 bits. It bounds a receiver's memory.
const LONG_REACH_BYTES: u64 = 512 << 10;
/// Only the low 16 bits of an offset are sent. Offsets start just before those wrap around, so that
/// every link exercises the wrap in its first seconds.
const FIRST_OFFSET: u64 = u16::MAX as u64 - 500;
/// A buffer that has grown past this is shrunk again once it is empty.
const KEPT_CAPACITY_BYTES: usize = 8 << 10;
const FIRST_CAPACITY_BYTES: usize = 512;

/// The contents of a live datagram. Both offsets are cut to their low bits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Payload<'a> {
    pub(crate) ack: u16,
    pub(crate) offset: u16,
    pub(crate) probe: Option<[u8; PROBE_BYTES]>,
    pub(crate) segment: &'a [u8],
}

impl<'a> Payload<'a> {
    pub(crate) fn parse(payload: &'a [u8]) -> Option<Self> {
        let (&[a, b, c, d], mut segment) = payload.split_first_chunk()?;
        let (ack, offset) = (u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]));
        let probe = if ack & HAS_PROBE == 0 {
            None
        } else {
            segment.split_off(..PROBE_BYTES)?.try_into().ok()
        };
        Some(Self { ack: ack & !HAS_PROBE, offset, probe, segment })
    }

    pub(crate) fn to_vec(self) -> Vec<u8> {
        let ack = self.ack & !HAS_PROBE | self.probe.map_or(0, |_| HAS_PROBE);
        let probe = self.probe.as_ref().map_or(&[][..], |probe| probe);
        // laminar would allocate again to shed any spare room.
        let mut bytes = Vec::with_capacity(HEADER_BYTES + probe.len() + self.segment.len());
        bytes.extend(ack.to_le_bytes());
        bytes.extend(self.offset.to_le_bytes());
        bytes.extend_from_slice(probe);
        bytes.extend_from_slice(self.segment);
        bytes
    }
}

fn release_if_empty(bytes: &mut Vec<u8>) {
    if bytes.is_empty() && bytes.capacity() > KEPT_CAPACITY_BYTES {
        bytes.shrink_to(FIRST_CAPACITY_BYTES);
    }
}
