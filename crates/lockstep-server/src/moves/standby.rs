//! Keeps in touch with the relay's standby, so that clients are only told of one that would take them.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{ConnectError, ConnectionId, PublicKey};
use rand_chacha::rand_core::Rng;
use tracing::{info, warn};

use super::line::Line;
use super::{FromPeer, Status, ToPeer};
use crate::board_key::BoardKey;
use crate::token::BootId;

const HELLO_INTERVAL: Duration = Duration::from_millis(250);
/// A standby that has not answered for this long is down.
const PATIENCE: Duration = Duration::from_secs(3);
/// The most guests of a party that are kept in mind.
const MAX_GUESTS: usize = 128;

/// Another relay with the same key, to which a relay's matches move when it dies or drains.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Standby {
    address: SocketAddr,
    host_name: Option<String>,
    web_url: Option<String>,
}

impl Standby {
    /// The relay at this address, at which both the clients and this relay must reach it.
    #[must_use]
    pub fn new(address: SocketAddr) -> Self {
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        Self { address, host_name: None, web_url: None }
    }

    /// The name on its certificate, which browsers are given in place of its IP address.
    #[must_use]
    pub fn host_name(self, name: impl Into<String>) -> Self {
        Self { host_name: Some(name.into()), ..self }
    }

    /// The URL that browsers are given. The default is made of its host and the port on which it says
    /// that it serves them, which is wrong behind a proxy.
    #[must_use]
    pub fn web_url(self, url: impl Into<String>) -> Self {
        Self { web_url: Some(url.into()), ..self }
    }

    fn contact(&self, status: Status) -> Contact {
        let served = status.web.map(|web| {
            let scheme = if web.is_secure { "https" } else { "http" };
            match &self.host_name {
                Some(name) => format!("{scheme}://{name}:{}", web.port),
                None => format!("{scheme}://{}", SocketAddr::new(self.address.ip(), web.port)),
            }
        });
        Contact {
            boot: status.boot,
            has_room: status.has_room,
            address: self.address.to_string(),
            web_url: self.web_url.clone().or(served),
        }
    }
}

/// A standby that answers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Contact {
    pub(crate) boot: BootId,
    pub(crate) has_room: bool,
    pub(crate) address: String,
    pub(crate) web_url: Option<String>,
}

/// What the log has last said of the standby.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Health {
    Ready,
    Full,
    Silent,
    OtherKey,
    TooOld,
    Itself,
}

#[derive(Debug)]
struct Watched {
    standby: Standby,
    line: Line,
    /// The link that has been greeted.
    greeted: Option<ConnectionId>,
    answered_at: Time,
    contact: Option<Contact>,
    health: Option<Health>,
}

/// The relays of a party's guests, which take turns as the standby until one answers.
#[derive(Debug, Default)]
struct Party {
    guests: VecDeque<SocketAddr>,
    /// A guest's line to the relay that it has joined.
    host: Option<Line>,
}

#[derive(Debug, Default)]
pub(crate) struct Watch {
    watched: Option<Watched>,
    party: Option<Party>,
    next_hello: Time,
}

impl Watch {
    pub(crate) fn set(&mut self, now: Time, standby: Option<Standby>) {
        if self.watched.as_ref().map(|it| &it.standby) != standby.as_ref() {
            self.watched = standby.map(|standby| Watched {
                line: Line::new(standby.address),
                standby,
                greeted: None,
                answered_at: now,
                contact: None,
                health: None,
            });
            self.next_hello = now;
        }
    }

    /// Takes its standby from among the guests from now on, and offers itself to any `host`.
    pub(crate) fn enter_party(&mut self, host: Option<SocketAddr>) {
        self.party = Some(Party { guests: VecDeque::new(), host: host.map(Line::new) });
    }

    /// Notes a guest's relay. One on this machine comes last, since other machines cannot reach it.
    pub(crate) fn add_guest(&mut self, address: SocketAddr) {
        let address = Standby::new(address).address;
        let Some(Party { guests, .. }) = &mut self.party else { return };
        if guests.len() < MAX_GUESTS && !guests.contains(&address) {
            guests.push_back(address);
            guests.make_contiguous().sort_by_key(|it| it.ip().is_loopback());
        }
    }

    /// Whether the relay has a standby, answering or not.
    pub(crate) fn is_set(&self) -> bool {
        self.watched.is_some()
    }

    pub(crate) fn contact(&self) -> Option<&Contact> {
        self.watched.as_ref()?.contact.as_ref()
    }

    pub(crate) fn send(&mut self, message: &ToPeer, key: &BoardKey) {
        if let Some(watched) = &mut self.watched {
            watched.line.send(message, key);
        }
    }

