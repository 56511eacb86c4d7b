//! A socket that moves many datagrams in one system call, with Linux's `recvmmsg` and `sendmmsg`.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use nix::sys::socket::{MsgFlags, MultiHeaders, SockaddrStorage, recvmmsg, sendmmsg};
use tokio::io::Interest;

use super::{MAX_PER_TURN, RECEIVE_BYTES};

const BATCH: usize = 32;
/// A socket that gets this many datagrams in one `WINDOW` is busy; that is about 80 players. Waking
/// up for a datagram costs more than handling it, so a busy socket is read after each `PAUSE`
/// instead of being watched.
const BUSY_DATAGRAMS: usize = 500;
const WINDOW: Duration = Duration::from_millis(100);
/// tokio rounds this up to its next tick, which makes it about a millisecond.
const PAUSE: Duration = Duration::from_micros(1);

#[derive(Debug)]
pub(crate) struct Socket {
    socket: UdpSocket,
    /// The socket as registered with tokio. It is dropped while busy, or every datagram would still
    /// wake the runtime.
    watcher: Option<tokio::net::UdpSocket>,
    window_ends: Instant,
    received_in_window: usize,
    /// The latest `receive` filled a whole batch, so a pause would not make the batches any larger.
    has_full_batches: bool,
    incoming: Box<[[u8; RECEIVE_BYTES]; BATCH]>,
    outgoing: [Vec<u8>; BATCH],
    destinations: Vec<Option<SockaddrStorage>>,
}

impl Socket {
    pub(crate) fn new(socket: UdpSocket) -> io::Result<Self> {
        Ok(Self {
            watcher: Some(watch(&socket)?),
            socket,
            window_ends: Instant::now(),
            received_in_window: 0,
            has_full_batches: false,
            incoming: Box::new([[0; RECEIVE_BYTES]; BATCH]),
            outgoing: Default::default(),
            destinations: Vec::new(),
        })
    }

    /// Waits until it is worth receiving.
    pub(crate) async fn readable(&mut self) -> io::Result<()> {
        let now = Instant::now();
        if now >= self.window_ends {
            self.window_ends = now + WINDOW;
            if std::mem::take(&mut self.received_in_window) >= BUSY_DATAGRAMS {
                self.watcher = None;
            } else if self.watcher.is_none() {
                // If the process is out of descriptors, pausing still works.
                self.watcher = watch(&self.socket).ok();
            }
        }
        match &self.watcher {
            Some(watcher) => watcher.readable().await?,
            None if self.has_full_batches => {}
            None => tokio::time::sleep(PAUSE).await,
        }
        Ok(())
    }

    /// Calls `each` for the datagrams that are waiting, up to `MAX_PER_TURN`.
    pub(crate) fn receive(&mut self, mut each: impl FnMut(SocketAddr, &[u8])) {
        self.has_full_batches = false;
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
            self.received_in_window += count;
            // A short batch means that the socket is empty. Returning `WouldBlock` now saves the
            // system call that would find that out.
            if count < BATCH { Err(ErrorKind::WouldBlock.into()) } else { Ok(()) }
        };
        for _ in 0..MAX_PER_TURN / BATCH {
            let outcome = match &self.watcher {
                Some(watcher) => watcher.try_io(Interest::READABLE, &mut receive_batch),
                None => receive_batch(),
            };
            if outcome.is_err() {
                return;
            }
            self.has_full_batches = true;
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

fn watch(socket: &UdpSocket) -> io::Result<tokio::net::UdpSocket> {
    socket.try_clone()?.try_into()
}

fn to_std(address: &SockaddrStorage) -> Option<SocketAddr> {
    let v4 = address.as_sockaddr_in().map(|&address| address.into());
    v4.or_else(|| address.as_sockaddr_in6().map(|&address| address.into()))
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    /// Passes `count` datagrams to `socket`, a few at a time, and then ends its window.
    async fn pass(socket: &mut Socket, client: &UdpSocket, count: usize) -> io::Result<()> {
        socket.window_ends = Instant::now() + Duration::from_secs(3600);
        for _ in 0..count / 10 {
            (0..10).try_for_each(|_| client.send(&[1]).map(drop))?;
            let mut arrived = 0;
            while arrived < 10 {
                socket.readable().await?;
                socket.receive(|_, _| arrived += 1);
            }
        }
        // It waits in the socket while the way of reading changes.
        client.send(&[2])?;
        socket.window_ends = Instant::now();
        let mut last = Vec::new();
        while last != [2] {
            socket.readable().await?;
            socket.receive(|_, datagram| last = datagram.into());
        }
        Ok(())
    }

    #[tokio::test]
    async fn only_a_busy_socket_is_read_after_pauses_and_no_datagram_is_lost() -> io::Result<()> {
        let bound = super::super::bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let client = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        client.connect(bound.local_addr()?)?;
        let mut socket = Socket::new(bound)?;
        for count in [BUSY_DATAGRAMS / 2, BUSY_DATAGRAMS, BUSY_DATAGRAMS, 10, 10] {
            pass(&mut socket, &client, count).await?;
            assert_eq!(socket.watcher.is_none(), count == BUSY_DATAGRAMS, "after {count}");
        }
        Ok(())
    }
}
