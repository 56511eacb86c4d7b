//! Keeps a link to the relay. When the link falls silent, a new handshake runs beside it, because a
//! restarted relay has no link keys; whichever answers first is kept.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use lockstep_core::{SharedClock, Time};
use lockstep_link::{ConnectError, Connector, Link, PublicKey};
use lockstep_proto::wire::PROTOCOL_VERSION;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::Rng;

use crate::NetworkStats;

const SILENCE: Duration = Duration::from_millis(500);
/// The pause after the relay has turned an attempt away.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// The transport knows where the relay is, so a link's address is only a label.
const RELAY: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0));

#[derive(Debug)]
pub(crate) struct Connection {
    pub(super) link: Option<Link>,
    connector: Option<Connector>,
    retry_at: Time,
    /// Pinned by the game, or by the first handshake.
    pub(super) server_key: Option<PublicKey>,
    pub(super) clock: SharedClock,
    traffic: NetworkStats,
    rng: ChaCha20Rng,
}

impl Connection {
    pub(crate) fn new(server_key: Option<PublicKey>, rng: ChaCha20Rng) -> Self {
        let (clock, traffic) = (SharedClock::default(), NetworkStats::default());
        Self { link: None, connector: None, retry_at: Time::ZERO, server_key, clock, traffic, rng }
    }

    /// Takes a datagram, and returns whether it has opened a new link.
    pub(super) fn receive(&mut self, now: Time, datagram: &[u8]) -> Result<bool, ConnectError> {
        self.traffic.datagrams_received += 1;
        self.traffic.bytes_received += datagram.len() as u64;
        if self.link.as_mut().is_some_and(|link| link.receive(now, RELAY, datagram)) {
            self.connector = None;
            return Ok(false);
        }
        let Some(outcome) = self.connector.as_mut().and_then(|it| it.receive(now, datagram)) else {
            return Ok(false);
        };
        self.connector = None;
        let (link, key) = outcome.inspect_err(|_| self.retry_at = now + RETRY_PAUSE)?;
        // A restarted relay has another clock.
        (self.link, self.server_key, self.clock) = (Some(link), Some(key), SharedClock::default());
        Ok(true)
    }

    /// Starts a handshake if one is needed, and returns whether the link is alive.
    pub(super) fn maintain(&mut self, now: Time) -> bool {
        if let Some(sample) = self.link.as_mut().and_then(Link::take_clock_sample) {
            self.clock.observe(sample.local, sample.remote, sample.round_trip);
        }
        self.link.take_if(|link| link.close_reason().is_some());
        let is_alive = self.link.as_ref().is_some_and(|link| now < link.last_heard() + SILENCE);
        if !is_alive && self.connector.is_none() && now >= self.retry_at {
            let mut entropy = [0; 32];
            self.rng.fill_bytes(&mut entropy);
            self.connector =
                Some(Connector::new(RELAY, PROTOCOL_VERSION, self.server_key, entropy));
        }
        is_alive
    }

    /// Gives the link up, and tries again after a pause.
    pub(super) fn retry(&mut self, now: Time) {
        (self.link, self.retry_at) = (None, now + RETRY_PAUSE);
    }

    pub(super) fn close(&mut self, now: Time) {
        (self.connector, self.retry_at) = (None, Time::NEVER);
        self.link.iter_mut().for_each(|link| link.close(now));
    }

    pub(super) fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> Option<()> {
        let on_link = self.link.as_mut().and_then(|link| link.poll_transmit(now, out));
        on_link.or_else(|| self.connector.as_mut()?.poll_transmit(now, out))?;
        self.traffic.datagrams_sent += 1;
        self.traffic.bytes_sent += out.len() as u64;
        Some(())
    }

    pub(super) fn stats(&self) -> NetworkStats {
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
