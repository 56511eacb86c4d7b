//! The transport over UDP: all the client's sockets, and its lookups of names.

mod local;
mod lookup;
mod punch;
mod route;
mod routes;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use lookup::Lookup;
use punch::Puncher;
use route::Route;
use routes::Routes;

use super::Transport;
use crate::Carrier;

/// Talks to one relay over UDP, without blocking.
///
/// It tries every address of the relay's name, IPv4 first, and keeps to the one that answers. A socket
/// that keeps failing, or hears nothing for 3 s, is replaced by a new one.
#[derive(Debug)]
pub struct UdpTransport {
    routes: Routes,
    /// For direct paths, a socket of the IP version that the relay is not reached by.
    second: Option<Route>,
    puncher: Puncher,
    origin: Instant,
}

impl UdpTransport {
    /// Looks `relay` up, which can block, and opens a socket. It keeps the addresses, but cannot keep
    /// the name: see [`UdpTransport::connect_by_name`].
    ///
    /// # Errors
    /// If the address cannot be resolved, or the system refuses a socket.
    pub fn connect(relay: impl ToSocketAddrs) -> io::Result<Self> {
        Routes::new(lookup::addresses_of(relay)?, None).map(Self::over)
    }

    /// [`UdpTransport::connect`] that also keeps the name. While the relay is silent, a thread looks
    /// it up again every 2 s. That finds a relay that has moved, and the address that a phone needs
    /// after it has changed to an IPv6-only network.
    ///
    /// ```no_run
    /// # use lockstep_client::{Client, Entry, Error, Game, Options, UdpTransport};
    /// # fn join<G: Game>() -> Result<Client<G>, Error> {
    /// let transport = UdpTransport::connect_by_name("relay.example.com:7777")?;
    /// Client::with_transport(transport, Entry::Join("match-42"), Options::default())
    /// # }
    /// ```
    ///
    /// # Errors
    /// As [`UdpTransport::connect`].
    pub fn connect_by_name(relay: impl ToSocketAddrs + Send + 'static) -> io::Result<Self> {
        Routes::new(lookup::addresses_of(&relay)?, Some(Lookup::new(relay))).map(Self::over)
    }

    fn over(routes: Routes) -> Self {
        Self { routes, second: None, puncher: Puncher::default(), origin: Instant::now() }
    }
}

/// An error is a lost datagram. One that outlasts a new socket shows as a silent relay.
impl Transport for UdpTransport {
    fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    fn send(&mut self, datagram: &[u8]) {
        self.routes.send(self.now(), datagram);
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        self.receive_with_source(buffer).map(|(len, _)| len)
    }

    fn try_another_address(&mut self) -> bool {
        self.routes.drop_chosen()
    }

    fn current_carrier(&self) -> Option<Carrier> {
        Some(Carrier::Udp)
    }

    fn relay_address(&self) -> Option<String> {
        Some(self.routes.address().to_string())
    }

    fn connect_to_relay(&self, address: &str) -> io::Result<Box<dyn Transport>> {
        let address: SocketAddr = address.parse().map_err(io::Error::other)?;
        Ok(Box::new(Self::connect(address)?))
    }

    /// One for each IP version that the machine has. With a relay on loopback, they are loopback's.
    fn direct_addresses(&mut self) -> Option<Vec<SocketAddr>> {
        let relay = self.routes.address();
        let beyond = local::counterpart(relay);
        let second = self.second.take().filter(|it| it.address == beyond);
        let second = self.second.insert(second.unwrap_or_else(|| Route::new(beyond)));
        if second.socket().is_none() {
            let _the_machine_may_lack_that_version = second.open();
        }
        let sockets = [(self.routes.socket(), relay), (second.socket(), beyond)];
        Some(
            sockets
                .into_iter()
                .filter_map(|(socket, to)| local::source_address(socket?, to))
                .collect(),
        )
    }

    fn send_to_player(&mut self, to: SocketAddr, datagram: &[u8]) {
        let now = self.now();
        let socket = match &self.second {
            Some(second) if second.address.is_ipv4() == to.is_ipv4() => second.socket(),
            _ => self.routes.socket(),
        };
        let _lost = socket.map(|socket| self.puncher.send(now, socket, to, datagram));
    }

    fn receive_with_source(&mut self, buffer: &mut [u8]) -> Option<(usize, Option<SocketAddr>)> {
        let now = self.now();
        let (len, from) = self
            .routes
            .receive(now, buffer)
            .or_else(|| self.second.as_mut()?.receive(now, buffer))?;
        Some((len, Some(from)))
    }
}
