//! An open connection. It ties together the encryption, the two lanes, the measurements and the
//! peer's address, and decides when to send what.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use lockstep_core::{MedianFilter, Time};

use crate::cipher::{Cipher, TAG_BYTES};
use crate::framing::{self, RELIABLE_ORDERED, UNRELIABLE_HEADER_BYTES};
use crate::live::MessageTooLarge;
use crate::packet::{HEADER_BYTES, Kind};
use crate::path::Path;
use crate::probe::{PROBE_BYTES, Probes};
use crate::{
    ClockSample, ConnectionId, MAX_DATAGRAM_BYTES, Progress, TransferTooLarge, live, transfer,
};

/// The longest gap between datagrams.
pub const KEEP_ALIVE: Duration = Duration::from_millis(100);
/// Toward a peer that has been silent this long, only keep-alives are sent.
const BACK_OFF_AFTER: Duration = Duration::from_secs(1);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long closing waits for the last messages to be acknowledged.
const LINGER: Duration = Duration::from_secs(2);
const GOODBYES: u8 = 3;
/// Full live datagrams are spaced this far apart, after a first burst of `DRAIN_BURST`.
const DRAIN_INTERVAL: Duration = Duration::from_millis(2);
const DRAIN_BURST: u32 = 4;
const ASSUMED_ROUND_TRIP: Duration = Duration::from_millis(200);

/// A live payload has two bytes of acknowledgement and two of stream offset. Then comes a probe, if
/// the acknowledgement's top bit is set, and then the stream's bytes.
const LIVE_HEADER_BYTES: usize = 4;
const HAS_PROBE: u16 = 1 << live::ACK_BITS;
const SEGMENT_BYTES: usize = MAX_DATAGRAM_BYTES
    - HEADER_BYTES
    - TAG_BYTES
    - UNRELIABLE_HEADER_BYTES
    - LIVE_HEADER_BYTES
    - PROBE_BYTES;

/// Why a link has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CloseReason {
    /// [`Link::close`] was called.
    Local,
    /// The peer said goodbye.
    Goodbye,
    /// The peer was silent for the whole timeout.
    TimedOut,
}

/// What a link has measured and counted. Bytes are UDP payload.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkStats {
    /// Recent loss on the way here.
    pub incoming_loss_percent: u8,
    /// Recent loss on the way to the peer, as the peer reports it.
    pub outgoing_loss_percent: u8,
    /// Bytes received outside the transfer lane.
    pub live_bytes_received: u64,
}

#[derive(Debug, Clone, Copy)]
enum Phase {
    Open,
    Closing { until: Time, goodbyes: u8 },
    Closed(CloseReason),
}

/// One end of a connection. Give it datagrams with [`Link::receive`], take its messages, and call
/// [`Link::poll_transmit`] until it has no more: after any other call, and at [`Link::deadline`].
#[derive(Debug)]
pub struct Link {
    phase: Phase,
    cipher: Cipher,
    path: Path,
    sender: live::Sender,
    receiver: live::Receiver,
    probes: Probes,
    outgoing: Option<Box<transfer::Sender>>,
    outgoing_id: u8,
    incoming: transfer::Incoming,
    pace: Duration,
    timeout: Duration,
    flushing: bool,
    /// When the full datagrams sent so far would all have left, at one per `DRAIN_INTERVAL`.
    drained_at: Time,
    last_sent: Time,
    last_heard: Time,
    /// The highest packet number of a live datagram. Transfer datagrams are left out, so that a
    /// live one that they overtake still counts as the newest.
    newest_live: u64,
    live_bytes_received: u64,
}

impl Link {
    pub(crate) fn new(now: Time, cipher: Cipher, path: Path) -> Self {
        Self {
            phase: Phase::Open,
            cipher,
            path,
            sender: live::Sender::new(),
            receiver: live::Receiver::new(),
            probes: Probes::default(),
            outgoing: None,
            outgoing_id: 0,
            incoming: transfer::Incoming::default(),
            pace: KEEP_ALIVE,
            timeout: DEFAULT_TIMEOUT,
            flushing: false,
            drained_at: now,
            last_sent: now,
            last_heard: now,
            newest_live: 0,
            live_bytes_received: 0,
        }
    }

