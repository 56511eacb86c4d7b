//! Finds an address at which the other player receives. Both ends knock at once, so that each one's NAT
//! takes the other's knocks for answers.
//!
//! A knock has a random token, and an address is *proved* once its token has come back. Until then it gets
//! a fixed number of knocks and nothing else, whatever the other player says or forges.

use std::net::SocketAddr;
use std::num::NonZeroU64;
use std::time::Duration;

use lockstep_core::Time;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

/// The wait after each knock at an address that the relay has named. The first may only open this end's NAT,
/// and the other end must have done the same before the second comes.
const WAITS_MS: [u64; 8] = [150, 100, 150, 300, 400, 600, 1000, 1500];
/// How many more knocks an unproved address gets, in return for datagrams that claim to come from it.
const MAX_REPLIES: u8 = 4;
/// Messages from an unproved address are answered with a knock at most this often.
const REPLY_GAP: Duration = Duration::from_millis(250);
/// The most addresses that are taken from the relay, and the most in all. The others are those that the
/// other player's datagrams come from, since some NATs choose a new port for each destination.
const MAX_NAMED: usize = 4;
const MAX_CANDIDATES: usize = 6;

type Token = NonZeroU64;

#[derive(Debug, Clone, Copy)]
pub(super) struct Knock {
    /// What the sender wants sent back. None once the address is proved.
    token: Option<Token>,
    /// The token of the last knock from that address.
    echo: Option<Token>,
}

impl Knock {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let both = u128::from_le_bytes(bytes.try_into().ok()?);
        Some(Self { token: Token::new(both as u64), echo: Token::new((both >> 64) as u64) })
    }

    pub(super) fn to_bytes(self) -> [u8; 16] {
        let [token, echo] = [self.token, self.echo].map(|it| u128::from(it.map_or(0, Token::get)));
        (token | echo << 64).to_le_bytes()
    }
}

#[derive(Debug)]
struct Candidate {
    address: SocketAddr,
    /// Its token is none once it is proved.
    knock: Knock,
    is_reply_owed: bool,
    replies_left: u8,
    next_reply: Time,
    /// The waits after the knocks that it has yet to get unasked.
    waits_ms: &'static [u64],
    next_knock: Time,
}

#[derive(Debug)]
pub(super) struct Search {
    candidates: Vec<Candidate>,
    found: Option<SocketAddr>,
    /// This end keeps to the address that has answered first. The other end follows it, so that both
    /// directions keep the same way through the NATs open.
    leads: bool,
    rng: Box<ChaCha8Rng>,
}

impl Search {
    pub(super) fn new(
        addresses: impl IntoIterator<Item = SocketAddr>,
        leads: bool,
        entropy: [u8; 32],
    ) -> Self {
        let rng = Box::new(ChaCha8Rng::from_seed(entropy));
        let mut search = Self { candidates: Vec::new(), found: None, leads, rng };
        for address in addresses.into_iter().take(MAX_NAMED) {
            if let Some(candidate) = search.candidate(address) {
                candidate.waits_ms = &WAITS_MS;
            }
        }
        search
    }

    /// The proved address that messages go to.
    pub(super) fn found(&self) -> Option<SocketAddr> {
        self.found
    }

    pub(super) fn has_given_up(&self, now: Time) -> bool {
        let is_spent = |it: &Candidate| it.waits_ms.is_empty() && now >= it.next_knock;
        self.found.is_none() && self.candidates.iter().all(is_spent)
    }

    pub(super) fn hear_knock(&mut self, from: SocketAddr, Knock { token, echo }: Knock) {
        let answered =
            self.candidates.iter_mut().find(|it| echo.is_some() && it.knock.token == echo);
        if let Some(candidate) = answered {
            candidate.knock.token = None;
            self.found.get_or_insert(candidate.address);
        }
        if token.is_some()
            && let Some(candidate) = self.candidate(from)
        {
            (candidate.knock.echo, candidate.is_reply_owed) = (token, true);
        }
    }

    pub(super) fn hear_message(&mut self, now: Time, from: SocketAddr) {
        if self.found.is_some_and(|found| self.leads || found == from) {
            return;
        }
        let Some(candidate) = self.candidate(from) else { return };
        if candidate.knock.token.is_none() {
            self.found = Some(from);
        } else if now >= candidate.next_reply {
            (candidate.is_reply_owed, candidate.next_reply) = (true, now + REPLY_GAP);
        }
    }

    /// The next knock that is due, and where to.
    pub(super) fn poll(&mut self, now: Time) -> Option<(SocketAddr, Knock)> {
        let is_searching = self.found.is_none();
        let mut candidates = self.candidates.iter_mut();
        candidates.find_map(|it| it.take_turn(now, is_searching).then_some((it.address, it.knock)))
    }

    /// The candidate at `address`, which is added if there is room.
    fn candidate(&mut self, address: SocketAddr) -> Option<&mut Candidate> {
        let is_new = self.candidates.iter().all(|it| it.address != address);
        if is_new && self.candidates.len() < MAX_CANDIDATES {
            let token = Token::new(self.rng.next_u64()).unwrap_or(Token::MAX);
            self.candidates.push(Candidate {
                address,
                knock: Knock { token: Some(token), echo: None },
                is_reply_owed: false,
                replies_left: MAX_REPLIES,
                next_reply: Time::ZERO,
                waits_ms: &[],
                next_knock: Time::ZERO,
            });
        }
        self.candidates.iter_mut().find(|it| it.address == address)
    }
}

impl Candidate {
    /// Returns whether it gets a knock now.
    fn take_turn(&mut self, now: Time, is_searching: bool) -> bool {
        let is_reply_owed = std::mem::take(&mut self.is_reply_owed);
        if is_searching
            && now >= self.next_knock
            && let Some(&wait_ms) = self.waits_ms.split_off_first()
        {
            self.next_knock = now + Duration::from_millis(wait_ms);
            return true;
        }
        if is_reply_owed && self.knock.token.is_some() && self.replies_left > 0 {
            self.replies_left -= 1;
            return true;
        }
        is_reply_owed && self.knock.token.is_none()
    }
}
