//! Many datagrams a system call, with Linux's `recvmmsg` and `sendmmsg`.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;

use nix::sys::socket::{MsgFlags, MultiHeaders, SockaddrStorage, recvmmsg, sendmmsg};
use tokio::io::Interest;
use tokio::net::UdpSocket;

use super::{MAX_PER_TURN, RECEIVE_BYTES};

const BATCH: usize = 32;

#[derive(Debug)]
pub(crate) struct Socket {
    socket: UdpSocket,
    incoming: Box<[[u8; RECEIVE_BYTES]; BATCH]>,
    outgoing: [Vec<u8>; BATCH],
    destinations: Vec<Option<SockaddrStorage>>,
}

impl Socket {
    pub(crate) fn new(socket: std::net::UdpSocket) -> io::Result<Self> {
        Ok(Self {
            socket: UdpSocket::from_std(socket)?,
            incoming: Box::new([[0; RECEIVE_BYTES]; BATCH]),
            outgoing: Default::default(),
            destinations: Vec::new(),
        })
    }

    pub(crate) async fn readable(&self) -> io::Result<()> {
        self.socket.readable().await
    }

    /// Calls `each` for a turn's worth of the datagrams that are waiting.
    pub(crate) fn receive(&mut self, mut each: impl FnMut(SocketAddr, &[u8])) {
        let mut receive_batch = || {
            let mut headers = MultiHeaders::preallocate(BATCH, None);
            let mut buffers = self.incoming.each_mut().map(|buffer| [IoSliceMut::new(buffer)]);
            let (socket, flags) = (self.socket.as_raw_fd(), MsgFlags::empty());
            let mut count = 0;
            for message in recvmmsg(socket, &mut headers, &mut buffers, flags, None)? {
                if let Some(from) = message.address.as_ref().and_then(to_std) {
                    each(from, message.iovs().next().unwrap_or_default());
                }
                count += 1;
            }
            // A short batch has emptied the socket, and saying so saves the call that would find out.
            if count < BATCH { Err(ErrorKind::WouldBlock.into()) } else { Ok(()) }
        };
        for _ in 0..MAX_PER_TURN / BATCH {
            if self.socket.try_io(Interest::READABLE, &mut receive_batch).is_err() {
                return;
            }
        }
    }

    /// Sends the datagrams that `next` writes, until it has no more.
    pub(crate) fn send(&mut self, mut next: impl FnMut(&mut Vec<u8>) -> Option<SocketAddr>) {
        loop {
            let written = self.outgoing.iter_mut().map_while(&mut next);
            self.destinations.clear();
            self.destinations.extend(written.map(|to| Some(to.into())));
            self.send_batch();
            if self.destinations.len() < BATCH {
                return;
            }
        }
    }

    fn send_batch(&self) {
        let datagrams = self.outgoing.each_ref().map(|datagram| [IoSlice::new(datagram)]);
        let (socket, flags) = (self.socket.as_raw_fd(), MsgFlags::empty());
        let mut done = 0;
        while let Some(to @ [_, ..]) = self.destinations.get(done..) {
            let mut headers = MultiHeaders::preallocate(to.len(), None);
            let sent = sendmmsg(socket, &mut headers, &datagrams[done..], to, [], flags);
            // A datagram that cannot be sent is a lost one, which the link makes up for.
            done += sent.map_or(1, Iterator::count);
        }
    }
}

fn to_std(address: &SockaddrStorage) -> Option<SocketAddr> {
    let v4 = address.as_sockaddr_in().map(|&address| address.into());
    v4.or_else(|| address.as_sockaddr_in6().map(|&address| address.into()))
}
