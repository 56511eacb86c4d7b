//! Runs the benchmark, which is a workspace of its own so that the libraries it compares with stay
//! out of the default build.

use std::ffi::OsString;

use anyhow::{Context, ensure};

use crate::shell;

/// Each has a feature of the same name.
const HEAVY_PARTS: [&str; 2] = ["bevy", "web"];

#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    /// Passed on to the benchmark, which answers `--help` itself.
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let features = HEAVY_PARTS.iter().filter(|&part| args.arguments.iter().any(|it| it == part));
    let status = shell::cargo("run --release --manifest-path")
        .arg(shell::root().join("xtask/bench/Cargo.toml"))
        .args(features.map(|feature| format!("--features={feature}")))
        .arg("--")
        .args(&args.arguments)
        // A relative path among the arguments starts from the caller's folder.
        .current_dir(".")
        .status()
        .context("cargo cannot be started")?;
    ensure!(status.success(), "the benchmark failed");
    Ok(())
}
