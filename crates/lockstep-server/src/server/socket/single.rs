//! A socket that makes one system call for each datagram, which works on every platform.

use std::io::{self, ErrorKind, IoSliceMut};

use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::UdpSocket;

use super::{Ends, MAX_PER_TURN, RECEIVE_BYTES, is_wildcard};

/// Some systems hand over several datagrams of one sender at once, up to the size of the largest.
const INCOMING_BYTES: usize = 1 << 16;

#[derive(Debug)]
pub(crate) struct Socket {
    socket: UdpSocket,
    /// Reads and sets a datagram's local address, each platform in its way. Only a socket on a
    /// wildcard address needs it.
    wildcard: Option<UdpSocketState>,
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
}

impl Socket {
    pub(crate) fn new(socket: std::net::UdpSocket) -> io::Result<Self> {
        let mut wildcard = None;
        if is_wildcard(socket.local_addr()?) {
            match UdpSocketState::new((&socket).into()) {
                Ok(state) => wildcard = Some(state),
                Err(error) => tracing::warn!(%error, "the system picks the source of each reply"),
            }
        }
        let socket = UdpSocket::from_std(socket)?;
        Ok(Self { socket, wildcard, incoming: vec![0; INCOMING_BYTES], outgoing: Vec::new() })
    }

    pub(crate) async fn readable(&self) -> io::Result<()> {
        self.socket.readable().await
    }

    /// Calls `each` for the datagrams that are waiting, up to `MAX_PER_TURN`.
    pub(crate) fn receive(&mut self, mut each: impl FnMut(Ends, &[u8])) {
        for _ in 0..MAX_PER_TURN {
            match self.read() {
                Ok(RecvMeta { addr: peer, dst_ip: local, len, stride, .. }) => {
                    for start in (0..len.max(1)).step_by(stride.max(1)) {
                        let end = len.min(start + stride.min(RECEIVE_BYTES));
                        each(Ends { peer, local }, &self.incoming[start..end]);
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // Any other error concerns only one datagram. Windows reports one for an ICMP answer
                // to a datagram that was sent.
                Err(_) => {}
            }
        }
    }

    /// Sends the datagrams that `next` writes, until it has no more.
    pub(crate) fn send(&mut self, mut next: impl FnMut(&mut Vec<u8>) -> Option<Ends>) {
        while let Some(Ends { peer, local }) = next(&mut self.outgoing) {
            let transmit = Transmit {
                destination: peer,
                src_ip: local,
                contents: &self.outgoing,
                ecn: None,
                segment_size: None,
            };
            // A datagram that cannot be sent is a lost one, which the link makes up for.
            let _ = match &self.wildcard {
                Some(state) => state.try_send((&self.socket).into(), &transmit),
                None => SockRef::from(&self.socket).send_to(&self.outgoing, &peer.into()).map(drop),
            };
        }
    }

    fn read(&mut self) -> io::Result<RecvMeta> {
        let mut meta = RecvMeta::default();
        if let Some(state) = &self.wildcard {
            self.socket.try_io(Interest::READABLE, || {
                let buffers = &mut [IoSliceMut::new(&mut self.incoming)];
                state.recv((&self.socket).into(), buffers, std::slice::from_mut(&mut meta))
            })?;
        } else {
            (meta.len, meta.addr) = self.socket.try_recv_from(&mut self.incoming)?;
            meta.stride = meta.len;
        }
        Ok(meta)
    }
}
