//! A client's transports: the game's own, and those to the other relays that its session may move to.

use crate::Transport;
use crate::connection::Place;

pub(super) struct Ways {
    /// The game's own. It is also the clock, wherever the session is.
    pub(super) first: Box<dyn Transport>,
    /// None where the first has given no transport, which is then like a relay that does not answer.
    others: Vec<(String, Option<Box<dyn Transport>>)>,
}

impl Ways {
    pub(super) fn new(first: Box<dyn Transport>) -> Self {
        Self { first, others: Vec::new() }
    }

    /// The transport to `place`, which is opened if need be.
    pub(super) fn to(&mut self, place: &Place) -> Option<&mut dyn Transport> {
        let Place::At(address) = place else { return Some(&mut *self.first) };
        let at = self.others.iter().position(|(it, _)| it == address).unwrap_or_else(|| {
            self.others.push((address.clone(), self.first.connect_to_relay(address).ok()));
            self.others.len() - 1
        });
        Some(&mut **self.others[at].1.as_mut()?)
    }

    pub(super) fn send(&mut self, place: Option<&Place>, datagram: &[u8]) {
        if let Some(transport) = place.and_then(|place| self.to(place)) {
            transport.send(datagram);
        }
    }

    /// Closes the transports to all other places. One that could not be opened is tried again.
    pub(super) fn keep_only(&mut self, places: [Option<&Place>; 2]) {
        self.others.retain(|(address, transport)| {
            let is_it = |place: &&Place| matches!(place, Place::At(it) if it == address);
            transport.is_some() && places.iter().flatten().any(is_it)
        });
    }
}
