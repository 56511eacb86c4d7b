//! The other relay that a session may go on at. When the client has lost its own, or is told to, it
//! *knocks* there on a second link. That changes nothing until the other relay calls it in. Only a client
//! that has no seat to lose goes over uncalled.

use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{Connector, Link, NO_ADDRESS, PublicKey};
use lockstep_proto::MatchId;
use lockstep_proto::wire::{PROTOCOL_VERSION, Secret, ToClient, ToRelay};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::Rng;

use crate::token::Trail;

/// The pause after a handshake was turned away, or a link has ended.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A relay that has called the client gets this long to let it in.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// A link that has been silent for this long is made anew, since the relay may have restarted.
const SILENCE: Duration = Duration::from_secs(1);

/// Where a relay is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Place {
    /// At the end of the transport that the game has given.
    First,
    /// At an address that a relay has named.
    At(String),
}

impl Place {
    pub(crate) fn address(&self) -> Option<String> {
        if let Self::At(address) = self { Some(address.clone()) } else { None }
    }
}

/// What the client knocks with.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Errand {
    /// Its match, which it asks for if it has no pledge.
    pub(crate) id: Option<MatchId>,
    pub(crate) is_holder: bool,
    /// It is not in its session on its own link.
    pub(crate) is_absent: bool,
}

/// The other relay has called the client in.
#[derive(Debug)]
pub(super) struct Called {
    pub(super) link: Link,
    /// It does not have the session yet.
    pub(super) is_takeover: bool,
}

#[derive(Debug)]
enum Door {
    Shut,
    Connecting(Box<Connector>),
    /// It `owes` a knock while it has not said all that it knows.
    Knocking {
        link: Box<Link>,
        owes: bool,
    },
    /// The link that the client has come from, which is saying goodbye.
    Leaving(Box<Link>),
}

#[derive(Debug)]
pub(crate) struct Standby {
    /// Where the client's own link leads.
    main: Place,
    other: Option<Place>,
    /// Where the session was last known to be run.
    home: Place,
    /// The key of the relay that has named the other.
    key: Option<PublicKey>,
    /// What the relays have given it to show, of which it can read nothing.
    pledge: Vec<u8>,
    promise: Vec<u8>,
    is_urged: bool,
    /// Where the game has last been told that its session is.
    told: Place,
    /// It has found no session where it had followed one to, so it asks there and at its first relay in turn.
    is_adrift: bool,
    door: Door,
    retry_at: Time,
    rng: ChaCha20Rng,
}

impl Standby {
    pub(crate) fn new(rng: ChaCha20Rng) -> Self {
        Self {
            main: Place::First,
            other: None,
            home: Place::First,
            key: None,
            pledge: Vec::new(),
            promise: Vec::new(),
            is_urged: false,
            told: Place::First,
            is_adrift: false,
            door: Door::Shut,
            retry_at: Time::ZERO,
            rng,
        }
    }

    pub(crate) fn main(&self) -> &Place {
        &self.main
    }

    /// Where the second link leads, while there is one.
    pub(crate) fn side(&self) -> Option<&Place> {
        self.other.as_ref().filter(|_| !matches!(self.door, Door::Shut))
    }

    pub(crate) fn key(&self) -> Option<PublicKey> {
        self.key
    }

    pub(super) fn has_strayed(&self) -> bool {
        self.main != Place::First
    }

    pub(crate) fn is_known(&self) -> bool {
        self.other.is_some()
    }

    /// What a new process needs to find the session, if that can move.
    pub(crate) fn trail(&self) -> Option<Trail> {
        let standby = [&self.main].into_iter().chain(&self.other).find(|&it| *it != self.home);
        (!self.pledge.is_empty()).then(|| Trail {
            home: self.home.address(),
            standby: standby.and_then(Place::address),
            pledge: self.pledge.clone(),
            promise: self.promise.clone(),
        })
    }

