//! Introduces the players who want direct paths to each other. What they then say on a path is no concern
//! of the relay's.
//!
//! A path belongs to two connections. When one of them ends, the other player is told before it gets any
//! input from the next, so it never compares the hints of one connection with the inputs of another.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use lockstep_core::{Slot, SlotSet, Time};
use lockstep_link::{Carrier, ConnectionId};
use lockstep_proto::limits::MAX_DIRECT_PATHS;
use lockstep_proto::wire::{List, PathId, PathSecret, ToClient};
use rand_chacha::rand_core::Rng;

use super::seats::{Roster, Seat};
use crate::carriers::carrier_of;
use crate::connections::network_of;
use crate::outbox::Outbox;

/// The most addresses that are taken from a player's offer.
const MAX_OFFERED: usize = 3;
/// No system gives a socket a lower port by itself, and other services listen there.
const MIN_PORT: u16 = 1024;
/// Two seats are introduced this many times in a row, and then once in each interval. Every introduction
/// has one of them knock where the other says.
const BURST: u32 = 3;
const INTERVAL: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub(super) struct DirectPaths {
    /// In the order in which they came.
    offers: Vec<Offer>,
    /// By the names of the two seats, the lower first. A pair outlasts its connections.
    pairs: BTreeMap<[Slot; 2], Pair>,
    last_id: PathId,
    /// When to look for pairs to introduce.
    due: Time,
}

#[derive(Debug)]
struct Offer {
    seat: Slot,
    slots: SlotSet,
    connection: ConnectionId,
    addresses: Vec<SocketAddr>,
    /// The seats that it has been introduced to.
    partners: SlotSet,
}

#[derive(Debug, Default)]
struct Pair {
    /// Their latest path. None if one of them has asked for another.
    path: Option<PathId>,
    paid_until: Time,
}

impl DirectPaths {
    /// A player wants direct paths. A later offer only replaces its addresses.
    pub(super) fn take_offer(&mut self, seat: &Seat, addresses: List<'_, SocketAddr>) {
        let Some(connection) = seat.connection() else { return };
        let addresses = addresses.iter().take(MAX_OFFERED).collect();
        if let Some(offer) = self.offers.iter_mut().find(|it| it.connection == connection) {
            offer.addresses = addresses;
        } else {
            let (seat, slots, partners) = (seat.name, seat.slots, SlotSet::EMPTY);
            self.offers.push(Offer { seat, slots, connection, addresses, partners });
            self.due = Time::ZERO;
        }
    }

    /// A player has lost its path to `other`. Both may say so, and only the first counts.
    pub(super) fn retry(&mut self, seat: Slot, other: Slot, path: PathId) {
        let pair = self.pairs.get_mut(&names(seat, other));
        if pair.is_some_and(|pair| pair.path.take_if(|it| *it == path).is_some()) {
            self.due = Time::ZERO;
        }
    }

    /// Closes the paths of players who have gone, and opens those that are due.
    pub(super) fn poll(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        rng: &mut impl Rng,
        roster: &Roster,
    ) {
        let has_gone =
            |it: &Offer| roster.player(it.seat).map(|it| it.connection) != Some(it.connection);
        while let Some(at) = self.offers.iter().position(has_gone) {
            let slot = self.offers.remove(at).seat;
            for other in self.offers.iter_mut().filter(|it| it.partners.contains(slot)) {
                other.partners = other.partners - slot.into();
                out.tell(other.connection, &ToClient::ClosePath { slot });
            }
            self.due = Time::ZERO;
        }
        if now < self.due {
            return;
        }
        self.due = Time::NEVER;
        for later in 1..self.offers.len() {
            for earlier in 0..later {
                self.introduce_if_due(now, out, rng, [earlier, later]);
            }
        }
    }

    fn introduce_if_due(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        rng: &mut impl Rng,
        both: [usize; 2],
    ) {
        let Ok([one, other]) = self.offers.get_disjoint_mut(both) else { return };
        let have_met = one.partners.contains(other.seat);
        if !have_met && one.partners.len().max(other.partners.len()) >= MAX_DIRECT_PATHS {
            return;
        }
        let pair = self.pairs.entry(names(one.seat, other.seat)).or_default();
        if have_met && pair.path.is_some() {
            return;
        }
        if pair.paid_until > now + INTERVAL * (BURST - 1) {
            self.due = self.due.min(pair.paid_until - INTERVAL * (BURST - 1));
            return;
        }
        let [Some(one_at), Some(other_at)] = [&one, &other].map(|it| observed(out, it.connection))
        else {
            return;
        };
        self.last_id.0 += 1;
        *pair = Pair { path: Some(self.last_id), paid_until: pair.paid_until.max(now) + INTERVAL };
        (one.partners, other.partners) =
            (one.partners | other.seat.into(), other.partners | one.seat.into());

        let (mut secret, mut buffer) = (PathSecret([0; 32]), Vec::new());
        rng.fill_bytes(&mut secret.0);
        for (to, to_at, of, of_at) in
            [(&one, one_at, &other, other_at), (&other, other_at, &one, one_at)]
        {
            let addresses = List::new(addresses_for(to_at, of_at, &of.addresses), &mut buffer);
            let message =
                ToClient::OpenPath { path: self.last_id, slots: of.slots, secret, addresses };
            out.tell(to.connection, &message);
        }
    }
}

