//! Receives transfers, one after another, while its owner allows them.

use std::time::Duration;

use laminar::Packet;
use lockstep_core::Time;

use super::{LENGTH_BYTES, MAX_CHUNK_BYTES, Progress, TransferTooLarge, WINDOW_CHUNKS, field};
use crate::framing::{Laminar, NO_ADDRESS};

const CHUNK_HEADER_BYTES: usize = 16;
/// The least time between the starts of two transfers. Each needs a laminar connection, which takes
/// about a millisecond to make, so a peer must not start them at will.
const MIN_START_GAP: Duration = Duration::from_millis(100);

#[derive(Debug)]
struct Running {
    laminar: Laminar,
    next_chunk: u16,
    data: Vec<u8>,
}

#[derive(Debug, Default)]
pub(crate) struct Incoming {
    max_bytes: Option<usize>,
    /// The ID of the latest transfer. The first has the ID 1.
    id: u8,
    /// The highest packet number of any chunk. Only the newest chunk can start a transfer, so a
    /// late one cannot bring an old transfer back.
    newest: u64,
    running: Option<Running>,
    next_start: Time,
    /// The latest acknowledgement. It is kept after the transfer ends, to answer a sender that
    /// missed it and resends a chunk.
    ack: Vec<u8>,
    pub(crate) ack_owed: bool,
    pub(crate) finished: Option<Result<Vec<u8>, TransferTooLarge>>,
}

impl Incoming {
    pub(crate) fn allow(&mut self, max_bytes: Option<usize>) {
        self.max_bytes = max_bytes;
        if max_bytes.is_none() {
            self.abandon();
        }
    }

    pub(crate) fn progress(&self) -> Option<Progress> {
        let (len, data) = self.running.as_ref()?.data.split_first_chunk::<LENGTH_BYTES>()?;
        Some(Progress { done_bytes: data.len(), total_bytes: u32::from_le_bytes(*len) as usize })
    }

    /// Takes a reliable-ordered packet.
    pub(crate) fn accept(&mut self, now: Time, number: u64, packet: &[u8]) -> Option<()> {
        let (sequence, [id]) = (field(packet, 5)?, field(packet, 15)?);
        let payload_bytes = packet.len() - CHUNK_HEADER_BYTES;
        if field(packet, 13)? != sequence || !(1..=MAX_CHUNK_BYTES).contains(&payload_bytes) {
            return None;
        }
        self.newest = self.newest.max(number);
        if id != self.id
            && number == self.newest
            && self.max_bytes.is_some()
            && now >= self.next_start
        {
            self.running =
                Some(Running { laminar: Laminar::new(), next_chunk: 0, data: Vec::new() });
            (self.id, self.next_start) = (id, now + MIN_START_GAP);
        }
        if id != self.id {
            return None;
        }
        self.ack_owed = true;
        let Running { laminar, next_chunk, data } = self.running.as_mut()?;
        // A chunk outside the window is either a repeat, or so far ahead that laminar would buffer
        // such chunks without limit.
        if u16::from_be_bytes(sequence).wrapping_sub(*next_chunk) < WINDOW_CHUNKS {
            laminar.receive(packet, |chunk| {
                data.extend_from_slice(chunk);
                *next_chunk = next_chunk.wrapping_add(1);
            });
        }
        self.finish_if_whole()
    }

    pub(crate) fn poll_ack(&mut self) -> Option<&[u8]> {
        if !std::mem::take(&mut self.ack_owed) {
            return None;
        }
        self.write_ack();
        (!self.ack.is_empty()).then_some(&self.ack)
    }

    fn finish_if_whole(&mut self) -> Option<()> {
        let Progress { done_bytes, total_bytes } = self.progress()?;
        if total_bytes.max(done_bytes) > self.max_bytes? {
            self.abandon();
            self.finished = Some(Err(TransferTooLarge));
        } else if done_bytes >= total_bytes {
            self.write_ack();
            let mut data = self.running.take()?.data;
            data.drain(..LENGTH_BYTES);
            self.finished = Some(Ok(data));
        }
        Some(())
    }

    fn abandon(&mut self) {
        if self.running.take().is_some() {
            self.ack.clear();
        }
    }

    fn write_ack(&mut self) {
        if let Some(running) = &mut self.running {
            let ack = Packet::reliable_unordered(NO_ADDRESS, vec![self.id]);
            running.laminar.send(ack, |bytes| bytes.clone_into(&mut self.ack));
        }
    }
}
