//! Receives one transfer's chunks.

use super::{LENGTH_BYTES, WINDOW_CHUNKS};
use crate::framing::{CHUNK_HEADER_BYTES, Framer, Shape, field};
use crate::{MAX_CHUNK_BYTES, Progress};

/// The ID of the transfer that a reliable-ordered packet belongs to, if it is a proper chunk.
pub(crate) fn transfer_of(packet: &[u8]) -> Option<u8> {
    let (sequence, [id]) = (field::<2>(packet, 5)?, field(packet, 15)?);
    let payload_bytes = packet.len() - CHUNK_HEADER_BYTES;
    (field(packet, 13)? == sequence && (1..=MAX_CHUNK_BYTES).contains(&payload_bytes)).then_some(id)
}

#[derive(Debug)]
pub(crate) struct Receiver {
    id: u8,
    framer: Framer,
    next_chunk: u16,
    data: Vec<u8>,
}

impl Receiver {
    pub(crate) fn new(id: u8) -> Self {
        Self { id, framer: Framer::new(), next_chunk: 0, data: Vec::new() }
    }

    pub(crate) fn progress(&self) -> Option<Progress> {
        let (len, data) = self.data.split_first_chunk::<LENGTH_BYTES>()?;
        Some(Progress { done_bytes: data.len(), total_bytes: u32::from_le_bytes(*len) as usize })
    }

    /// Takes a packet that has passed [`transfer_of`].
    pub(crate) fn accept(&mut self, packet: &[u8]) {
        let Some(sequence) = field(packet, 5).map(u16::from_be_bytes) else { return };
        // A chunk outside the window is either a repeat, or so far ahead that laminar would buffer
        // such chunks without limit.
        if sequence.wrapping_sub(self.next_chunk) < WINDOW_CHUNKS {
            self.framer.receive(packet, |chunk| {
                self.data.extend_from_slice(chunk);
                self.next_chunk = self.next_chunk.wrapping_add(1);
            });
        }
    }

    /// Replaces `out` by an acknowledgement. laminar's own header loses chunks where their numbers
    /// wrap, so it is rewritten there to cover every chunk that has been delivered.
    pub(crate) fn write_ack(&mut self, out: &mut Vec<u8>) {
        self.framer.send(Shape::Acknowledgement, vec![self.id], |bytes| bytes.clone_into(out));
        let (Some(newest), Some(earlier)) = (field(out, 7), field(out, 9)) else { return };
        let undelivered = u16::from_be_bytes(newest).wrapping_add(1).wrapping_sub(self.next_chunk);
        if self.data.len() > usize::from(u16::MAX) {
            let delivered = u32::MAX.unbounded_shl(undelivered.saturating_sub(1).into());
            out[9..13].copy_from_slice(&(u32::from_be_bytes(earlier) | delivered).to_be_bytes());
        }
    }

    /// The message, once it is whole.
    pub(crate) fn take_message(&mut self) -> Vec<u8> {
        self.data.drain(..LENGTH_BYTES);
        std::mem::take(&mut self.data)
    }
}