fn names(one: Slot, other: Slot) -> [Slot; 2] {
    [one.min(other), one.max(other)]
}

/// The address that a client's datagrams come from. None for a browser.
fn observed(out: &impl Outbox, connection: ConnectionId) -> Option<SocketAddr> {
    let address = out.link(connection)?.address();
    (carrier_of(address) == Carrier::Udp).then(|| canonical(address))
}

fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// Where the player at `seeker` is to look for the one who is seen at `seen`, and has `offered` more. An
/// address inside a network or a machine is given only to a player who is in there too.
fn addresses_for(
    seeker: SocketAddr,
    seen: SocketAddr,
    offered: &[SocketAddr],
) -> impl Iterator<Item = SocketAddr> {
    let share_machine = seeker.ip().is_loopback() && seen.ip().is_loopback();
    let share_network = network_of(seeker) == network_of(seen)
        || (is_private(seeker.ip()) && is_private(seen.ip()));
    let is_in_reach =
        move |ip: IpAddr| ip.is_loopback() == share_machine && (share_network || !is_private(ip));
    let offered = offered.iter().map(|&it| canonical(it));
    let offered =
        offered.filter(move |&it| it != seen && it.port() >= MIN_PORT && is_one_host(it.ip()));
    std::iter::once(seen).chain(offered).filter(move |it| is_in_reach(it.ip()))
}

/// Whether it means something only inside a home's, a company's or a provider's network.
fn is_private(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]),
        IpAddr::V6(ip) => ip.is_unique_local(),
    }
}

/// Whether a player's machine can be reached at it.
fn is_one_host(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => matches!(ip.octets()[0], 1..224) && !ip.is_link_local(),
        IpAddr::V6(ip) => !(ip.is_unspecified() || ip.is_multicast() || ip.is_unicast_link_local()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the player at `seeker` is given, for one at `seen` who offers one more address.
    fn given(seeker: &str, seen: &str, offered: &str) -> Vec<String> {
        let [seeker, seen, offered] = [seeker, seen, offered].map(|it| it.parse().unwrap());
        addresses_for(seeker, seen, &[offered]).map(|it| it.to_string()).collect()
    }

    #[test]
    fn an_inner_address_is_given_only_to_those_inside() {
        let (home, seen, far) = ("192.0.2.1:2000", "192.0.2.1:3000", "198.51.100.1:2000");
        for inner in ["192.168.0.9:4000", "100.64.0.9:4000", "[fd00::9]:4000"] {
            assert_eq!(given(home, seen, inner), [seen, inner]);
            assert_eq!(given(far, seen, inner), [seen]);
        }
        assert_eq!(given(far, seen, "[::ffff:10.0.0.9]:4000"), [seen]);
        assert_eq!(given(far, seen, "[2001:db8::9]:4000"), [seen, "[2001:db8::9]:4000"]);

        let (own, other) = ("127.0.0.1:2000", "127.0.0.1:3000");
        assert_eq!(given(own, other, "[::1]:4000"), [other, "[::1]:4000"]);
        assert_eq!(given(own, other, "192.0.2.9:4000"), [other]);
        assert_eq!(given(home, seen, "127.0.0.1:4000"), [seen]);
        assert_eq!(given(far, "10.0.0.9:3000", "10.0.0.9:4000"), [""; 0]);
        assert_eq!(given(far, own, "[::1]:4000"), [""; 0]);
    }

    #[test]
    fn an_address_that_no_player_can_have_is_given_to_nobody() {
        let (home, seen) = ("192.0.2.1:2000", "192.0.2.1:3000");
        let v4 = [
            "192.0.2.9:53",
            "0.0.0.0:4000",
            "224.0.0.1:4000",
            "255.255.255.255:4000",
            "169.254.0.9:4000",
        ];
        for offered in v4.into_iter().chain(["[::]:4000", "[ff02::1]:4000", "[fe80::9]:4000", seen])
        {
            assert_eq!(given(home, seen, offered), [seen]);
        }
    }
}
