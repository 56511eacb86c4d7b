//! What browsers cost a relay, over loopback. They are native stand-ins, with real clients on real QUIC and
//! WebSockets. All the relay's threads share one core.

#[expect(dead_code, reason = "the relay's tests use the rest")]
#[path = "../../../../crates/lockstep-server/tests/it/web/stand_in.rs"]
mod stand_in;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use lockstep_client::{Carrier, Client, Entry, Options, Transport, UdpTransport};
use lockstep_server::{Server, ServerThread, WebOptions, random_key};
use nix::errno::Errno;
use nix::libc;
use stand_in::StandIn;

use super::hold;
use crate::game::{Mix, Script};
use crate::machine::{cpu_times, on_two_cores};
use crate::meter::quantile;
use crate::report::Report;
use crate::world::Setup;

const PLAYERS: usize = 4;
const CLIENTS: usize = 200;
/// In the test of the hold: how many browsers play, and how many more connect and leave each second.
const BYSTANDERS: usize = 60;
const VISITS_PER_SECOND: u32 = 50;
const HOLD_RUNS: usize = 3;
const RATE_HZ: f64 = 60.0;
const SETTLING: Duration = Duration::from_secs(3);
const MEASURED: Duration = Duration::from_secs(10);
const WEB_CARRIERS: [Carrier; 2] = [Carrier::WebTransport, Carrier::WebSocket];

