//! All that a client needs from the outside: datagrams to and from one relay, a clock and randomness.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};

/// Carries a client's datagrams. It may lose, repeat or reorder them, and no call may block.
///
/// Implement it to play over Steam, a WebSocket or a simulated network. Later releases add only
/// methods that have a default.
pub trait Transport: Send {
    /// The time since any fixed moment. It never goes back.
    fn now(&self) -> Duration;

    /// Sends a datagram of at most [`MAX_DATAGRAM_BYTES`](crate::MAX_DATAGRAM_BYTES), or drops it.
    fn send(&mut self, datagram: &[u8]);

    /// Copies the next datagram that has arrived into `buffer`, and returns its length.
    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize>;

    /// Secret random bytes, from which the client's keys are made. The default asks the operating
    /// system. Only a simulation should give anything else.
    ///
    /// # Errors
    /// If there is no source of randomness.
    fn entropy(&mut self) -> io::Result<[u8; 32]> {
        let mut entropy = [0; 32];
        getrandom::fill(&mut entropy).map_err(io::Error::other)?;
        Ok(entropy)
    }
}

impl<T: Transport + ?Sized> Transport for Box<T> {
    fn now(&self) -> Duration {
        T::now(self)
    }

    fn send(&mut self, datagram: &[u8]) {
        T::send(self, datagram);
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        T::receive(self, buffer)
    }

    fn entropy(&mut self) -> io::Result<[u8; 32]> {
        T::entropy(self)
    }
}

/// A non-blocking UDP socket that talks to one relay.
#[derive(Debug)]
pub struct UdpTransport {
    socket: UdpSocket,
    relay: SocketAddr,
    origin: Instant,
}

impl UdpTransport {
    /// Opens a socket for `relay`. Looking up a host name is the one thing that can block. Of a
    /// name's addresses it takes the first IPv4 one, if there is any.
    ///
    /// # Errors
    /// If the address cannot be resolved, or the system refuses a socket.
    pub fn connect(relay: impl ToSocketAddrs) -> io::Result<Self> {
        let relay = relay.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        let relay = relay
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "the name has no address"))?;
        // It stays unconnected, so that its source address follows the machine from network to network.
        let socket = match relay {
            SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?,
            SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?,
        };
        socket.set_nonblocking(true)?;
        Ok(Self { socket, relay, origin: Instant::now() })
    }
}

/// An error is a lost datagram. One that lasts shows as a silent relay.
impl Transport for UdpTransport {
    fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    fn send(&mut self, datagram: &[u8]) {
        let _ = self.socket.send_to(datagram, self.relay);
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        match self.socket.recv(buffer) {
            Ok(len) => Some(len),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
            // Windows reports an unreachable port here, with good datagrams queued behind it.
            Err(_) => Some(0),
        }
    }
}

/// The transport of an offline game, which has only a clock.
#[derive(Debug)]
pub(crate) struct NoTransport(pub(crate) Instant);

impl Transport for NoTransport {
    fn now(&self) -> Duration {
        self.0.elapsed()
    }

    fn send(&mut self, _: &[u8]) {}

    fn receive(&mut self, _: &mut [u8]) -> Option<usize> {
        None
    }
}
