//! The server's side of the handshake.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hmac::{Hmac, Mac};
use lockstep_core::Time;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use sha2::Sha256;

use super::noise::{self, MESSAGE_BYTES};
use super::{ACCEPT, Cookie, DENY, Envelope, Nonce, REQUEST, RETRY};
use crate::cipher::Cipher;
use crate::keys::mac;
use crate::path::Path;
use crate::{ConnectionId, Link, SecretKey};

/// A cookie is good in the period that it was made in, and in the next.
const COOKIE_PERIOD: Duration = Duration::from_secs(5);
const FIRST_MESSAGE_BYTES: usize = 32;

/// Identifies one attempt to connect. Its requests share an address and a nonce, but may carry
/// different cookies.
type Attempt = (SocketAddr, Nonce);

/// Answers handshakes. Until a client has proved its address with a cookie, the listener keeps
/// nothing for it, and sends it no more bytes than it received.
pub struct Listener {
    version: u16,
    noise_key: [u8; 32],
    cookie_mac: Hmac<Sha256>,
    /// The accepts that were sent, kept for as long as their cookies are valid, so that a repeated
    /// request makes no second link. The caller's limit on handshakes bounds their number.
    accepted: HashMap<Attempt, Vec<u8>>,
    expiries: VecDeque<(Time, Attempt)>,
    rng: ChaCha20Rng,
}

impl Listener {
    /// A listener for clients of `version`. `entropy` must be random, secret, and never used again.
    #[must_use]
    pub fn new(key: &SecretKey, version: u16, entropy: [u8; 32]) -> Self {
        let mut rng = ChaCha20Rng::from_seed(entropy);
        let mut cookie_key = [0; 32];
        rng.fill_bytes(&mut cookie_key);
        let (noise_key, cookie_mac) = (key.noise_key(), mac(&cookie_key));
        Self {
            version,
            noise_key,
            cookie_mac,
            accepted: HashMap::new(),
            expiries: VecDeque::new(),
            rng,
        }
    }

    /// Takes a datagram that belongs to no link. Returns the reply to send, and the new link if the
    /// datagram completed a handshake. `admit` is called once the address is proved: it returns the
    /// link's ID, or the code with which to deny it.
    pub fn receive(
        &mut self,
        now: Time,
        from: SocketAddr,
        datagram: &[u8],
        admit: impl FnOnce() -> Result<ConnectionId, u8>,
    ) -> Option<(Vec<u8>, Option<Link>)> {
        let (request, body) = Envelope::parse(datagram).filter(|(it, _)| it.kind == REQUEST)?;
        let version = self.version;
        let reply = |kind, body: &[u8]| Envelope { kind, version, ..request }.wrap(body);
        if request.version != version {
            return Some((reply(DENY, &[]), None));
        }
        let (cookie, message): (&Cookie, _) =
            body.split_first_chunk().filter(|(_, it)| it.len() == FIRST_MESSAGE_BYTES)?;

        let period = now.as_micros() / COOKIE_PERIOD.as_micros() as u64;
        let made_in = |period| self.cookie(period, from, request.nonce, message);
        let is_good = |period| made_in(period).verify_truncated_left(cookie).is_ok();
        if !is_good(period) && !is_good(period.wrapping_sub(1)) {
            return Some((
                reply(RETRY, &made_in(period).finalize().into_bytes()[..cookie.len()]),
                None,
            ));
        }

        while let Some((_, expired)) = self.expiries.pop_front_if(|(at, _)| *at <= now) {
            self.accepted.remove(&expired);
        }
        let attempt = (from, request.nonce);
        if let Some(accept) = self.accepted.get(&attempt) {
            return Some((accept.clone(), None));
        }
        let id = match admit() {
            Ok(id) => id,
            Err(code) => return Some((reply(DENY, &[code]), None)),
        };

        let mut noise = noise::handshake(&request.wrap(&[]), Some(&self.noise_key), &mut self.rng);
        let mut answer = [0; MESSAGE_BYTES];
        noise.read_message(message, &mut answer).ok()?;
        let len = noise.write_message(&id.bits().to_be_bytes(), &mut answer).ok()?;
        let cipher = Cipher::new(noise.into_stateless_transport_mode().ok()?, id);

        let accept = reply(ACCEPT, &answer[..len]);
        self.accepted.insert(attempt, accept.clone());
        self.expiries.push_back((now + COOKIE_PERIOD * 2, attempt));
        Some((accept, Some(Link::new(now, cipher, Path::new(from, &mut self.rng)))))
    }

    fn cookie(&self, period: u64, from: SocketAddr, nonce: Nonce, message: &[u8]) -> Hmac<Sha256> {
        let ip = match from.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        let parts =
            [&period.to_le_bytes()[..], &ip.octets(), &from.port().to_le_bytes(), &nonce, message];
        parts.into_iter().fold(self.cookie_mac.clone(), Mac::chain_update)
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("version", &self.version).finish_non_exhaustive()
    }
}
