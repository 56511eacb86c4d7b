//! The game and the script of the recorded matches. The fixtures depend on both, so neither may change.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lockstep_client::{
    ByClone, Checksum, Client, Entry, Frame, Game, MatchInfo, Options, Status, Step, Transport,
};
use lockstep_core::Time;
use serde::{Deserialize, Serialize};

pub(super) const KEY: &str = "pinned";
/// Two players, the second one's new process, and a spectator. Each has one connection.
pub(super) const PARTS: usize = 4;
pub(super) const HEALER: usize = 1;
pub(super) const END_MS: u64 = 13_000;

pub(super) fn at_ms(ms: u64) -> Time {
    Time::ZERO + Duration::from_millis(ms)
}

/// Everything that the players do leaves its mark. The seed does not: a later relay draws another.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Ledger {
    mix: u64,
    settings: Vec<u8>,
    /// It does not compress, so a snapshot takes several chunks.
    trail: Vec<u64>,
}

impl Game for Ledger {
    type Input = u16;
    type Command = String;
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        self.settings.clone_from(&info.settings);
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        let mut stir = |value: u64| {
            self.mix = (self.mix ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23)
        };
        for (slot, &input) in step.slots().zip(step.inputs()) {
            stir(u64::from(input) << 1 | u64::from(step.status(slot) == Status::Gone));
        }
        for (slot, command) in step.commands() {
            command.bytes().for_each(|byte| stir(u64::from(byte) << 8 | slot.index() as u64));
        }
        self.trail.extend([self.mix, !self.mix.swap_bytes()]);
    }
}

#[derive(Default)]
struct Wires {
    now: Duration,
    inbox: VecDeque<Vec<u8>>,
    outbox: Vec<Vec<u8>>,
}

struct Port(Arc<Mutex<Wires>>, u8);

impl Transport for Port {
    fn now(&self) -> Duration {
        self.0.lock().unwrap().now
    }

    fn send(&mut self, datagram: &[u8]) {
        self.0.lock().unwrap().outbox.push(datagram.into());
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let datagram = self.0.lock().unwrap().inbox.pop_front()?;
        buffer[..datagram.len()].copy_from_slice(&datagram);
        Some(datagram.len())
    }

    fn entropy(&mut self) -> std::io::Result<[u8; 32]> {
        Ok([self.1; 32])
    }
}

/// One of today's clients, with its game.
pub(super) struct Actor {
    client: Option<Client<Ledger>>,
    game: Ledger,
    wires: Arc<Mutex<Wires>>,
    pub(super) checksums: BTreeMap<Frame, Checksum>,
}

impl Actor {
    pub(super) fn new(entry: Entry<'_>, seed: u8) -> Self {
        // A recorded relay publishes the recorded input, whatever today's player holds.
        let options = Options::default()
            .game_version("ledger-1")
            .settings("canyon")
            .server_authoritative_local_input(true);
        let wires = Arc::default();
        let client =
            Client::with_transport(Port(Arc::clone(&wires), seed), entry, options).unwrap();
        Self { client: Some(client), game: Ledger::default(), wires, checksums: BTreeMap::new() }
    }

    pub(super) fn deliver(&mut self, datagram: &[u8]) {
        self.wires.lock().unwrap().inbox.push_back(datagram.into());
    }

    /// Runs the frames that are due, and returns the datagrams to send.
    pub(super) fn act(&mut self, now: Time, input: u16) -> Vec<Vec<u8>> {
        self.wires.lock().unwrap().now = now.since(Time::ZERO);
        if let Some(client) = &mut self.client {
            client.run_frames(&mut self.game, input).unwrap();
            self.checksums
                .extend(client.monitor().last_checkpoint.map(|it| (it.frame, it.checksum)));
        }
        std::mem::take(&mut self.wires.lock().unwrap().outbox)
    }
}

pub(super) struct Cast {
    actors: Vec<Actor>,
    is_playing: bool,
}

impl Cast {
    pub(super) fn playing() -> Self {
        Self { actors: Vec::new(), is_playing: true }
    }

    /// It comes and goes by the script, but holds nothing and sends no command.
    pub(super) fn idle() -> Self {
        Self { actors: Vec::new(), is_playing: false }
    }

    pub(super) fn deliver(&mut self, part: usize, datagram: &[u8]) {
        self.actors[part].deliver(datagram);
    }

    pub(super) fn checksums(&self, part: usize) -> &BTreeMap<Frame, Checksum> {
        &self.actors[part].checksums
    }

    /// Does what the script has for this moment, and returns each part's datagrams.
    pub(super) fn act(&mut self, now: Time) -> Vec<(usize, Vec<u8>)> {
        let ms = now.since(Time::ZERO).as_millis() as usize;
        match ms {
            0 | 100 => self.enter(Entry::Join(KEY)),
            3300 => self.client(HEALER).resync(),
            5400 => {
                let old = self.actors[HEALER].client.take().unwrap();
                self.enter(Entry::Resume(old.token().unwrap()));
                old.disconnect();
            }
            7400 => self.enter(Entry::Spectate(KEY)),
            9600 => self.client(2).leave(),
            12_000 => self.client(3).leave(),
            12_200 => self.client(0).leave(),
            1000 | 2000 | 8000 if self.is_playing => {
                self.client(0).send_command(&format!("build at {ms}")).unwrap();
                self.client(0).send_command(&"long ".repeat(30)).unwrap();
            }
            2500 if self.is_playing => self.client(1).send_command(&"before".into()).unwrap(),
            8500 if self.is_playing => self.client(2).send_command(&"after".into()).unwrap(),
            _ => {}
        }
        let mut datagrams = Vec::new();
        for (part, actor) in self.actors.iter_mut().enumerate() {
            let input = if self.is_playing { (ms / (170 + 90 * part) % 5 * 99) as u16 } else { 0 };
            datagrams.extend(actor.act(now, input).into_iter().map(|datagram| (part, datagram)));
        }
        datagrams
    }

    fn enter(&mut self, entry: Entry<'_>) {
        self.actors.push(Actor::new(entry, 0x40 | self.actors.len() as u8));
    }

    fn client(&mut self, part: usize) -> &mut Client<Ledger> {
        self.actors[part].client.as_mut().unwrap()
    }
}
