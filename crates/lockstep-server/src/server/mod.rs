//! Runs a [`Relay`] on a UDP socket and the system's clock.

mod driver;
mod error;
pub mod files;
mod gateway;
mod handle;
mod key_file;
mod load;
mod observers;
mod outcomes;
mod party;
mod referees;
mod replays;
#[cfg(feature = "results")]
mod results;
mod setups;
mod socket;
mod sources;
#[cfg(feature = "web")]
mod web;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

pub use error::ServerError;
use gateway::Gateway;
use handle::Stage;
pub use handle::{Handle, ServerThread};
pub use key_file::{load_or_create_key, random_key};
use lockstep_link::SecretKey;
use lockstep_proto::Game;
use observers::Observers;
use outcomes::Outcomes;
pub use party::Party;
use referees::Referees;
use replays::Replays;
#[cfg(feature = "results")]
pub use results::{InvalidResultSecret, ResultMonitor, ResultOptions, ResultSecret, ResultStats};
use socket::Socket;
use sources::Sources;
#[cfg(feature = "web")]
pub use web::WebOptions;

use crate::{Config, Limits, MatchEnd, MatchResult, MatchSetup, Relay};

/// A relay on a UDP socket. Await [`Server::run`] on a tokio runtime, or call [`Server::spawn`].
#[derive(Debug)]
pub struct Server {
    socket: std::net::UdpSocket,
    local_addr: SocketAddr,
    origin: Instant,
    limits: Limits,
    sources: Sources,
    /// The address that browsers are served on, and the way to them.
    web: Option<(SocketAddr, Gateway)>,
    observers: Observers,
    owner: Owner,
}

/// Marks the server as stopped however it ends: by returning, by a panic, or by being dropped.
#[derive(Debug)]
struct Owner(Handle);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.advance(Stage::Stopped);
    }
}

impl Server {
    /// Opens the socket. Port 0 picks a free one, and `[::]` takes both IPv6 and IPv4. On a
    /// wildcard address, each client is answered from the address that it has called.
    ///
    /// # Errors
    /// If the config is not valid, or the address cannot be used.
    pub fn bind(address: SocketAddr, config: Config, key: &SecretKey) -> Result<Self, ServerError> {
        let (origin, limits) = (Instant::now(), config.limits.clone());
        let sources = Sources::new(config.limits.max_connections as usize);
        let mut relay = Relay::new(config, key, SystemTime::now(), key_file::random_bytes()?)?;
        relay.note_socket(address);
        let socket = socket::bind(address).map_err(|cause| ServerError::Bind { address, cause })?;
        Ok(Self {
            local_addr: socket.local_addr()?,
            socket,
            origin,
            limits,
            sources,
            web: None,
            observers: Observers::default(),
            owner: Owner(Handle::new(relay)),
        })
    }

    /// Also serves browsers, on threads of their own: WebTransport on this UDP port, and WebSockets on
    /// this TCP port. Port 0 picks one that is free for both.
    ///
    /// # Errors
    /// If an option is not valid, or the certificate or the address cannot be used.
    #[cfg(feature = "web")]
    pub fn serve_web(
        mut self,
        address: SocketAddr,
        options: WebOptions,
    ) -> Result<Self, ServerError> {
        let counts = Arc::clone(&self.owner.0.web_counts);
        let is_secure = options.has_certificate();
        let (address, gateway) = web::start(address, options, &self.limits, counts)?;
        self.owner.0.relay().note_web_port(address.port(), is_secure);
        self.web = Some((address, gateway));
        Ok(self)
    }

    /// Records every match in `dir`, as `<match id>.replay`. After a restart, a match's file is
    /// continued. A slow or failing disk never stalls a match: up to 64 MiB wait for it in memory,
    /// and past that replays are cut short.
    ///
    /// # Errors
    /// If the directory cannot be created, or takes no files.
    pub fn record_replays(mut self, dir: impl AsRef<Path>) -> Result<Self, ServerError> {
        let dir = dir.as_ref();
        let replays = Replays::start(dir, Arc::clone(&self.owner.0.replays_failed))
            .map_err(|cause| ServerError::ReplayDir { path: dir.into(), cause })?;
        self.observers.replays = Some(replays);
        self.owner.0.relay().enable_events();
        Ok(self)
    }

