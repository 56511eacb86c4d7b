//! Sends one transfer. When the round trip grows, it keeps fewer chunks on their way at once. That
//! keeps queues on the path short, so the transfer does not delay the live lane.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use lockstep_core::Time;

use super::{LENGTH_BYTES, WINDOW_CHUNKS};
use crate::Progress;
use crate::framing::{Framer, RELIABLE_UNORDERED, Shape, field, has_type};

const MIN_WINDOW_CHUNKS: usize = 2;
/// laminar keeps the receipt for a chunk at its number modulo 33. Where the numbers wrap, chunks 31
/// apart share a place, and the earlier one would never be acknowledged.
const WRAP_WINDOW_CHUNKS: usize = 31;
/// A round trip this far above the best one means that a queue is building.
const MAX_QUEUE_DELAY: Duration = Duration::from_millis(50);
/// Added to the wait before a resend, since the peer may read its socket only once a frame.
const RESEND_MARGIN: Duration = Duration::from_millis(20);
/// While no acknowledgement comes, the wait between resends grows to this.
const MAX_RESEND_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug)]
struct Chunk {
    packet: Vec<u8>,
    sent_at: Time,
    resent: bool,
    acknowledged: bool,
}

#[derive(Debug)]
pub(crate) struct Sender {
    id: u8,
    framer: Framer,
    message: Arc<[u8]>,
    chunk_bytes: usize,
    /// How many chunks came before `chunks[0]`.
    done_chunks: usize,
    chunks: VecDeque<Chunk>,
    window: usize,
    round_trip: Duration,
    best_round_trip: Duration,
    /// How far a round trip typically lies from `round_trip`.
    deviation: Duration,
    /// When the peer last acknowledged anything, once a chunk has been sent.
    last_heard: Option<Time>,
}

impl Sender {
    pub(crate) fn new(
        id: u8,
        message: Arc<[u8]>,
        chunk_bytes: usize,
        round_trip: Duration,
    ) -> Self {
        Self {
            id,
            framer: Framer::new(),
            message,
            chunk_bytes,
            done_chunks: 0,
            chunks: VecDeque::new(),
            window: MIN_WINDOW_CHUNKS,
            round_trip,
            best_round_trip: Duration::MAX,
            deviation: MAX_QUEUE_DELAY,
            last_heard: None,
        }
    }

    pub(crate) fn progress(&self) -> Progress {
        let total_bytes = self.message.len();
        let done_bytes = (self.done_chunks * self.chunk_bytes).saturating_sub(LENGTH_BYTES);
        Progress { done_bytes: done_bytes.min(total_bytes), total_bytes }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.done_chunks * self.chunk_bytes >= LENGTH_BYTES + self.message.len()
    }

    pub(crate) fn deadline(&self) -> Time {
        if self.next_chunk().is_some() {
            return Time::ZERO;
        }
        self.chunks.iter().map(|chunk| self.resend_at(chunk)).min().unwrap_or(Time::NEVER)
    }

    /// The next laminar packet to send, and whether it repeats the oldest chunk.
    pub(crate) fn poll(&mut self, now: Time) -> Option<(&[u8], bool)> {
        if let Some(index) = self.chunks.iter().position(|chunk| self.resend_at(chunk) <= now) {
            let chunk = &mut self.chunks[index];
            chunk.resent = true;
            chunk.sent_at = now;
            return Some((&chunk.packet, index == 0));
        }
        let mut payload = Vec::new();
        if self.done_chunks + self.chunks.len() == 0 {
            payload.extend((self.message.len() as u32).to_le_bytes());
        }
        payload.extend_from_slice(self.next_chunk()?);
        self.last_heard.get_or_insert(now);
        let mut packet = Vec::new();
        self.framer.send(Shape::Chunk { stream: self.id }, payload, |bytes| packet = bytes.into());
        self.chunks.push_back(Chunk { packet, sent_at: now, resent: false, acknowledged: false });
        self.chunks.back().map(|chunk| (chunk.packet.as_slice(), false))
    }

    /// Takes an acknowledgement: a reliable-unordered packet whose payload is the transfer's ID.
    ///
    /// `probed` is the round trip that the link has measured, and is the least that the sender
    /// assumes. Resent chunks give no sample, so without it an estimate that is too low might never
    /// rise.
    pub(crate) fn accept(&mut self, now: Time, packet: &[u8], probed: Duration) -> Option<()> {
        if !has_type(packet, RELIABLE_UNORDERED) || packet.get(13..)? != [self.id] {
            return None;
        }
        let newest = u16::from_be_bytes(field(packet, 7)?);
        let covered = u64::from(u32::from_be_bytes(field(packet, 9)?)) << 1 | 1;
        self.framer.receive(packet, |_| {});
        self.last_heard = Some(now);

        for index in 0..self.chunks.len() {
            let age = newest.wrapping_sub((self.done_chunks + index) as u16);
            let chunk = &mut self.chunks[index];
            if chunk.acknowledged || covered.unbounded_shr(age.into()) & 1 == 0 {
                continue;
            }
            chunk.acknowledged = true;
            // A resent chunk gives no round trip, since it is unknown which copy was acknowledged.
            if !chunk.resent {
                let sent_at = chunk.sent_at;
                self.measure(now.since(sent_at));
            }
        }
        self.round_trip = self.round_trip.max(probed);
        while self.chunks.pop_front_if(|chunk| chunk.acknowledged).is_some() {
            self.done_chunks += 1;
        }
        Some(())
    }

    fn measure(&mut self, sample: Duration) {
        self.best_round_trip = self.best_round_trip.min(sample);
        self.deviation = (self.deviation * 7 + sample.abs_diff(self.round_trip)) / 8;
        self.round_trip = (self.round_trip * 3 + sample) / 4;
        let window = match sample - self.best_round_trip {
            queued if queued > MAX_QUEUE_DELAY => self.window - 1,
            queued if queued > MAX_QUEUE_DELAY / 2 => self.window,
            _ => self.window + 1,
        };
        self.window = window.clamp(MIN_WINDOW_CHUNKS, WINDOW_CHUNKS.into());
    }

    fn next_chunk(&self) -> Option<&[u8]> {
        let on_their_way = self.chunks.iter().filter(|chunk| !chunk.acknowledged).count();
        let is_near_wrap = (self.done_chunks as u16).checked_add(WINDOW_CHUNKS).is_none();
        let span = if is_near_wrap { WRAP_WINDOW_CHUNKS } else { WINDOW_CHUNKS.into() };
        let has_room = on_their_way < self.window && self.chunks.len() < span;
        let start = (self.done_chunks + self.chunks.len()) * self.chunk_bytes;
        let end = (start + self.chunk_bytes - LENGTH_BYTES).min(self.message.len());
        (has_room && start < LENGTH_BYTES + self.message.len())
            .then(|| &self.message[start.saturating_sub(LENGTH_BYTES)..end])
    }

    fn resend_at(&self, chunk: &Chunk) -> Time {
        if chunk.acknowledged {
            return Time::NEVER;
        }
        let wait = self.round_trip + self.deviation * 4 + RESEND_MARGIN;
        // The wait grows only while the peer acknowledges nothing at all, and not with ordinary
        // loss.
        let silence = self.last_heard.map_or(Duration::ZERO, |heard| chunk.sent_at.since(heard));
        chunk.sent_at + wait.max((silence / 2).min(MAX_RESEND_WAIT))
    }
}
