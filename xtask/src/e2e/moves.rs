//! `cargo xtask moves`: two relay programs on loopback, and matches that go on when the first gets a signal.
//! It fails if a match is lost, if a command does not run once, or if a pause misses its target.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lockstep_client::{Client, Entry, Event, Frame, UdpTransport};
use lockstep_demo::{Bot, Flawed};
use lockstep_server::Config;
use lockstep_testkit::{Conditions, Impaired};

use super::report::{Report, Row, STALL_LIMIT};
use crate::compat::Build;
use crate::process::Process;
use crate::shell;

/// Each signal, and the pause that it must stay under.
const SIGNALS: [(&str, Duration); 2] =
    [("KILL", Duration::from_secs(3)), ("TERM", Duration::from_millis(500))];
const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// The signal comes once every match has run for this long.
const SIGNAL_AT_SECS: u32 = 3;
const MATCH_SECS: u32 = 12;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// How many matches of two players move at once
    #[arg(long, default_value_t = 1)]
    sessions: u64,

    /// Their rate. All the bots run on one thread, so many matches need a low one
    #[arg(long, value_name = "HZ", default_value_t = 60)]
    rate: u32,

    /// Each client's round trip to either relay
    #[arg(long, value_name = "MS", default_value_t = 60)]
    latency: u32,

    /// The share of datagrams lost, each way
    #[arg(long, value_name = "PERCENT", default_value_t = 3)]
    loss: u32,

    /// How often each signal is tried
    #[arg(long, default_value_t = 5)]
    runs: u64,
}

/// A bot, and the longest that it has gone without a newly confirmed frame.
struct Player {
    bot: Bot,
    events: Vec<Event>,
    confirmed: (Frame, Instant),
    pause: Duration,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let (build, folder) = (Build::of_today()?, shell::root().join("target/moves"));
    std::fs::create_dir_all(&folder)?;
    let Args { sessions, rate, latency, loss, .. } = args;
    println!("{sessions} × 2 players at {rate} Hz, {latency} ms round trip, {loss}% loss");
    let mut missed = Vec::new();
    for (signal, target) in SIGNALS {
        let mut pauses = Vec::new();
        for run in 0..args.runs {
            let played = play(args, &build, &folder, (signal, run));
            pauses.extend(
                played.with_context(|| format!("SIG{signal}; the logs are in {folder:?}"))?,
            );
        }
        pauses.sort();
        let (median, longest) = (pauses[pauses.len() / 2], pauses[pauses.len() - 1]);
        println!(
            "SIG{signal}: all {} matches went on, and every command ran once; \
             the pause was {median:.2?} at the median and {longest:.2?} at most (target {target:?})",
            pauses.len()
        );
        missed.extend((longest >= target).then_some(signal));
    }
    ensure!(missed.is_empty(), "a pause was too long after {missed:?}");
    Ok(())
}

/// Returns each match's longest pause.
fn play(
    args: &Args,
    build: &Build,
    folder: &Path,
    (signal, run): (&str, u64),
) -> Result<Vec<Duration>> {
    let (mut standby, standby_address) = start_relay(args, build, folder, None)?;
    let (mut first, address) = start_relay(args, build, folder, Some(&standby_address))?;
    let last_frame = Frame(args.rate * MATCH_SECS);
    let join = |index: u64| -> Result<_> {
        let (seed, key) = (run << 32 | index, format!("match {}", index / 2));
        let path = Conditions::round_trip_ms(args.latency).loss_percent(args.loss);
        let transport = Impaired::new(UdpTransport::connect(&address)?, path, seed);
        let client =
            Client::with_transport(transport, Entry::Join(&key), lockstep_demo::options())?;
        let bot = Bot::new(client, Flawed::default(), seed, last_frame);
        Ok(Player {
            bot,
            events: Vec::new(),
            confirmed: (Frame::ZERO, Instant::now()),
            pause: Duration::ZERO,
        })
    };
    let mut players = (0..args.sessions * 2).map(join).collect::<Result<Vec<_>>>()?;

    play_to(&mut players, Frame(args.rate * SIGNAL_AT_SECS))?;
    players.iter_mut().for_each(|player| player.pause = Duration::ZERO);
    shell::output(&mut shell::command("kill", &format!("-{signal} {}", first.id())))?;
    play_to(&mut players, last_frame)?;
    standby.poll()?;
    if signal == "TERM" {
        first.poll()?;
        ensure!(first.has_exited(), "the first relay has not exited");
    }

    let judge = |pair: &[Player]| {
        let mut report = Report::new(&Config::default(), last_frame);
        for Player { bot, events, .. } in pair {
            let has_moved = events.iter().any(|it| matches!(it, Event::RelayChanged { .. }));
            ensure!(has_moved, "a player has not moved");
            report.add(Row::new(
                bot.client(),
                events,
                bot.commands_sent(),
                bot.commands_executed(),
            ));
        }
        report.judge().map(|_| pair[0].pause.max(pair[1].pause))
    };
    players.chunks(2).map(judge).collect()
}

fn play_to(players: &mut [Player], frame: Frame) -> Result<()> {
    while players.iter().any(|player| player.confirmed.0 < frame) {
        for Player { bot, events, confirmed, pause } in &mut *players {
            bot.play()?;
            events.extend(std::iter::from_fn(|| bot.next_event()));
            let waited = confirmed.1.elapsed();
            ensure!(waited < STALL_LIMIT, "a match has stalled at frame {}", confirmed.0);
            if bot.client().confirmed_frame() > confirmed.0 {
                (*confirmed, *pause) =
                    ((bot.client().confirmed_frame(), Instant::now()), waited.max(*pause));
            }
        }
        sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// Returns the relay and its address, once it listens and has met its `standby`.
fn start_relay(
    args: &Args,
    build: &Build,
    folder: &Path,
    standby: Option<&str>,
) -> Result<(Process, String)> {
    let mut command = build.relay();
    command.args(["--listen", "127.0.0.1:0", "--key-file", "key", "--log-format", "json"]);
    command.args(["--set", &format!("session.sim_rate_hz={}", args.rate)]);
    // The bots share one address, which is to get as much as all addresses get by default.
    command.args(["--set", "limits.max_connections_per_address=10000"]);
    command.args(["--set", "limits.max_handshakes_per_second=2000"]);
    command.args(standby.into_iter().flat_map(|address| ["--standby", address]));
    let name = if standby.is_some() { "first" } else { "standby" };
    let (mut relay, start) = (Process::start(name.into(), &mut command, folder)?, Instant::now());
    loop {
        relay.poll()?;
        let is_ready = standby.is_none() || relay.has_logged("the standby is ready");
        if let Some(address) = relay.address().filter(|_| is_ready).map(String::from) {
            return Ok((relay, address));
        }
        ensure!(start.elapsed() < STALL_LIMIT, "the {name} relay is not ready");
        sleep(POLL_INTERVAL);
    }
}