    /// Gives every match a [`Referee`](crate::Referee) on a thread of its own, where both functions
    /// are called. `new_game` may decline a match with `None`, which then goes on unrefereed.
    /// `on_result` is called once for every other match. If its game panics or falls about a minute
    /// behind, the match goes on without a referee, and the result says so.
    #[must_use]
    pub fn referee<G: Game + 'static>(
        mut self,
        new_game: impl Fn(&MatchSetup) -> Option<G> + Send + Sync + 'static,
        on_result: impl Fn(MatchResult<G>) + Send + Sync + 'static,
    ) -> Self {
        // Twice the sessions, since a referee may still be finishing when a new session has
        // replaced its own.
        let max_threads = (self.limits.max_sessions as usize).saturating_mul(2);
        self.observers.referees = Some(Referees::new(max_threads, new_game, on_result));
        self.owner.0.relay().enable_events();
        self
    }

    /// Calls `on_end` once for every match that ends, with the outcome that its players have reported,
    /// if they have. No game is run for that. The calls come one after another, on a thread of their own.
    ///
    /// # Errors
    /// If the system gives no thread.
    pub fn report_outcomes(
        mut self,
        on_end: impl FnMut(MatchEnd) + Send + 'static,
    ) -> Result<Self, ServerError> {
        self.observers.outcomes = Some(Outcomes::start(on_end)?);
        self.owner.0.relay().enable_events();
        Ok(self)
    }

    /// Posts every match's result to a backend, as JSON that is signed as a Standard Webhook. Each is
    /// posted again and again until the endpoint answers 2xx, so it may arrive twice. A slow or dead
    /// endpoint never stalls a match: up to 100,000 results or 64 MiB wait for it, and past that the
    /// oldest is dropped. With a [referee](Server::referee), the outcome is the referee's.
    ///
    /// # Errors
    /// If the URL cannot be used, or the directory cannot be created or takes no files.
    #[cfg(feature = "results")]
    pub fn post_results(mut self, options: ResultOptions) -> Result<Self, ServerError> {
        self.observers.results = Some(results::Results::start(options)?);
        self.owner.0.relay().enable_events();
        Ok(self)
    }

    /// A way to watch the results, if the server posts them.
    #[cfg(feature = "results")]
    #[doc(hidden)]
    #[must_use]
    pub fn result_monitor(&self) -> Option<ResultMonitor> {
        self.observers.results.as_ref().map(results::Results::monitor)
    }

    /// The address that the server listens on.
    #[must_use]
    pub fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    /// The address that it serves browsers on, if it does.
    #[must_use]
    pub fn web_addr(&self) -> Option<SocketAddr> {
        self.web.as_ref().map(|&(address, _)| address)
    }

    /// A way to watch, drain and stop the server once it runs.
    #[must_use]
    pub fn handle(&self) -> Handle {
        self.owner.0.clone()
    }

    /// Runs the server on a thread of its own. The caller needs no runtime.
    ///
    /// # Errors
    /// If the system gives no thread.
    pub fn spawn(self) -> Result<ServerThread, ServerError> {
        let (handle, local_addr, web_addr) = (self.handle(), self.local_addr, self.web_addr());
        let thread = std::thread::Builder::new().name("lockstep-relay".into()).spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.run())
        })?;
        Ok(ServerThread { handle, local_addr, web_addr, thread: Some(thread) })
    }

    /// Serves until a [`Handle`] has drained or stopped the server. Then it waits up to 10 s for
    /// replays to be written and results to be handed over.
    ///
    /// # Errors
    /// If the runtime cannot watch the socket. Nothing that arrives on it is an error.
    ///
    /// # Panics
    /// Outside a tokio runtime that has I/O and time enabled.
    pub async fn run(self) -> Result<(), ServerError> {
        let Self { socket, sources, web, origin, ref owner, mut observers, .. } = self;
        let (socket, gateway) = (Socket::new(socket)?, web.map(|(_, gateway)| gateway));
        let outcome =
            driver::drive(&owner.0, socket, sources, gateway, origin, &mut observers).await;
        observers.finish(&owner.0).await;
        Ok(outcome?)
    }
}
