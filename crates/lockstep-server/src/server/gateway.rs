//! The relay's end of the way to and from browsers. Their carriers run on other threads, and the relay's
//! never waits for those.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread::JoinHandle;

use tokio::sync::mpsc;

use crate::RelayStats;

/// A datagram, and the browser that it is from or for.
pub(super) type Addressed = (SocketAddr, Vec<u8>);

/// Datagrams cross in batches, one each way in a turn, since waking a thread costs more than a datagram does.
#[derive(Debug)]
pub(super) struct Gateway {
    pub(super) incoming: mpsc::Receiver<Vec<Addressed>>,
    /// Closing it stops the carriers.
    pub(super) outgoing: mpsc::Sender<Vec<Addressed>>,
    pub(super) arrived: Vec<Addressed>,
    pub(super) batch: Vec<Addressed>,
    pub(super) counts: Arc<WebCounts>,
    /// It is dropped last.
    pub(super) _thread: JoinOnDrop,
}

/// Waits for a thread, so that its ports are free once the server has stopped.
#[derive(Debug)]
pub(super) struct JoinOnDrop(pub(super) Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}

impl Gateway {
    /// Waits until [`Gateway::receive`] has something.
    pub(super) async fn readable(gateway: Option<&mut Self>) {
        if let Some(gateway) = gateway
            && let Some(batch) = gateway.incoming.recv().await
        {
            gateway.arrived = batch;
            return;
        }
        std::future::pending().await
    }

    pub(super) fn receive(&mut self, mut take: impl FnMut(SocketAddr, &[u8])) {
        let later = self.incoming.try_recv().into_iter().flatten();
        for (from, datagram) in self.arrived.drain(..).chain(later) {
            take(from, &datagram);
        }
    }

    pub(super) fn queue(&mut self, to: SocketAddr, datagram: &[u8]) {
        self.batch.push((to, datagram.into()));
    }

    /// If the other thread is far behind, the batch is lost, as in a full socket buffer.
    pub(super) fn flush(&mut self) {
        let len = self.batch.len();
        if len > 0 && self.outgoing.try_send(std::mem::take(&mut self.batch)).is_err() {
            self.counts.datagrams_stale.fetch_add(len as u64, Ordering::Relaxed);
        }
    }
}

/// What the carriers' threads count. Each is a field of [`RelayStats`].
#[derive(Debug, Default)]
pub(super) struct WebCounts {
    pub(super) half_open: AtomicUsize,
    pub(super) connections_refused: AtomicU64,
    pub(super) origins_refused: AtomicU64,
    pub(super) datagrams_stale: AtomicU64,
}

impl WebCounts {
    pub(super) fn add_to(&self, stats: RelayStats) -> RelayStats {
        RelayStats {
            web_half_open: self.half_open.load(Ordering::Relaxed),
            web_connections_refused: self.connections_refused.load(Ordering::Relaxed),
            web_origins_refused: self.origins_refused.load(Ordering::Relaxed),
            web_datagrams_stale: self.datagrams_stale.load(Ordering::Relaxed),
            ..stats
        }
    }
}
