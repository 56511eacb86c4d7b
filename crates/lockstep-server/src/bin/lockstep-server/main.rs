//! The standalone relay.

mod admin;
mod args;
mod describe;
mod metrics;
mod serve;
mod settings;
mod signals;
mod tickets;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use args::{Args, Command, LogFormat};
use clap::Parser;
use lockstep_server::load_or_create_key;

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Args) -> Result<()> {
    let logs = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .with_max_level(args.log_level);
    match args.log_format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    let output = match &args.command {
        Some(Command::PublicKey { key_file }) => {
            load_or_create_key(key_file)?.public_key().to_string()
        }
        Some(Command::MintTicket(ticket)) => tickets::mint(ticket)?,
        Some(Command::DescribeReplay { file }) => describe::describe(file)?,
        None if args.print_config => settings::print(settings::load(&args.config)?)?,
        None => return serve::serve(args, settings::load(&args.config)?),
    };
    Ok(writeln!(io::stdout(), "{}", output.trim_end())?)
}
