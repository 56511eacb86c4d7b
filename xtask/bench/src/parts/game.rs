//! The whole CPU of a client whose game has a cost. lockstep has its default way of saving, and each of the
//! others the better of its two.

use anyhow::Result;

use super::Cases;
use crate::game::{BOXES, Kind};
use crate::peers::Library;
use crate::report::Report;
use crate::world::{Counts, Setup, World};

const WARM_UP_SECONDS: u32 = 2;
const MATCH_SECONDS: u32 = 5;

/// Each library, and whether it is told to save sparsely.
const ENTRANTS: [(Library, bool); 5] = [
    (Library::Lockstep, false),
    (Library::Ggrs, false),
    (Library::Ggrs, true),
    (Library::Fortress, false),
    (Library::Fortress, true),
];

pub fn run(cases: &Cases, report: &mut Report) -> Result<()> {
    let games = [
        (Kind::Physics, format!("rapier with {BOXES} boxes"), 0.8),
        (Kind::Grind, "costly frames and a tiny state".into(), 1.02),
    ];
    for (game, name, target) in games {
        for players in cases.sizes() {
            let setup = Setup { game, warm_up_seconds: WARM_UP_SECONDS, ..Setup::new(players) };
            let played = play(cases, setup)?;
            report.case(format!("{players} players, {name}"));
            for ((library, is_sparse), counts) in ENTRANTS.into_iter().zip(played) {
                let name = format!("{}{}", library.name(), if is_sparse { ", sparse" } else { "" });
                let Counts { work, frames, .. } = counts;
                report.note(format!("CPU a frame, {name}"), counts.client_ns() / 1000.0, "µs");
                report.note("  frames run", counts.per_frame(frames + work.resimulated_frames), "");
                report.note("  saves", counts.per_frame(work.saves), "");
                report.note("  loads", counts.per_frame(work.loads), "");
            }
            let [ours, others @ ..] = played.map(|counts| counts.client_ns());
            let best = others.into_iter().fold(f64::INFINITY, f64::min);
            report.check("CPU over the best peer", ours / best, "", target);
        }
    }
    Ok(())
}

/// The entrants take turns second by second, so that a change in the machine's speed affects them alike.
fn play(cases: &Cases, setup: Setup) -> Result<[Counts; ENTRANTS.len()]> {
    let mut totals = [Counts::default(); ENTRANTS.len()];
    for seed in 0..cases.game_matches {
        let world = |(library, saves_sparsely)| {
            World::new(library, Setup { seed, saves_sparsely, ..setup })
        };
        let mut worlds = ENTRANTS.into_iter().map(world).collect::<Result<Vec<_>>>()?;
        for _ in 0..MATCH_SECONDS {
            for (world, total) in worlds.iter_mut().zip(&mut totals) {
                *total = [*total, world.run(1)?].into_iter().sum();
            }
        }
    }
    Ok(totals)
}
