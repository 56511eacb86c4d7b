//! The costs that repeat exactly: bytes, datagrams, saves and allocations. `cargo xtask bench` has
//! the ones that need a clock.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use lockstep_client::{ByClone, Client, Entry, Game, Monitor, Options, Step, Transport};
use lockstep_server::{Config, Rate, Relay, SecretKey, SessionConfig, Time};
use lockstep_testkit::{Conditions, Rng, Sim, Turn};
use lockstep_tests::secs;
use serde::{Deserialize, Serialize};

const IP_AND_UDP_HEADER_BYTES: u64 = 28;
/// laminar allocates this often to frame a datagram, and once to unframe one.
const ALLOCATIONS_TO_FRAME: usize = 3;

/// A game that never allocates.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Sum(u32);

impl Game for Sum {
    type Input = [u8; 4];
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        for &input in step.inputs() {
            self.0 = self.0.wrapping_mul(31).wrapping_add(u32::from_le_bytes(input));
        }
    }
}

fn config(players: u8, change: impl FnOnce(&mut SessionConfig)) -> Config {
    let mut config = Config::default();
    config.session.players_per_session = players;
    change(&mut config.session);
    config
}

/// Changes the input about every 8 frames.
fn play(turn: &mut Turn<'_, Sum>) -> [u8; 4] {
    if turn.rng().one_in(8) { turn.rng().below(u32::MAX).to_le_bytes() } else { *turn.held() }
}

/// The most that any player adds to each of `counts` in a second, 100 ms from the others.
fn most_per_second<const N: usize>(config: Config, counts: fn(&Monitor) -> [u64; N]) -> [u64; N] {
    const SECONDS: u64 = 5;
    let (players, period) =
        (config.session.players_per_session, config.session.rules().sim_rate_hz.period());
    let mut sim = Sim::new(1, config, Sum::default, play);
    for _ in 0..players {
        let peer = sim.join(Conditions::round_trip_ms(50));
        sim[peer].set_call_interval(period);
        // Machines do not tick together.
        sim.run(period / players.into());
    }
    let mut read_after = |duration| -> Vec<_> {
        sim.run(duration);
        sim.peers().map(|peer| counts(&sim[peer].client().monitor())).collect()
    };
    let (before, after) = (read_after(secs(3)), read_after(secs(SECONDS)));
    std::array::from_fn(|index| {
        let added = before.iter().zip(&after).map(|(before, after)| after[index] - before[index]);
        added.max().unwrap().div_ceil(SECONDS)
    })
}

fn bytes_received(Monitor { network, .. }: &Monitor) -> u64 {
    network.bytes_received + network.datagrams_received * IP_AND_UDP_HEADER_BYTES
}

fn bytes_sent(Monitor { network, .. }: &Monitor) -> u64 {
    network.bytes_sent + network.datagrams_sent * IP_AND_UDP_HEADER_BYTES
}

#[test]
fn bytes_and_datagrams_grow_slowly_with_the_players() {
    for (players, max_bytes, max_datagrams) in [(2, 10_100, 61), (4, 12_800, 85), (8, 17_900, 115)]
    {
        let [bytes, datagrams] = most_per_second(config(players, |_| {}), |it| {
            [bytes_sent(it) + bytes_received(it), it.network.datagrams_received]
        });
        println!("{players} players: {bytes} B/s, {datagrams} datagrams a second");
        assert!(bytes <= max_bytes, "{bytes} B/s with {players} players");
        assert!((60..=max_datagrams).contains(&datagrams), "{datagrams} with {players} players");
    }
}

#[test]
fn a_lossy_link_gets_each_confirmation_sooner_and_so_stalls_less() {
    let mut sim = Sim::new(1, config(8, |_| {}), Sum::default, play);
    let (period, options) = (Rate::new(60).period(), Options::default().max_prediction_frames(7));
    for _ in 0..8 {
        let peer = sim.join_with(Conditions::round_trip_ms(100).loss_percent(11), options.clone());
        sim[peer].set_call_interval(period);
        sim.run(period / 8);
    }
    sim.run(secs(30));
    let stalls: u64 = sim.peers().map(|peer| sim[peer].client().monitor().stalled_frames).sum();
    assert!(stalls <= 300, "{stalls}");
}

