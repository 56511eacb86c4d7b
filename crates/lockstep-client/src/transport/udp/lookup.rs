//! Turns the relay's name into addresses: at first while the game waits, and later on a thread.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io, thread};

/// The most addresses of one name that are tried. Each may need a socket.
const MAX_ADDRESSES: usize = 64;
/// How long the relay must be silent before its name is looked up again, and between two lookups.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(2);

/// At least one address, in the order to try them. The families take turns, since a network often
/// lacks one altogether. IPv4 goes first, because a relay's default address is IPv4.
pub(super) fn addresses_of(name: impl ToSocketAddrs) -> io::Result<Vec<SocketAddr>> {
    let mut found = Vec::<(usize, SocketAddr)>::new();
    for address in name.to_socket_addrs()? {
        if found.iter().all(|&(_, it)| it != address) {
            let turn = found.iter().filter(|(_, it)| it.is_ipv6() == address.is_ipv6()).count();
            found.push((turn, address));
        }
    }
    if found.is_empty() {
        return Err(io::Error::new(io::ErrorKind::NotFound, "the name has no address"));
    }
    found.sort_by_key(|&(turn, address)| (turn, address.is_ipv6()));
    Ok(found.into_iter().map(|(_, address)| address).take(MAX_ADDRESSES).collect())
}

/// Looks a name up again. At most one thread does so at a time, and nothing ever waits for it.
pub(super) struct Lookup {
    /// The thread shares this while it runs.
    name: Arc<Mutex<Name>>,
    last_started: Duration,
}

struct Name {
    resolve: Box<dyn Fn() -> Option<Vec<SocketAddr>> + Send>,
    found: Option<Vec<SocketAddr>>,
}

impl Lookup {
    pub(super) fn new(name: impl ToSocketAddrs + Send + 'static) -> Self {
        let name = Name { resolve: Box::new(move || addresses_of(&name).ok()), found: None };
        Self { name: Arc::new(Mutex::new(name)), last_started: Duration::ZERO }
    }

    /// Starts a lookup if one is due, and returns the addresses that one has found.
    pub(super) fn poll(
        &mut self,
        now: Duration,
        silent_since: Duration,
    ) -> Option<Vec<SocketAddr>> {
        let found = Arc::get_mut(&mut self.name)?.get_mut().ok()?.found.take();
        if now >= silent_since.max(self.last_started) + LOOKUP_INTERVAL {
            self.last_started = now;
            let name = Arc::clone(&self.name);
            // If the system has no thread to give, the next lookup asks again.
            let _ = thread::Builder::new().name("lockstep-lookup".into()).spawn(move || {
                if let Ok(mut name) = name.lock() {
                    name.found = (name.resolve)();
                }
            });
        }
        found
    }

    #[cfg(test)]
    pub(super) fn is_running(&self) -> bool {
        Arc::strong_count(&self.name) > 1
    }
}

impl fmt::Debug for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lookup").field("last_started", &self.last_started).finish_non_exhaustive()
    }
}
