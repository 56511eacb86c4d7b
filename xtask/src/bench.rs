//! Runs the benchmark, which is a workspace of its own so that the libraries it compares with stay
//! out of the default build.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, ensure};

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/bench/Cargo.toml");

#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    /// Passed on to the benchmark, which answers `--help` itself.
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let status = Command::new(env!("CARGO"))
        .args(["run", "--release", "--manifest-path", MANIFEST, "--"])
        .args(&args.arguments)
        .status()
        .context("cargo cannot be started")?;
    ensure!(status.success(), "the benchmark failed");
    Ok(())
}
