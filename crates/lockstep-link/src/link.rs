//! An open connection. It ties together the encryption, the two lanes, the measurements and the
//! peer's address, and decides when to send what.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use lockstep_core::{MedianFilter, Time};

use crate::cipher::Cipher;
use crate::datagram_size::{DatagramSize, Lane, Repeat};
use crate::delivery::Turn;
use crate::extension::{Extension, GREETING, Greeter};
use crate::framing::{self, RELIABLE_ORDERED, UNRELIABLE};
use crate::lifetime::{CloseReason, Lifetime};
use crate::live::{MessageTooLarge, Payload, Segment};
use crate::packet::Kind;
use crate::path::Path;
use crate::probe::Probes;
use crate::{
    ClockSample, ConnectionId, MAX_DATAGRAM_BYTES, Progress, TransferTooLarge, live, transfer,
};

/// The longest gap between datagrams.
pub const KEEP_ALIVE: Duration = Duration::from_millis(100);
/// Toward a peer that has been silent this long, only keep-alives are sent.
const BACK_OFF_AFTER: Duration = Duration::from_secs(1);
const MIN_PACE: Duration = Duration::from_millis(2);
/// While pieces carry the stream, live datagrams only acknowledge and probe, and need not be frequent.
const BACKLOG_PACE: Duration = Duration::from_millis(50);
const ASSUMED_ROUND_TRIP: Duration = Duration::from_millis(200);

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

/// One end of a connection. Give it datagrams with [`Link::receive`], take its messages, and call
/// [`Link::poll_transmit`] until it has no more: after any other call, and at [`Link::deadline`].
#[derive(Debug)]
pub struct Link {
    lifetime: Lifetime,
    cipher: Cipher,
    path: Path,
    sender: live::Sender,
    receiver: live::Receiver,
    probes: Probes,
    greeter: Greeter,
    size: DatagramSize,
    /// The size of the largest sounding that has not been answered.
    echo_owed: Option<usize>,
    outgoing: transfer::Outgoing,
    incoming: transfer::Incoming,
    pace: Duration,
    flushing: bool,
    /// When the latest live datagram left.
    last_sent: Time,
    /// When the peer last acknowledged more of the live lane, or had all of it.
    last_answered: Time,
    /// The highest packet number of a live datagram. Transfer datagrams are left out, so that a
    /// live one that they overtake still counts as the newest.
    newest_live: u64,
    /// The same for the live lane's receipts.
    newest_receipt: u64,
    live_bytes_received: u64,
}

impl Link {
    pub(crate) fn new(now: Time, cipher: Cipher, path: Path) -> Self {
        Self {
            lifetime: Lifetime::new(now),
            cipher,
            path,
            sender: live::Sender::new(),
            receiver: live::Receiver::new(),
            probes: Probes::default(),
            greeter: Greeter::default(),
            size: DatagramSize::new(),
            echo_owed: None,
            outgoing: transfer::Outgoing::default(),
            incoming: transfer::Incoming::default(),
            pace: KEEP_ALIVE,
            flushing: false,
            last_sent: now,
            last_answered: now,
            newest_live: 0,
            newest_receipt: 0,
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
        self.pace = pace.clamp(MIN_PACE, KEEP_ALIVE);
    }

    /// Sets how long the peer may be silent before the link ends. Default 5 s.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.lifetime.timeout = timeout;
    }

    /// Sets the size of the largest live message that the peer may send, up to
    /// [`MAX_MESSAGE_BYTES`](crate::MAX_MESSAGE_BYTES).
    pub fn set_max_message_bytes(&mut self, bytes: usize) {
        self.receiver.max_message_bytes = bytes.min(live::MAX_MESSAGE_BYTES);
    }

    /// Sets the size of the largest datagram that this end sends, for a carrier with a known limit.
    /// It is kept between [`MIN_DATAGRAM_BYTES`](crate::MIN_DATAGRAM_BYTES) and the default,
    /// [`MAX_DATAGRAM_BYTES`].
    pub fn set_max_datagram_bytes(&mut self, bytes: usize) {
        self.size.set_ceiling(bytes);
        self.outgoing.restart_ordered(self.size.limit);
    }

