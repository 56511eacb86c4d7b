//! The three libraries side by side, on virtual time.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::Cases;
use crate::meter::quantile;
use crate::peers::Library;
use crate::report::Report;
use crate::world::{Counts, Setup, World};

const MATCH_SECONDS: u32 = 30;
/// laminar allocates this often to frame a datagram, and to unframe one.
const LAMINAR_ALLOCATIONS: (u64, u64) = (3, 1);

/// One library's counts for each second that it has played.
#[derive(Default)]
struct Played(Vec<Counts>);

impl Played {
    fn add_match(&mut self, library: Library, setup: Setup) -> Result<()> {
        self.0.extend(World::new(library, setup)?.run_seconds(MATCH_SECONDS)?);
        Ok(())
    }

    fn total(&self) -> Counts {
        self.0.iter().copied().sum()
    }

    fn per_frame(&self, count: impl Fn(Counts) -> u64) -> f64 {
        self.total().per_frame(count(self.total()))
    }

    fn median(&self, figure: impl Fn(&Counts) -> f64) -> f64 {
        quantile(self.0.iter().map(figure), 0.5)
    }

    fn bytes_per_second(&self) -> f64 {
        self.per_frame(|it| it.bytes_sent + it.bytes_received) * 60.0
    }

    fn resimulated(&self) -> f64 {
        self.per_frame(|it| it.work.resimulated_frames)
    }

    fn rate_hz(&self, setup: Setup) -> f64 {
        self.total().frames as f64 / (self.0.len() * setup.players) as f64
    }

    fn late_percent(&self) -> f64 {
        100.0 * self.total().late as f64 / self.total().ticks as f64
    }

    fn stalled_percent(&self) -> f64 {
        100.0 * self.total().stalls as f64 / self.total().ticks as f64
    }
}

/// The libraries take turns, so that a change in the machine's speed affects them all alike.
fn play(cases: &Cases, setup: Setup) -> Result<[Played; 3]> {
    let mut played = <[Played; 3]>::default();
    for seed in 0..cases.matches {
        for (library, played) in Library::ALL.into_iter().zip(&mut played) {
            played.add_match(library, Setup { seed, ..setup })?;
        }
    }
    Ok(played)
}

fn play_alone(cases: &Cases, library: Library, setup: Setup) -> Result<Played> {
    let mut played = Played::default();
    (0..cases.matches).try_for_each(|seed| played.add_match(library, Setup { seed, ..setup }))?;
    Ok(played)
}