pub fn run(report: &mut Report) -> Result<()> {
    let mut udp_micros = None;
    for carrier in [Carrier::Udp, Carrier::WebTransport, Carrier::WebSocket] {
        let spawn = || spawn_relay(&Setup::new(PLAYERS));
        let cost = on_two_cores(spawn, |relay| runtime()?.block_on(cost(&relay, carrier)))?;
        report.case(format!("{CLIENTS} clients over {carrier}"));
        report.check("calls that the generator missed", cost.missed_percent, "%", 1.0);
        report.note("a client's IP traffic, both ways", cost.bytes_per_second / 1000.0, "kB/s");
        report.note("packets a client frame, both ways", cost.packets, "");
        report.note("relay CPU a client frame", cost.micros, "µs");
        let ratio = cost.micros / *udp_micros.get_or_insert(cost.micros);
        report.check(
            "relay CPU over UDP's",
            ratio,
            "",
            (carrier == Carrier::WebTransport).then_some(3.0),
        );
    }

    let (mut alone, mut beside) = (Vec::new(), Vec::new());
    for _ in 0..HOLD_RUNS {
        alone.extend(holds(false)?);
        beside.extend(holds(true)?);
    }
    let [alone, beside] =
        [alone, beside].map(|it| quantile(it.iter().map(|it| it.as_secs_f64() * 1e3), 0.99));
    report.case(format!(
        "2 UDP players, beside {BYSTANDERS} browsers and {VISITS_PER_SECOND} new ones a second"
    ));
    report.note("hold, p99, without the browsers", alone, "ms");
    report.note("hold, p99, with them", beside, "ms");
    report.check("what they add", beside - alone, "ms", 1.0);
    Ok(())
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

fn spawn_relay(setup: &Setup) -> Result<ServerThread> {
    let any_port = (Ipv4Addr::LOCALHOST, 0).into();
    let server = Server::bind(any_port, setup.config(), &random_key()?)?;
    Ok(server.serve_web(any_port, WebOptions::default())?.spawn()?)
}

/// A relay's address for native clients, and for browsers.
#[derive(Debug, Clone, Copy)]
struct Addresses(SocketAddr, SocketAddr);

impl Addresses {
    fn of(relay: &ServerThread) -> Result<Self> {
        Ok(Self(relay.local_addr(), relay.web_addr().context("the relay serves no browsers")?))
    }

    async fn connect(self, carrier: Carrier) -> Result<Box<dyn Transport>> {
        if carrier == Carrier::Udp {
            return Ok(Box::new(UdpTransport::connect(self.0)?));
        }
        Ok(Box::new(StandIn::open(carrier, self.1, &[]).await.map_err(|error| anyhow!(error))?))
    }
}

struct Player {
    client: Client<Mix<()>>,
    game: Mix<()>,
    script: Script,
}

/// Players who are called in turn, so that a session's tick at unrelated moments.
struct Crowd(Vec<Player>);

impl Crowd {
    async fn join(relay: Addresses, carriers: impl Iterator<Item = Carrier>) -> Result<Self> {
        let mut players = Vec::new();
        for (seat, carrier) in carriers.enumerate() {
            let (key, options) =
                ((seat / PLAYERS).to_string(), Options::default().players(PLAYERS));
            let client =
                Client::with_transport(relay.connect(carrier).await?, Entry::Join(&key), options)?;
            players.push(Player {
                client,
                game: Mix::new(PLAYERS),
                script: Script::new(seat as u64),
            });
        }
        fastrand::Rng::with_seed(0).shuffle(&mut players);
        Ok(Self(players))
    }

    fn frames(&self) -> u64 {
        self.0.iter().map(|it| u64::from(it.client.frame().0)).sum()
    }

    /// Returns the share of the due calls that it has not made. A late one is not made up for.
    async fn play_while(&mut self, goes_on: impl Fn(Duration) -> bool) -> Result<f64> {
        let (start, count, mut turn, mut calls) = (Instant::now(), self.0.len(), 0_usize, 0);
        while goes_on(start.elapsed()) {
            let due = (start.elapsed().as_secs_f64() * RATE_HZ * count as f64) as usize;
            for turn in turn.max(due.saturating_sub(count))..due {
                let Player { client, game, script } = &mut self.0[turn % count];
                client.run_frames(game, script.at(client.frame().0.into()))?;
                client.events().for_each(drop);
                calls += 1;
            }
            turn = due;
            tokio::time::sleep(Duration::from_micros(1)).await;
        }
        Ok(1.0 - f64::from(calls) / turn as f64)
    }
}

struct Cost {
    missed_percent: f64,
    bytes_per_second: f64,
    packets: f64,
    micros: f64,
}

async fn cost(relay: &ServerThread, carrier: Carrier) -> Result<Cost> {
    let mut crowd =
        Crowd::join(Addresses::of(relay)?, std::iter::repeat_n(carrier, CLIENTS)).await?;
    crowd.play_while(|time| time < SETTLING).await?;
    ensure!(crowd.0.iter().all(|it| it.client.is_running()), "not every match has started");
    let read = |crowd: &Crowd| {
        let figures = [crowd.frames(), loopback("tx_bytes")?, loopback("tx_packets")?];
        anyhow::Ok((figures.map(|it| it as f64), cpu_times()?.1))
    };
    let (before, cpu_before) = read(&crowd)?;
    let missed = crowd.play_while(|time| time < MEASURED).await?;
    let (after, cpu) = read(&crowd)?;
    let [frames, bytes, packets] = std::array::from_fn(|at| after[at] - before[at]);
    Ok(Cost {
        missed_percent: 100.0 * missed,
        bytes_per_second: bytes / frames * RATE_HZ,
        packets: packets / frames,
        micros: (cpu - cpu_before).as_secs_f64() * 1e6 / frames,
    })
}

/// One of the system's counts for loopback, which nothing else may be using.
fn loopback(count: &str) -> Result<u64> {
    Ok(std::fs::read_to_string(format!("/sys/class/net/lo/statistics/{count}"))?.trim().parse()?)
}

/// The two players keep their core busy. So the browsers run on the relay's, when that has nothing else to do.
fn holds(has_browsers: bool) -> Result<Vec<Duration>> {
    let (is_over, (started, has_started)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
    let spawn = || {
        let relay = spawn_relay(&Setup { delay_frames: 0, ..Setup::new(2) })?;
        let (addresses, is_over) = (Addresses::of(&relay)?, Arc::clone(&is_over));
        let browsers = has_browsers.then(|| {
            std::thread::spawn(move || {
                run_only_when_idle()?;
                runtime()?.block_on(stand_by(addresses, started, &is_over))
            })
        });
        Ok((relay, browsers))
    };
    on_two_cores(spawn, |(relay, browsers)| {
        let _ = has_started.recv();
        let (holds, _) = hold::play(&relay, 2)?;
        is_over.store(true, Ordering::Relaxed);
        browsers.map_or(Ok(()), |it| it.join().map_err(|_| anyhow!("the browsers panicked"))?)?;
        Ok(holds)
    })
}

/// Any other thread that wakes takes this one's core at once.
fn run_only_when_idle() -> Result<()> {
    let priority = libc::sched_param { sched_priority: 0 };
    // SAFETY: The call only reads `priority`.
    Errno::result(unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &priority) })?;
    Ok(())
}

async fn stand_by(relay: Addresses, started: mpsc::Sender<()>, is_over: &AtomicBool) -> Result<()> {
    let mut crowd = Crowd::join(relay, WEB_CARRIERS.into_iter().cycle().take(BYSTANDERS)).await?;
    drop(started);
    let visit = async {
        let mut interval = tokio::time::interval(Duration::from_secs(1) / VISITS_PER_SECOND);
        while !is_over.load(Ordering::Relaxed) {
            ensure!(
                interval.tick().await.elapsed() < Duration::from_secs(1),
                "the visits fell behind"
            );
            relay.connect(Carrier::WebTransport).await?;
        }
        Ok(())
    };
    let (missed, ()) =
        tokio::try_join!(crowd.play_while(|_| !is_over.load(Ordering::Relaxed)), visit)?;
    ensure!(missed < 0.05, "the browsers missed {:.0}% of their calls", 100.0 * missed);
    Ok(())
}
