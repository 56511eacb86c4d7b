//! Where a link sends to. It moves to a new address only once the peer has answered a challenge
//! there, so that a peer cannot aim the link's traffic at someone else.

use std::net::SocketAddr;
use std::time::Duration;

use lockstep_core::Time;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

/// The random value that a challenge asks the peer to send back. It is no longer than the shortest
/// live payload, so a challenge is never larger than the datagram that caused it.
pub(crate) type Token = [u8; 4];
const CHALLENGE_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(crate) struct Path {
    pub(crate) address: SocketAddr,
    candidate: Option<(SocketAddr, Token)>,
    challenge_owed: bool,
    next_challenge: Time,
    pub(crate) response_owed: Option<Token>,
    rng: Box<ChaCha8Rng>,
}

impl Path {
    pub(crate) fn new(address: SocketAddr, rng: &mut impl Rng) -> Self {
        let rng = Box::new(ChaCha8Rng::from_rng(rng));
        Self {
            address,
            candidate: None,
            challenge_owed: false,
            next_challenge: Time::ZERO,
            response_owed: None,
            rng,
        }
    }

    /// Notes that the newest live datagram came from `from`, and challenges that address if it is a
    /// new one.
    pub(crate) fn observe(&mut self, now: Time, from: SocketAddr) {
        if from == self.address || now < self.next_challenge {
            return;
        }
        if self.candidate.is_none_or(|(candidate, _)| candidate != from) {
            self.candidate = Some((from, self.rng.next_u32().to_le_bytes()));
        }
        self.challenge_owed = true;
        self.next_challenge = now + CHALLENGE_INTERVAL;
    }

    /// Moves to `from` if the token is right. A wrong token changes nothing, since it may be a late
    /// answer to an earlier challenge. Picking a new token then would only make the answers still
    /// on their way wrong too.
    pub(crate) fn accept_response(&mut self, from: SocketAddr, token: Token) {
        if self.candidate.take_if(|candidate| *candidate == (from, token)).is_some() {
            self.address = from;
        }
    }

    pub(crate) fn has_output(&self) -> bool {
        self.challenge_owed || self.response_owed.is_some()
    }

    pub(crate) fn take_challenge(&mut self) -> Option<(SocketAddr, Token)> {
        std::mem::take(&mut self.challenge_owed).then_some(self.candidate).flatten()
    }
}
