//! Real clients against a relay on one core, over loopback, and then as many datagrams against an
//! echo. The clients share the other core.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lockstep_client::MAX_DATAGRAM_BYTES;
use lockstep_server::{Server, ServerThread, random_key};
use nix::sys::socket::{setsockopt, sockopt};

use super::{Cases, MAX_CLIENTS};
use crate::crowd::{Crowd, Played, Traffic, generate};
use crate::game::Script;
use crate::machine::on_two_cores;
use crate::report::Report;
use crate::switch::{SOCKET_BUFFER_BYTES, Switch};
use crate::world::Setup;

const PLAYERS: usize = 4;
const FEW_CLIENTS: usize = 200;
/// The largest load is found to within this many clients.
const STEP_CLIENTS: usize = 100;
const SETTLING: Duration = Duration::from_secs(2);
const START_TIMEOUT_SECONDS: u32 = 10;
const MEASURED: Duration = Duration::from_secs(10);
/// A run fails if the generator missed more of its calls, or the clients more of their frames.
const MAX_MISSED_PERCENT: f64 = 1.0;
const MAX_STALLED_PERCENT: f64 = 0.1;
const ANY_LOOPBACK_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);
/// About the size of a client's datagram.
const ECHO_BYTES: usize = 40;

/// Why a run does not show that the relay holds its load.
#[derive(Debug, thiserror::Error)]
enum Shortfall {
    #[error("not every match has started")]
    Start,
    #[error("the generator missed {0:.1}% of its calls")]
    Calls(f64),
    #[error("the clients ran {0:.1}% of their frames")]
    Frames(f64),
    #[error("{0:.2}% of the frames stalled")]
    Stalls(f64),
    #[error("the relay was overloaded")]
    Overload,
}

pub fn run(cases: &Cases, report: &mut Report) -> Result<()> {
    let given = cases.clients.iter().map(|&clients| usize::from(clients).next_multiple_of(PLAYERS));
    for clients in given.chain(cases.clients.is_empty().then_some(FEW_CLIENTS)) {
        let played = offer(clients)?.with_context(|| format!("{clients} clients fell short"))?;
        compare_with_echo(clients, &played, report)?;
    }
    if cases.clients.is_empty() {
        let (clients, played) = find_largest(report)?;
        compare_with_echo(clients, &played, report)?;
    }
    Ok(())
}

pub fn spawn_relay(setup: &Setup) -> Result<ServerThread> {
    Ok(Server::bind(ANY_LOOPBACK_PORT.into(), setup.config(), &random_key()?)?.spawn()?)
}

/// The most clients that are both offered in full and held, and their run.
fn find_largest(report: &mut Report) -> Result<(usize, Played)> {
    report.case("The search for the largest load");
    let (mut low, mut high, mut largest) = (0, MAX_CLIENTS / STEP_CLIENTS, None);
    while low < high {
        let steps = (low + high).div_ceil(2);
        let clients = steps * STEP_CLIENTS;
        let verdict = match offer(clients)? {
            Ok(played) => {
                (low, largest) = (steps, Some((clients, played)));
                "held".into()
            }
            Err(shortfall) => {
                high = steps - 1;
                shortfall.to_string()
            }
        };
        report.note(verdict, clients as f64, "clients");
    }
    largest.context("every load fell short")
}

fn offer(clients: usize) -> Result<Result<Played, Shortfall>> {
    let setup = Setup { sessions: clients / PLAYERS, ..Setup::new(PLAYERS) };
    on_two_cores(|| spawn_relay(&setup), |relay| play(&relay, setup))
}

fn play(relay: &ServerThread, setup: Setup) -> Result<Result<Played, Shortfall>> {
    let mut crowd = Crowd::new(relay.local_addr(), setup, Script::new)?;
    crowd.add_sessions(setup.sessions)?;
    let has_started = |crowd: &Crowd| crowd.playing() == setup.sessions * setup.players;
    for _ in 0..START_TIMEOUT_SECONDS {
        if !has_started(&crowd) {
            crowd.play_for(Duration::from_secs(1))?;
        }
    }
    if !has_started(&crowd) {
        return Ok(Err(Shortfall::Start));
    }
    crowd.play_for(SETTLING)?;
    let played = crowd.play_for(MEASURED)?;
    if let Some(refusal) = crowd.refusals().next() {
        bail!("the relay refused a player in mid-match ({refusal})");
    }
    Ok(if played.missed_calls_percent() > MAX_MISSED_PERCENT {
        Err(Shortfall::Calls(played.missed_calls_percent()))
    } else if played.frames_percent() < 100.0 - MAX_MISSED_PERCENT {
        Err(Shortfall::Frames(played.frames_percent()))
    } else if played.stalled_percent() > MAX_STALLED_PERCENT {
        Err(Shortfall::Stalls(played.stalled_percent()))
    } else if relay.handle().stats().is_overloaded {
        Err(Shortfall::Overload)
    } else {
        Ok(played)
    })
}

fn compare_with_echo(clients: usize, played: &Played, report: &mut Report) -> Result<()> {
    let (relay, per_second) = (played.traffic, |count| count as f64 / MEASURED.as_secs_f64());
    let echoes = (relay.to_server + relay.from_server) / 2;
    let echo = on_two_cores(Echo::spawn, |echo| echo.load(per_second(echoes)))?;
    let echoed_percent = 100.0 * echo.from_server as f64 / echoes as f64;
    ensure!(
        echoed_percent >= 100.0 - MAX_MISSED_PERCENT,
        "the echo fell short, with {echoed_percent:.1}% of its datagrams"
    );

    report.case(format!("{clients} clients over loopback"));
    report.note("stalled frames", played.stalled_percent(), "%");
    report.note("frames run, of those due", played.frames_percent(), "%");
    report.note("calls that the generator missed", played.missed_calls_percent(), "%");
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
    Ok(())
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

    fn load(self, per_second: f64) -> Result<Traffic> {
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
