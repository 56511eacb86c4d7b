//! A socket that moves many datagrams in one system call, with Linux's `recvmmsg` and `sendmmsg`.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use nix::cmsg_space;
use nix::libc::{in_addr, in_pktinfo, in6_addr, in6_pktinfo};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, MultiHeaders, SockaddrStorage, recvmmsg,
    sendmmsg, setsockopt, sockopt,
};
use tokio::io::Interest;

use super::{Ends, MAX_PER_TURN, RECEIVE_BYTES, is_wildcard};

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
    /// The ends of each datagram that is to be sent, and its place in `outgoing`.
    batch: Vec<(Ends, usize)>,
    is_wildcard: bool,
}

impl Socket {
    pub(crate) fn new(socket: UdpSocket) -> io::Result<Self> {
        let is_wildcard = is_wildcard(socket.local_addr()?);
        Ok(Self {
            watcher: Some(watch(&socket)?),
            socket,
            window_ends: Instant::now(),
            received_in_window: 0,
            has_full_batches: false,
            incoming: Box::new([[0; RECEIVE_BYTES]; BATCH]),
            outgoing: Default::default(),
            batch: Vec::new(),
            is_wildcard,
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
    pub(crate) fn receive(&mut self, mut each: impl FnMut(Ends, &[u8])) {
        self.has_full_batches = false;
        let mut receive_batch = || {
            let room = self.is_wildcard.then(|| cmsg_space!(in6_pktinfo));
            let mut headers = MultiHeaders::preallocate(BATCH, room);
            let mut buffers = self.incoming.each_mut().map(|buffer| [IoSliceMut::new(buffer)]);
            let (socket, flags) = (self.socket.as_raw_fd(), MsgFlags::empty());
            let mut count = 0;
            for message in recvmmsg(socket, &mut headers, &mut buffers, flags, None)? {
                if let Some(peer) = message.address.as_ref().and_then(to_std) {
                    let local = message.cmsgs().ok().and_then(|mut it| it.find_map(local_address));
                    each(Ends { peer, local }, message.iovs().next().unwrap_or_default());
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
    pub(crate) fn send(&mut self, mut next: impl FnMut(&mut Vec<u8>) -> Option<Ends>) {
        loop {
            self.batch.clear();
            self.batch.extend(self.outgoing.iter_mut().map_while(&mut next).zip(0..));
            // nix gives all the datagrams of a call one source.
            self.batch.sort_unstable_by_key(|&(ends, place)| (ends.local, place));
            for group in self.batch.chunk_by(|a, b| a.0.local == b.0.local) {
                self.send_group(group);
            }
            if self.batch.len() < BATCH {
                return;
            }
        }
    }

    /// Sends datagrams that have the same source.
    fn send_group(&self, group: &[(Ends, usize)]) {
        match group[0].0.local {
            None => self.send_with(group, None, || None),
            Some(IpAddr::V4(ip)) => {
                let ipi_spec_dst = in_addr { s_addr: ip.to_bits().to_be() };
                let info = in_pktinfo { ipi_ifindex: 0, ipi_spec_dst, ipi_addr: ipi_spec_dst };
                let source = ControlMessage::Ipv4PacketInfo(&info);
                self.send_with(group, Some(source), || Some(cmsg_space!(in_pktinfo)));
            }
            Some(IpAddr::V6(ip)) => {
                let ipi6_addr = in6_addr { s6_addr: ip.octets() };
                let info = in6_pktinfo { ipi6_ifindex: 0, ipi6_addr };
                let source = ControlMessage::Ipv6PacketInfo(&info);
                self.send_with(group, Some(source), || Some(cmsg_space!(in6_pktinfo)));
            }
        }
    }

    /// `room` must fit `source` exactly, since the kernel reads all of it.
    fn send_with(
        &self,
        group: &[(Ends, usize)],
        source: Option<ControlMessage<'_>>,
        room: fn() -> Option<Vec<u8>>,
    ) {
        let (mut datagrams, mut peers) = ([[IoSlice::new(&[])]; BATCH], [None; BATCH]);
        for (at, &(ends, place)) in group.iter().enumerate() {
            datagrams[at] = [IoSlice::new(&self.outgoing[place])];
            peers[at] = Some(SockaddrStorage::from(ends.peer));
        }
        let (socket, flags) = (self.socket.as_raw_fd(), MsgFlags::empty());
        let mut done = 0;
        while let Some(to @ [_, ..]) = peers.get(done..group.len()) {
            let mut headers = MultiHeaders::preallocate(to.len(), room());
            let sent =
                sendmmsg(socket, &mut headers, &datagrams[done..], to, source.as_slice(), flags);
            // A datagram that cannot be sent is a lost one, which the link makes up for.
            done += sent.map_or(1, Iterator::count);
        }
    }
}

/// Has a socket for a wildcard `address` report the address that each datagram was sent to. Linux
/// notes that on arrival, so this must come before the socket is bound.
pub(super) fn report_local_addresses(socket: &impl AsFd, address: SocketAddr) -> io::Result<()> {
    let is_on = is_wildcard(address);
    // An IPv6 socket also reports the IPv4 addresses that are called, as mapped ones.
    Ok(match address {
        SocketAddr::V4(_) => setsockopt(socket, sockopt::Ipv4PacketInfo, &is_on),
        SocketAddr::V6(_) => setsockopt(socket, sockopt::Ipv6RecvPacketInfo, &is_on),
    }?)
}

fn local_address(message: ControlMessageOwned) -> Option<IpAddr> {
    match message {
        ControlMessageOwned::Ipv4PacketInfo(info) => {
            Some(info.ipi_spec_dst.s_addr.to_ne_bytes().into())
        }
        ControlMessageOwned::Ipv6PacketInfo(info) => Some(info.ipi6_addr.s6_addr.into()),
        _ => None,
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
