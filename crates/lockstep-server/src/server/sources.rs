//! Remembers which of the machine's addresses each client has called. A relay on a wildcard address
//! must answer from that one, or the client's NAT or firewall drops the answer.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};

use lockstep_link::ConnectionId;

use super::socket::Ends;
use crate::relay::Received;

/// Room for the clients of a small relay to change their addresses often.
const MIN_CAPACITY: usize = 1024;

/// Only a datagram that proves its sender is kept beyond the turn, so junk can neither fill the table
/// nor change a client's entry.
#[derive(Debug)]
pub(super) struct Sources {
    /// When `recent` is full it replaces `older`. That drops the clients not heard since it last was.
    recent: HashMap<SocketAddr, IpAddr>,
    older: HashMap<SocketAddr, IpAddr>,
    capacity: usize,
    /// The handshake requests of this turn, which the relay answers in order.
    requests: VecDeque<Ends>,
}

impl Sources {
    pub(super) fn new(max_connections: usize) -> Self {
        Self {
            recent: HashMap::new(),
            older: HashMap::new(),
            capacity: max_connections.saturating_mul(2).max(MIN_CAPACITY),
            requests: VecDeque::new(),
        }
    }

    /// Notes a datagram, and what the relay has made of it.
    pub(super) fn note(&mut self, ends: Ends, received: Received) {
        let Some(local) = ends.local.filter(|&local| can_answer(local, ends.peer)) else { return };
        if matches!(received, Received::Request | Received::NewLink) {
            self.requests.push_back(ends);
        }
        if matches!(received, Received::NewLink | Received::OnLink) {
            if self.recent.len() >= self.capacity {
                self.older = std::mem::take(&mut self.recent);
            }
            self.recent.insert(ends.peer, local);
        }
    }

    /// Where a datagram for `peer` is to leave from.
    pub(super) fn ends_for(&mut self, peer: SocketAddr, datagram: &[u8]) -> Ends {
        if ConnectionId::of(datagram).is_none()
            && let Some(at) = self.requests.iter().position(|request| request.peer == peer)
            && let Some(request) = self.requests.remove(at)
        {
            return request;
        }
        Ends { peer, local: self.recent.get(&peer).or_else(|| self.older.get(&peer)).copied() }
    }

    pub(super) fn end_turn(&mut self) {
        self.requests.clear();
    }
}

/// A group's address is no source. A link-local one needs an interface, which only a link-local peer's
/// address names.
fn can_answer(local: IpAddr, peer: SocketAddr) -> bool {
    let is_link_local = |ip| matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
    !local.to_canonical().is_multicast() && (!is_link_local(local) || is_link_local(peer.ip()))
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    const ON_LINK: &[u8] = &[0; 30];
    const ANSWER: &[u8] = &[0xff; 30];

    fn ends(port: u16, called: u8) -> Ends {
        let local = Some(Ipv4Addr::new(127, 0, 0, called).into());
        Ends { peer: (Ipv4Addr::LOCALHOST, port).into(), local }
    }

    #[test]
    fn only_a_clients_own_datagrams_change_its_source() {
        let (mut sources, client) = (Sources::new(1), ends(1, 2));
        sources.note(client, Received::OnLink);
        sources.note(ends(1, 3), Received::Junk);
        sources.note(ends(1, 4), Received::Request);
        sources.note(ends(1, 5), Received::Request);
        assert_eq!(sources.ends_for(client.peer, ON_LINK), client);
        assert_eq!(sources.ends_for(client.peer, ANSWER), ends(1, 4));
        assert_eq!(sources.ends_for(client.peer, ANSWER), ends(1, 5));

        sources.note(ends(1, 6), Received::OnLink);
        assert_eq!(sources.ends_for(client.peer, ON_LINK), ends(1, 6));
    }

    #[test]
    fn a_crowd_of_addresses_neither_grows_the_table_nor_pushes_a_playing_client_out() {
        let (mut sources, client) = (Sources::new(1), ends(1, 2));
        for port in 0..u16::MAX - 2 {
            if port % 1000 == 0 {
                sources.note(client, Received::OnLink);
            }
            sources.note(ends(port + 2, 3), Received::NewLink);
            sources.end_turn();
            assert_eq!(sources.ends_for(client.peer, ON_LINK), client);
            assert!(sources.recent.len() + sources.older.len() <= 2 * MIN_CAPACITY);
        }
    }
}
