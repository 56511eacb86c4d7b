//! Sends to other players so that the first datagram opens this player's NAT, and dies before it reaches theirs.
//!
//! A Linux router without a firewall keeps an entry for a datagram that comes unasked. That entry takes the port
//! which its own player's datagrams would have had, and then neither side gets through.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

/// One hop to the player's router, and one beyond.
const FIRST_TTL: u32 = 2;
/// A NAT forgets a destination after 30 s at the earliest.
const MEMORY: Duration = Duration::from_secs(25);

#[derive(Debug, Default)]
pub(super) struct Puncher {
    /// When each IPv4 address was last sent to.
    recent: Vec<(SocketAddr, Duration)>,
}

impl Puncher {
    pub(super) fn send(
        &mut self,
        now: Duration,
        socket: &UdpSocket,
        to: SocketAddr,
        datagram: &[u8],
    ) -> io::Result<usize> {
        if to.is_ipv6() || self.note(now, to) {
            return socket.send_to(datagram, to);
        }
        let usual = socket.ttl()?;
        socket.set_ttl(FIRST_TTL)?;
        let sent = socket.send_to(datagram, to);
        socket.set_ttl(usual).and(sent)
    }

    /// Returns whether `to` has been sent to lately.
    fn note(&mut self, now: Duration, to: SocketAddr) -> bool {
        self.recent.retain(|&(_, last)| now < last + MEMORY);
        let known = self.recent.iter_mut().find(|(address, _)| *address == to);
        let is_known = known.map(|(_, last)| *last = now).is_some();
        self.recent.extend((!is_known).then_some((to, now)));
        is_known
    }
}
