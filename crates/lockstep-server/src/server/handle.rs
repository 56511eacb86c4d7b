//! Watches and ends a running server from any thread.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use tokio::sync::watch;

use super::ServerError;
use super::gateway::WebCounts;
use crate::{EndMatchError, KickError, MatchId, Relay, RelayStats, SessionSummary, Slot, Standby};

/// How far a server has got in shutting down. It never goes back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Serving,
    Draining,
    Stopping,
    Stopped,
}

/// Watches and ends a [`Server`](super::Server) from any thread. It needs no runtime.
#[derive(Debug, Clone)]
pub struct Handle {
    relay: Arc<Mutex<Relay>>,
    pub(super) stage: watch::Sender<Stage>,
    pub(super) replays_failed: Arc<AtomicU64>,
    pub(super) web_counts: Arc<WebCounts>,
}

impl Handle {
    pub(super) fn new(relay: Relay) -> Self {
        Self {
            relay: Arc::new(Mutex::new(relay)),
            stage: watch::Sender::new(Stage::Serving),
            replays_failed: Arc::default(),
            web_counts: Arc::default(),
        }
    }

    /// What the relay holds and has counted.
    #[must_use]
    pub fn stats(&self) -> RelayStats {
        RelayStats {
            replays_failed: self.replays_failed.load(Ordering::Relaxed),
            ..self.web_counts.add_to(self.relay().stats())
        }
    }

    /// Every session.
    #[must_use]
    pub fn sessions(&self) -> Vec<SessionSummary> {
        self.relay().sessions().collect()
    }

    /// Kicks the player of a slot, as [`Relay::kick`] does.
    ///
    /// # Errors
    /// See [`KickError`].
    pub fn kick(&self, id: MatchId, slot: Slot) -> Result<(), KickError> {
        self.relay().kick(id, slot)
    }

    /// Ends a match, as [`Relay::end_match`] does.
    ///
    /// # Errors
    /// See [`EndMatchError`].
    pub fn end_match(&self, id: MatchId) -> Result<(), EndMatchError> {
        self.relay().end_match(id)
    }

    /// Names the relay that matches move to, as [`Relay::set_standby`] does.
    pub fn set_standby(&self, standby: Option<Standby>) {
        self.relay().change_standby(standby);
        // That wakes the server's loop.
        self.advance(Stage::Serving);
    }

    /// Whether the server takes new sessions: it is neither draining nor stopped. An
    /// [overload](RelayStats::is_overloaded) passes, and does not count.
    #[must_use]
    pub fn is_ready(&self) -> bool {
        *self.stage.borrow() == Stage::Serving
    }

    /// Has the server start no more sessions, and stop once its matches are over or have moved to its standby.
    pub fn drain(&self) {
        self.advance(Stage::Draining);
    }

    /// Has the server flush its replays and stop. Players are told nothing, so they keep trying to
    /// reconnect. A new server with the same key and address can then continue their matches.
    pub fn stop(&self) {
        self.advance(Stage::Stopping);
    }

    /// Waits until the server has stopped, for whatever reason.
    pub async fn stopped(&self) {
        // This handle is a sender, so the channel cannot close.
        let _ = self.stage.subscribe().wait_for(|&stage| stage == Stage::Stopped).await;
    }

    pub(super) fn advance(&self, to: Stage) {
        self.stage.send_modify(|stage| *stage = to.max(*stage));
    }

    /// A poisoned lock is ignored, since after a panic the relay sends nothing more.
    pub(super) fn relay(&self) -> MutexGuard<'_, Relay> {
        self.relay.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A server on a thread of its own, from [`Server::spawn`](super::Server::spawn). Dropping it
/// stops the server, and waits for that.
#[derive(Debug)]
#[must_use = "dropping this stops the server"]
pub struct ServerThread {
    pub(super) handle: Handle,
    pub(super) local_addr: std::net::SocketAddr,
    pub(super) web_addr: Option<std::net::SocketAddr>,
    pub(super) thread: Option<JoinHandle<Result<(), ServerError>>>,
}

impl ServerThread {
    /// The address that the server listens on.
    #[must_use]
    pub fn local_addr(&self) -> std::net::SocketAddr {
        self.local_addr
    }

    /// The address that it serves browsers on, if it does.
    #[must_use]
    pub fn web_addr(&self) -> Option<std::net::SocketAddr> {
        self.web_addr
    }

    /// A way to watch, drain and stop the server, from this thread or another.
    #[must_use]
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Waits until the server has been drained or stopped.
    ///
    /// # Errors
    /// As [`Server::run`](super::Server::run).
    ///
    /// # Panics
    /// If the server's thread has panicked.
    pub fn join(mut self) -> Result<(), ServerError> {
        self.thread.take().map_or(Ok(()), |thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

impl Drop for ServerThread {
    fn drop(&mut self) {
        self.handle.stop();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
