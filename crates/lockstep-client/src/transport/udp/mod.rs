//! The transport over UDP: all the client's sockets, and its lookups of names.

mod local;
mod lookup;
mod route;
mod routes;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};

use lookup::Lookup;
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
    second: Option<UdpSocket>,
    origin: Instant,
}

impl UdpTransport {
    /// Looks `relay` up, which can block, and opens a socket. It keeps the addresses, but cannot keep
    /// the name: see [`UdpTransport::connect_by_name`].
    ///
    /// # Errors
    /// If the address cannot be resolved, or the system refuses a socket.
    pub fn connect(relay: impl ToSocketAddrs) -> io::Result<Self> {
        let routes = Routes::new(lookup::addresses_of(relay)?, None)?;
        Ok(Self { routes, second: None, origin: Instant::now() })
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
        let routes = Routes::new(lookup::addresses_of(&relay)?, Some(Lookup::new(relay)))?;
        Ok(Self { routes, second: None, origin: Instant::now() })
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
        self.receive_from(buffer).map(|(len, _)| len)
    }

    fn try_another_address(&mut self) -> bool {
        self.routes.drop_chosen()
    }

    fn carrier(&self) -> Option<Carrier> {
        Some(Carrier::Udp)
    }

    fn address(&self) -> Option<String> {
        Some(self.routes.address().to_string())
    }

    fn connect_to(&self, address: &str) -> io::Result<Box<dyn Transport>> {
        let address: SocketAddr = address.parse().map_err(io::Error::other)?;
        Ok(Box::new(Self::connect(address)?))
    }

    /// One for each IP version that the machine has. With a relay on loopback, they are loopback's.
    fn local_addresses(&mut self) -> Option<Vec<SocketAddr>> {
        let relay = self.routes.address();
        let beyond = local::counterpart(relay);
        self.second.take_if(|it| !it.local_addr().is_ok_and(|it| it.is_ipv4() == beyond.is_ipv4()));
        if self.second.is_none() {
            self.second = route::bind_for(beyond).ok();
        }
        let sockets = [(self.routes.socket(), relay), (self.second.as_ref(), beyond)];
        Some(
            sockets
                .into_iter()
                .filter_map(|(socket, to)| local::source_address(socket?, to))
                .collect(),
        )
    }

    fn send_to(&mut self, to: SocketAddr, datagram: &[u8]) {
        let is_like_relay = to.is_ipv4() == self.routes.address().is_ipv4();
        if let Some(socket) =
            if is_like_relay { self.routes.socket() } else { self.second.as_ref() }
        {
            let _lost = socket.send_to(datagram, to);
        }
    }

    fn receive_from(&mut self, buffer: &mut [u8]) -> Option<(usize, Option<SocketAddr>)> {
        let from_second = |buffer: &mut [u8]| self.second.as_ref()?.recv_from(buffer).ok();
        let (len, from) =
            self.routes.receive(self.origin.elapsed(), buffer).or_else(|| from_second(buffer))?;
        Some((len, Some(from)))
    }
}