    /// Goes on from what an earlier process knew. The game has named the relay at `first`.
    pub(crate) fn follow(&mut self, key: PublicKey, trail: &Trail, first: &str) {
        let elsewhere = |it: &Option<String>| it.clone().filter(|it| it != first).map(Place::At);
        self.key = Some(key);
        (self.pledge, self.promise) = (trail.pledge.clone(), trail.promise.clone());
        self.other = elsewhere(&trail.home).or(elsewhere(&trail.standby));
        self.home = elsewhere(&trail.home).unwrap_or(Place::First);
    }

    /// What to show before a request to resume, on the client's own link.
    pub(crate) fn pledge(&self, is_holder: bool) -> Option<ToRelay<'_>> {
        pledge_at(&self.pledge, &self.promise, self.home == self.main, is_holder)
    }

    /// The client asks for a new seat, to which nothing of the last applies.
    pub(super) fn forget_pledge(&mut self) {
        self.keep_pledge(&[]);
    }

    /// The client has given its seat up. A knock that it made for that seat must not get it called in, away
    /// from where the others ask for new ones.
    pub(crate) fn withdraw(&mut self, now: Time) {
        if !self.pledge.is_empty() {
            self.hang_up(now);
        }
        self.forget_pledge();
    }

    pub(crate) fn keep_pledge(&mut self, sealed: &[u8]) {
        (self.pledge, self.promise, self.home) = (sealed.into(), Vec::new(), self.main.clone());
        self.owe_knock();
    }

    pub(crate) fn keep_promise(&mut self, sealed: &[u8]) {
        if *sealed > *self.promise {
            self.promise = sealed.into();
            self.owe_knock();
        }
    }

    pub(crate) fn set_address(&mut self, key: Option<PublicKey>, address: &str) {
        self.key = key;
        let other = (!address.is_empty()).then(|| Place::At(address.into()));
        if other != self.other {
            (self.other, self.door) = (other, Door::Shut);
        }
    }

    pub(crate) fn set_urged(&mut self, is_urged: bool) {
        self.is_urged = is_urged;
        self.owe_knock();
    }

    /// Goes to the other relay unasked, as a client must that has nothing to knock with.
    pub(crate) fn go_over_if_lost(&mut self) {
        if let Some(other) = self.other.as_mut().filter(|_| self.pledge.is_empty()) {
            std::mem::swap(&mut self.main, other);
        }
    }

    /// The client's own relay has no session under its key.
    pub(crate) fn note_vacancy(&mut self) {
        if self.has_strayed() {
            self.is_adrift = true;
            if self.other.replace(Place::First) != Some(Place::First) {
                self.door = Door::Shut;
            }
        }
    }

    pub(crate) fn note_welcome(&mut self) {
        self.is_adrift = false;
    }

    /// Whether the client has moved since the last call.
    pub(crate) fn take_move(&mut self) -> bool {
        let has_moved = self.told != self.main;
        if has_moved {
            self.told = self.main.clone();
        }
        has_moved
    }

    /// Takes a datagram from the other relay. If that calls the client in, the two relays change places.
    pub(super) fn receive(&mut self, now: Time, datagram: &[u8]) -> Option<Called> {
        match &mut self.door {
            // Frames that were acknowledged there would count as held, although the client drops them.
            Door::Shut | Door::Leaving(_) => {}
            Door::Connecting(connector) => match connector.receive(now, datagram)? {
                Ok((link, _)) => {
                    self.door = Door::Knocking { link: Box::new(link), owes: true };
                    if self.is_adrift {
                        return Some(Called { link: self.come(now)?, is_takeover: false });
                    }
                }
                Err(_) => self.shut(now),
            },
            Door::Knocking { link, .. } => {
                link.receive(now, NO_ADDRESS, datagram);
                while let Ok(Some(message)) = link.next_message() {
                    if let Ok(Some(ToClient::Come { promise })) = ToClient::decode(message) {
                        let promise = promise.0.to_vec();
                        self.keep_promise(&promise);
                        return Some(Called {
                            link: self.come(now)?,
                            is_takeover: !promise.is_empty(),
                        });
                    }
                }
            }
        }
        None
    }

    /// Says goodbye on the link that the client has left.
    pub(crate) fn leave(&mut self, now: Time, mut link: Link) {
        link.close_at_once(now);
        self.door = Door::Leaving(Box::new(link));
    }

    /// Knocks no more.
    pub(crate) fn close(&mut self, now: Time) {
        self.retry_at = Time::NEVER;
        self.hang_up(now);
    }

    /// Knocks for as long as there is cause to.
    pub(crate) fn maintain(&mut self, now: Time, errand: Errand, max_datagram_bytes: usize) {
        let errand = Some(errand).filter(|it| {
            let has_business = it.id.is_some() || !self.pledge.is_empty();
            (it.is_absent || self.is_urged) && has_business && self.other.is_some()
        });
        match (&mut self.door, errand) {
            (Door::Leaving(link), _) if link.close_reason().is_some() => self.door = Door::Shut,
            (Door::Shut | Door::Leaving(_), Some(_)) if now >= self.retry_at => {
                let mut entropy = [0; 32];
                self.rng.fill_bytes(&mut entropy);
                let connector = Connector::new(NO_ADDRESS, PROTOCOL_VERSION, self.key, entropy);
                self.door = Door::Connecting(Box::new(connector));
            }
            (Door::Shut | Door::Leaving(_), _) | (Door::Connecting(_), Some(_)) => {}
            (Door::Knocking { link, owes }, Some(Errand { id, is_holder, is_absent })) => {
                if link.close_reason().is_some() || now >= link.last_heard() + SILENCE {
                    self.door = Door::Shut;
                } else if std::mem::take(owes) {
                    link.set_max_datagram_bytes(max_datagram_bytes);
                    let pledge = pledge_at(
                        &self.pledge,
                        &self.promise,
                        Some(&self.home) == self.other.as_ref(),
                        is_holder,
                    );
                    let knock =
                        ToRelay::Knock { watching: id, is_urged: self.is_urged && !is_absent };
                    pledge.iter().chain([&knock]).for_each(|it| link.send(&it.to_vec()));
                    link.flush();
                }
            }
            (Door::Connecting(_) | Door::Knocking { .. }, None) => self.hang_up(now),
        }
    }

    /// Replaces `out` by the next datagram for the other relay, and returns whether there is one.
    pub(crate) fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> bool {
        match &mut self.door {
            Door::Shut => false,
            Door::Connecting(connector) => connector.poll_transmit(now, out).is_some(),
            Door::Knocking { link, .. } | Door::Leaving(link) => {
                link.poll_transmit(now, out).is_some()
            }
        }
    }

    fn come(&mut self, now: Time) -> Option<Link> {
        let Door::Knocking { link, .. } = std::mem::replace(&mut self.door, Door::Shut) else {
            return None;
        };
        std::mem::swap(&mut self.main, self.other.as_mut()?);
        (self.is_urged, self.retry_at) = (false, now + SETTLING_TIME);
        Some(*link)
    }

    fn hang_up(&mut self, now: Time) {
        if let Door::Knocking { link, .. } | Door::Leaving(link) =
            std::mem::replace(&mut self.door, Door::Shut)
        {
            self.leave(now, *link);
        }
    }

    fn shut(&mut self, now: Time) {
        (self.door, self.retry_at) = (Door::Shut, now + RETRY_PAUSE);
    }

    fn owe_knock(&mut self) {
        if let Door::Knocking { owes, .. } = &mut self.door {
            *owes = true;
        }
    }
}

fn pledge_at<'a>(
    sealed: &'a [u8],
    promise: &'a [u8],
    is_home: bool,
    is_holder: bool,
) -> Option<ToRelay<'a>> {
    (!sealed.is_empty()).then_some(ToRelay::Pledge {
        is_home,
        is_holder,
        promise,
        sealed: Secret(sealed),
    })
}
