//! All that a client needs from the outside: datagrams to and from one relay, a clock and randomness.

#[cfg(any(test, all(target_family = "wasm", target_os = "unknown")))]
pub(crate) mod dialer;
#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
mod udp;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use lockstep_link::{Carrier, MAX_DATAGRAM_BYTES};
use lockstep_proto::Work;
#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
pub use udp::UdpTransport;

use crate::platform::Instant;

/// Carries a client's datagrams. It may lose, repeat or reorder them, and no call may block.
///
/// Implement it to play over Steam or a simulated network. Later releases add only
/// methods that have a default.
pub trait Transport: Send {
    /// The time since any fixed moment. It never goes back. It should run on during a call, since the
    /// client times the game's frames and saves with it.
    fn now(&self) -> Duration;

    /// Sends a datagram of at most [`Transport::max_datagram_bytes`], or drops it.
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

    /// Called when the handshake was answered with a key other than the relay's. A transport that
    /// knows of another address leaves that one out from now on, and returns true. The default
    /// returns false, which ends the client with [`Error::WrongServerKey`](crate::Error).
    fn try_another_address(&mut self) -> bool {
        false
    }

    /// The size of the largest datagram that it can send, from [`MIN_DATAGRAM_BYTES`](crate::MIN_DATAGRAM_BYTES) to the default, [`MAX_DATAGRAM_BYTES`].
    /// It must not change.
    fn max_datagram_bytes(&self) -> usize {
        MAX_DATAGRAM_BYTES
    }

    /// What carries the datagrams now, for the [monitor](crate::NetworkStats::carrier). The default is none.
    fn current_carrier(&self) -> Option<Carrier> {
        None
    }

    /// Why nothing gets through, if the transport knows. A client that runs out of time ends with it as
    /// [`Error::Io`](crate::Error::Io), in place of [`Error::Unreachable`](crate::Error::Unreachable). One
    /// of the kind `PermissionDenied` or `InvalidInput` ends the client at once. The default is none.
    fn unreachable_cause(&self) -> Option<io::Error> {
        None
    }

    /// The address of its relay, if it can also [connect to](Transport::connect_to_relay) others. The default is
    /// none, which keeps the client's session from moving to a standby.
    fn relay_address(&self) -> Option<String> {
        None
    }

    /// Opens a transport of its own kind to the relay at `address`, which is an IP address and a port, or
    /// in a browser a URL. It must not block.
    ///
    /// # Errors
    /// If it cannot, as by default.
    fn connect_to_relay(&self, address: &str) -> io::Result<Box<dyn Transport>> {
        let _ = address;
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Its addresses besides the one that the relay sees, such as that in its own network, if it can carry
    /// [direct paths](crate::Options::direct_paths). It must then have [`Transport::send_to_player`] and
    /// [`Transport::receive_with_source`] too. The default is none, which gives the client no such paths.
    fn direct_addresses(&mut self) -> Option<Vec<SocketAddr>> {
        None
    }

    /// Sends a datagram to another player, or drops it, as by default. To get through a NAT, it must leave
    /// from the socket that talks to the relay.
    fn send_to_player(&mut self, to: SocketAddr, datagram: &[u8]) {
        let _ = (to, datagram);
    }

    /// What the client calls in place of [`Transport::receive`]. It also gives the datagram's source, which a
    /// datagram from another player needs. The default gives none.
    fn receive_with_source(&mut self, buffer: &mut [u8]) -> Option<(usize, Option<SocketAddr>)> {
        self.receive(buffer).map(|len| (len, None))
    }

    /// The client is about to send `hint` to another player. The testkit's liars change it here.
    #[doc(hidden)]
    fn simulate_lie(&self, hint: &mut Vec<u8>) {
        let _ = hint;
    }

    /// The game has done `work`. The testkit moves its clock on here.
    #[doc(hidden)]
    fn simulate_work(&self, work: Work) {
        let _ = work;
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

    fn try_another_address(&mut self) -> bool {
        T::try_another_address(self)
    }

    fn max_datagram_bytes(&self) -> usize {
        T::max_datagram_bytes(self)
    }

    fn current_carrier(&self) -> Option<Carrier> {
        T::current_carrier(self)
    }

    fn unreachable_cause(&self) -> Option<io::Error> {
        T::unreachable_cause(self)
    }

    fn relay_address(&self) -> Option<String> {
        T::relay_address(self)
    }

    fn connect_to_relay(&self, address: &str) -> io::Result<Box<dyn Transport>> {
        T::connect_to_relay(self, address)
    }

    fn direct_addresses(&mut self) -> Option<Vec<SocketAddr>> {
        T::direct_addresses(self)
    }

    fn send_to_player(&mut self, to: SocketAddr, datagram: &[u8]) {
        T::send_to_player(self, to, datagram);
    }

    fn receive_with_source(&mut self, buffer: &mut [u8]) -> Option<(usize, Option<SocketAddr>)> {
        T::receive_with_source(self, buffer)
    }

    fn simulate_lie(&self, hint: &mut Vec<u8>) {
        T::simulate_lie(self, hint);
    }

    fn simulate_work(&self, work: Work) {
        T::simulate_work(self, work);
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
