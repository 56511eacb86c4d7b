//! A socket in memory, the same for every library. In a steady state it does not allocate.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

/// A client's index, or [`RELAY`].
pub type Address = usize;
pub const RELAY: Address = usize::MAX;

/// What lockstep knows a client by.
pub fn socket_address(client: Address) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, client as u16 + 1).into()
}

pub fn address_of(client: SocketAddr) -> Address {
    (client.port() - 1).into()
}

#[derive(Debug)]
pub struct Queue {
    bytes: Vec<u8>,
    datagrams: VecDeque<(Address, Range<usize>)>,
}

/// A queue starts with spare room, so that its growth is not counted as an allocation by the
/// library that sends.
impl Default for Queue {
    fn default() -> Self {
        Self { bytes: Vec::with_capacity(512), datagrams: VecDeque::with_capacity(8) }
    }
}

impl Queue {
    /// Adds the datagram that `write` appends.
    pub fn push(&mut self, address: Address, write: impl FnOnce(&mut Vec<u8>)) {
        if self.datagrams.is_empty() {
            self.bytes.clear();
        }
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.datagrams.push_back((address, start..self.bytes.len()));
    }

    pub fn pop(&mut self) -> Option<(Address, &[u8])> {
        self.datagrams.pop_front().map(|(address, range)| (address, &self.bytes[range]))
    }
}

#[derive(Debug, Default)]
pub struct Queues {
    pub incoming: Queue,
    pub outgoing: Queue,
}

#[derive(Debug, Clone, Default)]
pub struct Port(Arc<Mutex<Queues>>);

impl Port {
    pub fn lock(&self) -> MutexGuard<'_, Queues> {
        self.0.lock().expect("one thread uses a port")
    }

    /// Takes all that has arrived.
    pub fn receive_all<M>(&self, decode: impl Fn(&[u8]) -> M) -> Vec<(Address, M)> {
        let incoming = &mut self.lock().incoming;
        std::iter::from_fn(|| incoming.pop().map(|(from, bytes)| (from, decode(bytes)))).collect()
    }
}
