//! Real clients on real sockets against a relay on one core, and then the same traffic against an
//! echo. The clients share the other core.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lockstep_client::{Client, MAX_DATAGRAM_BYTES, Options};
use lockstep_server::{Server, ServerThread, random_key};
use nix::sys::socket::{setsockopt, sockopt};

use crate::game::{Mix, Script};
use crate::machine::{cpu_times, on_two_cores};
use crate::report::Report;
use crate::world::Setup;

const PLAYERS: usize = 4;
const RATE_HZ: u32 = 60;
const WARM_UP: Duration = Duration::from_secs(6);
const MEASURED: Duration = Duration::from_secs(10);
const ANY_LOOPBACK_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);
/// About the size of a client's datagram.
const ECHO_BYTES: usize = 40;

pub fn run(report: &mut Report) -> Result<()> {
    for (clients, has_targets) in [(200, false), (2000, true)] {
        report.case(format!("{clients} clients over loopback"));
        let config = Setup::new(PLAYERS);
        let relay = on_two_cores(|| spawn_relay(&config), |relay| play(&relay, clients))?;
        let echo = on_two_cores(Echo::spawn, |echo| echo.load(clients))?;

        let due = clients as f64 * MEASURED.as_secs_f64() * f64::from(RATE_HZ);
        let stalled = 100.0 * relay.stalled_frames as f64 / due;
        report.check("stalled frames", stalled, "%", has_targets.then_some(0.1));
        report.note("frames run, of those due", 100.0 * relay.frames as f64 / due, "%");
        let [relay_us, echo_us] = [("relay", relay), ("echo", echo)].map(|(name, run)| {
            let per_second = |count: f64| count / MEASURED.as_secs_f64();
            report.note(format!("datagrams in, {name}"), per_second(run.received as f64), "/s");
            report.note(format!("datagrams out, {name}"), per_second(run.sent as f64), "/s");
            report.note(format!("core used, {name}"), 100.0 * per_second(run.server_seconds), "%");
            let generator = 100.0 * per_second(run.generator_seconds);
            report.note(format!("core used, {name}'s clients"), generator, "%");
            let micros = 1e6 * run.server_seconds / run.frames as f64;
            report.note(format!("CPU a client frame, {name}"), micros, "µs");
            micros
        });
        report.check("relay CPU over the echo", relay_us / echo_us, "", 1.5);
    }
    Ok(())
}

pub fn spawn_relay(setup: &Setup) -> Result<ServerThread> {
    Ok(Server::bind(ANY_LOOPBACK_PORT.into(), setup.config(), &random_key()?)?.spawn()?)
}

/// What happened while the load was measured. Datagrams are the server's.
#[derive(Debug, Clone, Copy, Default)]
struct Run {
    frames: u64,
    stalled_frames: u64,
    received: u64,
    sent: u64,
    server_seconds: f64,
    generator_seconds: f64,
}

/// Calls `tick` for each client once a frame, evenly spread, and counts what it returns as frames.
fn generate(
    clients: usize,
    duration: Duration,
    mut tick: impl FnMut(usize) -> Result<u32>,
) -> Result<Run> {
    let (start, before, mut frames) = (Instant::now(), cpu_times()?, 0);
    for turn in 0.. {
        let due = Duration::from_secs(turn) / RATE_HZ / clients as u32;
        let now = start.elapsed();
        if now >= duration {
            break;
        }
        if now < due {
            thread::sleep(due - now);
        }
        frames += u64::from(tick(turn as usize % clients)?);
    }
    let after = cpu_times()?;
    Ok(Run {
        frames,
        generator_seconds: (after.0 - before.0).as_secs_f64(),
        server_seconds: (after.1 - before.1).as_secs_f64(),
        ..Run::default()
    })
}

struct Player {
    client: Client<Mix>,
    game: Mix,
    script: Script,
    frame: u64,
}

impl Player {
    fn tick(&mut self) -> Result<u32> {
        let frames = self.client.run_frames(&mut self.game, self.script.at(self.frame))?;
        self.client.events().for_each(drop);
        self.frame += u64::from(frames);
        Ok(frames)
    }
}

fn play(relay: &ServerThread, clients: usize) -> Result<Run> {
    // A session's players tick at unrelated moments, as they do on separate machines.
    let mut seats: Vec<_> = (0..clients).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut seats);
    let join = |seat: usize| {
        let key = (seat / PLAYERS).to_string();
        let client = Client::join(relay.local_addr(), &key, Options::default())?;
        Ok(Player { client, game: Mix::default(), script: Script::new(seat as u64), frame: 0 })
    };
    let mut players = seats.into_iter().map(join).collect::<Result<Vec<_>>>()?;
    let stalled = |players: &[Player]| -> u64 {
        players.iter().map(|player| player.client.monitor().stalled_frames).sum()
    };

    generate(clients, WARM_UP, |index| players[index].tick())?;
    ensure!(players.iter().all(|player| player.frame > 0), "not every match has started");
    let (stalled_before, before) = (stalled(&players), relay.handle().stats());
    let run = generate(clients, MEASURED, |index| players[index].tick())?;
    let after = relay.handle().stats();
    ensure!(after.desyncs == 0, "a match has desynced");
    Ok(Run {
        stalled_frames: stalled(&players) - stalled_before,
        received: after.datagrams_received - before.datagrams_received,
        sent: after.datagrams_sent - before.datagrams_sent,
        ..run
    })
}

/// A blocking socket that sends each datagram back, until it gets an empty one.
struct Echo {
    address: SocketAddr,
    thread: thread::JoinHandle<()>,
}

impl Echo {
    fn spawn() -> Result<Self> {
        let socket = UdpSocket::bind(ANY_LOOPBACK_PORT)?;
        setsockopt(&socket, sockopt::RcvBuf, &(8 << 20))?;
        let address = socket.local_addr()?;
        let thread = thread::spawn(move || {
            let mut buffer = [0; MAX_DATAGRAM_BYTES];
            while let Ok((len @ 1.., from)) = socket.recv_from(&mut buffer) {
                let _ = socket.send_to(&buffer[..len], from);
            }
        });
        Ok(Self { address, thread })
    }

    fn load(self, clients: usize) -> Result<Run> {
        let open = |_| {
            let socket = UdpSocket::bind(ANY_LOOPBACK_PORT)?;
            socket.set_nonblocking(true)?;
            Ok(socket)
        };
        let sockets = (0..clients).map(open).collect::<Result<Vec<_>>>()?;
        let mut buffer = [0; ECHO_BYTES];
        let run = generate(clients, MEASURED, |index| {
            let answers = std::iter::from_fn(|| sockets[index].recv(&mut buffer).ok()).count();
            sockets[index].send_to(&buffer, self.address)?;
            Ok(answers as u32)
        })?;
        while !self.thread.is_finished() {
            sockets[0].send_to(&[], self.address)?;
            thread::sleep(Duration::from_millis(10));
        }
        Ok(Run { received: run.frames, sent: run.frames, ..run })
    }
}
