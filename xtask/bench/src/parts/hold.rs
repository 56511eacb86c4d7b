//! How long a real relay holds an input. Each input is the time at which it was read, and the clock
//! stops when another player's game sees it. So both clients and the loopback count as holding too.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_client::{ByClone, Client, Entry, Game, Options, Step, Transport, UdpTransport};
use lockstep_server::ServerThread;
use serde::{Deserialize, Serialize};

use super::load::spawn_relay;
use crate::machine::on_two_cores;
use crate::meter::quantile;
use crate::report::Report;
use crate::world::Setup;

const WARM_UP: Duration = Duration::from_secs(2);
const MEASURED: Duration = Duration::from_secs(10);
const FRAME: Duration = Duration::from_micros(16_667);

pub fn run(report: &mut Report) -> Result<()> {
    for (players, target_ms) in [(2, 1.0), (4, 16.7), (8, 16.7)] {
        let setup = Setup { delay_frames: 0, ..Setup::new(players) };
        let (holds, datagrams) = on_two_cores(|| spawn_relay(&setup), |it| play(&it, players))?;
        let hold_ms = |share| quantile(holds.iter().map(|hold| hold.as_secs_f64() * 1e3), share);
        let is_duel = players == 2;
        report.case(format!("{players} players over loopback"));
        report.note("hold, median", hold_ms(0.5), "ms");
        report.check("hold, p99", hold_ms(0.99), "ms", is_duel.then_some(target_ms));
        report.check("hold, longest", hold_ms(1.0), "ms", (!is_duel).then_some(target_ms));
        let frames = MEASURED.div_duration_f64(FRAME) * players as f64;
        report.note("datagrams a member a frame", datagrams as f64 / frames, "");
    }
    Ok(())
}

/// The inputs of the latest frame.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Stamps(Vec<Duration>);

impl Game for Stamps {
    type Input = Duration;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        step.inputs().clone_into(&mut self.0);
    }
}

/// A transport that delays what it sends. Different delays spread the players' inputs over a frame.
/// They also make each game run a frame before the others' inputs for it arrive, so that a rollback
/// shows it each input as soon as it comes.
struct Distant {
    socket: UdpTransport,
    delay: Duration,
    waiting: VecDeque<(Duration, Vec<u8>)>,
}

impl Transport for Distant {
    fn now(&self) -> Duration {
        self.socket.now()
    }

    fn send(&mut self, datagram: &[u8]) {
        self.waiting.push_back((self.now() + self.delay, datagram.into()));
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let now = self.now();
        while let Some((_, datagram)) = self.waiting.pop_front_if(|(due, _)| *due <= now) {
            self.socket.send(&datagram);
        }
        self.socket.receive(buffer)
    }
}

struct Player {
    client: Client<Stamps>,
    game: Stamps,
    /// By slot, the newest input that the game has seen.
    seen: Vec<Duration>,
}

/// Returns how long each input took to each other player, and how many datagrams the relay sent.
pub fn play(relay: &ServerThread, count: usize) -> Result<(Vec<Duration>, u64)> {
    // The delays span two frames to spread the inputs over one, since a client's clock sync cancels
    // half of a one-way delay.
    let delay = |index: usize| FRAME * 2 * (index as u32 + 1) / count as u32;
    let join = |index| {
        let socket = UdpTransport::connect(relay.local_addr())?;
        let transport = Distant { socket, delay: delay(index), waiting: VecDeque::new() };
        let client = Client::with_transport(transport, Entry::Join("hold"), Options::default())?;
        Ok(Player { client, game: Stamps::default(), seen: vec![Duration::ZERO; count] })
    };
    let mut players = (0..count).map(join).collect::<Result<Vec<_>>>()?;

    let origin = Instant::now();
    let mut play_until = |end: Duration| {
        let mut holds = Vec::new();
        while origin.elapsed() < end {
            for (index, Player { client, game, seen }) in players.iter_mut().enumerate() {
                let (own, sent_at) = (client.slot(), origin.elapsed() + delay(index));
                client.run_frames_with(game, &[sent_at], |game, _| {
                    for (slot, (&sent_at, seen)) in game.0.iter().zip(&mut *seen).enumerate() {
                        if sent_at > *seen && own.is_some_and(|own| own.index() != slot) {
                            holds.push(origin.elapsed().saturating_sub(sent_at));
                            *seen = sent_at;
                        }
                    }
                })?;
                client.events().for_each(drop);
            }
        }
        anyhow::Ok((holds, relay.handle().stats().datagrams_sent))
    };
    let (_, sent_before) = play_until(WARM_UP)?;
    let (holds, sent) = play_until(WARM_UP + MEASURED)?;
    Ok((holds, sent - sent_before))
}