    /// The ID in the link's datagrams.
    #[must_use]
    pub fn id(&self) -> ConnectionId {
        self.cipher.id
    }

    /// The peer's proven address.
    #[must_use]
    pub fn address(&self) -> SocketAddr {
        self.path.address
    }

    /// Sets the longest gap between datagrams. Each datagram repeats recent bytes, so this is also
    /// how long a loss usually delays them. It is at most the default, 100 ms.
    pub fn set_pace(&mut self, pace: Duration) {
        self.pace = pace.clamp(DRAIN_INTERVAL, KEEP_ALIVE);
    }

    /// Sets how long the peer may be silent before the link ends. Default 5 s.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Sets the size of the largest live message that the peer may send, up to
    /// [`MAX_MESSAGE_BYTES`](crate::MAX_MESSAGE_BYTES).
    pub fn set_max_message_bytes(&mut self, bytes: usize) {
        self.receiver.max_message_bytes = bytes.min(live::MAX_MESSAGE_BYTES);
    }

    /// Queues a message on the live lane. It leaves with the next datagram. The queue has no limit
    /// of its own, so the caller must watch [`Link::backlog_bytes`].
    pub fn send(&mut self, message: &[u8]) {
        if matches!(self.phase, Phase::Open) {
            self.sender.push(message);
        }
    }

    /// Makes the next datagram due now.
    pub fn flush(&mut self) {
        self.flushing = true;
    }

    /// The live lane's bytes that the peer has not acknowledged.
    #[must_use]
    pub fn backlog_bytes(&self) -> usize {
        self.sender.backlog_bytes()
    }

    /// The live lane's position after everything queued so far. Pass it to [`Link::is_delivered`]
    /// later.
    #[must_use]
    pub fn mark(&self) -> u64 {
        self.sender.end()
    }

    /// Whether the peer has everything that was queued before `mark`.
    #[must_use]
    pub fn is_delivered(&self, mark: u64) -> bool {
        self.sender.acknowledged >= mark
    }

    /// The next message from the live lane. Those that arrived before the link ended can still be
    /// taken.
    ///
    /// # Errors
    /// If the next message is above the limit. No later one can be read.
    pub fn next_message(&mut self) -> Result<Option<&[u8]>, MessageTooLarge> {
        self.receiver.next_message()
    }

    /// Starts a transfer of less than 4 GiB, in place of any that is still running. One that the
    /// peer does not take makes no progress until it is cancelled.
    pub fn start_transfer(&mut self, message: &[u8], chunk_bytes: usize) {
        self.start_shared_transfer(message.into(), chunk_bytes);
    }

    /// Like [`Link::start_transfer`], but without a copy, so that many links can send one message.
    #[doc(hidden)]
    pub fn start_shared_transfer(&mut self, message: Arc<[u8]>, chunk_bytes: usize) {
        self.outgoing_id = self.outgoing_id.wrapping_add(1);
        let round_trip = self.probes.round_trip.median().unwrap_or(ASSUMED_ROUND_TRIP);
        self.outgoing = Some(Box::new(transfer::Sender::new(
            self.outgoing_id,
            message,
            chunk_bytes,
            round_trip,
        )));
    }

    /// Gives up the transfer being sent.
    pub fn cancel_transfer(&mut self) {
        self.outgoing = None;
    }

    /// How far the transfer being sent has got, while there is one.
    #[must_use]
    pub fn sending(&self) -> Option<Progress> {
        self.outgoing.as_ref().map(|sender| sender.progress())
    }

    /// Lets the peer send transfers of up to `max_bytes`. `None` allows no transfer, and is the
    /// default.
    pub fn allow_transfers(&mut self, max_bytes: Option<usize>) {
        self.incoming.allow(max_bytes);
    }

    /// How far the transfer being received has got, while there is one.
    #[must_use]
    pub fn receiving(&self) -> Option<Progress> {
        self.incoming.progress()
    }

