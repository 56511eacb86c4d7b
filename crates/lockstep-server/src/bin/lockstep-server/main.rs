//! The standalone relay.

mod args;
mod serve;
mod settings;
mod signals;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use args::{Args, LogFormat};
use clap::Parser;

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
    let config = settings::load(&args.config)?;
    if args.print_config {
        return Ok(io::stdout().write_all(settings::print(config)?.as_bytes())?);
    }
    serve::serve(args, config)
}