    /// The size of the largest datagram that this end sends now. It falls by itself when larger ones
    /// vanish on the path, and rises again when they pass.
    #[must_use]
    pub fn max_datagram_bytes(&self) -> usize {
        self.size.limit
    }

    /// Queues a message on the live lane. It leaves with the next datagram. The queue has no limit
    /// of its own, so the caller must watch [`Link::backlog_bytes`].
    pub fn send(&mut self, message: &[u8]) {
        if self.lifetime.is_open() {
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
        self.outgoing.start(message, chunk_bytes);
    }

    /// Gives up the transfer being sent.
    pub fn cancel_transfer(&mut self) {
        self.outgoing.cancel();
    }

    /// How far the transfer being sent has got, while there is one.
    #[must_use]
    pub fn sending(&self) -> Option<Progress> {
        self.outgoing.progress()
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
        self.lifetime.last_heard
    }

    /// When the peer last showed that it hears this end.
    #[doc(hidden)]
    #[must_use]
    pub fn last_answered(&self) -> Time {
        self.last_answered
    }

    /// The recent loss, in the worse direction.
    #[doc(hidden)]
    #[must_use]
    pub fn loss_percent(&self) -> u8 {
        self.probes.loss_percent()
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
        if self.lifetime.is_open() {
            self.lifetime.close(now);
            self.flushing = true;
            self.outgoing.cancel();
            self.incoming.allow(None);
        }
    }

    /// Says goodbye without waiting for the queued messages.
    #[doc(hidden)]
    pub fn close_at_once(&mut self, now: Time) {
        self.close(now);
        self.lifetime.hurry(now);
    }

    /// Why the link has ended, once it has.
    #[must_use]
    pub fn close_reason(&self) -> Option<CloseReason> {
        self.lifetime.close_reason()
    }

    /// Takes a datagram. If it is forged, replayed or for another link, this changes nothing and
    /// returns false.
    pub fn receive(&mut self, now: Time, from: SocketAddr, datagram: &[u8]) -> bool {
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        let Some(packet) = self.cipher.open(datagram, &mut buffer) else { return false };
        self.lifetime.last_heard = now;
        self.probes.count(packet.lead);
        if packet.kind == Kind::Transfer && !framing::has_type(packet.plain, UNRELIABLE) {
            self.receive_ordered(now, packet.number, packet.plain);
            return true;
        }
        let (mut is_live, acknowledged) = (true, self.sender.acknowledged);
        framing::unframe(packet.plain, |payload| match (packet.kind, payload.try_into()) {
            (Kind::Live, _) => self.receive_live(now, from, packet.number, payload),
            (Kind::Transfer, _) => {
                let Some(extension) = Extension::parse(payload) else { return };
                is_live = !matches!(
                    extension,
                    Extension::TransferPiece(_) | Extension::TransferReceipt { .. }
                );
                self.receive_extension(now, packet.number, extension);
            }
            (Kind::Challenge, Ok(token)) => self.path.response_owed = Some(token),
            (Kind::Response, Ok(token)) => {
                self.path.accept_response(from, token);
                self.size.accept_response(token);
            }
            (Kind::Goodbye, _) => self.lifetime.hear_goodbye(),
            _ => {}
        });
        if self.sender.acknowledged > acknowledged || self.backlog_bytes() == 0 {
            self.last_answered = now;
        }
        if is_live {
            self.live_bytes_received += datagram.len() as u64;
        }
        true
    }

    /// When [`Link::poll_transmit`] next has something to do.
    #[must_use]
    pub fn deadline(&self) -> Time {
        let Some(end) = self.lifetime.deadline(self.backlog_bytes() > 0) else {
            return Time::NEVER;
        };
        if self.path.has_output() || self.greeter.is_owed || self.echo_owed.is_some() {
            return Time::ZERO;
        }
        let live = self.live_deadline().min(self.sender.backlog_deadline(self.is_silent()));
        let receipts = self.receiver.deadline().min(self.incoming.deadline());
        live.min(receipts).min(self.outgoing.deadline()).min(self.size.deadline()).min(end)
    }

    /// Replaces `out` by the next datagram, and returns where to send it.
    pub fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> Option<SocketAddr> {
        if now < self.deadline() || self.lifetime.time_out(now) {
            return None;
        }
        if let Some((candidate, token)) = self.path.take_challenge() {
            self.seal(Kind::Challenge, token.into(), out);
            return Some(candidate);
        }
        let turn = Turn {
            now,
            number: self.cipher.next_number,
            max_datagram_bytes: self.size.limit,
            round_trip: self.probes.round_trip.high().unwrap_or(ASSUMED_ROUND_TRIP),
        };
        let has_datagram = self.write_answer(now, out)
            || self.write_live(turn, out)
            || self.write_question(turn, out)
            || self.write_transfer(turn, out);
        has_datagram.then_some(self.path.address)
    }

    fn receive_live(&mut self, now: Time, from: SocketAddr, number: u64, payload: &[u8]) {
        let Some(Payload { ack, offset, probe, segment }) = Payload::parse(payload) else { return };
        if number > self.newest_live {
            self.newest_live = number;
            self.path.observe(now, from);
            // An acknowledgement from before the latest receipt would be read as a far later one.
            if number > self.newest_receipt {
                self.sender.acknowledge(now, ack);
            }
            if let Some(probe) = probe {
                self.probes.accept(now, probe);
            }
        }
        self.receiver.accept_segment(now, number, offset, segment);
        // A full datagram means that the peer has a backlog, which drains only as fast as it is
        // acknowledged. If that is not done by receipts, acknowledge at once.
        let is_full = segment.len() == MAX_DATAGRAM_BYTES - live::OVERHEAD_BYTES;
        self.flushing |= is_full && !self.greeter.is_extended;
    }

    fn receive_ordered(&mut self, now: Time, number: u64, packet: &[u8]) {
        if framing::has_type(packet, RELIABLE_ORDERED) {
            self.incoming.accept_chunk(now, number, packet);
        } else {
            let median = self.probes.round_trip.median().unwrap_or_default();
            self.outgoing.accept_acknowledgement(now, packet, median);
        }
    }

    fn receive_extension(&mut self, now: Time, number: u64, extension: Extension<'_>) {
        if !self.greeter.is_extended {
            self.greeter.is_extended = true;
            self.sender.is_extended = true;
            self.receiver.is_extended = true;
            self.size.is_extended = true;
            self.outgoing.extend();
        }
        let jitter = self.probes.round_trip.deviation();
        match extension {
            Extension::Sounding { datagram_bytes } => {
                self.echo_owed = self.echo_owed.max(Some(datagram_bytes));
            }
            Extension::Echo { datagram_bytes } => self.size.accept_echo(now, datagram_bytes),
            Extension::LivePiece { offset, bytes } => {
                self.receiver.accept_piece(now, number, offset, bytes);
            }
            Extension::LiveReceipt(receipt) => {
                self.newest_receipt = self.newest_receipt.max(number);
                self.size.note_arrived(self.sender.accept(now, &receipt, jitter));
            }
            Extension::TransferPiece(piece) => self.incoming.accept_piece(now, number, piece),
            Extension::TransferReceipt { id, receipt } => {
                self.size.note_arrived(self.outgoing.accept_receipt(now, id, &receipt, jitter));
            }
        }
    }

    fn is_silent(&self) -> bool {
        self.last_sent > self.lifetime.last_heard + BACK_OFF_AFTER
    }

    fn live_deadline(&self) -> Time {
        if self.is_silent() {
            self.last_sent + KEEP_ALIVE
        } else if self.sender.has_backlog() && self.greeter.is_extended {
            self.last_sent + self.pace.max(BACKLOG_PACE)
        } else if self.flushing {
            Time::ZERO
        } else {
            self.last_sent + self.pace
        }
    }

    /// Writes a small datagram that the peer is waiting for, and returns whether there was one.
    fn write_answer(&mut self, now: Time, out: &mut Vec<u8>) -> bool {
        let limit = self.size.limit;
        let (kind, payload) = if let Some(token) = self.path.response_owed.take() {
            (Kind::Response, token.into())
        } else if self.lifetime.take_goodbye(now, self.backlog_bytes() > 0) {
            (Kind::Goodbye, Vec::new())
        } else if let Some(receipt) = self.receiver.poll_receipt(now, limit) {
            (Kind::Transfer, Extension::LiveReceipt(receipt).to_vec())
        } else if let Some(receipt) = self.incoming.poll_receipt(now, limit) {
            (Kind::Transfer, receipt.to_vec())
        } else {
            return false;
        };
        self.seal(kind, payload, out);
        true
    }

    /// Writes the live lane's next datagram, and returns whether there was one.
    fn write_live(&mut self, turn: Turn, out: &mut Vec<u8>) -> bool {
        let (now, is_silent, is_due) =
            (turn.now, self.is_silent(), turn.now >= self.live_deadline());
        let (segment, is_backlog) = match self.sender.poll_backlog(turn, is_silent) {
            Some(segment) => (segment, true),
            None if is_due => (self.sender.segment(turn, self.probes.is_congested()), false),
            None => return false,
        };
        let Segment { offset, bytes, repeat } = segment;
        if is_backlog && self.greeter.is_extended {
            let piece = Extension::LivePiece { offset: offset as u32, bytes }.to_vec();
            self.seal(Kind::Transfer, piece, out);
        } else {
            let (ack, probe) = (self.receiver.ack(), self.probes.poll(now, self.flushing));
            let payload = Payload { ack, offset: offset as u16, probe, segment: bytes }.to_vec();
            self.seal(Kind::Live, payload, out);
            if !is_backlog {
                (self.flushing, self.last_sent) = (false, now);
            }
            let would_help = self.sender.has_backlog() || self.sending().is_some();
            self.greeter.follow_live_datagram(now, would_help);
        }
        self.note_repeat(now, Lane::Live, repeat, out.len());
        true
    }

    /// Writes a datagram that finds out what the peer or the path can do, or the echo of one, and
    /// returns whether there was one.
    fn write_question(&mut self, turn: Turn, out: &mut Vec<u8>) -> bool {
        let wait = turn.round_trip + KEEP_ALIVE;
        let (kind, payload) = if let Some(datagram_bytes) = self.echo_owed.take() {
            (Kind::Transfer, Extension::Echo { datagram_bytes }.to_vec())
        } else if std::mem::take(&mut self.greeter.is_owed) {
            (Kind::Transfer, GREETING.to_vec())
        } else if let Some(token) = self.size.poll_check() {
            (Kind::Challenge, token.into())
        } else if let Some(datagram_bytes) = self.size.poll_sounding(turn.now, wait) {
            (Kind::Transfer, Extension::Sounding { datagram_bytes }.to_vec())
        } else {
            return false;
        };
        self.seal(kind, payload, out);
        true
    }

    /// Writes the transfer lane's next datagram, and returns whether there was one.
    fn write_transfer(&mut self, turn: Turn, out: &mut Vec<u8>) -> bool {
        let mut seal = |packet: &[u8]| self.cipher.seal(Kind::Transfer, packet, out);
        if let Some(ack) = self.incoming.poll_ack() {
            seal(ack);
            return true;
        }
        let median = self.probes.round_trip.median().unwrap_or(ASSUMED_ROUND_TRIP);
        let Some(repeat) = self.outgoing.poll(turn, median, seal) else { return false };
        self.note_repeat(turn.now, Lane::Transfer, repeat, out.len());
        true
    }

    fn note_repeat(&mut self, now: Time, lane: Lane, repeat: Option<Repeat>, bytes: usize) {
        if let Some(smaller) = repeat.and_then(|it| self.size.note_repeat(now, lane, it, bytes)) {
            self.outgoing.restart_ordered(smaller);
        }
    }

    fn seal(&mut self, kind: Kind, payload: Vec<u8>, out: &mut Vec<u8>) {
        framing::frame(payload, |packet| self.cipher.seal(kind, packet, out));
    }
}
