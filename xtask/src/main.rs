//! The workspace's chores. Each subcommand is a module with an `Args` and a `run`.

mod e2e;

use std::process::ExitCode;

use clap::Parser;

/// Checks and measures lockstep.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Play a match between a server and bots in one process, and compare their checksums
    E2e(e2e::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::E2e(args) => e2e::run(&args),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