/// Reports a figure of each library, and returns them.
fn each(
    report: &mut Report,
    played: &[Played; 3],
    (name, unit): (&str, &'static str),
    figure: impl Fn(&Played) -> f64,
) -> [f64; 3] {
    let values = played.each_ref().map(figure);
    for (library, value) in Library::ALL.into_iter().zip(values) {
        report.note(format!("{name}, {}", library.name()), value, unit);
    }
    values
}

pub fn client(cases: &Cases, report: &mut Report) -> Result<()> {
    for players in cases.sizes() {
        let cpu_target = 1.0 / players as f64;
        let bytes_target = if players == 2 { 0.6 } else { cpu_target };
        let played = &play(cases, Setup::new(players))?;
        report.case(format!("{players} players"));

        let [ours, ggrs, fortress] =
            each(report, played, ("CPU a frame", "ns"), |it| it.median(Counts::client_ns));
        report.check("CPU over the faster peer", ours / ggrs.min(fortress), "", cpu_target);
        report.note("relay CPU a client frame", played[0].median(Counts::relay_ns), "ns");

        let [ours, ggrs, fortress] =
            each(report, played, ("bytes both ways", "B/s"), Played::bytes_per_second);
        report.check("bytes over the leaner peer", ours / ggrs.min(fortress), "", bytes_target);
        each(report, played, ("datagrams received a frame", ""), |it| {
            it.per_frame(|it| it.datagrams_received)
        });

        each(report, played, ("allocations a frame", ""), |it| it.per_frame(|it| it.allocations));
        let (out, back) = LAMINAR_ALLOCATIONS;
        let total = played[0].total();
        let laminar = total.datagrams_sent * out + total.datagrams_received * back;
        let others = total.allocations.abs_diff(laminar) as f64;
        report.check("allocations in all that are not laminar's", others, "", 0.0);

        each(report, played, ("saves a frame", ""), |it| it.per_frame(|it| it.work.saves));
        let [ours, ggrs, _] = each(report, played, ("frames run again", ""), Played::resimulated);
        report.check("frames run again over GGRS", ours / ggrs, "", 1.0);
    }
    Ok(())
}

pub fn saves(cases: &Cases, report: &mut Report) -> Result<()> {
    let played = &play(cases, Setup { delay_frames: 6, ..Setup::new(4) })?;
    report.case("4 players, delay 6");
    let [ours, ..] =
        each(report, played, ("saves a frame", ""), |it| it.per_frame(|it| it.work.saves));
    // The engine does not count the copy that it keeps of each checksum's state.
    report.check("saves a checksum", ours * 60.0 + 1.0, "", 1.0);
    Ok(())
}

pub fn stalls(cases: &Cases, report: &mut Report) -> Result<()> {
    for players in cases.sizes() {
        let round_trip = Duration::from_millis(200);
        let setup = Setup { round_trip, loss: 0.2, ..Setup::new(players) };
        let played = &play(cases, setup)?;
        report.case(format!("{players} players, 200 ms, 20% loss"));
        let [ours, ggrs, _] = each(report, played, ("stalls", "%"), Played::stalled_percent);
        each(report, played, ("frames a second", "Hz"), |it| it.rate_hz(setup));
        each(report, played, ("bytes both ways", "B/s"), Played::bytes_per_second);
        report.check("stalls over GGRS", ours / ggrs, "", (players == 8).then_some(0.5));
    }
    Ok(())
}

pub fn uneven(cases: &Cases, report: &mut Report) -> Result<()> {
    for players in cases.sizes() {
        let played = &play(cases, Setup { unevenness: 0.5, ..Setup::new(players) })?;
        report.case(format!("{players} players, 50 to 150 ms"));
        let datagrams = played[0].per_frame(|it| it.datagrams_received);
        report.note("datagrams received a frame, lockstep", datagrams, "");
        each(report, played, ("bytes both ways", "B/s"), Played::bytes_per_second);
        let [ours, ggrs, _] = each(report, played, ("frames run again", ""), Played::resimulated);
        report.check("frames run again over GGRS", ours / ggrs, "", 1.0);
    }
    Ok(())
}

pub fn direct(cases: &Cases, report: &mut Report) -> Result<()> {
    ensure!(cases.players != Some(8), "`direct` has targets for 2 and 4 players only");
    for players in cases.sizes().filter(|&it| it <= 4) {
        let ggrs = play_alone(cases, Library::Ggrs, Setup::new(players))?;
        for detour in [1.5, 2.0, 3.0] {
            let play = |direct_loss| {
                play_alone(
                    cases,
                    Library::Lockstep,
                    Setup { detour, direct_loss, ..Setup::new(players) },
                )
            };
            let (ours, lossy, relayed) = (play(Some(0.0))?, play(Some(0.2))?, play(None)?);
            report.case(format!("{players} players, {detour} times as far through the relay"));
            let ways = [
                ("GGRS", &ggrs),
                ("direct", &ours),
                ("direct with 20% loss", &lossy),
                ("relay alone", &relayed),
            ];
            for (way, played) in ways {
                report.note(format!("frames run again, {way}"), played.resimulated(), "");
                report.note(format!("stalls, {way}"), played.stalled_percent(), "%");
                report.note(format!("bytes both ways, {way}"), played.bytes_per_second(), "B/s");
            }
            report.check(
                "frames run again over GGRS",
                ours.resimulated() / ggrs.resimulated(),
                "",
                1.02,
            );
            let bytes_target = if players == 2 { 1.2 } else { 0.8 };
            report.check(
                "bytes over GGRS",
                ours.bytes_per_second() / ggrs.bytes_per_second(),
                "",
                bytes_target,
            );
            let ratio = lossy.resimulated() / relayed.resimulated();
            report.check("with loss, frames run again over the relay's", ratio, "", 1.0);
            report.note("late calls, relay alone", relayed.late_percent(), "%");
            report.note("late calls, direct with 20% loss", lossy.late_percent(), "%");
            let excess = lossy.late_percent() - relayed.late_percent();
            report.check("with loss, late calls beyond the relay's", excess, "%", 0.0);
        }
    }
    Ok(())
}
