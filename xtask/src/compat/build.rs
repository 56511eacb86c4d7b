//! Builds the relay and the demo, from a release or from today's files.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::release::{Release, edit_manifest, table_at};
use crate::shell::{self, cargo};

/// Naming an example gives the dependencies the features that they have in the tests, so cargo uses
/// the ones that it compiled for those.
const BUILD: &str = "build --workspace --bin lockstep-server --bin lockstep-demo --example minimal";

/// The programs of one version of the code.
#[derive(Debug)]
pub(crate) struct Build {
    /// `old` or `new`.
    pub(super) name: &'static str,
    target: PathBuf,
}

impl Build {
    pub(crate) fn of_today() -> Result<Self> {
        let build = Self::as_built_today();
        shell::run(build.cargo().arg("--locked"))?;
        Ok(build)
    }

    /// What [`Build::of_today`] has built before.
    pub(crate) fn as_built_today() -> Self {
        Self { name: "new", target: shell::root().join("target/compat/today") }
    }

    pub(super) fn of_release(release: &Release) -> Result<Self> {
        let (tree, version) = (release.check_out("released")?, release.marked_version());
        edit_manifest(&tree, |manifest| {
            table_at(manifest, "workspace.package")?
                .insert("version".into(), version.clone().into());
            Some(())
        })?;
        let build = Self { name: "old", target: tree.join("target") };
        // Not `--locked`, since the lock file must take the marked version. The rest of it stays.
        shell::run(build.cargo().current_dir(&tree))?;

        // If cargo handed out today's programs here, every match would pass and prove nothing.
        for mut program in [build.relay(), build.demo()] {
            let said = shell::output(program.arg("--version"))?;
            ensure!(said.trim().ends_with(&version), "built {}, not {version}", said.trim());
        }
        Ok(build)
    }

    pub(crate) fn relay(&self) -> Command {
        self.program("lockstep-server")
    }

    pub(crate) fn demo(&self) -> Command {
        self.program("lockstep-demo")
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.target.join(format!("debug/{name}{EXE_SUFFIX}")));
        // The programs take settings from these variables.
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with("LOCKSTEP_") {
                command.env_remove(name);
            }
        }
        command
    }

    fn cargo(&self) -> Command {
        cargo_sharing_dependencies(BUILD, &self.target)
    }
}

/// A cargo that compiles in the workspace's build folder, and puts only the finished programs in
/// `target`.
pub(super) fn cargo_sharing_dependencies(args: &str, target: &Path) -> Command {
    let mut command = cargo(args);
    command.env("CARGO_BUILD_BUILD_DIR", shell::root().join("target"));
    command.env("CARGO_TARGET_DIR", target);
    command
}
