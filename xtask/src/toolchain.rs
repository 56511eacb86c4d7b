//! The Rust that builds for other targets, which need not be the one that runs xtask.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::ensure;

use crate::shell;

#[derive(Debug, clap::Args)]
pub(crate) struct Toolchain {
    /// Builds with the cargo and rustc in this folder's `bin`, such as a conda environment's.
    #[arg(long = "toolchain", env = "LOCKSTEP_TOOLCHAIN", value_name = "FOLDER")]
    folder: Option<PathBuf>,
}

impl Toolchain {
    pub(crate) fn ensure_target(&self, target: &str) -> anyhow::Result<()> {
        let ask = format!("--print target-libdir --target {target}");
        ensure!(
            Path::new(shell::output(&mut self.tool("rustc", &ask)?)?.trim()).is_dir(),
            "the toolchain lacks the target {target}: run `rustup target add {target}`, \
             or give another with --toolchain"
        );
        Ok(())
    }

    pub(crate) fn tool(&self, name: &str, args: &str) -> anyhow::Result<Command> {
        let Some(toolchain) = &self.folder else { return Ok(shell::command(name, args)) };
        let bin = std::path::absolute(toolchain.join("bin"))?;
        let program = bin.join(format!("{name}{EXE_SUFFIX}"));
        ensure!(program.is_file(), "there is no {}", program.display());
        // `bin` goes first on the PATH, where cargo looks for rustc and rustc for the linker.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths([bin].into_iter().chain(std::env::split_paths(&path)))?;
        let mut command = shell::command(program, args);
        command.env("PATH", path);
        Ok(command)
    }
}
