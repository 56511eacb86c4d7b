//! The open connections of both carriers, each under the address by which the relay knows it.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lockstep_link::ConnectionId;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::web_socket::Queue;
use crate::Carrier;
use crate::carriers::browser_address;
use crate::server::gateway::Addressed;

/// The most datagrams that the relay is handed at once, so that a flood cannot keep it from sending.
const MAX_BATCH: usize = 512;

/// Takes a browser's datagrams without waiting, and drops the oldest when too many are unsent.
#[derive(Debug)]
pub(super) enum Outlet {
    WebTransport(Box<web_transport_quinn::Session>),
    WebSocket(Arc<Queue>),
}

#[derive(Debug)]
struct Entry {
    outlet: Outlet,
    /// When a link last sent on it. Every link sends ten times a second.
    last_used: Instant,
}

#[derive(Debug)]
pub(super) struct Pipes {
    entries: Mutex<HashMap<SocketAddr, Entry>>,
    next_number: AtomicU32,
    arrivals: mpsc::Sender<Addressed>,
}

/// What all the pipes have received.
#[derive(Debug)]
pub(super) struct Arrivals(mpsc::Receiver<Addressed>);

impl Arrivals {
    pub(super) async fn pass_on(mut self, to_relay: mpsc::Sender<Vec<Addressed>>) {
        while let Ok(room) = to_relay.reserve().await {
            let mut batch = Vec::new();
            if self.0.recv_many(&mut batch, MAX_BATCH).await == 0 {
                return;
            }
            room.send(batch);
        }
    }
}

/// One connection's entry, until it is dropped. The relay is not told of that: its link may go on over
/// another connection, or else times out.
#[derive(Debug)]
pub(super) struct Pipe<'a> {
    pipes: &'a Pipes,
    address: SocketAddr,
}

impl Pipes {
    pub(super) fn new() -> (Self, Arrivals) {
        let (arrivals, receiver) = mpsc::channel(MAX_BATCH);
        (
            Self { entries: Mutex::default(), next_number: AtomicU32::new(0), arrivals },
            Arrivals(receiver),
        )
    }

    pub(super) fn open(&self, real: SocketAddr, outlet: Outlet) -> Pipe<'_> {
        let carrier = match outlet {
            Outlet::WebTransport(_) => Carrier::WebTransport,
            Outlet::WebSocket(_) => Carrier::WebSocket,
        };
        let address =
            browser_address(carrier, real, self.next_number.fetch_add(1, Ordering::Relaxed));
        self.entries().insert(address, Entry { outlet, last_used: Instant::now() });
        Pipe { pipes: self, address }
    }

    /// Passes the relay's datagrams on, until the relay has stopped.
    pub(super) async fn send_all(&self, mut from_relay: mpsc::Receiver<Vec<Addressed>>) {
        while let Some(batch) = from_relay.recv().await {
            let (mut entries, now) = (self.entries(), Instant::now());
            for (to, datagram) in batch {
                let Some(entry) = entries.get_mut(&to) else { continue };
                if ConnectionId::of(&datagram).is_some() {
                    entry.last_used = now;
                }
                match &entry.outlet {
                    // A datagram that cannot be sent is a lost one.
                    Outlet::WebTransport(session) => _ = session.send_datagram(datagram.into()),
                    Outlet::WebSocket(queue) => queue.push(now, datagram),
                }
            }
        }
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<SocketAddr, Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pipe<'_> {
    /// While the relay is behind, the pipes take turns, so one that floods cannot crowd the others out.
    pub(super) async fn deliver(&self, datagram: &[u8]) {
        let _ = self.pipes.arrivals.send((self.address, datagram.into())).await;
    }

    /// Returns once no link has used the pipe for this long.
    pub(super) async fn unused_for(&self, timeout: Duration) {
        let end = || Some(self.pipes.entries().get(&self.address)?.last_used + timeout);
        while let Some(end) = end().filter(|&end| end > Instant::now()) {
            tokio::time::sleep_until(end).await;
        }
    }
}

impl Drop for Pipe<'_> {
    fn drop(&mut self) {
        self.pipes.entries().remove(&self.address);
    }
}