    /// The transfer that has just arrived.
    pub fn take_transfer(&mut self) -> Option<Result<Vec<u8>, TransferTooLarge>> {
        self.incoming.finished.take()
    }

    /// The recent round trips.
    #[must_use]
    pub fn round_trip(&self) -> &MedianFilter {
        &self.probes.round_trip
    }

    /// Takes the newest measurement of the peer's clock, if there has been one since the last call.
    pub fn take_clock_sample(&mut self) -> Option<ClockSample> {
        self.probes.clock_sample.take()
    }

    /// When the last genuine datagram arrived.
    #[must_use]
    pub fn last_heard(&self) -> Time {
        self.last_heard
    }

    /// Loss and traffic.
    #[must_use]
    pub fn stats(&self) -> LinkStats {
        LinkStats {
            incoming_loss_percent: self.probes.incoming_loss_percent(),
            outgoing_loss_percent: self.probes.outgoing_loss_percent,
            live_bytes_received: self.live_bytes_received,
        }
    }

    /// Delivers the queued messages, for at most 2 s, and then says goodbye.
    pub fn close(&mut self, now: Time) {
        if matches!(self.phase, Phase::Open) {
            self.phase = Phase::Closing { until: now + LINGER, goodbyes: GOODBYES };
            self.flushing = true;
            self.outgoing = None;
            self.incoming.allow(None);
        }
    }

    /// Why the link has ended, once it has.
    #[must_use]
    pub fn close_reason(&self) -> Option<CloseReason> {
        if let Phase::Closed(reason) = self.phase { Some(reason) } else { None }
    }

    /// Takes a datagram. If it is forged, replayed or for another link, this changes nothing and
    /// returns false.
    pub fn receive(&mut self, now: Time, from: SocketAddr, datagram: &[u8]) -> bool {
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        let Some(packet) = self.cipher.open(datagram, &mut buffer) else { return false };
        self.last_heard = now;
        self.probes.count(packet.lead);
        if packet.kind == Kind::Transfer {
            self.receive_transfer(now, packet.number, packet.plain);
            return true;
        }
        self.live_bytes_received += datagram.len() as u64;
        framing::unframe(packet.plain, |payload| match (packet.kind, payload.try_into()) {
            (Kind::Live, _) => _ = self.receive_live(now, from, packet.number, payload),
            (Kind::Challenge, Ok(token)) => self.path.response_owed = Some(token),
            (Kind::Response, Ok(token)) => self.path.accept_response(from, token),
            (Kind::Goodbye, _) if self.close_reason().is_none() => {
                self.phase = Phase::Closed(CloseReason::Goodbye);
            }
            _ => {}
        });
        true
    }

    /// When [`Link::poll_transmit`] next has something to do.
    #[must_use]
    pub fn deadline(&self) -> Time {
        let closing = match self.phase {
            Phase::Open => Time::NEVER,
            Phase::Closing { until, .. } if self.backlog_bytes() > 0 => until,
            Phase::Closing { .. } => Time::ZERO,
            Phase::Closed(_) => return Time::NEVER,
        };
        if self.path.has_output() || self.incoming.ack_owed {
            return Time::ZERO;
        }
        let transfer = self.outgoing.as_ref().map_or(Time::NEVER, |sender| sender.deadline());
        self.live_deadline().min(transfer).min(closing).min(self.last_heard + self.timeout)
    }

    /// Replaces `out` by the next datagram, and returns where to send it.
    pub fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> Option<SocketAddr> {
        if now < self.deadline() {
            return None;
        }
        if now >= self.last_heard + self.timeout {
            self.phase = Phase::Closed(CloseReason::TimedOut);
            return None;
        }
        if let Some((candidate, token)) = self.path.take_challenge() {
            self.seal(Kind::Challenge, token.into(), out);
            return Some(candidate);
        }
        if let Some(token) = self.path.response_owed.take() {
            self.seal(Kind::Response, token.into(), out);
        } else if self.take_goodbye(now) {
            self.seal(Kind::Goodbye, Vec::new(), out);
        } else if now >= self.live_deadline() {
            let payload = self.live_payload(now);
            self.seal(Kind::Live, payload, out);
        } else {
            let packet = self.incoming.poll_ack().or_else(|| self.outgoing.as_mut()?.poll(now))?;
            self.cipher.seal(Kind::Transfer, packet, out);
        }
        Some(self.path.address)
    }

