//! Runs one library's peers on virtual time. A seed fixes the inputs, the tick phases and the losses.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::iter::Sum;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use lockstep_server::{Config, Rate, Relay, SecretKey, Time};

use crate::game::{Kind, Script};
use crate::machine::thread_cpu;
use crate::meter::Meter;
use crate::peers::{Library, Peer, Work};
use crate::port::{Address, Port, Queue, RELAY, address_of, socket_address};
use crate::tape::Tape;

const IP_AND_UDP_HEADER_BYTES: u64 = 28;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy)]
pub struct Setup {
    pub game: Kind,
    /// For GGRS and Fortress. lockstep has no such option.
    pub saves_sparsely: bool,
    pub players: usize,
    pub sessions: usize,
    /// All of them watch the first session.
    pub spectators: usize,
    pub rate_hz: u32,
    pub delay_frames: u8,
    /// The round trip between two players.
    pub round_trip: Duration,
    /// Each player's half of the way is longer or shorter by up to this share.
    pub unevenness: f64,
    /// The share of datagrams lost between two players, whether or not a relay is between them.
    pub loss: f64,
    /// How much longer the way through the relay is than the direct one.
    pub detour: f64,
    /// The loss on lockstep's direct paths. None turns them off.
    pub direct_loss: Option<f64>,
    /// Played before measuring, so that the match has started and buffers have reached their size.
    pub warm_up_seconds: u32,
    pub seed: u64,
    /// Whether the calls to the relay are recorded.
    pub is_taped: bool,
}

impl Setup {
    pub fn new(players: usize) -> Self {
        Self {
            game: Kind::Free,
            saves_sparsely: false,
            players,
            sessions: 1,
            spectators: 0,
            rate_hz: 60,
            delay_frames: 2,
            round_trip: Duration::from_millis(100),
            unevenness: 0.0,
            loss: 0.0,
            detour: 1.0,
            direct_loss: None,
            warm_up_seconds: 10,
            seed: 0,
            is_taped: false,
        }
    }

    pub fn config(&self) -> Config {
        let mut config = Config::default();
        config.session.players_per_session = self.players as u8;
        config.session.sim_rate_hz = Some(Rate::new(self.rate_hz));
        config.session.input_delay_frames = self.delay_frames;
        // Over real sockets, every client has the same address.
        config.limits.max_connections_per_address = config.limits.max_connections;
        config.limits.max_handshakes_per_second = config.limits.max_connections;
        config
    }

    /// A relay that does the same whenever it gets the same calls.
    pub fn relay(&self) -> Result<Relay> {
        let key = SecretKey::from_secret([1; 32]);
        Ok(Relay::new(self.config(), &key, SystemTime::UNIX_EPOCH, [2; 32])?)
    }
}

/// What clients have done in a stretch of time. Bytes include IP and UDP headers.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    pub ticks: u64,
    /// Ticks on which no new frame ran, even if a later tick made up for it.
    pub stalls: u64,
    /// Ticks that have ended behind the clock. A game that always waits for input is late, and yet never stalls.
    pub late: u64,
    pub frames: u64,
    pub time: Duration,
    pub allocations: u64,
    pub work: Work,
    pub datagrams_sent: u64,
    pub datagrams_received: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub relay_time: Duration,
}

impl Counts {
    pub fn per_frame(&self, count: u64) -> f64 {
        count as f64 / self.frames as f64
    }

    pub fn client_ns(&self) -> f64 {
        self.per_frame(self.time.as_nanos() as u64)
    }

    pub fn relay_ns(&self) -> f64 {
        self.per_frame(self.relay_time.as_nanos() as u64)
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |a, b| Self {
            ticks: a.ticks + b.ticks,
            stalls: a.stalls + b.stalls,
            late: a.late + b.late,
            frames: a.frames + b.frames,
            time: a.time + b.time,
            allocations: a.allocations + b.allocations,
            work: Work {
                saves: a.work.saves + b.work.saves,
                loads: a.work.loads + b.work.loads,
                resimulated_frames: a.work.resimulated_frames + b.work.resimulated_frames,
            },
            datagrams_sent: a.datagrams_sent + b.datagrams_sent,
            datagrams_received: a.datagrams_received + b.datagrams_received,
            bytes_sent: a.bytes_sent + b.bytes_sent,
            bytes_received: a.bytes_received + b.bytes_received,
            relay_time: a.relay_time + b.relay_time,
        })
    }
}

