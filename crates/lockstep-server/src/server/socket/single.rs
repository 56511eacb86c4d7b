//! A socket that makes one system call for each datagram, which works on every platform.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use socket2::SockRef;
use tokio::net::UdpSocket;

use super::{MAX_PER_TURN, RECEIVE_BYTES};

#[derive(Debug)]
pub(crate) struct Socket {
    socket: UdpSocket,
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
}

impl Socket {
    pub(crate) fn new(socket: std::net::UdpSocket) -> io::Result<Self> {
        let socket = UdpSocket::from_std(socket)?;
        Ok(Self { socket, incoming: vec![0; RECEIVE_BYTES], outgoing: Vec::new() })
    }

    pub(crate) async fn readable(&self) -> io::Result<()> {
        self.socket.readable().await
    }

    /// Calls `each` for the datagrams that are waiting, up to `MAX_PER_TURN`.
    pub(crate) fn receive(&mut self, mut each: impl FnMut(SocketAddr, &[u8])) {
        for _ in 0..MAX_PER_TURN {
            match self.socket.try_recv_from(&mut self.incoming) {
                Ok((len, from)) => each(from, &self.incoming[..len]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // Any other error concerns only one datagram. Windows reports one for an oversized
                // datagram, and for an ICMP answer to one that was sent.
                Err(_) => {}
            }
        }
    }

    /// Sends the datagrams that `next` writes, until it has no more.
    pub(crate) fn send(&mut self, mut next: impl FnMut(&mut Vec<u8>) -> Option<SocketAddr>) {
        while let Some(to) = next(&mut self.outgoing) {
            // A datagram that cannot be sent is a lost one, which the link makes up for.
            let _ = SockRef::from(&self.socket).send_to(&self.outgoing, &to.into());
        }
    }
}
