//! The demo's program: the game in a terminal, a bot without one, and a replay player.

mod bot;
mod connect;
mod output;
mod recordings;
mod replay;
mod session;
mod tui;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tui::launch;

/// A small arena game that shows lockstep's netcode. Without a command, you play against bots on an
/// embedded relay.
#[derive(Debug, Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    embedded: launch::Embedded,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Play or watch on a remote relay
    Join(launch::Join),
    /// Play against bots with no relay at all
    Offline(launch::Local),
    /// Watch or verify a recorded match
    Replay(replay::Args),
    /// Play or watch without a screen, and print JSON lines
    Bot(bot::Args),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match &cli.command {
        None => launch::embedded(&cli.embedded),
        Some(Command::Join(args)) => launch::join(args),
        Some(Command::Offline(args)) => launch::offline(args),
        Some(Command::Replay(args)) => replay::run(args),
        Some(Command::Bot(args)) => bot::run(args),
    };
    if let Err(error) = outcome {
        output::remark(format_args!("error: {error:#}"));
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
