//! Finds the address at which the relay answers, and sends the link's datagrams there.
//!
//! A handshake's request goes to more and more addresses, until one answers. From then on the client
//! hears only that one. A relay keeps nothing until its first answer has been sent back to it, so
//! however many addresses answer, one connection is made.
//!
//! Waits are counted in requests, which a client repeats every 150 ms. They thus stretch for a game
//! that calls seldom.

use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use lockstep_link::{ConnectionId, HandshakeId};

use super::lookup::Lookup;
use super::route::Route;

/// The chosen address is given up once it has left this many requests in a row unanswered.
const MAX_UNANSWERED_REQUESTS: u32 = 4;
/// Another address must answer this many requests before it replaces that of the last link. It may be
/// another relay, so it must not win merely by being quicker after an outage.
const ANSWERS_TO_MOVE: u32 = 4;

#[derive(Debug)]
pub(super) struct Routes {
    /// Never empty. The link's datagrams take the first.
    routes: Vec<Route>,
    /// The link that the client has last sent on.
    link: Option<ConnectionId>,
    search: Option<Search>,
    lookup: Option<Lookup>,
}

/// Lasts from a handshake's first request until a link is heard.
#[derive(Debug)]
struct Search {
    since: Duration,
    handshake: HandshakeId,
    /// How many addresses get the next request. It doubles with each.
    width: usize,
    answers: HashMap<SocketAddr, u32>,
    /// The one address whose answers reach the client.
    chosen: Option<SocketAddr>,
    unanswered_requests: u32,
}

impl Routes {
    /// Fails if the system has a socket for none of the `addresses`, of which there must be one.
    pub(super) fn new(addresses: Vec<SocketAddr>, lookup: Option<Lookup>) -> io::Result<Self> {
        let mut routes: Vec<_> = addresses.into_iter().map(Route::new).collect();
        if let Err(error) = routes[0].open() {
            routes[1..].iter_mut().find_map(|route| route.open().ok()).ok_or(error)?;
        }
        Ok(Self { routes, link: None, search: None, lookup })
    }

    /// The address that the link's datagrams go to.
    pub(super) fn address(&self) -> SocketAddr {
        self.routes[0].address
    }

    /// The socket that they leave from.
    pub(super) fn socket(&self) -> Option<&UdpSocket> {
        self.routes[0].socket()
    }

    pub(super) fn send(&mut self, now: Duration, datagram: &[u8]) {
        if let Some(handshake) = HandshakeId::of_request(datagram) {
            self.look_up(now);
            return self.send_request(now, handshake, datagram);
        }
        // A new link belongs to the address that has answered the handshake.
        if let Some(link) = ConnectionId::of(datagram)
            && self.link.replace(link) != Some(link)
            && let Some(chosen) = self.chosen()
        {
            self.routes[..=chosen].rotate_right(1);
        }
        self.routes[0].send(now, datagram);
    }

    /// An answer that the client must not hear comes as an empty datagram, so that the client's limit
    /// on one call's work covers it.
    pub(super) fn receive(
        &mut self,
        now: Duration,
        buffer: &mut [u8],
    ) -> Option<(usize, SocketAddr)> {
        let mut routes = self.routes.iter_mut().enumerate();
        let (at, (len, from)) =
            routes.find_map(|(at, route)| Some((at, route.receive(now, buffer)?)))?;
        let (Some(search), datagram) = (&mut self.search, &buffer[..len]) else {
            return Some((len, from));
        };
        if HandshakeId::of_answer(datagram) == Some(search.handshake) {
            let answers_needed = if at > 0 && self.link.is_some() { ANSWERS_TO_MOVE } else { 1 };
            let is_heard = search.take_answer(self.routes[at].address, answers_needed);
            return Some((if is_heard { len } else { 0 }, from));
        }
        if at == 0 && self.link.is_some() && ConnectionId::of(datagram) == self.link {
            self.search = None;
            self.routes[1..].iter_mut().for_each(Route::close);
        }
        Some((len, from))
    }

    /// Forgets the address that has answered, since it is not the relay's, and returns whether it has
    /// done so. It keeps the only address, and that of the last link, whose relay has a new key.
    pub(super) fn drop_chosen(&mut self) -> bool {
        let Some(at) = self.chosen() else { return false };
        if self.routes.len() == 1 || (at == 0 && self.link.is_some()) {
            return false;
        }
        self.routes.remove(at);
        if let Some(search) = &mut self.search {
            search.chosen = None;
        }
        true
    }

    fn chosen(&self) -> Option<usize> {
        let address = self.search.as_ref()?.chosen?;
        self.routes.iter().position(|route| route.address == address)
    }

    fn send_request(&mut self, now: Duration, handshake: HandshakeId, request: &[u8]) {
        let search = self.search.get_or_insert_with(|| Search::new(now, handshake));
        search.handshake = handshake;
        search.chosen.take_if(|_| search.unanswered_requests >= MAX_UNANSWERED_REQUESTS);
        for (at, route) in self.routes.iter_mut().enumerate() {
            if search.chosen.map_or(at < search.width, |chosen| chosen == route.address) {
                route.send(now, request);
            }
        }
        search.width = search.width.saturating_mul(2);
        search.unanswered_requests = search.unanswered_requests.saturating_add(1);
    }

    /// Changes to the name's new addresses. Those in use stay, since a relay that is taken out of a
    /// name goes on with its matches.
    fn look_up(&mut self, now: Duration) {
        let (Some(lookup), Some(search)) = (&mut self.lookup, &mut self.search) else { return };
        let Some(found) = lookup.poll(now, search.since) else { return };
        let of_link = self.link.map(|_| self.routes[0].address);
        let is_kept =
            |it: &SocketAddr| found.contains(it) || [of_link, search.chosen].contains(&Some(*it));
        self.routes.retain(|route| is_kept(&route.address));
        search.answers.retain(|address, _| is_kept(address));
        for address in found {
            if self.routes.iter().all(|route| route.address != address) {
                self.routes.push(Route::new(address));
            }
        }
    }

    #[cfg(test)]
    pub(super) fn parts(&mut self) -> (&mut [Route], Option<&Lookup>) {
        (&mut self.routes, self.lookup.as_ref())
    }
}

impl Search {
    fn new(since: Duration, handshake: HandshakeId) -> Self {
        let answers = HashMap::new();
        Self { since, handshake, width: 1, answers, chosen: None, unanswered_requests: 0 }
    }

    /// Returns whether the client is to hear the answer.
    fn take_answer(&mut self, from: SocketAddr, answers_needed: u32) -> bool {
        let answers = self.answers.entry(from).or_default();
        *answers = answers.saturating_add(1);
        let is_chosen = self.chosen.map_or(*answers >= answers_needed, |chosen| chosen == from);
        if is_chosen {
            (self.chosen, self.unanswered_requests) = (Some(from), 0);
        }
        is_chosen
    }
}
