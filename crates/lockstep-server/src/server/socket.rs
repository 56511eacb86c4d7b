//! The UDP socket: all the server's network I/O.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use lockstep_link::MAX_DATAGRAM_BYTES;
use socket2::{Domain, Protocol, SockRef, Type};
use tokio::net::UdpSocket;

/// What the kernel is asked to hold in each direction, so that a burst or a pause loses nothing.
const BUFFER_BYTES: usize = 8 << 20;
/// The most datagrams taken in one turn, so that a flood cannot keep the relay from sending.
const MAX_BATCH: usize = 1024;

/// Binds without a runtime. `[::]` takes IPv4 too.
pub(super) fn bind(address: SocketAddr) -> io::Result<std::net::UdpSocket> {
    let socket =
        socket2::Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // Linux grants what it allows, but the BSDs refuse more, and the relay works with less.
    let resized =
        socket.set_recv_buffer_size(BUFFER_BYTES).and(socket.set_send_buffer_size(BUFFER_BYTES));
    if let Err(error) = resized {
        tracing::warn!(%error, "the socket keeps its default buffers");
    }
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket.into())
}

#[derive(Debug)]
pub(super) struct Socket {
    socket: UdpSocket,
    buffer: Vec<u8>,
}

impl Socket {
    pub(super) fn new(socket: std::net::UdpSocket) -> io::Result<Self> {
        // With one byte to spare, a datagram that was cut to fit is still too long to be valid.
        Ok(Self { socket: UdpSocket::from_std(socket)?, buffer: vec![0; MAX_DATAGRAM_BYTES + 1] })
    }

    pub(super) async fn readable(&self) -> io::Result<()> {
        self.socket.readable().await
    }

    /// Calls `each` for a batch of the datagrams that are waiting.
    pub(super) fn receive(&mut self, mut each: impl FnMut(SocketAddr, &[u8])) {
        for _ in 0..MAX_BATCH {
            match self.socket.try_recv_from(&mut self.buffer) {
                Ok((len, from)) => each(from, &self.buffer[..len]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // Any other error is about one datagram: Windows reports an oversized one, and the
                // ICMP answer to one that was sent, in this way.
                Err(_) => {}
            }
        }
    }

    /// Sends the datagrams that `next` writes, until it has no more.
    pub(super) fn send(&mut self, mut next: impl FnMut(&mut Vec<u8>) -> Option<SocketAddr>) {
        let (socket, mut datagram) = (SockRef::from(&self.socket), Vec::new());
        while let Some(to) = next(&mut datagram) {
            // A datagram that cannot be sent is a lost one, which the link makes up for.
            let _ = socket.send_to(&datagram, &to.into());
        }
    }
}
