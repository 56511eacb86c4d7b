//! The standalone relay.

mod admin;
mod agones;
mod args;
mod describe;
mod environment;
mod http;
mod log;
mod metrics;
mod orders;
mod results;
mod secrets;
mod serve;
mod settings;
mod signals;
mod standby;
mod tickets;
mod web;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use args::{Args, Command};
use lockstep_server::{ResultSecret, load_or_create_key};
use log::Log;

fn main() -> ExitCode {
    let args = Args::read();
    let log = Log::start(args.log_format, args.log_level);
    match run(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log.print(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Args) -> Result<()> {
    let output = match &args.command {
        Some(Command::PublicKey { key_file }) => {
            load_or_create_key(key_file)?.public_key().to_string()
        }
        Some(Command::ResultSecret { key_file }) => {
            ResultSecret::from_key(&load_or_create_key(key_file)?).reveal()
        }
        Some(Command::MintTicket(ticket)) => tickets::mint(ticket)?,
        Some(Command::DescribeReplay { file }) => describe::describe(file)?,
        None if args.print_config => settings::print(settings::load(&args.config)?)?,
        None => return serve::serve(args, settings::load(&args.config)?),
    };
    Ok(writeln!(io::stdout(), "{}", output.trim_end())?)
}
