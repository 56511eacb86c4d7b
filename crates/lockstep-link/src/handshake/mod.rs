//! The handshake that opens a link. The server first answers with a cookie, which the client must
//! send back to prove that it receives at its address. Only then does the server keep any state or
//! run the Noise NX exchange, which shows the client the server's key.
//!
//! So the client sends the same request twice, the second time with the cookie. The [`Envelope`],
//! and the denial that answers a wrong version, keep their layout in every version of the protocol.

mod connector;
mod listener;
mod noise;
#[cfg(all(feature = "ring", not(all(target_family = "wasm", target_os = "unknown"))))]
mod with_ring;

pub use connector::{ConnectError, Connector};
pub use listener::Listener;
pub(crate) use noise::{aes_gcm, public_key_of};

const MAGIC: [u8; 4] = *b"\xffLKS";
type Nonce = [u8; 16];
type Cookie = [u8; 16];

/// A cookie, then Noise's first message.
const REQUEST: u8 = 1;
/// A cookie.
const RETRY: u8 = 2;
/// Noise's second message, whose payload is the connection ID.
const ACCEPT: u8 = 3;
/// The server's reason, as a code. If the versions differ there is no body, since the envelope has
/// the server's version.
const DENY: u8 = 4;

/// Pairs a handshake's answers with its requests, for a carrier that holds no keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HandshakeId(Nonce);

impl HandshakeId {
    /// The handshake that a client's `datagram` asks for, if it is a request.
    #[must_use]
    pub fn of_request(datagram: &[u8]) -> Option<Self> {
        let (envelope, _) = Envelope::parse(datagram)?;
        (envelope.kind == REQUEST).then_some(Self(envelope.nonce))
    }

    /// The handshake that a server's `datagram` answers, if it is an answer.
    #[must_use]
    pub fn of_answer(datagram: &[u8]) -> Option<Self> {
        let (envelope, _) = Envelope::parse(datagram)?;
        (envelope.kind != REQUEST).then_some(Self(envelope.nonce))
    }
}

/// What every handshake datagram starts with. A reply repeats the request's nonce, so only someone
/// who saw the request can forge one.
#[derive(Debug, Clone, Copy)]
struct Envelope {
    kind: u8,
    version: u16,
    nonce: Nonce,
}

impl Envelope {
    fn parse(datagram: &[u8]) -> Option<(Self, &[u8])> {
        let (&[kind, high, low], rest) = datagram.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (&nonce, body) = rest.split_first_chunk()?;
        Some((Self { kind, version: u16::from_be_bytes([high, low]), nonce }, body))
    }

    fn wrap(self, body: &[u8]) -> Vec<u8> {
        [&MAGIC[..], &[self.kind], &self.version.to_be_bytes(), &self.nonce, body].concat()
    }
}