struct Node {
    peer: Box<dyn Peer>,
    port: Port,
    script: Script,
    /// The delay on this player's half of the path to any other player.
    leg: Duration,
    frame: u64,
    is_connected: bool,
    counts: Counts,
    counted_work: Work,
}

/// The order matters: of two events at the same time, an arrival comes before a tick.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Arrival { from: Address, to: Address, datagram: Vec<u8> },
    Tick(Address),
}

pub struct World {
    library: Library,
    setup: Setup,
    now: Duration,
    events: BinaryHeap<Reverse<(Duration, Event)>>,
    nodes: Vec<Node>,
    is_playing: bool,
    rng: fastrand::Rng,
    /// One generator for each sender and receiver. GGRS sends to its peers in no fixed order, so
    /// with a shared one a seed would not repeat.
    losses: HashMap<(Address, Address), fastrand::Rng>,
    /// Idle, unless the library is lockstep.
    pub relay: Relay,
    pub tape: Tape,
    pub relay_meter: Meter,
    relay_output: Option<Queue>,
    datagram: Vec<u8>,
}

impl World {
    /// A world whose matches are under way.
    pub fn new(library: Library, setup: Setup) -> Result<Self> {
        let mut world = Self {
            library,
            setup,
            now: Duration::ZERO,
            events: BinaryHeap::new(),
            nodes: Vec::new(),
            is_playing: false,
            rng: fastrand::Rng::with_seed(setup.seed),
            losses: HashMap::new(),
            relay: setup.relay()?,
            tape: Tape::default(),
            relay_meter: Meter::default(),
            relay_output: None,
            datagram: Vec::new(),
        };
        world.connect(setup.players * setup.sessions)?;
        world.is_playing = true;
        world.connect(setup.spectators)?;
        world.run(setup.warm_up_seconds)?;
        Ok(world)
    }

    /// Plays on, and returns what each client has done meanwhile.
    pub fn run_each(&mut self, seconds: u32) -> Result<Vec<Counts>> {
        self.run_for(Duration::from_secs(seconds.into()))?;
        let take = |node: &mut Node| {
            let now = node.peer.work();
            let before = std::mem::replace(&mut node.counted_work, now);
            let work = Work {
                saves: now.saves - before.saves,
                loads: now.loads - before.loads,
                resimulated_frames: now.resimulated_frames - before.resimulated_frames,
            };
            Counts { work, ..std::mem::take(&mut node.counts) }
        };
        Ok(self.nodes.iter_mut().map(take).collect())
    }

    /// Plays on, and returns what all the clients and the relay have done meanwhile.
    pub fn run(&mut self, seconds: u32) -> Result<Counts> {
        let clients = self.run_each(seconds)?.into_iter().sum();
        Ok(Counts { relay_time: std::mem::take(&mut self.relay_meter.time), ..clients })
    }

    /// Plays on, and returns each second apart. Their median time leaves out interruptions.
    pub fn run_seconds(&mut self, seconds: u32) -> Result<Vec<Counts>> {
        (0..seconds).map(|_| self.run(1)).collect()
    }

    pub fn now(&self) -> Time {
        Time::ZERO + self.now
    }

    fn period(&self) -> Duration {
        Duration::from_secs(1) / self.setup.rate_hz
    }

    fn connect(&mut self, clients: usize) -> Result<()> {
        instant::set(self.now);
        for address in self.nodes.len()..self.nodes.len() + clients {
            let port = Port::default();
            let stretch = 1.0 + self.setup.unevenness * (2.0 * self.rng.f64() - 1.0);
            self.nodes.push(Node {
                peer: self.library.peer(&self.setup, address, port.clone())?,
                port,
                script: Script::new(self.rng.u64(..)),
                leg: (self.setup.round_trip / 4).mul_f64(stretch),
                frame: 0,
                is_connected: self.is_playing,
                counts: Counts::default(),
                counted_work: Work::default(),
            });
            let phase = self.period().mul_f64(self.rng.f64());
            self.events.push(Reverse((self.now + phase, Event::Tick(address))));
        }
        while !self.nodes.iter().all(|node| node.is_connected) {
            ensure!(self.now < CONNECT_TIMEOUT, "{} does not connect", self.library.name());
            self.run_for(self.period())?;
        }
        Ok(())
    }