    fn receive_live(
        &mut self,
        now: Time,
        from: SocketAddr,
        number: u64,
        payload: &[u8],
    ) -> Option<()> {
        let (&[a, b, c, d], mut segment) = payload.split_first_chunk()?;
        let (ack, offset) = (u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]));
        let probe = if ack & HAS_PROBE == 0 {
            None
        } else {
            segment.split_off(..PROBE_BYTES)?.try_into().ok()
        };
        if number > self.newest_live {
            self.newest_live = number;
            self.path.observe(now, from);
            let was_blocked = self.sender.is_blocked();
            self.sender.acknowledge(now, ack & !HAS_PROBE);
            self.flushing |= was_blocked && self.sender.has_unsent();
            if let Some(probe) = probe {
                self.probes.accept(now, probe);
            }
        }
        if self.newest_live - number <= live::MAX_REORDERING {
            self.receiver.accept(offset, segment);
            // A full datagram means that the peer has a backlog, which drains only as fast as it is
            // acknowledged. So acknowledge at once.
            self.flushing |= segment.len() == SEGMENT_BYTES;
        }
        Some(())
    }

    fn receive_transfer(&mut self, now: Time, number: u64, packet: &[u8]) {
        if framing::has_type(packet, RELIABLE_ORDERED) {
            self.incoming.accept(now, number, packet);
        } else if let Some(sender) = &mut self.outgoing {
            sender.accept(now, packet, self.probes.round_trip.median().unwrap_or_default());
            self.outgoing.take_if(|sender| sender.is_done());
        }
    }

    fn live_deadline(&self) -> Time {
        if self.last_sent > self.last_heard + BACK_OFF_AFTER {
            self.last_sent + KEEP_ALIVE
        } else if self.flushing {
            self.drained_at - DRAIN_INTERVAL * (DRAIN_BURST - 1)
        } else {
            self.last_sent + self.pace
        }
    }

    fn live_payload(&mut self, now: Time) -> Vec<u8> {
        let round_trip = self.probes.round_trip.high().unwrap_or(ASSUMED_ROUND_TRIP);
        let (timeout, is_congested) = (round_trip + KEEP_ALIVE, self.probes.is_congested());
        let (offset, segment) = self.sender.segment(now, timeout, is_congested, SEGMENT_BYTES);
        let probe = self.probes.poll(now);
        let ack = self.receiver.received as u16 & !HAS_PROBE | probe.map_or(0, |_| HAS_PROBE);
        let probe = probe.as_ref().map_or(&[][..], |probe| probe);
        // laminar takes ownership of the payload, so it cannot be a reused buffer.
        let mut payload = Vec::with_capacity(LIVE_HEADER_BYTES + probe.len() + segment.len());
        payload.extend_from_slice(&ack.to_le_bytes());
        payload.extend_from_slice(&offset.to_le_bytes());
        payload.extend_from_slice(probe);
        payload.extend_from_slice(segment);

        if segment.len() == SEGMENT_BYTES {
            self.drained_at = self.drained_at.max(now) + DRAIN_INTERVAL;
        }
        self.flushing = self.sender.has_unsent();
        self.last_sent = now;
        payload
    }

    fn take_goodbye(&mut self, now: Time) -> bool {
        let Phase::Closing { until, goodbyes } = self.phase else { return false };
        if self.backlog_bytes() > 0 && now < until {
            return false;
        }
        self.phase = match goodbyes - 1 {
            0 => Phase::Closed(CloseReason::Local),
            goodbyes => Phase::Closing { until, goodbyes },
        };
        true
    }

    fn seal(&mut self, kind: Kind, payload: Vec<u8>, out: &mut Vec<u8>) {
        framing::frame(payload, |packet| self.cipher.seal(kind, packet, out));
    }
}
