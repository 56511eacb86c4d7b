//! Carries many clients' datagrams on one socket, in batches. With a socket and three system calls a
//! frame for each client, the load generator would run out of CPU long before the relay.
//!
//! Datagrams of one size go down the network stack together, and Linux parts them at the server's socket.
//! The server reads the same datagrams as without that.

use std::collections::HashMap;
use std::io::{IoSlice, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use anyhow::Result;
use lockstep_client::MAX_DATAGRAM_BYTES;
use nix::errno::Errno;
use nix::sys::socket::{
    ControlMessage, MsgFlags, MultiHeaders, recvmmsg, sendmsg, setsockopt, sockopt,
};

use crate::port::{Address, Port, RELAY};

pub const BATCH: usize = 32;
pub const SOCKET_BUFFER_BYTES: usize = 8 << 20;

pub struct Switch {
    socket: UdpSocket,
    pub ports: Vec<Port>,
    routes: HashMap<u32, Address>,
    /// By client, the label that it has used last.
    labels: Vec<Option<u32>>,
    incoming: Box<[[u8; MAX_DATAGRAM_BYTES]; BATCH]>,
    outgoing: [Vec<u8>; BATCH],
    waiting: usize,
    joined: Vec<u8>,
    headers: MultiHeaders<()>,
    pub sent: u64,
    pub received: u64,
}

/// A number that is the same in a client's datagram and in the relay's answers, and so tells whom
/// an answer is for. It comes from a handshake's nonce, or else from the connection ID.
fn label(datagram: &[u8]) -> Option<u32> {
    let word = |at| Some(u32::from_be_bytes(*datagram.get(at..)?.first_chunk()?));
    if datagram.first() == Some(&0xff) { word(7) } else { word(0).map(|word| word << 3) }
}

impl Switch {
    pub fn new(server: SocketAddr, clients: usize) -> Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        setsockopt(&socket, sockopt::RcvBuf, &SOCKET_BUFFER_BYTES)?;
        socket.connect(server)?;
        Ok(Self {
            socket,
            ports: (0..clients).map(|_| Port::default()).collect(),
            routes: HashMap::new(),
            labels: vec![None; clients],
            incoming: Box::new([[0; MAX_DATAGRAM_BYTES]; BATCH]),
            outgoing: Default::default(),
            waiting: 0,
            joined: Vec::new(),
            headers: MultiHeaders::preallocate(BATCH, None),
            sent: 0,
            received: 0,
        })
    }

    /// Takes all that has arrived to the clients' ports.
    pub fn deliver(&mut self) -> Result<()> {
        loop {
            let mut buffers = self.incoming.each_mut().map(|buffer| [IoSliceMut::new(buffer)]);
            let (socket, flags) = (self.socket.as_raw_fd(), MsgFlags::MSG_DONTWAIT);
            let messages = match recvmmsg(socket, &mut self.headers, &mut buffers, flags, None) {
                Err(Errno::EAGAIN) => return Ok(()),
                messages => messages?,
            };
            let before = self.received;
            for message in messages {
                let datagram = message.iovs().next().unwrap_or_default();
                if let Some(&to) = label(datagram).and_then(|label| self.routes.get(&label)) {
                    self.ports[to]
                        .lock()
                        .incoming
                        .push(RELAY, |out| out.extend_from_slice(datagram));
                }
                self.received += 1;
            }
            if self.received - before < BATCH as u64 {
                return Ok(());
            }
        }
    }

    /// Adds what a client has sent to the batch.
    pub fn collect(&mut self, from: Address) -> Result<()> {
        let port = self.ports[from].clone();
        let mut is_first = true;
        while let Some((_, datagram)) = port.lock().outgoing.pop() {
            // A batch is sorted by size, which must not reorder one client's datagrams.
            if !std::mem::take(&mut is_first) {
                self.flush()?;
            }
            let label = label(datagram);
            if std::mem::replace(&mut self.labels[from], label) != label {
                self.routes.extend(label.map(|label| (label, from)));
            }
            self.send(datagram)?;
        }
        Ok(())
    }

    /// Adds a datagram to the batch.
    pub fn send(&mut self, datagram: &[u8]) -> Result<()> {
        datagram.clone_into(&mut self.outgoing[self.waiting]);
        self.waiting += 1;
        if self.waiting == BATCH { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        let batch = &mut self.outgoing[..std::mem::take(&mut self.waiting)];
        batch.sort_unstable_by_key(Vec::len);
        for group in batch.chunk_by(|a, b| a.len() == b.len()) {
            let size = ControlMessage::UdpGsoSegments(&(group[0].len() as u16));
            self.joined.clear();
            group.iter().for_each(|datagram| self.joined.extend_from_slice(datagram));
            let (socket, bytes) = (self.socket.as_raw_fd(), [IoSlice::new(&self.joined)]);
            sendmsg::<()>(socket, &bytes, &[size], MsgFlags::empty(), None)?;
            self.sent += group.len() as u64;
        }
        Ok(())
    }
}