    fn run_for(&mut self, duration: Duration) -> Result<()> {
        let end = self.now + duration;
        loop {
            let next_event = self.events.peek().map_or(end, |event| event.0.0);
            let deadline = self.relay.deadline().since(Time::ZERO).max(self.now);
            self.now = next_event.min(deadline).min(end);
            instant::set(self.now);
            if self.now == end {
                return Ok(());
            }
            match (next_event == self.now).then(|| self.events.pop()).flatten() {
                None => self.run_relay(None),
                Some(Reverse((_, Event::Tick(address)))) => self.tick(address)?,
                Some(Reverse((_, Event::Arrival { from, to: RELAY, datagram }))) => {
                    self.run_relay(Some((from, &datagram)));
                }
                Some(Reverse((_, Event::Arrival { from, to, datagram }))) => {
                    let Node { port, counts, .. } = &mut self.nodes[to];
                    port.lock().incoming.push(from, |out| out.extend_from_slice(&datagram));
                    counts.datagrams_received += 1;
                    counts.bytes_received += datagram.len() as u64 + IP_AND_UDP_HEADER_BYTES;
                }
            }
        }
    }

    fn tick(&mut self, address: Address) -> Result<()> {
        // Stalls put peers out of step, so one that is ahead ticks 10% more slowly, as in GGRS's
        // example. Without loss nobody slows down, so that all libraries tick at the same moments.
        let slows_down = self.setup.loss > 0.0 && self.nodes[address].peer.is_ahead();
        let stretch = if slows_down { 1.1 } else { 1.0 };
        self.events
            .push(Reverse((self.now + self.period().mul_f64(stretch), Event::Tick(address))));
        let node = &mut self.nodes[address];
        if self.is_playing {
            let (input, mut meter) = (node.script.at(node.frame), Meter::default());
            // A long call is often interrupted. For a short one, this clock takes too long to read.
            let cpu_before = (self.setup.game != Kind::Free).then(thread_cpu).transpose()?;
            let frames = u64::from(meter.measure(|| node.peer.tick(input))?);
            if let Some(before) = cpu_before {
                meter.time = thread_cpu()? - before;
            }
            node.frame += frames;
            node.counts.ticks += 1;
            node.counts.stalls += u64::from(frames == 0);
            node.counts.late += u64::from(node.peer.is_late());
            node.counts.frames += frames;
            node.counts.time += meter.time;
            node.counts.allocations += meter.allocations;
        } else {
            node.is_connected = node.peer.connect()?;
        }
        let port = node.port.clone();
        while let Some((to, datagram)) = port.lock().outgoing.pop() {
            let counts = &mut self.nodes[address].counts;
            counts.datagrams_sent += 1;
            counts.bytes_sent += datagram.len() as u64 + IP_AND_UDP_HEADER_BYTES;
            self.send(address, to, datagram);
        }
        Ok(())
    }

    fn run_relay(&mut self, arrival: Option<(Address, &[u8])>) {
        let now = self.now();
        let arrival = arrival.map(|(from, datagram)| (socket_address(from), datagram));
        if self.setup.is_taped {
            self.tape.record(now, arrival);
        }
        let mut output = self.relay_output.take().unwrap_or_default();
        self.relay_meter.measure(|| {
            if let Some((from, datagram)) = arrival {
                self.relay.handle_datagram(now, from, datagram);
            }
            while let Some(to) = self.relay.poll_transmit(now, &mut self.datagram) {
                output.push(address_of(to), |out| out.extend_from_slice(&self.datagram));
            }
        });
        while let Some((to, datagram)) = output.pop() {
            self.send(RELAY, to, datagram);
        }
        self.relay_output = Some(output);
    }

    fn send(&mut self, from: Address, to: Address, datagram: &[u8]) {
        let Setup { loss, detour, direct_loss, .. } = self.setup;
        let way: Duration =
            [from, to].iter().filter_map(|&end| Some(self.nodes.get(end)?.leg)).sum();
        // Through the relay, two legs share the path's delay and loss.
        let (delay, survival) = match self.library {
            Library::Lockstep if [from, to].contains(&RELAY) => {
                (way.mul_f64(detour), (1.0 - loss).sqrt())
            }
            Library::Lockstep => (way, 1.0 - direct_loss.unwrap_or(loss)),
            _ => (way, 1.0 - loss),
        };
        let seed = self.setup.seed << 32 | u64::from(from as u16) << 16 | u64::from(to as u16);
        let luck = self.losses.entry((from, to)).or_insert_with(|| fastrand::Rng::with_seed(seed));
        if luck.f64() < survival {
            let arrival = Event::Arrival { from, to, datagram: datagram.into() };
            self.events.push(Reverse((self.now + delay, arrival)));
        }
    }
}
