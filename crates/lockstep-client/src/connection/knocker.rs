//! A second link, to the other relay that a session may go on at. When the client has lost its own relay, or is
//! told to, it *knocks* there. That changes nothing until the other relay calls it in.

use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{Connector, Link, NO_ADDRESS};
use lockstep_proto::MatchId;
use lockstep_proto::wire::{PROTOCOL_VERSION, ToClient, ToRelay};
use rand_chacha::ChaCha20Rng;

use super::whereabouts::Whereabouts;
use super::{RETRY_PAUSE, entropy_from};

/// A relay that has called the client gets this long to let it in.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// A link that has been silent for this long is made anew, since the relay may have restarted.
const SILENCE: Duration = Duration::from_secs(1);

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
    /// Empty if that relay has the session already.
    pub(super) promise: Vec<u8>,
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
pub(crate) struct Knocker {
    door: Door,
    is_urged: bool,
    retry_at: Time,
    /// The time of the call before this one. What has arrived since may still lie in the socket.
    read_until: Time,
    rng: ChaCha20Rng,
}

impl Knocker {
    pub(crate) fn new(rng: ChaCha20Rng) -> Self {
        Self {
            door: Door::Shut,
            is_urged: false,
            retry_at: Time::ZERO,
            read_until: Time::ZERO,
            rng,
        }
    }

    /// Whether there is a second link, or a handshake for one.
    pub(super) fn is_busy(&self) -> bool {
        !matches!(self.door, Door::Shut)
    }

    pub(super) fn has_link(&self) -> bool {
        matches!(self.door, Door::Knocking { .. })
    }

    /// Drops the second link without a word, because the other relay is now another.
    pub(crate) fn start_over(&mut self) {
        self.door = Door::Shut;
    }

    /// Knocks for as long as there is cause to.
    pub(super) fn maintain(
        &mut self,
        now: Time,
        whereabouts: &Whereabouts,
        errand: Errand,
        max_datagram_bytes: usize,
    ) {
        let Errand { id, is_holder, is_absent } = errand;
        let read_until = std::mem::replace(&mut self.read_until, now);
        let has_cause = (is_absent || self.is_urged) && (id.is_some() || whereabouts.has_pledge());
        match (&mut self.door, whereabouts.other().filter(|_| has_cause)) {
            (Door::Leaving(link), _) if link.close_reason().is_some() => self.door = Door::Shut,
            (Door::Shut | Door::Leaving(_), Some(_)) if now >= self.retry_at => {
                let entropy = entropy_from(&mut self.rng);
                let connector =
                    Connector::new(NO_ADDRESS, PROTOCOL_VERSION, whereabouts.key(), entropy);
                self.door = Door::Connecting(Box::new(connector));
            }
            (Door::Shut | Door::Leaving(_), _) | (Door::Connecting(_), Some(_)) => {}
            (Door::Knocking { link, owes }, Some(other)) => {
                if link.close_reason().is_some() || read_until >= link.last_heard() + SILENCE {
                    self.door = Door::Shut;
                } else if std::mem::take(owes) {
                    link.set_max_datagram_bytes(max_datagram_bytes);
                    if let Some(pledge) = whereabouts.pledge_for(other, is_holder) {
                        link.send(&pledge.to_vec());
                    }
                    let is_urged = self.is_urged && !is_absent;
                    link.send(&ToRelay::Knock { watching: id, is_urged }.to_vec());
                    link.flush();
                }
            }
            (Door::Connecting(_) | Door::Knocking { .. }, None) => self.hang_up(now),
        }
    }

    /// Takes a datagram from the other relay. A client that `is_adrift` has no seat to lose, and goes in uncalled.
    pub(super) fn receive(
        &mut self,
        now: Time,
        datagram: &[u8],
        is_adrift: bool,
    ) -> Option<Called> {
        let promise = match &mut self.door {
            // Frames that were acknowledged there would count as held, although the client drops them.
            Door::Shut | Door::Leaving(_) => None,
            Door::Connecting(connector) => {
                let Ok((link, _)) = connector.receive(now, datagram)? else {
                    (self.door, self.retry_at) = (Door::Shut, now + RETRY_PAUSE);
                    return None;
                };
                self.door = Door::Knocking { link: Box::new(link), owes: true };
                is_adrift.then(Vec::new)
            }
            Door::Knocking { link, .. } => {
                link.receive(now, NO_ADDRESS, datagram);
                take_call(link)
            }
        }?;
        let Door::Knocking { link, .. } = std::mem::replace(&mut self.door, Door::Shut) else {
            return None;
        };
        (self.is_urged, self.retry_at) = (false, now + SETTLING_TIME);
        Some(Called { link: *link, promise })
    }

    pub(crate) fn set_urged(&mut self, is_urged: bool) {
        self.is_urged = is_urged;
        self.owe_knock();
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

    /// Ends the knock that is under way.
    pub(crate) fn hang_up(&mut self, now: Time) {
        if let Door::Knocking { link, .. } | Door::Leaving(link) =
            std::mem::replace(&mut self.door, Door::Shut)
        {
            self.leave(now, *link);
        }
    }

    /// What the client has to show has changed, so it knocks again.
    pub(crate) fn owe_knock(&mut self) {
        if let Door::Knocking { owes, .. } = &mut self.door {
            *owes = true;
        }
    }
}

/// The promise that comes with a call, if the link has brought one.
fn take_call(link: &mut Link) -> Option<Vec<u8>> {
    while let Ok(Some(message)) = link.next_message() {
        if let Ok(Some(ToClient::Come { promise })) = ToClient::decode(message) {
            return Some(promise.0.into());
        }
    }
    None
}
