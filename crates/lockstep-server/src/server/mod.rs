//! Runs a [`Relay`] on a UDP socket and the system's clock.

mod error;
mod handle;
mod key_file;
mod socket;

use std::net::SocketAddr;
use std::time::{Duration, Instant, SystemTime};

pub use error::ServerError;
use handle::Stage;
pub use handle::{Handle, ServerThread};
pub use key_file::{load_or_create_key, random_key};
use lockstep_core::Time;
use lockstep_link::ServerKey;
use socket::Socket;

use crate::{Config, Relay};

/// The longest sleep, which keeps an idle relay's deadline within what a timer can hold.
const MAX_SLEEP: Duration = Duration::from_secs(1);
/// How long a drained server stays for its last words to reach the clients.
const LINGER: Duration = Duration::from_secs(1);

/// A relay on a UDP socket. Await [`Server::run`] on a tokio runtime, or call [`Server::spawn`].
#[derive(Debug)]
pub struct Server {
    socket: std::net::UdpSocket,
    local_addr: SocketAddr,
    origin: Instant,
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
    /// Opens the socket. Port 0 picks a free one, and `[::]` takes both IPv6 and IPv4.
    ///
    /// # Errors
    /// If the config is not valid, or the address cannot be used.
    pub fn bind(address: SocketAddr, config: Config, key: &ServerKey) -> Result<Self, ServerError> {
        let origin = Instant::now();
        let relay = Relay::new(config, key, SystemTime::now(), key_file::random_bytes()?)?;
        let socket = socket::bind(address).map_err(|cause| ServerError::Bind { address, cause })?;
        Ok(Self {
            local_addr: socket.local_addr()?,
            socket,
            origin,
            owner: Owner(Handle::new(relay)),
        })
    }

    /// The address that the server listens on.
    #[must_use]
    pub fn local_addr(&self) -> SocketAddr {
        self.local_addr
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
        let (handle, local_addr) = (self.handle(), self.local_addr);
        let thread = std::thread::Builder::new().name("lockstep-relay".into()).spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.run())
        })?;
        Ok(ServerThread { handle, local_addr, thread: Some(thread) })
    }

    /// Serves until a [`Handle`] has drained or stopped the server.
    ///
    /// # Errors
    /// If the runtime cannot watch the socket. Nothing that arrives on it is an error.
    pub async fn run(self) -> Result<(), ServerError> {
        let Self { socket, origin, owner: Owner(ref handle), .. } = self;
        let now = || Time::ZERO + origin.elapsed();
        let mut socket = Socket::new(socket)?;
        let mut stages = handle.stage.subscribe();
        let mut drain = None;
        loop {
            let stage = *stages.borrow_and_update();
            if stage >= Stage::Stopping {
                return Ok(());
            }
            let deadline = {
                let mut relay = handle.relay();
                if stage == Stage::Draining && drain.is_none() {
                    drain = Some(Drain::begin(&mut relay, now()));
                }
                // What has arrived comes first, so that no input in the socket is judged late.
                socket.receive(|from, datagram| relay.handle_datagram(now(), from, datagram));
                let turn = now();
                socket.send(|datagram| relay.poll_transmit(turn, datagram));
                if drain.as_mut().is_some_and(|drain| drain.is_over(&relay, turn)) {
                    return Ok(());
                }
                relay.deadline().min(turn + MAX_SLEEP)
            };
            // A socket that is always readable must not starve the runtime's other tasks.
            tokio::task::coop::consume_budget().await;
            tokio::select! {
                readable = socket.readable() => readable?,
                () = tokio::time::sleep_until((origin + deadline.since(Time::ZERO)).into()) => {}
                _ = stages.changed() => {}
            }
        }
    }
}

/// A drain in progress.
#[derive(Debug)]
struct Drain {
    linger_until: Option<Time>,
}

impl Drain {
    fn begin(relay: &mut Relay, now: Time) -> Self {
        relay.drain(now);
        Self { linger_until: None }
    }

    fn is_over(&mut self, relay: &Relay, now: Time) -> bool {
        relay.sessions().next().is_none()
            && (relay.stats().connections == 0
                || now >= *self.linger_until.get_or_insert(now + LINGER))
    }
}
