//! Real clients against a relay on one core, over loopback, and then as many datagrams against an
//! echo. The clients share the other core.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lockstep_client::MAX_DATAGRAM_BYTES;
use lockstep_server::{Server, ServerThread, random_key};
use nix::sys::socket::{setsockopt, sockopt};

use super::Cases;
use crate::game::Script;
use crate::machine::{cpu_times, on_two_cores};
use crate::peers::{Member, Peer};
use crate::report::Report;
use crate::switch::{BATCH, SOCKET_BUFFER_BYTES, Switch};
use crate::world::Setup;

const PLAYERS: usize = 4;
const SETTLING: Duration = Duration::from_secs(2);
const START_TIMEOUT: Duration = Duration::from_secs(30);
const MEASURED: Duration = Duration::from_secs(10);
const ANY_LOOPBACK_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);
/// About the size of a client's datagram.
const ECHO_BYTES: usize = 40;

pub fn run(cases: &Cases, report: &mut Report) -> Result<()> {
    for &clients in &cases.clients {
        let setup =
            Setup { sessions: usize::from(clients).div_ceil(PLAYERS), ..Setup::new(PLAYERS) };
        let clients = setup.sessions * PLAYERS;
        let (relay, played) = on_two_cores(|| spawn_relay(&setup), |relay| play(&relay, &setup))?;
        let per_second = |count: u64| count as f64 / MEASURED.as_secs_f64();
        let echoes_per_second = per_second(relay.to_server + relay.from_server) / 2.0;
        let echo = on_two_cores(Echo::spawn, |echo| echo.load(echoes_per_second))?;

        report.case(format!("{clients} clients over loopback"));
        let due = clients as f64 * f64::from(setup.rate_hz);
        let percent_of_due = |count| 100.0 * per_second(count) / due;
        report.check("stalled frames", percent_of_due(played.stalled_frames), "%", 0.1);
        report.note("frames run, of those due", percent_of_due(played.frames), "%");
        // A client that is called too seldom puts several frames in a datagram: a lighter load.
        report.check(
            "calls that the generator missed",
            100.0 - percent_of_due(relay.turns),
            "%",
            1.0,
        );
        let [relay_us, echo_us] = [("relay", relay), ("echo", echo)].map(|(name, run)| {
            report.note(format!("datagrams in, {name}"), per_second(run.to_server), "/s");
            report.note(format!("datagrams out, {name}"), per_second(run.from_server), "/s");
            let percent = |time: Duration| 100.0 * time.div_duration_f64(MEASURED);
            report.note(format!("core used, {name}"), percent(run.server_time), "%");
            report.note(format!("core used, {name}'s generator"), percent(run.own_time), "%");
            let micros = 1e6 * run.server_time.as_secs_f64() / played.frames as f64;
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

/// The load that was put on a server, and the CPU time that it took.
#[derive(Debug, Clone, Copy)]
struct Run {
    turns: u64,
    to_server: u64,
    from_server: u64,
    server_time: Duration,
    own_time: Duration,
}

/// Calls `take_turn` at even intervals, or as often as it can.
fn generate(
    switch: &mut Switch,
    turns_per_second: f64,
    duration: Duration,
    mut take_turn: impl FnMut(&mut Switch) -> Result<()>,
) -> Result<Run> {
    let (start, before, mut turns) = (Instant::now(), cpu_times()?, 0);
    (switch.sent, switch.received) = (0, 0);
    while start.elapsed() < duration {
        switch.deliver()?;
        let due = (start.elapsed().as_secs_f64() * turns_per_second) as u64 + 1;
        let batch = due.saturating_sub(turns).min(BATCH as u64);
        (0..batch).try_for_each(|_| take_turn(switch))?;
        turns += batch;
        switch.flush()?;
        let next = Duration::from_secs_f64(turns as f64 / turns_per_second);
        thread::sleep(next.saturating_sub(start.elapsed()));
    }
    let after = cpu_times()?;
    Ok(Run {
        turns,
        to_server: switch.sent,
        from_server: switch.received,
        own_time: after.0 - before.0,
        server_time: after.1 - before.1,
    })
}

struct Player {
    address: usize,
    member: Member,
    script: Script,
    frame: u64,
}

struct Played {
    frames: u64,
    stalled_frames: u64,
    /// The clients whose match has not started.
    waiting: usize,
}

fn play(relay: &ServerThread, setup: &Setup) -> Result<(Run, Played)> {
    let mut switch = Switch::new(relay.local_addr(), setup.sessions * setup.players)?;
    // A session's players tick at unrelated moments, as they do on separate machines.
    let mut seats: Vec<_> = (0..switch.ports.len()).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut seats);
    let join = |(address, seat): (usize, usize)| {
        let member = Member::new(setup, seat, switch.ports[address].clone())?;
        Ok(Player { address, member, script: Script::new(seat as u64), frame: 0 })
    };
    let mut players = seats.into_iter().enumerate().map(join).collect::<Result<Vec<_>>>()?;

    let (origin, rate) = (Instant::now(), players.len() as f64 * f64::from(setup.rate_hz));
    let mut order = (0..players.len()).cycle();
    let mut play_for = |duration| {
        let run = generate(&mut switch, rate, duration, |switch| {
            let player = &mut players[order.next().unwrap_or_default()];
            instant::set(origin.elapsed());
            player.frame += u64::from(player.member.tick(player.script.at(player.frame))?);
            switch.collect(player.address)
        })?;
        let waiting = players.iter().filter(|player| player.frame == 0).count();
        let frames = players.iter().map(|player| player.frame).sum();
        let stalled_frames = players.iter().map(|player| player.member.stalled_frames()).sum();
        anyhow::Ok((run, Played { frames, stalled_frames, waiting }))
    };
    while play_for(SETTLING)?.1.waiting > 0 {
        ensure!(origin.elapsed() < START_TIMEOUT, "not every match has started");
    }
    let (_, before) = play_for(SETTLING)?;
    let (run, after) = play_for(MEASURED)?;
    let stalled_frames = after.stalled_frames - before.stalled_frames;
    Ok((run, Played { frames: after.frames - before.frames, stalled_frames, ..after }))
}

/// A blocking socket that sends each datagram back, until it gets an empty one.
struct Echo {
    address: SocketAddr,
    thread: thread::JoinHandle<()>,
}

impl Echo {
    fn spawn() -> Result<Self> {
        let socket = UdpSocket::bind(ANY_LOOPBACK_PORT)?;
        setsockopt(&socket, sockopt::RcvBuf, &SOCKET_BUFFER_BYTES)?;
        let address = socket.local_addr()?;
        let thread = thread::spawn(move || {
            let mut buffer = [0; MAX_DATAGRAM_BYTES];
            while let Ok((len @ 1.., from)) = socket.recv_from(&mut buffer) {
                let _ = socket.send_to(&buffer[..len], from);
            }
        });
        Ok(Self { address, thread })
    }

    fn load(self, per_second: f64) -> Result<Run> {
        let mut switch = Switch::new(self.address, 0)?;
        let run = generate(&mut switch, per_second, MEASURED, |it| it.send(&[0; ECHO_BYTES]))?;
        let socket = UdpSocket::bind(ANY_LOOPBACK_PORT)?;
        while !self.thread.is_finished() {
            socket.send_to(&[], self.address)?;
            thread::sleep(Duration::from_millis(10));
        }
        Ok(run)
    }
}
