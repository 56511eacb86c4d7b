//! Keeps in touch with the relay's standby, so that clients are only told of one that would take them.

use std::net::SocketAddr;
use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{ConnectError, ConnectionId, PublicKey};
use rand_chacha::rand_core::Rng;
use tracing::{info, warn};

use super::guests::Guests;
use super::line::Line;
use super::{FromPeer, Status, ToPeer};
use crate::seal_key::SealKey;
use crate::token::BootId;

const HELLO_INTERVAL: Duration = Duration::from_millis(250);
/// A standby that has not answered for this long is down.
const PATIENCE: Duration = Duration::from_secs(3);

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
    /// What it has last answered.
    contact: Option<Contact>,
    is_up: bool,
    health: Option<Health>,
}

#[derive(Debug, Default)]
pub(crate) struct Watch {
    watched: Option<Watched>,
    /// None unless the relay is one of a party's.
    guests: Option<Guests>,
    /// The relay's socket takes only IPv6 addresses, among them those that stand for IPv4 ones.
    pub(crate) is_ipv6: bool,
    next_hello: Time,
}

impl Watch {
    pub(crate) fn set(&mut self, now: Time, standby: Option<Standby>) {
        if self.watched.as_ref().map(|it| &it.standby) == standby.as_ref() {
            return;
        }
        self.watched = standby.map(|standby| Watched {
            line: Line::new(match standby.address {
                SocketAddr::V4(it) if self.is_ipv6 => (it.ip().to_ipv6_mapped(), it.port()).into(),
                address => address,
            }),
            standby,
            greeted: None,
            answered_at: now,
            contact: None,
            is_up: false,
            health: None,
        });
        self.next_hello = now;
    }

    /// Takes its standby from among a party's guests from now on.
    #[cfg(feature = "tokio")]
    pub(crate) fn enter_party(&mut self) {
        self.guests = Some(Guests::default());
    }

    pub(crate) fn add_guest(&mut self, address: SocketAddr) {
        if let Some(guests) = &mut self.guests {
            guests.add(address);
        }
    }

    /// Whether the relay has a standby, answering or not.
    pub(crate) fn is_set(&self) -> bool {
        self.watched.is_some()
    }

    /// The standby, while it answers.
    pub(crate) fn contact(&self) -> Option<&Contact> {
        self.watched.as_ref().filter(|it| it.is_up)?.contact.as_ref()
    }

    /// The standby as it has last answered. Clients may reach it while this relay cannot.
    pub(crate) fn last_contact(&self) -> Option<&Contact> {
        self.watched.as_ref()?.contact.as_ref()
    }

    pub(crate) fn send(&mut self, message: &ToPeer, key: &SealKey) {
        if let Some(watched) = &mut self.watched {
            watched.line.send(message, key);
        }
    }

    /// Returns whether the datagram was from the standby.
    pub(crate) fn receive(&mut self, now: Time, datagram: &[u8]) -> bool {
        self.watched.as_mut().is_some_and(|it| it.line.receive(now, datagram))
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
        (boot, public_key, key): (BootId, PublicKey, &SealKey),
        rng: &mut impl Rng,
    ) {
        let is_new_link = self.watched.as_ref().is_some_and(|it| it.line.link_id() != it.greeted);
        if now < self.next_hello && !is_new_link {
            return;
        }
        if let Some(watched) = &mut self.watched {
            watched.review(now);
        }
        self.choose_guest(now);
        self.next_hello = now + HELLO_INTERVAL;
        let Some(watched) = &mut self.watched else { return };
        watched.line.maintain(now, public_key, rng);
        watched.greeted = watched.line.link_id();
        let guests = self.guests.iter().flat_map(Guests::others).collect();
        watched.line.send(&ToPeer::Hello { boot, guests }, key);
    }

    pub(crate) fn deadline(&self) -> Time {
        match &self.watched {
            Some(watched) => watched.line.deadline().min(self.next_hello),
            None if self.guests.is_some() => self.next_hello,
            None => Time::NEVER,
        }
    }

    pub(crate) fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> Option<SocketAddr> {
        self.watched.as_mut()?.line.poll_transmit(now, out)
    }

    /// Goes on to the next guest, if this one cannot stand by.
    fn choose_guest(&mut self, now: Time) {
        let Some(guests) = &mut self.guests else { return };
        if let Some(watched) = &self.watched
            && watched.health.is_some_and(|it| it != Health::Ready)
        {
            guests.pass_over(watched.standby.address);
        }
        let next = guests.first().map(Standby::new);
        self.set(now, next);
    }
}

impl Watched {
    fn take_status(&mut self, now: Time, own: BootId, status: Status) {
        (self.answered_at, self.is_up) = (now, true);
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
            None if self.line.is_alive(now) && !self.is_up => {
                // A standby that has just come back is about to answer.
                if self.line.link_id() != self.greeted {
                    self.answered_at = now;
                    return;
                }
                Health::TooOld
            }
            None => Health::Silent,
        };
        self.is_up = false;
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
