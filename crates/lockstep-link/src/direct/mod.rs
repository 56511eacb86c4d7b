//! A link between two players, whom a relay has given one secret and each other's addresses. It has no
//! handshake, and repeats nothing that is lost.

mod search;

use std::net::SocketAddr;
use std::time::Duration;

use lockstep_core::Time;
use search::{Knock, Search};

use crate::cipher::{Cipher, TAG_BYTES};
use crate::packet::{HEADER_BYTES, Header, Kind};
use crate::probe::{PROBE_BYTES, Probes};
use crate::{ConnectionId, MAX_DATAGRAM_BYTES};

/// A datagram's first byte says what follows: a knock, a message, or a probe and then a message.
const KNOCK: u8 = 0;
const MESSAGE: u8 = 1;
const PROBE_AND_MESSAGE: u8 = 2;

/// One player's end of a direct link.
#[derive(Debug)]
pub struct DirectLink {
    cipher: Cipher,
    search: Search,
    probes: Probes,
    last_heard: Time,
}

impl DirectLink {
    /// The most that a datagram adds to its message.
    pub const OVERHEAD_BYTES: usize = HEADER_BYTES + 1 + PROBE_BYTES + TAG_BYTES;

    /// Starts to look for the other end at `addresses`. The `secret` must never have been used before,
    /// and exactly one end `is_first`. `entropy` must be random, and unknown to the other end.
    #[must_use]
    pub fn new(
        secret: [u8; 32],
        is_first: bool,
        addresses: impl IntoIterator<Item = SocketAddr>,
        entropy: [u8; 32],
    ) -> Self {
        Self {
            cipher: Cipher::from_secret(secret, is_first),
            search: Search::new(addresses, is_first, entropy),
            probes: Probes::default(),
            last_heard: Time::ZERO,
        }
    }

    /// The direct link that `datagram` claims to belong to. None for a datagram of any other kind.
    #[must_use]
    pub fn id_of(datagram: &[u8]) -> Option<ConnectionId> {
        Header::parse(datagram).filter(|(it, _)| it.kind == Kind::Direct).map(|(it, _)| it.id)
    }

    /// What both ends' datagrams start with.
    #[must_use]
    pub fn id(&self) -> ConnectionId {
        self.cipher.id
    }

    /// Whether an address has answered, so that messages can be sent.
    #[must_use]
    pub fn is_open(&self) -> bool {
        self.search.found().is_some()
    }

    /// Whether every address has had its knocks, and none has answered. The other end may still get
    /// through, if it has started late.
    #[must_use]
    pub fn has_given_up(&self, now: Time) -> bool {
        self.search.has_given_up(now)
    }

    /// When the last genuine datagram came.
    #[must_use]
    pub fn last_heard(&self) -> Time {
        self.last_heard
    }

    /// The typical round trip, once it has been measured.
    #[must_use]
    pub fn round_trip(&self) -> Option<Duration> {
        self.probes.round_trip.median()
    }

    /// The recent loss, in the worse direction.
    #[must_use]
    pub fn loss_percent(&self) -> u8 {
        self.probes.loss_percent()
    }

    /// Takes a datagram, and returns the message in it, if any. One that is forged, replayed or for
    /// another link changes nothing.
    pub fn receive<'a>(
        &mut self,
        now: Time,
        from: SocketAddr,
        datagram: &[u8],
        buffer: &'a mut [u8; MAX_DATAGRAM_BYTES],
    ) -> Option<&'a [u8]> {
        let packet = self.cipher.open(datagram, buffer)?;
        self.last_heard = now;
        self.probes.count(packet.lead);
        let (&content, mut rest) = packet.plain.split_first()?;
        match content {
            KNOCK => {
                self.search.hear_knock(from, Knock::parse(rest)?);
                return None;
            }
            MESSAGE => {}
            PROBE_AND_MESSAGE => {
                let probe = rest.split_off(..PROBE_BYTES)?.try_into().ok()?;
                if packet.lead > 0 {
                    self.probes.accept(now, probe);
                }
            }
            _ => return None,
        }
        self.search.hear_message(now, from);
        Some(rest)
    }

    /// Replaces `out` by the next knock that is due, and returns where to send it.
    pub fn poll_knock(&mut self, now: Time, out: &mut Vec<u8>) -> Option<SocketAddr> {
        let (to, knock) = self.search.poll(now)?;
        self.seal([&[KNOCK], &knock.to_bytes(), &[]], out);
        Some(to)
    }

    /// Replaces `out` by a datagram with `message`, and returns where to send it. None until the link is open.
    ///
    /// # Panics
    /// If the datagram would be larger than [`MAX_DATAGRAM_BYTES`].
    pub fn send(&mut self, now: Time, message: &[u8], out: &mut Vec<u8>) -> Option<SocketAddr> {
        let to = self.search.found()?;
        match self.probes.poll(now, true) {
            Some(probe) => self.seal([&[PROBE_AND_MESSAGE], &probe, message], out),
            None => self.seal([&[MESSAGE], &[], message], out),
        }
        Some(to)
    }

    fn seal(&mut self, parts: [&[u8]; 3], out: &mut Vec<u8>) {
        let (mut plain, mut len) = ([0; MAX_DATAGRAM_BYTES - HEADER_BYTES - TAG_BYTES], 0);
        for part in parts {
            plain[len..len + part.len()].copy_from_slice(part);
            len += part.len();
        }
        self.cipher.seal(Kind::Direct, &plain[..len], out);
    }
}
