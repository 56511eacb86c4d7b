//! Sends one transfer. Its window shrinks when the round trip grows, so it keeps the path's queue
//! short and leaves the live lane its latency.

use std::collections::VecDeque;
use std::time::Duration;

use laminar::Packet;
use lockstep_core::Time;

use super::{MAX_CHUNK_BYTES, MIN_CHUNK_BYTES, Progress, WINDOW_CHUNKS, field};
use crate::framing::{LABEL, Laminar, RELIABLE_UNORDERED, has_type};

const MIN_WINDOW_CHUNKS: usize = 2;
/// A round trip this far above the best one means that a queue is building.
const MAX_QUEUE_DELAY: Duration = Duration::from_millis(50);
const RESEND_MARGIN: Duration = Duration::from_millis(100);
const MAX_RESEND_WAIT: Duration = Duration::from_secs(2);

#[derive(Debug)]
struct Chunk {
    packet: Vec<u8>,
    sent_at: Time,
    resends: u32,
    acknowledged: bool,
}

#[derive(Debug)]
pub(crate) struct Sender {
    id: u8,
    laminar: Laminar,
    data: Vec<u8>,
    chunk_bytes: usize,
    /// How many chunks came before `chunks[0]`.
    done_chunks: usize,
    chunks: VecDeque<Chunk>,
    window: usize,
    round_trip: Duration,
    best_round_trip: Duration,
    /// When the latest-sent chunk that has been acknowledged was sent.
    newest_acknowledged: Time,
}

impl Sender {
    pub(crate) fn new(id: u8, message: &[u8], chunk_bytes: usize, round_trip: Duration) -> Self {
        Self {
            id,
            laminar: Laminar::new(),
            data: [&(message.len() as u32).to_le_bytes(), message].concat(),
            chunk_bytes: chunk_bytes.clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES),
            done_chunks: 0,
            chunks: VecDeque::new(),
            window: MIN_WINDOW_CHUNKS,
            round_trip,
            best_round_trip: Duration::MAX,
            newest_acknowledged: Time::ZERO,
        }
    }

    pub(crate) fn progress(&self) -> Progress {
        let total_bytes = self.data.len();
        Progress { done_bytes: (self.done_chunks * self.chunk_bytes).min(total_bytes), total_bytes }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.done_chunks * self.chunk_bytes >= self.data.len()
    }

    pub(crate) fn deadline(&self) -> Time {
        if self.next_chunk().is_some() {
            return Time::ZERO;
        }
        self.chunks.iter().map(|chunk| self.resend_at(chunk)).min().unwrap_or(Time::NEVER)
    }

    /// The next laminar packet to send.
    pub(crate) fn poll(&mut self, now: Time) -> Option<&[u8]> {
        if let Some(index) = self.chunks.iter().position(|chunk| self.resend_at(chunk) <= now) {
            let chunk = &mut self.chunks[index];
            chunk.resends += 1;
            chunk.sent_at = now;
            return Some(&chunk.packet);
        }
        let payload = self.next_chunk()?.to_vec();
        let mut packet = Vec::new();
        self.laminar.send(Packet::reliable_ordered(LABEL, payload, Some(self.id)), |bytes| {
            packet = bytes.into()
        });
        self.chunks.push_back(Chunk { packet, sent_at: now, resends: 0, acknowledged: false });
        self.chunks.back().map(|chunk| chunk.packet.as_slice())
    }

    /// Takes an acknowledgement: a reliable-unordered packet whose payload is the transfer's ID.
    pub(crate) fn accept(&mut self, now: Time, packet: &[u8]) -> Option<()> {
        if !has_type(packet, RELIABLE_UNORDERED) || packet.get(13..)? != [self.id] {
            return None;
        }
        let newest = u16::from_be_bytes(field(packet, 7)?);
        let covered = u64::from(u32::from_be_bytes(field(packet, 9)?)) << 1 | 1;
        self.laminar.receive(packet, |_| {});

        for index in 0..self.chunks.len() {
            let age = newest.wrapping_sub((self.done_chunks + index) as u16);
            let chunk = &mut self.chunks[index];
            if chunk.acknowledged || covered.unbounded_shr(age.into()) & 1 == 0 {
                continue;
            }
            chunk.acknowledged = true;
            // After a resend, nobody knows which copy arrived.
            if chunk.resends == 0 {
                let sent_at = chunk.sent_at;
                self.newest_acknowledged = self.newest_acknowledged.max(sent_at);
                self.measure(now.since(sent_at));
            }
        }
        while self.chunks.pop_front_if(|chunk| chunk.acknowledged).is_some() {
            self.done_chunks += 1;
        }
        Some(())
    }

    fn measure(&mut self, sample: Duration) {
        self.best_round_trip = self.best_round_trip.min(sample);
        self.round_trip = (self.round_trip * 3 + sample) / 4;
        let queued = sample > self.best_round_trip + MAX_QUEUE_DELAY;
        let window = if queued { self.window - 1 } else { self.window + 1 };
        self.window = window.clamp(MIN_WINDOW_CHUNKS, WINDOW_CHUNKS.into());
    }

    fn next_chunk(&self) -> Option<&[u8]> {
        let on_their_way = self.chunks.iter().filter(|chunk| !chunk.acknowledged).count();
        let has_room = on_their_way < self.window && self.chunks.len() < WINDOW_CHUNKS.into();
        self.data
            .chunks(self.chunk_bytes)
            .nth(self.done_chunks + self.chunks.len())
            .filter(|_| has_room)
    }

    fn resend_at(&self, chunk: &Chunk) -> Time {
        if chunk.acknowledged {
            Time::NEVER
        } else if chunk.sent_at <= self.newest_acknowledged {
            // One sent no earlier has arrived, so this one is probably lost.
            chunk.sent_at + self.round_trip * 5 / 4 + RESEND_MARGIN / 5
        } else {
            let wait = self.round_trip * 3 / 2 + RESEND_MARGIN;
            chunk.sent_at + (wait * chunk.resends.max(1)).min(MAX_RESEND_WAIT.max(wait))
        }
    }
}
