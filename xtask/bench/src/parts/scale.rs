//! lockstep alone, on virtual time: many clients, a long match and a large one.

use anyhow::{Context, Result, ensure};
use lockstep_server::Time;

use crate::meter::quantile;
use crate::peers::Library;
use crate::report::Report;
use crate::world::{Counts, Setup, World};

/// The relay's cost for a client may grow by this factor from 200 clients to 2,000.
const MAX_GROWTH: f64 = 1.25;
/// How often a relay's calls are made again.
const REPLAYS: usize = 9;

fn median(seconds: &[Counts], figure: fn(&Counts) -> f64) -> f64 {
    quantile(seconds.iter().map(figure), 0.5)
}

/// The size of the relay's histories, as it counts them against its limit.
fn history_bytes(world: &World) -> Result<f64> {
    let size = |id| world.relay.history(id).context("a session has no history");
    world.relay.sessions().map(|session| Ok(size(session.id)?.size_bytes() as f64)).sum()
}

/// Matches that have been played, with the calls that their relay got.
struct Recording {
    setup: Setup,
    world: World,
    /// When the seconds that count began.
    start: Time,
    seconds: Vec<Counts>,
}

impl Recording {
    fn of(clients: usize) -> Result<Self> {
        let setup =
            Setup { sessions: clients / 4, warm_up_seconds: 2, is_taped: true, ..Setup::new(4) };
        let mut world = World::new(Library::Lockstep, setup)?;
        Ok(Self { setup, start: world.now(), seconds: world.run_seconds(3)?, world })
    }

    /// What one frame of one client costs a relay that runs alone.
    fn replay_ns(&self) -> Result<f64> {
        let (tape, mut relay) = (&self.world.tape, self.setup.relay()?);
        tape.play(&mut relay, Time::ZERO..self.start)?;
        let time = tape.play(&mut relay, self.start..Time::NEVER)?;
        ensure!(relay.stats() == self.world.relay.stats(), "the replay has gone another way");
        Ok(self.seconds.iter().copied().sum::<Counts>().per_frame(time.as_nanos() as u64))
    }
}

pub fn clients(report: &mut Report) -> Result<()> {
    let mut cases = [(Recording::of(200)?, Vec::new()), (Recording::of(2000)?, Vec::new())];
    // They take turns, so that a change in the machine's speed affects both.
    for _ in 0..REPLAYS {
        for (recording, times) in &mut cases {
            times.push(recording.replay_ns()?);
        }
    }
    let mut costs = Vec::new();
    for (Recording { setup, world, seconds, .. }, times) in cases {
        let (clients, cost) = (setup.sessions * setup.players, quantile(times, 0.5));
        report.case(format!("{clients} clients in memory"));
        report.note("relay CPU a client frame", cost, "ns");
        report.note("the same, on its clients' thread", median(&seconds, Counts::relay_ns), "ns");
        costs.push(cost);
        let bytes = world.relay_meter.kept_bytes as f64 - history_bytes(&world)?;
        report.check("relay memory a client", bytes / clients as f64 / 1e3, "kB", 64.0);
    }
    report.check("relay CPU over that at 200", costs[1] / costs[0], "", MAX_GROWTH);
    Ok(())
}

pub fn soak(report: &mut Report) -> Result<()> {
    let mut world = World::new(Library::Lockstep, Setup::new(8))?;
    let before = world.relay_meter.kept_bytes;
    world.run(3600)?;
    report.case("An hour of 8 players");
    report.note("history", history_bytes(&world)? / 1e6, "MB");
    let growth = (world.relay_meter.kept_bytes - before) as f64;
    report.check("growth of the relay's heap", growth / 1e6, "MB", 4.0);

    // A young and an old match take turns, so that a change in the machine's speed affects both.
    world.run(599 * 60 - 3600)?;
    let mut worlds = [World::new(Library::Lockstep, Setup::new(8))?, world].map(|it| (it, vec![]));
    for _ in 0..50 {
        for (world, seconds) in &mut worlds {
            seconds.push(world.run(1)?);
        }
    }
    for (minute, (_, seconds)) in [1, 600].into_iter().zip(worlds) {
        report.case(format!("Minute {minute} of 8 players"));
        report.note("client CPU a frame", median(&seconds, Counts::client_ns), "ns");
        report.note("relay CPU a client frame", median(&seconds, Counts::relay_ns), "ns");
    }
    Ok(())
}

pub fn large_session(report: &mut Report) -> Result<()> {
    const SECONDS: u32 = 20;
    let setup = Setup { spectators: 200, rate_hz: 30, ..Setup::new(128) };
    let mut world = World::new(Library::Lockstep, setup)?;
    let counts = world.run_each(SECONDS)?;
    let per_second = |count: u64| count as f64 / f64::from(SECONDS);

    report.case("128 players, 200 spectators");
    let (players, spectators) = counts.split_at(setup.players);
    for (role, members) in [("player", players), ("spectator", spectators)] {
        let most = quantile(members.iter().map(|it| per_second(it.bytes_received)), 1.0);
        report.check(format!("most that a {role} receives"), most / 1e3, "kB/s", 20.0);
        let slowest = quantile(members.iter().map(|it| per_second(it.frames)), 0.0);
        report.note(format!("rate of the slowest {role}"), slowest, "Hz");
    }
    let busy = world.relay_meter.time.as_secs_f64() / f64::from(SECONDS);
    report.note("relay's share of a core, without system calls", 100.0 * busy, "%");
    Ok(())
}
