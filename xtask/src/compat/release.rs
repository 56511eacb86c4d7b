//! The list of releases, and the way to get one's files out of the repository's history.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml::{Table, Value};

use crate::shell;

/// Every release that today's code must work with. Add each new one here.
pub(super) const RELEASES: [Release; 1] = [Release {
    version: "0.1.0",
    commit: "0e3752b50cb386eca5be9cb467ee6530af6b8be0",
    games: &["docs/guide", "crates/lockstep-demo"],
    examples: &["crates/lockstep-client/examples", "crates/lockstep-server/examples"],
    bevy_example: "docs/bevy",
}];

/// A release. The paths are those of its own commit.
#[derive(Debug)]
pub(super) struct Release {
    pub(super) version: &'static str,
    commit: &'static str,
    /// The members of its workspace that use the published crates as a game would.
    pub(super) games: &'static [&'static str],
    /// Folders in which each file is a program.
    pub(super) examples: &'static [&'static str],
    pub(super) bevy_example: &'static str,
}

impl Release {
    pub(super) fn ensure_in_history(&self) -> Result<()> {
        let Self { version, commit, .. } = self;
        let mut find = shell::command("git", &format!("cat-file -e {commit}^{{commit}}"));
        let found = find.output().context("cannot start git, which reads the old releases")?;
        ensure!(
            found.status.success(),
            "git cannot find release {version}, commit {commit}: {}\n\
             This check needs a clone with the whole history. In a shallow one, run \
             `git fetch --unshallow`. In a GitHub workflow, give the checkout `fetch-depth: 0`.",
            String::from_utf8_lossy(&found.stderr).trim()
        );
        Ok(())
    }

    /// Holds everything that is made from this release.
    pub(super) fn folder(&self) -> PathBuf {
        shell::root().join("target/compat").join(self.version)
    }

    /// Puts the release's files in the subfolder `name`, undoing any edits, and returns its path.
    /// Files that are already right are not touched, so cargo does not build them again.
    pub(super) fn check_out(&self, name: &str) -> Result<PathBuf> {
        let tree = self.folder().join(name);
        fs::create_dir_all(&tree).with_context(|| format!("cannot create {}", tree.display()))?;
        let mut git = shell::command("git", "read-tree --reset -u --no-sparse-checkout");
        // With an index and a work tree of its own, git leaves the developer's alone.
        git.env("GIT_INDEX_FILE", tree.with_extension("index")).env("GIT_WORK_TREE", &tree);
        shell::output(git.arg(self.commit))?;
        Ok(tree)
    }

    /// The version that the release's packages are built under, such as `0.1.0+0e3752b`.
    ///
    /// They share a build folder with today's packages. Cargo tells packages apart there by name,
    /// version and path within the workspace, so without the suffix it would take one for the other.
    pub(super) fn marked_version(&self) -> String {
        format!("{}+{}", self.version, &self.commit[..7])
    }
}

/// Rewrites the `Cargo.toml` in `folder`. `edit` returns `None` if it lacks an expected table.
pub(super) fn edit_manifest(
    folder: &Path,
    edit: impl FnOnce(&mut Table) -> Option<()>,
) -> Result<()> {
    let path = folder.join("Cargo.toml");
    let rewrite = || -> Result<()> {
        let mut manifest = fs::read_to_string(&path)?.parse()?;
        edit(&mut manifest).context("it lacks an expected table")?;
        Ok(fs::write(&path, manifest.to_string())?)
    };
    rewrite().with_context(|| format!("cannot edit {}", path.display()))
}

/// The table at a dotted path, such as `workspace.package`.
pub(super) fn table_at<'a>(manifest: &'a mut Table, path: &str) -> Option<&'a mut Table> {
    path.split('.')
        .try_fold(manifest, |table, key| table.get_mut(key).and_then(Value::as_table_mut))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_commit_is_an_error_that_says_what_to_do() {
        let release = Release { commit: "0123456789012345678901234567890123456789", ..RELEASES[0] };
        let error = release.ensure_in_history().unwrap_err().to_string();
        assert!(error.contains("git fetch --unshallow"), "{error}");
    }
}
