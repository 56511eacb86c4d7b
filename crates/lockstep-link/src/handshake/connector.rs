//! The client's side of the handshake.

use std::net::SocketAddr;
use std::time::Duration;

use lockstep_core::Time;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use snow::HandshakeState;

use super::noise::{self, MESSAGE_BYTES};
use super::{ACCEPT, Cookie, DENY, Envelope, REQUEST, RETRY};
use crate::cipher::Cipher;
use crate::path::Path;
use crate::{ConnectionId, Link, PublicKey};

const RESEND_INTERVAL: Duration = Duration::from_millis(150);

/// Why a handshake failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The two sides speak different versions.
    #[error("the client speaks protocol version {client}, and the server version {server}")]
    #[non_exhaustive]
    Version {
        /// The client's version.
        client: u16,
        /// The server's version.
        server: u16,
    },
    /// The server will not take the connection, for the reason with this code.
    #[error("the server denied the connection with code {0}")]
    Denied(u8),
    /// The server has this key, and not the pinned one.
    #[error("the server's public key is {0}, not the pinned one")]
    WrongKey(PublicKey),
}

/// Makes one attempt to connect. It repeats its request until its owner gives up.
#[derive(Debug)]
pub struct Connector {
    server: SocketAddr,
    pinned: Option<PublicKey>,
    envelope: Envelope,
    cookie: Cookie,
    first_message: Vec<u8>,
    /// None once the handshake is over.
    noise: Option<Box<HandshakeState>>,
    next_send: Time,
    rng: Box<ChaCha20Rng>,
}

impl Connector {
    /// Starts connecting to `server`. `entropy` must be random, secret, and never used again.
    #[must_use]
    pub fn new(
        server: SocketAddr,
        version: u16,
        pinned: Option<PublicKey>,
        entropy: [u8; 32],
    ) -> Self {
        let mut rng = Box::new(ChaCha20Rng::from_seed(entropy));
        let mut envelope = Envelope { kind: REQUEST, version, nonce: Default::default() };
        rng.fill_bytes(&mut envelope.nonce);
        let mut noise = Box::new(noise::handshake(&envelope.wrap(&[]), None, &mut rng));
        let mut first_message = vec![0; MESSAGE_BYTES];
        let len =
            noise.write_message(&[], &mut first_message).expect("the first message is one key");
        first_message.truncate(len);
        let (cookie, next_send) = (Cookie::default(), Time::ZERO);
        Self { server, pinned, envelope, cookie, first_message, noise: Some(noise), next_send, rng }
    }

    /// When [`Connector::poll_transmit`] next has a datagram.
    #[must_use]
    pub fn deadline(&self) -> Time {
        self.next_send
    }

    /// Replaces `out` by the next datagram, and returns where to send it.
    pub fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> Option<SocketAddr> {
        if now < self.next_send {
            return None;
        }
        self.next_send = now + RESEND_INTERVAL;
        self.envelope.wrap(&[&self.cookie[..], &self.first_message].concat()).clone_into(out);
        Some(self.server)
    }

    /// Takes a datagram, and returns the outcome if it settles the handshake: the link and the
    /// server's key, or the failure.
    pub fn receive(
        &mut self,
        now: Time,
        datagram: &[u8],
    ) -> Option<Result<(Link, PublicKey), ConnectError>> {
        let (reply, body) =
            Envelope::parse(datagram).filter(|(it, _)| it.nonce == self.envelope.nonce)?;
        let (client, server) = (self.envelope.version, reply.version);
        match (reply.kind, body) {
            (DENY, _) if client != server => Some(Err(ConnectError::Version { client, server })),
            (DENY, &[code]) => Some(Err(ConnectError::Denied(code))),
            (RETRY, cookie) if cookie != self.cookie => {
                self.cookie = cookie.try_into().ok()?;
                self.next_send = self.next_send.min(now);
                None
            }
            (ACCEPT, message) => self.finish(now, message),
            _ => None,
        }
    }

    fn finish(
        &mut self,
        now: Time,
        message: &[u8],
    ) -> Option<Result<(Link, PublicKey), ConnectError>> {
        let mut payload = [0; MESSAGE_BYTES];
        // snow restores its state when a message does not verify, so the real one can still follow
        // a forged one.
        let len = self.noise.as_mut()?.read_message(message, &mut payload).ok()?;
        let noise = self.noise.take()?.into_stateless_transport_mode().ok()?;
        self.next_send = Time::NEVER;

        let key = PublicKey(noise.get_remote_static()?.try_into().ok()?);
        if self.pinned.is_some_and(|pinned| pinned != key) {
            return Some(Err(ConnectError::WrongKey(key)));
        }
        let id = ConnectionId::new(u32::from_be_bytes(*payload[..len].first_chunk()?));
        Some(Ok((
            Link::new(now, Cipher::new(noise, id), Path::new(self.server, &mut self.rng)),
            key,
        )))
    }
}
