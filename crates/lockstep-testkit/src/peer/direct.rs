//! A peer's datagrams to and from other players, and what a test can do to them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use lockstep_client::Game;

use super::Peer;
use crate::direct::{Flight, Liar};
use crate::{Conditions, Lie, Nat};

impl<G: Game> Peer<G> {
    /// Its half of the way to any other player.
    pub fn direct_conditions(&self) -> Conditions {
        self.access.conditions
    }

    /// Changes its half of every [direct path](lockstep_client::Options::direct_paths), so the round trips of
    /// two peers add up. Those paths share only the bandwidth of its path to the relay. Default: perfect.
    pub fn set_direct_conditions(&mut self, conditions: Conditions) -> &mut Self {
        self.access.conditions = conditions;
        self
    }

    /// Sets the router that it is behind, which only direct paths notice.
    pub fn set_nat(&mut self, nat: Nat) -> &mut Self {
        self.access.nat = nat;
        self
    }

    /// Has it lie in its hints from now on, or stop.
    #[doc(hidden)]
    pub fn set_lie(&mut self, lie: Option<Lie>) -> &mut Self {
        let (slots, rng) = (self.client.slots().len(), self.access.rng.fork());
        self.port.wires().liar = lie.map(|lie| Liar { lie, slots, hints: 0, rng });
        self.access.has_lied |= lie.is_some();
        self
    }

    /// Whether it has ever been told to lie.
    #[doc(hidden)]
    #[must_use]
    pub fn has_lied(&self) -> bool {
        self.access.has_lied
    }

    /// Replaces what its transport gives as its local addresses.
    #[doc(hidden)]
    pub fn set_direct_addresses(&mut self, addresses: Option<Vec<SocketAddr>>) -> &mut Self {
        self.port.wires().direct_addresses = addresses;
        self
    }

    /// The datagrams and bytes that it has sent to each address other than a relay's.
    #[doc(hidden)]
    #[must_use]
    pub fn direct_traffic(&self) -> &BTreeMap<SocketAddr, (u64, u64)> {
        &self.access.sent
    }

    /// Passes on what the last call has sent to other players, with when it is halfway there.
    pub(crate) fn send_direct(&mut self, now: Duration, mut send: impl FnMut(Duration, Flight)) {
        let Self { access, port, up, conditions, address, .. } = self;
        for (sent_at, to, datagram) in port.wires().direct_outbox.drain(..) {
            let (datagrams, bytes) = access.sent.entry(to).or_default();
            (*datagrams, *bytes) = (*datagrams + 1, *bytes + datagram.len() as u64);
            let Some(left_at) = up.queue(conditions, sent_at.max(now), datagram.len()) else {
                continue;
            };
            let is_inner = matches!(to, SocketAddr::V6(to) if to.ip().is_unique_local());
            let from = if is_inner { access.id.inner_address() } else { access.map(*address, to) };
            for at in access.up.arrivals(&access.conditions, left_at, datagram.len()) {
                send(at, Flight { sender: access.id, from, to, datagram: datagram.clone() });
            }
        }
    }

    /// Whether a datagram gets through its router. One from a `neighbour` need not pass that.
    pub(crate) fn is_reached_by(&self, flight: &Flight, is_neighbour: bool) -> bool {
        let is_inside = is_neighbour && flight.to == self.access.id.inner_address();
        !self.is_killed && (is_inside || self.access.admits(self.address, flight.from, flight.to))
    }

    pub(crate) fn deliver_direct(&mut self, now: Duration, Flight { from, datagram, .. }: Flight) {
        self.fill_socket(now);
        let Some(passed_at) = self.down.queue(&self.conditions, now, datagram.len()) else {
            return;
        };
        let arrivals =
            self.access.down.arrivals(&self.access.conditions, passed_at, datagram.len());
        let wires = &mut *self.port.wires();
        for at in arrivals.filter(|&at| at >= self.machine.asleep_until) {
            wires.incoming.push(at, (wires.direct_site, (datagram.clone(), Some(from))));
        }
    }
}
