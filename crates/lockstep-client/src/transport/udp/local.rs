//! Finds the machine's own addresses, which a UDP transport offers for direct paths.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use super::route::bind_for;

/// Addresses that stand for the whole Internet. Nothing is sent to them.
const ANY_V4_HOST: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const ANY_V6_HOST: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1);

/// An address of the other IP version that lies where `relay` does: on this machine, or outside it.
pub(super) fn counterpart(relay: SocketAddr) -> SocketAddr {
    let ip: IpAddr = match (relay, relay.ip().to_canonical().is_loopback()) {
        (SocketAddr::V4(_), true) => Ipv6Addr::LOCALHOST.into(),
        (SocketAddr::V4(_), false) => ANY_V6_HOST.into(),
        (SocketAddr::V6(_), true) => Ipv4Addr::LOCALHOST.into(),
        (SocketAddr::V6(_), false) => ANY_V4_HOST.into(),
    };
    SocketAddr::new(ip, relay.port())
}

/// The source that `socket`'s datagrams to `destination` would have. A list of the machine's addresses would
/// not say which one that is, and would give away those that it keeps private.
pub(super) fn source_address(socket: &UdpSocket, destination: SocketAddr) -> Option<SocketAddr> {
    let asker = bind_for(destination).ok()?;
    // For UDP, this only looks the route up.
    asker.connect(destination).ok()?;
    Some(SocketAddr::new(asker.local_addr().ok()?.ip(), socket.local_addr().ok()?.port()))
}
