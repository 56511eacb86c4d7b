//! Where a session is, which other relay it may go on at, and what the client must show there.

use lockstep_link::PublicKey;
use lockstep_proto::wire::{Secret, ToRelay};

use crate::token::Forwarding;

/// Where a relay is.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Place {
    /// At the end of the transport that the game has given.
    #[default]
    First,
    /// At an address that a relay has named.
    At(String),
}

impl Place {
    pub(crate) fn address(&self) -> Option<String> {
        if let Self::At(address) = self { Some(address.clone()) } else { None }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Whereabouts {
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
    /// Where the game has last been told that its session is.
    told: Place,
    /// It has found no session where it had followed one to, so it asks there and at its first relay in turn.
    is_adrift: bool,
}

impl Whereabouts {
    pub(crate) fn other(&self) -> Option<&Place> {
        self.other.as_ref()
    }

    pub(crate) fn has_pledge(&self) -> bool {
        !self.pledge.is_empty()
    }

    pub(super) fn is_adrift(&self) -> bool {
        self.is_adrift
    }

    pub(crate) fn main(&self) -> &Place {
        &self.main
    }

    pub(crate) fn key(&self) -> Option<PublicKey> {
        self.key
    }

    pub(super) fn has_strayed(&self) -> bool {
        self.main != Place::First
    }

    /// What a new process needs to find the session, if that can move or has.
    pub(crate) fn forwarding(&self) -> Option<Forwarding> {
        let standby = [&self.main].into_iter().chain(&self.other).find(|&it| *it != self.home);
        (self.has_pledge() || self.home != Place::First).then(|| Forwarding {
            home: self.home.address(),
            standby: standby.and_then(Place::address),
            pledge: self.pledge.clone(),
            promise: self.promise.clone(),
        })
    }

    /// Goes on from what an earlier process knew. The game has named the relay at `first`.
    pub(crate) fn follow(&mut self, key: PublicKey, forwarding: &Forwarding, first: &str) {
        let elsewhere = |it: &Option<String>| it.clone().filter(|it| it != first).map(Place::At);
        self.key = Some(key);
        (self.pledge, self.promise) = (forwarding.pledge.clone(), forwarding.promise.clone());
        self.other = elsewhere(&forwarding.home).or(elsewhere(&forwarding.standby));
        self.home = elsewhere(&forwarding.home).unwrap_or(Place::First);
        if self.home != Place::First {
            self.go_over_if_lost();
        }
    }

    /// Goes to the other relay unasked, as a client must that has nothing to knock with.
    pub(crate) fn go_over_if_lost(&mut self) {
        if !self.has_pledge() {
            self.go_over();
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

    /// What to show to the relay at `place`, before a knock or a request to resume.
    pub(super) fn pledge_for(&self, place: &Place, is_holder: bool) -> Option<ToRelay<'_>> {
        self.has_pledge().then_some(ToRelay::Pledge {
            is_home: self.home == *place,
            is_holder,
            promise: &self.promise,
            sealed: Secret(&self.pledge),
        })
    }

    /// Takes a pledge from the client's own relay, in place of the last and of any promise.
    pub(crate) fn keep_pledge(&mut self, sealed: &[u8]) {
        (self.pledge, self.promise, self.home) = (sealed.into(), Vec::new(), self.main.clone());
    }

    /// Keeps the later of two promises, and returns whether that is the new one.
    pub(crate) fn keep_promise(&mut self, sealed: &[u8]) -> bool {
        let is_later = *sealed > *self.promise;
        if is_later {
            self.promise = sealed.into();
        }
        is_later
    }

    /// The relay with this `key` has named its standby, or none. Returns whether that is news.
    pub(crate) fn set_other(&mut self, key: Option<PublicKey>, address: &str) -> bool {
        self.key = key;
        let other = (!address.is_empty()).then(|| Place::At(address.into()));
        std::mem::replace(&mut self.other, other) != self.other
    }

    /// The client's own relay has no session under its key. Returns whether it now has another relay to ask.
    pub(crate) fn note_vacancy(&mut self) -> bool {
        if !self.has_strayed() {
            return false;
        }
        self.is_adrift = true;
        self.other.replace(Place::First) != Some(Place::First)
    }

    /// The two relays change places.
    pub(super) fn go_over(&mut self) {
        if let Some(other) = &mut self.other {
            std::mem::swap(&mut self.main, other);
        }
    }
}
