//! A link from this relay to another with the same key, which is made again whenever it falls silent.

use std::net::SocketAddr;
use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{ConnectError, ConnectionId, Connector, Link, NO_ADDRESS, PublicKey};
use lockstep_proto::wire::{self, PROTOCOL_VERSION, Rest, ToClient, ToRelay};
use rand_chacha::rand_core::Rng;

use super::{FromPeer, ToPeer};
use crate::seal_key::SealKey;

/// After this much silence a new handshake runs beside the link, since the other relay may have restarted.
const SILENCE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// While this much is unsent, further messages are dropped. Whatever matters is said again.
const MAX_BACKLOG_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Line {
    address: SocketAddr,
    link: Option<Link>,
    connector: Option<Connector>,
    retry_at: Time,
    /// Why the last handshake has failed, until one succeeds.
    pub(super) failure: Option<ConnectError>,
}

impl Line {
    pub(crate) fn new(address: SocketAddr) -> Self {
        Self { address, link: None, connector: None, retry_at: Time::ZERO, failure: None }
    }

    pub(crate) fn is_alive(&self, now: Time) -> bool {
        self.link.as_ref().is_some_and(|link| now < link.last_heard() + SILENCE)
    }

    /// Returns whether the datagram was for this line.
    pub(crate) fn receive(&mut self, now: Time, datagram: &[u8]) -> bool {
        if let Some(id) = ConnectionId::of(datagram) {
            let link = self.link.as_mut().filter(|link| link.id() == id);
            let is_heard = link.is_some_and(|link| link.receive(now, NO_ADDRESS, datagram));
            self.connector.take_if(|_| is_heard);
            return is_heard;
        }
        let Some(connector) = &mut self.connector else { return false };
        let due = connector.deadline();
        let Some(outcome) = connector.receive(now, datagram) else {
            return connector.deadline() != due;
        };
        (self.connector, self.retry_at) = (None, now + RETRY_PAUSE);
        self.failure = outcome.as_ref().err().copied();
        self.link = outcome.ok().map(|(link, _)| link);
        true
    }

    /// Starts a handshake if one is needed.
    pub(crate) fn maintain(&mut self, now: Time, key: PublicKey, rng: &mut impl Rng) {
        self.link.take_if(|link| link.close_reason().is_some());
        if !self.is_alive(now) && self.connector.is_none() && now >= self.retry_at {
            let mut entropy = [0; 32];
            rng.fill_bytes(&mut entropy);
            self.connector = Some(Connector::new(NO_ADDRESS, PROTOCOL_VERSION, Some(key), entropy));
        }
    }

    pub(crate) fn link_id(&self) -> Option<ConnectionId> {
        self.link.as_ref().map(Link::id)
    }

    pub(crate) fn send(&mut self, message: &ToPeer, key: &SealKey) {
        if let Some(link) = self.link.as_mut().filter(|it| it.backlog_bytes() < MAX_BACKLOG_BYTES) {
            link.send(&ToRelay::Peer { sealed: Rest(&message.seal(key)) }.to_vec());
            link.flush();
        }
    }

    pub(crate) fn next_message(&mut self) -> Option<FromPeer> {
        loop {
            let bytes = self.link.as_mut()?.next_message().ok()??;
            if let Ok(Some(ToClient::Peer { message })) = ToClient::decode(bytes)
                && let Ok(message) = wire::decode(message.0)
            {
                return Some(message);
            }
        }
    }

    pub(crate) fn deadline(&self) -> Time {
        let handshake = self.connector.as_ref().map_or(Time::NEVER, Connector::deadline);
        self.link.as_ref().map_or(Time::NEVER, Link::deadline).min(handshake)
    }

    pub(crate) fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> Option<SocketAddr> {
        if now < self.deadline() {
            return None;
        }
        let on_link = self.link.as_mut().and_then(|link| link.poll_transmit(now, out));
        on_link.or_else(|| self.connector.as_mut()?.poll_transmit(now, out))?;
        Some(self.address)
    }
}
