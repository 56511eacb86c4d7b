//! A relay and real clients on virtual time, over a perfect network.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lockstep_client::{Client, Entry, Options, Transport};
use lockstep_server::{Config, MatchResult, Referee, Relay, SecretKey, Time};

use crate::player::{Player, Sum};

const STEP: Duration = Duration::from_millis(4);

/// When the relay starts, by its own calendar.
pub(crate) fn origin() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_900_000_000)
}

#[derive(Default)]
struct Network {
    now: Duration,
    to_relay: Vec<(u16, Vec<u8>)>,
    to_clients: Vec<VecDeque<Vec<u8>>>,
}

struct Port(u16, Arc<Mutex<Network>>);

impl Transport for Port {
    fn now(&self) -> Duration {
        self.1.lock().unwrap().now
    }

    fn send(&mut self, datagram: &[u8]) {
        self.1.lock().unwrap().to_relay.push((self.0, datagram.into()));
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let datagram = self.1.lock().unwrap().to_clients[usize::from(self.0)].pop_front()?;
        buffer[..datagram.len()].copy_from_slice(&datagram);
        Some(datagram.len())
    }

    fn entropy(&mut self) -> std::io::Result<[u8; 32]> {
        Ok([self.0 as u8; 32])
    }
}

pub(crate) struct Bench {
    pub(crate) relay: Relay,
    pub(crate) players: Vec<Player>,
    pub(crate) results: Vec<MatchResult<Sum>>,
    referee: Option<Referee<Sum>>,
    network: Arc<Mutex<Network>>,
}

impl Bench {
    pub(crate) fn new(config: Config) -> Self {
        let relay =
            Relay::new(config, &SecretKey::from_secret([1; 32]), origin(), [2; 32]).unwrap();
        Self {
            relay,
            players: Vec::new(),
            results: Vec::new(),
            referee: None,
            network: Arc::default(),
        }
    }

    pub(crate) fn refereed(config: Config, referee: Referee<Sum>) -> Self {
        let mut bench = Self::new(config);
        bench.relay.enable_events();
        Self { referee: Some(referee), ..bench }
    }

    /// Replaces the relay by one with the same key, and gives it a referee.
    pub(crate) fn restart(&mut self, config: Config, referee: Referee<Sum>) {
        self.relay =
            Relay::new(config, &SecretKey::from_secret([1; 32]), origin(), [3; 32]).unwrap();
        self.relay.enable_events();
        self.referee = Some(referee);
    }

    /// Adds a client, and runs until the relay has answered it.
    pub(crate) fn enter(&mut self, entry: Entry<'_>, options: Options) -> &mut Player {
        let (index, mut network) = (self.players.len(), self.network.lock().unwrap());
        let port = Port(network.to_clients.len() as u16, Arc::clone(&self.network));
        network.to_clients.push(VecDeque::new());
        drop(network);
        self.players.push(Player::new(Client::with_transport(port, entry, options)));
        self.run_until(|bench| bench.players[index].is_answered());
        &mut self.players[index]
    }

    pub(crate) fn run_for(&mut self, duration: Duration) {
        (0..duration.as_millis() / STEP.as_millis()).for_each(|_| self.step());
    }

    #[track_caller]
    pub(crate) fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        let happened = (0..10_000).any(|_| {
            self.step();
            is_done(self)
        });
        assert!(happened, "it never happened");
    }

    fn step(&mut self) {
        self.players.iter_mut().for_each(Player::step);
        let mut network = self.network.lock().unwrap();
        network.now += STEP;
        let (now, mut out) = (Time::ZERO + network.now, Vec::new());
        for (port, datagram) in network.to_relay.drain(..) {
            self.relay.handle_datagram(now, SocketAddr::from(([127, 0, 0, 1], port)), &datagram);
        }
        while let Some(to) = self.relay.poll_transmit(now, &mut out) {
            network.to_clients[usize::from(to.port())].push_back(out.clone());
        }
        while let (Some(event), Some(referee)) = (self.relay.next_event(), &mut self.referee) {
            assert!(!format!("{event:?}").contains("arena"), "{event:?} shows the session key");
            self.results.extend(referee.handle(&event, |ruling| ruling.apply(&mut self.relay)));
        }
    }
}
