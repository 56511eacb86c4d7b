//! Keeps a link to the relay. When the link falls silent, a new handshake runs beside it, because a
//! restarted relay has no link keys. Whichever of the two answers first is kept.

use std::io::{self, ErrorKind};
use std::time::Duration;

use lockstep_core::{SharedClock, Time};
use lockstep_link::{ConnectError, Connector, Link, NO_ADDRESS, PublicKey};
use lockstep_proto::limits::LINK_SILENCE;
use lockstep_proto::wire::{PROTOCOL_VERSION, ToRelay};
use rand_chacha::ChaCha20Rng;

use super::knocker::{Called, Errand, Knocker};
use super::whereabouts::{Place, Whereabouts};
use super::{RETRY_PAUSE, entropy_from};
use crate::{Error, NetworkStats, Transport};

/// A longer wait for the game's next call says nothing about the relay, so no timeout counts it.
const MAX_CALL_GAP: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Online {
    link: Option<Link>,
    connector: Option<Connector>,
    retry_at: Time,
    pub(crate) whereabouts: Whereabouts,
    pub(crate) knocker: Knocker,
    last_call: Option<Time>,
    /// Pinned by the game, or by the first handshake.
    server_key: Option<PublicKey>,
    /// Another key that an address has answered with, since a link was last heard.
    wrong_key: Option<PublicKey>,
    max_datagram_bytes: usize,
    /// Why nothing gets through, as the transport has last said.
    transport_error: Option<io::Error>,
    relay_clock: SharedClock,
    traffic: NetworkStats,
    rng: ChaCha20Rng,
    encoded: Vec<u8>,
}

impl Online {
    pub(crate) fn new(
        server_key: Option<PublicKey>,
        max_datagram_bytes: usize,
        rng: ChaCha20Rng,
    ) -> Self {
        let mut second_stream = rng.clone();
        second_stream.set_stream(1);
        Self {
            link: None,
            connector: None,
            retry_at: Time::ZERO,
            whereabouts: Whereabouts::default(),
            knocker: Knocker::new(second_stream),
            last_call: None,
            server_key,
            wrong_key: None,
            max_datagram_bytes,
            transport_error: None,
            relay_clock: SharedClock::default(),
            traffic: NetworkStats::default(),
            rng,
            encoded: Vec::new(),
        }
    }

    pub(super) fn link(&self) -> Option<&Link> {
        self.link.as_ref()
    }

    pub(super) fn link_mut(&mut self) -> Option<&mut Link> {
        self.link.as_mut()
    }

    pub(super) fn relay_clock(&mut self) -> &mut SharedClock {
        &mut self.relay_clock
    }

    pub(super) fn estimate_relay_time(&self, now: Time) -> Option<Time> {
        self.relay_clock.estimate(now)
    }

    pub(crate) fn server_key(&self) -> Option<PublicKey> {
        self.server_key
    }

    pub(super) fn queue(&mut self, message: &ToRelay<'_>) {
        if let Some(link) = &mut self.link {
            self.encoded.clear();
            message.encode(&mut self.encoded);
            link.send(&self.encoded);
        }
    }

    pub(super) fn next_message(&mut self, out: &mut Vec<u8>) -> Result<bool, Error> {
        let Some(link) = &mut self.link else { return Ok(false) };
        let Some(message) = link.next_message().map_err(Error::protocol)? else { return Ok(false) };
        message.clone_into(out);
        Ok(true)
    }

    /// Takes a datagram, and returns whether it has opened a new link.
    pub(crate) fn receive(&mut self, now: Time, datagram: &[u8]) -> Result<bool, ConnectError> {
        self.traffic.datagrams_received += 1;
        self.traffic.bytes_received += datagram.len() as u64;
        if self.link.as_mut().is_some_and(|link| link.receive(now, NO_ADDRESS, datagram)) {
            (self.connector, self.wrong_key) = (None, None);
            return Ok(false);
        }
        let Some(outcome) = self.connector.as_mut().and_then(|it| it.receive(now, datagram)) else {
            return Ok(false);
        };
        self.connector = None;
        if let Err(ConnectError::WrongKey(key)) = outcome {
            self.wrong_key = Some(key);
        }
        let (link, key) = outcome.inspect_err(|_| self.retry_at = now + RETRY_PAUSE)?;
        self.server_key = Some(key);
        self.replace_link(link);
        Ok(true)
    }

    /// Takes a datagram from the other relay. If its link has become the client's own, it returns whether that
    /// relay is taking the session over.
    pub(crate) fn receive_from_standby(&mut self, now: Time, datagram: &[u8]) -> Option<bool> {
        self.traffic.datagrams_received += 1;
        self.traffic.bytes_received += datagram.len() as u64;
        let Called { link, promise } =
            self.knocker.receive(now, datagram, self.whereabouts.is_adrift())?;
        self.whereabouts.keep_promise(&promise);
        self.whereabouts.go_over();
        (self.connector, self.wrong_key, self.retry_at) = (None, None, now);
        self.server_key = self.whereabouts.key();
        if let Some(old) = self.replace_link(link) {
            self.knocker.leave(now, old);
        }
        Some(!promise.is_empty())
    }

    /// Asks at the other relay from now on, if it has a link to that.
    pub(crate) fn go_over_uncalled(&mut self) {
        if self.knocker.has_link() {
            self.knocker.start_over();
            self.whereabouts.go_over();
        }
    }

