//! Measures lockstep beside GGRS and Fortress Rollback. `docs/performance.md` explains the figures.

mod crowd;
mod game;
mod heap;
mod machine;
mod meter;
mod parts;
mod peers;
mod port;
mod report;
mod switch;
mod tape;
mod world;

use clap::{Parser, ValueEnum};
use parts::{Cases, Part};
use report::Report;

/// Measures lockstep beside GGRS and Fortress Rollback.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// What to measure. Default: everything but `bevy` and `web`.
    parts: Vec<Part>,
    #[command(flatten)]
    cases: Cases,
    /// Print one JSON object for each figure.
    #[arg(long)]
    json: bool,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let usual = Part::value_variants()
        .iter()
        .copied()
        .filter(|&part| !matches!(part, Part::Bevy | Part::Web));
    let parts = if args.parts.is_empty() { usual.collect() } else { args.parts };
    let mut report = Report::new(args.json);
    for part in parts {
        part.run(&args.cases, &mut report)?;
    }
    Ok(())
}
