//! A simulated client's socket and clock.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lockstep_client::Transport;
use lockstep_proto::Work;

use crate::Site;
use crate::conditions::Schedule;
use crate::direct::Liar;

const MILLION: i64 = 1_000_000;
/// How many datagrams a socket buffers for a process that is not reading.
pub(crate) const SOCKET_DATAGRAMS: usize = 512;

/// A datagram, with its source if that is another player.
type Arrival = (Vec<u8>, Option<SocketAddr>);

#[derive(Debug)]
pub(crate) struct Wires {
    /// The client's own clock.
    pub(crate) local_time: Duration,
    /// The simulation's time at which that clock was last moved.
    pub(crate) sim_time: Duration,
    pub(crate) drift_ppm: i64,
    /// How long the game takes for a frame, and for a save or a load.
    pub(crate) frame_cost: Duration,
    pub(crate) copy_cost: Duration,
    /// What is on its way to the socket.
    pub(crate) incoming: Schedule<(Site, Arrival)>,
    /// One for each relay.
    sockets: [VecDeque<Arrival>; 2],
    /// Each with the simulation's time at which it was sent.
    pub(crate) outbox: Vec<(Duration, Site, Vec<u8>)>,
    /// The same for other players.
    pub(crate) direct_outbox: Vec<(Duration, SocketAddr, Vec<u8>)>,
    /// What the client offers for direct paths, and the socket that it has last done so from.
    pub(crate) direct_addresses: Option<Vec<SocketAddr>>,
    pub(crate) direct_site: Site,
    pub(crate) liar: Option<Liar>,
}

impl Wires {
    /// Lets the client's clock run until the simulation's time is `now`.
    pub(crate) fn run_clock(&mut self, now: Duration) {
        let elapsed = now - std::mem::replace(&mut self.sim_time, now);
        self.local_time += scale(elapsed, MILLION + self.drift_ppm, MILLION);
    }

    /// The simulation's time in which the client's clock moves by `duration`.
    pub(crate) fn real_time(&self, duration: Duration) -> Duration {
        scale(duration, MILLION, MILLION + self.drift_ppm)
    }

    /// Puts what has arrived by `now` into the socket, and returns whether all of it had room.
    pub(crate) fn fill_socket(&mut self, now: Duration) -> bool {
        let mut had_room = true;
        while let Some((site, datagram)) = self.incoming.pop_due(now) {
            let socket = &mut self.sockets[site as usize];
            had_room = socket.len() < SOCKET_DATAGRAMS;
            if had_room {
                socket.push_back(datagram);
            }
        }
        had_room
    }
}

/// Shared between a client, as its transport, and the simulation.
#[derive(Debug, Clone)]
pub(crate) struct Port {
    wires: Arc<Mutex<Wires>>,
    entropy: [u8; 32],
    pub(crate) site: Site,
    /// It can also reach the other relay.
    can_move: bool,
}

impl Port {
    pub(crate) fn new(entropy: [u8; 32], site: Site, can_move: bool) -> Self {
        let wires = Wires {
            local_time: Duration::ZERO,
            sim_time: Duration::ZERO,
            drift_ppm: 0,
            frame_cost: Duration::ZERO,
            copy_cost: Duration::ZERO,
            incoming: Schedule::new(),
            sockets: Default::default(),
            outbox: Vec::new(),
            direct_outbox: Vec::new(),
            direct_addresses: None,
            direct_site: site,
            liar: None,
        };
        Self { wires: Arc::new(Mutex::new(wires)), entropy, site, can_move }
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
        let wires = &mut *self.wires();
        wires.outbox.push((wires.sim_time, self.site, datagram.into()));
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        self.receive_with_source(buffer).map(|(len, _)| len)
    }

    fn direct_addresses(&mut self) -> Option<Vec<SocketAddr>> {
        let wires = &mut *self.wires();
        wires.direct_site = self.site;
        wires.direct_addresses.clone()
    }

    fn send_to_player(&mut self, to: SocketAddr, datagram: &[u8]) {
        let wires = &mut *self.wires();
        wires.direct_outbox.push((wires.sim_time, to, datagram.into()));
    }

    fn receive_with_source(&mut self, buffer: &mut [u8]) -> Option<(usize, Option<SocketAddr>)> {
        let (datagram, from) = self.wires().sockets[self.site as usize].pop_front()?;
        Some((copy_into(buffer, &datagram), from))
    }

    fn simulate_lie(&self, hint: &mut Vec<u8>) {
        if let Some(liar) = &mut self.wires().liar {
            liar.falsify(hint);
        }
    }

    fn entropy(&mut self) -> io::Result<[u8; 32]> {
        Ok(self.entropy)
    }

    fn relay_address(&self) -> Option<String> {
        self.can_move.then(|| self.site.address().to_string())
    }

    fn connect_to_relay(&self, address: &str) -> io::Result<Box<dyn Transport>> {
        let site = address.parse().ok().and_then(Site::at).ok_or(io::ErrorKind::NotFound)?;
        self.wires().sockets[site as usize].clear();
        Ok(Box::new(Self { site, ..self.clone() }))
    }

    fn simulate_work(&self, work: Work) {
        let mut wires = self.wires();
        let cost = if work == Work::Frame { wires.frame_cost } else { wires.copy_cost };
        let end = wires.sim_time + cost;
        wires.run_clock(end);
    }
}

/// Copies what fits, as a socket does.
pub(crate) fn copy_into(buffer: &mut [u8], datagram: &[u8]) -> usize {
    let len = datagram.len().min(buffer.len());
    buffer[..len].copy_from_slice(&datagram[..len]);
    len
}

fn scale(duration: Duration, numerator: i64, denominator: i64) -> Duration {
    if numerator == denominator {
        return duration;
    }
    Duration::from_nanos((duration.as_nanos() * numerator as u128 / denominator as u128) as u64)
}