    fn replace_link(&mut self, mut link: Link) -> Option<Link> {
        link.set_max_datagram_bytes(self.max_datagram_bytes);
        // It may be to another relay, or to one that has restarted, which has another clock.
        self.relay_clock = SharedClock::default();
        self.knocker.set_urged(false);
        self.link.replace(link)
    }

    /// Says what the client has pledged, before a request to resume. Any other request makes that void,
    /// and the relay is told instead if the client has followed a session to it.
    pub(super) fn show_pledge(&mut self, is_resuming: bool, is_holder: bool) {
        if !is_resuming {
            self.forget_pledge();
            if self.whereabouts.has_strayed() {
                self.queue(&ToRelay::Strayed);
            }
        } else if let Some(link) = &mut self.link
            && let Some(pledge) = self.whereabouts.pledge_for(self.whereabouts.main(), is_holder)
        {
            link.send(&pledge.to_vec());
        }
    }

    /// The client asks for a new seat, to which nothing of the last applies.
    pub(crate) fn forget_pledge(&mut self) {
        self.whereabouts.keep_pledge(&[]);
        self.knocker.owe_knock();
    }

    /// Where the second link leads, while there is one.
    pub(crate) fn knocking_at(&self) -> Option<&Place> {
        self.whereabouts.other().filter(|_| self.knocker.is_busy())
    }

    /// Whether the relay has been heard lately.
    pub(super) fn is_alive(&self, now: Time) -> bool {
        self.link.as_ref().is_some_and(|link| now < link.last_heard() + LINK_SILENCE)
    }

    /// Knocks at the other relay, if the client is absent from its session or has been told to.
    pub(crate) fn knock(&mut self, now: Time, errand: Errand) {
        self.knocker.maintain(now, &self.whereabouts, errand, self.max_datagram_bytes);
    }

    /// Notes a call, and returns how long the client has been unable to try for want of one.
    pub(crate) fn note_call(&mut self, now: Time) -> Duration {
        now.since(self.last_call.replace(now).unwrap_or(now)).saturating_sub(MAX_CALL_GAP)
    }

    /// Starts a handshake if one is needed, and returns whether the link is alive.
    pub(crate) fn maintain(&mut self, now: Time) -> bool {
        if let Some(sample) = self.link.as_mut().and_then(Link::take_clock_sample) {
            self.relay_clock.observe(sample.local, sample.remote, sample.round_trip);
        }
        self.link.take_if(|link| link.close_reason().is_some());
        let is_alive = self.is_alive(now);
        if !is_alive && self.connector.is_none() && now >= self.retry_at {
            let entropy = self.entropy();
            self.connector =
                Some(Connector::new(NO_ADDRESS, PROTOCOL_VERSION, self.server_key, entropy));
        }
        is_alive
    }

    /// New secret random bytes.
    pub(crate) fn entropy(&mut self) -> [u8; 32] {
        entropy_from(&mut self.rng)
    }

    /// Notes what the transport says of itself.
    pub(crate) fn observe(&mut self, transport: &dyn Transport) {
        (self.traffic.carrier, self.transport_error) =
            (transport.current_carrier(), transport.unreachable_cause());
    }

    /// Whether the transport has said that no further try can succeed.
    pub(crate) fn is_shut_out(&self) -> bool {
        let kind = self.transport_error.as_ref().map(io::Error::kind);
        matches!(kind, Some(ErrorKind::PermissionDenied | ErrorKind::InvalidInput))
    }

    /// The error for a client that has run out of time, or is shut out.
    pub(crate) fn why_unreachable(&mut self) -> Error {
        let known = self.wrong_key.map(Error::WrongServerKey);
        known.or_else(|| self.transport_error.take().map(Error::from)).unwrap_or(Error::Unreachable)
    }

    /// Gives the link up, and tries again after a pause.
    pub(crate) fn retry(&mut self, now: Time) {
        (self.link, self.retry_at) = (None, now + RETRY_PAUSE);
    }

    /// Closes the link for good, once what is queued has arrived.
    pub(crate) fn close(&mut self, now: Time) {
        (self.connector, self.retry_at) = (None, Time::NEVER);
        self.knocker.close(now);
        if let Some(link) = &mut self.link {
            link.close(now);
        }
    }

    /// Replaces `out` by the next datagram, and returns whether there is one.
    pub(crate) fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> bool {
        let on_link = self.link.as_mut().and_then(|link| link.poll_transmit(now, out));
        let has_one =
            on_link.or_else(|| self.connector.as_mut()?.poll_transmit(now, out)).is_some();
        has_one && self.count_sent(out)
    }

    /// The same for the other relay.
    pub(crate) fn poll_transmit_to_standby(&mut self, now: Time, out: &mut Vec<u8>) -> bool {
        self.knocker.poll_transmit(now, out) && self.count_sent(out)
    }

    fn count_sent(&mut self, datagram: &[u8]) -> bool {
        self.traffic.datagrams_sent += 1;
        self.traffic.bytes_sent += datagram.len() as u64;
        true
    }

    pub(crate) fn stats(&self) -> NetworkStats {
        let Some(link) = &self.link else { return self.traffic };
        NetworkStats {
            round_trip: link.round_trip().median(),
            jitter: link.round_trip().deviation(),
            incoming_loss_percent: link.stats().incoming_loss_percent,
            outgoing_loss_percent: link.stats().outgoing_loss_percent,
            ..self.traffic
        }
    }
}
