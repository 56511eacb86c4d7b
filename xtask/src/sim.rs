//! Starts the fault simulation, `tests/sim.rs`. A sweep gets an optimized build, and a single seed
//! the one that the tests use.

use anyhow::{Context, ensure};

use crate::shell;

#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    /// Passed on to the simulation, which answers `--help` itself.
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

pub(crate) fn run(Args { arguments }: &Args) -> anyhow::Result<()> {
    let mut flags = arguments.iter().filter_map(|it| it.split('=').next());
    let is_quick = flags.any(|flag| matches!(flag, "--seed" | "--help" | "-h"));
    let build = if is_quick { "" } else { "--profile sim --package lockstep-tests" };
    let status = shell::cargo(&format!("run --example sim {build} --"))
        .args(arguments)
        .status()
        .context("cargo cannot be started")?;
    ensure!(status.success(), "the simulation failed");
    Ok(())
}
