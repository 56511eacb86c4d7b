//! lockstep alone, on virtual time: many clients, a long match and a large one.

use anyhow::{Context, Result};

use crate::meter::quantile;
use crate::peers::Library;
use crate::report::Report;
use crate::world::{Counts, Setup, World};

/// A time counts as unchanged if it has grown by no more than this factor, which is the noise.
const FLAT: f64 = 1.1;

fn median(seconds: &[Counts], figure: fn(&Counts) -> f64) -> f64 {
    quantile(seconds.iter().map(figure), 0.5)
}

/// The size of the relay's histories, as it counts them against its limit.
fn history_bytes(world: &World) -> Result<f64> {
    let size = |id| world.relay.history(id).context("a session has no history");
    world.relay.sessions().map(|session| Ok(size(session.id)?.size_bytes() as f64)).sum()
}

pub fn clients(report: &mut Report) -> Result<()> {
    let mut costs = Vec::new();
    for clients in [200, 2000] {
        let setup = Setup { sessions: clients / 4, warm_up_seconds: 2, ..Setup::new(4) };
        let mut world = World::new(Library::Lockstep, setup)?;
        let seconds = world.run_seconds(3)?;
        report.case(format!("{clients} clients in memory"));
        let cost = median(&seconds, Counts::relay_ns);
        report.note("relay CPU a client frame", cost, "ns");
        costs.push(cost);
        let bytes = world.relay_meter.kept_bytes as f64 - history_bytes(&world)?;
        report.check("relay memory a client", bytes / clients as f64 / 1e3, "kB", 64.0);
    }
    report.check("relay CPU over that at 200", costs[1] / costs[0], "", FLAT);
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
