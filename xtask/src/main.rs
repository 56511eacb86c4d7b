//! The workspace's chores. Each subcommand is a module with an `Args` and a `run`.

use clap::Parser;

/// Checks and measures lockstep.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {}

fn main() -> anyhow::Result<()> {
    let _: Result<Task, _> = Task::try_parse().map_err(|error| error.exit());
    Ok(())
}
