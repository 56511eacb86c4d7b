//! A simulated client's socket and clock.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lockstep_client::Transport;

use crate::conditions::Schedule;

#[derive(Debug)]
pub(crate) struct Wires {
    /// The client's own clock.
    pub(crate) local_time: Duration,
    pub(crate) sim_time: Duration,
    pub(crate) inbox: Schedule<Vec<u8>>,
    pub(crate) outbox: Vec<Vec<u8>>,
}

/// Shared between a client, as its transport, and the simulation.
#[derive(Debug, Clone)]
pub(crate) struct Port {
    wires: Arc<Mutex<Wires>>,
    entropy: [u8; 32],
}

impl Port {
    pub(crate) fn new(entropy: [u8; 32]) -> Self {
        let wires = Wires {
            local_time: Duration::ZERO,
            sim_time: Duration::ZERO,
            inbox: Schedule::new(),
            outbox: Vec::new(),
        };
        Self { wires: Arc::new(Mutex::new(wires)), entropy }
    }

    pub(crate) fn wires(&self) -> MutexGuard<'_, Wires> {
        self.wires.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Transport for Port {
    fn now(&self) -> Duration {
        self.wires().local_time
    }

    fn send(&mut self, datagram: &[u8]) {
        self.wires().outbox.push(datagram.into());
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let mut wires = self.wires();
        let now = wires.sim_time;
        wires.inbox.pop_due(now).map(|datagram| copy_into(buffer, &datagram))
    }

    fn entropy(&mut self) -> io::Result<[u8; 32]> {
        Ok(self.entropy)
    }
}

/// Copies what fits, as a socket does.
pub(crate) fn copy_into(buffer: &mut [u8], datagram: &[u8]) -> usize {
    let len = datagram.len().min(buffer.len());
    buffer[..len].copy_from_slice(&datagram[..len]);
    len
}