#[test]
fn each_of_128_players_receives_at_most_20_kb_a_second() {
    let config = config(128, |session| session.sim_rate_hz = Some(Rate::new(30)));
    let [bytes, frames] = most_per_second(config, |it| [bytes_received(it), it.frame.0.into()]);
    assert!(bytes <= 20_000, "{bytes} B/s");
    assert!(frames >= 30);
}

#[test]
fn nothing_is_saved_when_the_delay_covers_the_latency() {
    let saves = |delay_frames| {
        let config = config(4, |session| session.input_delay_frames = delay_frames);
        most_per_second(config, |it| [it.engine.saves])[0]
    };
    assert_eq!(saves(6), 0);
    assert!(saves(2) >= 60);
}

/// A client's socket that never allocates, so that only the client's allocations are counted.
#[derive(Default)]
struct Wire {
    now: Duration,
    incoming: VecDeque<Vec<u8>>,
    outgoing: Vec<u8>,
    outgoing_ends: Vec<usize>,
}

#[derive(Clone, Default)]
struct Socket(Arc<Mutex<Wire>>);

impl Socket {
    fn wire(&self) -> MutexGuard<'_, Wire> {
        self.0.lock().unwrap()
    }
}

impl Transport for Socket {
    fn now(&self) -> Duration {
        self.wire().now
    }

    fn send(&mut self, datagram: &[u8]) {
        let Wire { outgoing, outgoing_ends, .. } = &mut *self.wire();
        outgoing.extend_from_slice(datagram);
        outgoing_ends.push(outgoing.len());
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let datagram = self.wire().incoming.pop_front()?;
        buffer[..datagram.len()].copy_from_slice(&datagram);
        Some(datagram.len())
    }

    fn entropy(&mut self) -> std::io::Result<[u8; 32]> {
        Ok([self.now().as_nanos() as u8; 32])
    }
}

#[test]
fn in_a_steady_frame_only_laminar_allocates() {
    let (key, config) =
        (SecretKey::from_secret([1; 32]), config(4, |it| it.input_delay_frames = 0));
    let mut relay = Relay::new(config, &key, SystemTime::UNIX_EPOCH, [2; 32]).unwrap();
    let sockets: [Socket; 4] = Default::default();
    let mut players = [0, 1, 2, 3].map(|index| {
        sockets[index].wire().now = Duration::from_nanos(index as u64);
        let client =
            Client::with_transport(sockets[index].clone(), Entry::Join("k"), Options::default());
        (client.unwrap(), Sum::default(), [0; 4])
    });
    let (mut rng, mut datagram) = (Rng::new(1), Vec::new());

    // Returns the allocations that laminar does not account for, and the rollbacks.
    let mut play = |frames: std::ops::Range<u32>| {
        let mut extra = 0;
        for now in frames.map(|frame| Rate::new(60).duration_of(frame)) {
            for (port, (socket, (client, game, held))) in
                (0..).zip(sockets.iter().zip(&mut players))
            {
                if rng.one_in(8) {
                    *held = rng.below(u32::MAX).to_le_bytes();
                }
                let received = {
                    let wire = &mut *socket.wire();
                    wire.now = now;
                    wire.incoming.len()
                };
                let counted = allocation_counter::measure(|| {
                    client.run_frames(game, *held).unwrap();
                    client.events().for_each(drop);
                });
                let Wire { outgoing, outgoing_ends, .. } = &mut *socket.wire();
                let laminar = received + ALLOCATIONS_TO_FRAME * outgoing_ends.len();
                extra += counted.count_total.abs_diff(laminar as u64);
                let (from, mut start) = (SocketAddr::from((Ipv4Addr::LOCALHOST, port)), 0);
                for end in outgoing_ends.drain(..) {
                    relay.handle_datagram(Time::ZERO + now, from, &outgoing[start..end]);
                    start = end;
                }
                outgoing.clear();
            }
            while let Some(to) = relay.poll_transmit(Time::ZERO + now, &mut datagram) {
                sockets[usize::from(to.port())].wire().incoming.push_back(datagram.clone());
            }
        }
        (extra, players[0].0.monitor().engine.rollbacks)
    };
    let (at_first, rollbacks_at_first) = play(0..900);
    let (later, rollbacks) = play(900..3600);
    assert!(at_first > 0 && rollbacks > rollbacks_at_first + 500);
    assert_eq!(later, 0);
}