    /// Returns whether the datagram was from the standby, or from a party's host.
    pub(crate) fn receive(&mut self, now: Time, datagram: &[u8]) -> bool {
        self.lines().any(|line| line.receive(now, datagram))
    }

    /// The standby's next message, other than its status.
    pub(crate) fn next_message(&mut self, now: Time, own: BootId) -> Option<FromPeer> {
        let watched = self.watched.as_mut()?;
        loop {
            match watched.line.next_message()? {
                FromPeer::Status(status) => watched.take_status(now, own, status),
                other => return Some(other),
            }
        }
    }

    pub(crate) fn poll(
        &mut self,
        now: Time,
        (boot, public_key, key): (BootId, PublicKey, &BoardKey),
        rng: &mut impl Rng,
    ) {
        let is_new_link = self.watched.as_ref().is_some_and(|it| it.line.link_id() != it.greeted);
        if now < self.next_hello && !is_new_link {
            return;
        }
        self.next_hello = now + HELLO_INTERVAL;
        if let Some(watched) = &mut self.watched {
            watched.review(now);
        }
        self.choose_guest(now);
        self.lines().for_each(|line| line.maintain(now, public_key, rng));
        if let Some(host) = self.party.as_mut().and_then(|party| party.host.as_mut()) {
            host.send(&ToPeer::Offer, key);
        }
        if let Some(watched) = &mut self.watched {
            let guests = self.party.iter().flat_map(|party| &party.guests).copied();
            let guests = guests.filter(|&it| it != watched.line.address).collect();
            watched.greeted = watched.line.link_id();
            watched.line.send(&ToPeer::Hello { boot, guests }, key);
        }
    }

    pub(crate) fn deadline(&self) -> Time {
        let host = self.party.as_ref().and_then(|party| party.host.as_ref());
        let lines = self.watched.iter().map(|it| &it.line).chain(host).map(Line::deadline);
        let has_work = self.watched.is_some() || self.party.is_some();
        lines.fold(if has_work { self.next_hello } else { Time::NEVER }, Time::min)
    }

    pub(crate) fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> Option<SocketAddr> {
        self.lines().find_map(|line| line.poll_transmit(now, out))
    }

    fn lines(&mut self) -> impl Iterator<Item = &mut Line> {
        let host = self.party.as_mut().and_then(|party| party.host.as_mut());
        self.watched.iter_mut().map(|it| &mut it.line).chain(host)
    }

    /// Goes on to the next guest, if this one cannot stand by. One that is still there offers itself again.
    fn choose_guest(&mut self, now: Time) {
        let Some(Party { guests, .. }) = &mut self.party else { return };
        if let Some(watched) = &self.watched {
            let address = watched.line.address;
            let is_second_best =
                address.ip().is_loopback() && guests.iter().any(|it| !it.ip().is_loopback());
            if watched.health.is_none_or(|it| it == Health::Ready) && !is_second_best {
                return;
            }
            guests.retain(|&it| it != address);
        }
        let next = guests.front().copied().map(Standby::new);
        self.set(now, next);
    }
}

impl Watched {
    fn take_status(&mut self, now: Time, own: BootId, status: Status) {
        self.answered_at = now;
        self.contact = (status.boot != own).then(|| self.standby.contact(status));
        self.report(match status {
            _ if status.boot == own => Health::Itself,
            Status { has_room: true, .. } => Health::Ready,
            _ => Health::Full,
        });
    }

    fn review(&mut self, now: Time) {
        let is_overdue = now >= self.answered_at + PATIENCE;
        let health = match self.line.failure {
            Some(ConnectError::WrongKey(_)) => Health::OtherKey,
            _ if !is_overdue => return,
            Some(ConnectError::Denied(_)) => Health::Full,
            Some(_) => Health::TooOld,
            None if self.line.is_alive(now) && self.contact.is_none() => {
                // A standby that has just come back is about to answer.
                if self.line.link_id() != self.greeted {
                    self.answered_at = now;
                    return;
                }
                Health::TooOld
            }
            None => Health::Silent,
        };
        self.contact = None;
        self.report(health);
    }

    fn report(&mut self, health: Health) {
        if self.health.replace(health) == Some(health) {
            return;
        }
        let standby = self.standby.address;
        let cause = match health {
            Health::Ready => return info!(%standby, "the standby is ready"),
            Health::Full => "is full, or is shutting down",
            Health::Silent => "does not answer",
            Health::OtherKey => "has another key; both relays need the same key file",
            Health::TooOld => "is of a release that cannot stand by",
            Health::Itself => "is this relay",
        };
        warn!(%standby, "matches cannot move: the standby {cause}");
    }
}
