//! `cargo xtask compat`: builds each earlier release from the repository's history, and checks that
//! today's code still works with it.

mod build;
mod live_match;
mod old_sources;
mod release;
mod scenarios;

use anyhow::{Context, Result};
use clap::ValueEnum;

pub(crate) use build::Build;
use release::{RELEASES, Release};

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Args {
    /// The checks to run. The default is all of them.
    checks: Vec<Check>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Check {
    /// The release's guide, examples and demo compile against today's crates
    Compile,
    /// So does its Bevy example
    Bevy,
    /// Its relay and bots play with today's, as processes on loopback
    Play,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let checks = if args.checks.is_empty() { Check::value_variants() } else { &args.checks };
    for release in &RELEASES {
        release.ensure_in_history()?;
        for &check in checks {
            run_check(check, release)
                .with_context(|| format!("the check against release {} failed", release.version))?;
        }
    }
    Ok(())
}

fn run_check(check: Check, release: &Release) -> Result<()> {
    match check {
        Check::Compile => old_sources::compile(release),
        Check::Bevy => old_sources::compile_bevy_example(release),
        Check::Play => {
            let (old, new) = (Build::of_release(release)?, Build::of_today()?);
            scenarios::play_all(&old, &new, &release.folder().join("matches"))
        }
    }
}
