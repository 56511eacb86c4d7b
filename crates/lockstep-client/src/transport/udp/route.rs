//! One address of the relay, and a socket for it that is replaced when it stops working.
//!
//! Each address has a socket of its own, because a datagram's source does not tell which was called:
//! the first release's relay may answer from any address of its machine.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use lockstep_link::DirectLink;

/// A socket that has only failed for this long, at sending or at receiving, is replaced. Systems
/// disagree on which errors last, so their kinds are not looked at.
const MAX_FAILING: Duration = Duration::from_millis(200);
/// A socket that has sent for this long and heard nothing is replaced too. It may be tied to a network
/// that is gone, or to a NAT's broken entry.
const MAX_UNANSWERED: Duration = Duration::from_secs(3);
/// The pause after the system has refused a socket.
const OPEN_PAUSE: Duration = Duration::from_millis(200);
/// How many errors in a row one `receive` reads past. Windows reports an unreachable port as one, with
/// good datagrams queued behind it, and each direct path has ports of its own.
const MAX_ERRORS_PER_RECEIVE: usize = 64;

#[derive(Debug)]
pub(super) struct Route {
    pub(super) address: SocketAddr,
    /// Opened by the first datagram that needs it.
    socket: Option<Socket>,
    next_open: Duration,
}

#[derive(Debug)]
struct Socket {
    udp: UdpSocket,
    sends_fail_since: Option<Duration>,
    receives_fail_since: Option<Duration>,
    unanswered_since: Option<Duration>,
}

impl Route {
    pub(super) fn new(address: SocketAddr) -> Self {
        Self { address, socket: None, next_open: Duration::ZERO }
    }

    pub(super) fn open(&mut self) -> io::Result<()> {
        // It stays unconnected, so that its source address follows the machine from network to network.
        let udp = bind_for(self.address)?;
        let (sends_fail_since, receives_fail_since, unanswered_since) = (None, None, None);
        self.socket = Some(Socket { udp, sends_fail_since, receives_fail_since, unanswered_since });
        Ok(())
    }

    pub(super) fn close(&mut self) {
        self.socket = None;
    }

    pub(super) fn send(&mut self, now: Duration, datagram: &[u8]) {
        self.socket.take_if(|it| lasted(&mut it.unanswered_since, now) >= MAX_UNANSWERED);
        if self.socket.is_none() && now >= self.next_open && self.open().is_err() {
            self.next_open = now + OPEN_PAUSE;
        }
        let Some(socket) = &mut self.socket else { return };
        match socket.udp.send_to(datagram, self.address) {
            Ok(_) => socket.sends_fail_since = None,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) if lasted(&mut socket.sends_fail_since, now) >= MAX_FAILING => self.close(),
            Err(_) => {}
        }
    }

    pub(super) fn receive(
        &mut self,
        now: Duration,
        buffer: &mut [u8],
    ) -> Option<(usize, SocketAddr)> {
        let socket = self.socket.as_mut()?;
        for _ in 0..MAX_ERRORS_PER_RECEIVE {
            // A socket that was shut down can read as endless empty datagrams. Those have no source,
            // which `recv_from` reports as an error.
            match socket.udp.recv_from(buffer) {
                Ok((len, from)) => {
                    socket.receives_fail_since = None;
                    // Another player's datagram does not show that the relay can be reached.
                    socket
                        .unanswered_since
                        .take_if(|_| DirectLink::id_of(&buffer[..len]).is_none());
                    return Some((len, from));
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    socket.receives_fail_since = None;
                    return None;
                }
                Err(_) => {}
            }
        }
        if lasted(&mut socket.receives_fail_since, now) >= MAX_FAILING {
            self.close();
        }
        None
    }

    pub(super) fn socket(&self) -> Option<&UdpSocket> {
        self.socket.as_ref().map(|socket| &socket.udp)
    }

    #[cfg(test)]
    pub(super) fn socket_mut(&mut self) -> Option<&mut UdpSocket> {
        self.socket.as_mut().map(|socket| &mut socket.udp)
    }
}

/// A new socket that does not block, of the same IP version as `destination`.
pub(super) fn bind_for(destination: SocketAddr) -> io::Result<UdpSocket> {
    let udp = match destination {
        SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?,
        SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?,
    };
    udp.set_nonblocking(true)?;
    Ok(udp)
}

/// How long something has gone on, which starts `now` if it is new.
fn lasted(since: &mut Option<Duration>, now: Duration) -> Duration {
    now.saturating_sub(*since.get_or_insert(now))
}
