//! Compiles a release's guide, examples and demo against today's crates. Only their manifests are
//! changed, as a user who upgrades would change them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use toml::{Table, Value, toml};

use super::build::cargo_sharing_dependencies;
use super::release::{Release, edit_manifest, table_at};
use crate::shell;

/// The subfolder for the copy of the release that depends on today's crates.
const UPGRADED: &str = "upgraded";
/// The package that is made to hold the examples, which were part of the crates being replaced.
const EXAMPLES: &str = "examples";

pub(super) fn compile(release: &Release) -> Result<()> {
    let tree = release.check_out(UPGRADED)?;
    write_examples_package(release, &tree)?;
    edit_manifest(&tree, |manifest| {
        let members = [release.games, &[EXAMPLES]].concat();
        table_at(manifest, "workspace")?.insert("members".into(), members.into());
        table_at(manifest, "workspace.package")?
            .insert("version".into(), release.marked_version().into());
        use_todays_crates(table_at(manifest, "workspace.dependencies")?)
    })?;
    use_lock_file_of("", &tree)?;

    let mut check =
        cargo_sharing_dependencies("check --workspace --all-targets", &tree.join("target"));
    shell::run(check.current_dir(&tree))
        .context("its guide, examples or demo do not compile against today's crates")?;
    println!("ok: the guide, examples and demo of {} compile", release.version);
    Ok(())
}

pub(super) fn compile_bevy_example(release: &Release) -> Result<()> {
    let example = release.check_out(UPGRADED)?.join(release.bevy_example);
    edit_manifest(&example, |manifest| {
        table_at(manifest, "package")?.insert("version".into(), release.marked_version().into());
        use_todays_crates(table_at(manifest, "dependencies")?)?;
        use_todays_crates(table_at(manifest, "dev-dependencies")?)
    })?;
    use_lock_file_of(shell::BEVY_PLUGIN, &example)?;

    shell::run(&mut shell::cargo_outside(&example, "check --all-targets"))
        .context("its Bevy example does not compile against today's crates")?;
    println!("ok: the Bevy example of {} compiles", release.version);
    Ok(())
}

/// Points each dependency on a published lockstep crate at this checkout.
fn use_todays_crates(dependencies: &mut Table) -> Option<()> {
    for name in crate::api::CRATES.map(|name| format!("lockstep-{name}")) {
        if let Some(dependency) = dependencies.get_mut(&name) {
            let path = shell::root().join("crates").join(name);
            let dependency = dependency.as_table_mut()?;
            dependency.insert("path".into(), path.to_string_lossy().as_ref().into());
            dependency.remove("version");
        }
    }
    Some(())
}

/// Today's crates need today's versions of their dependencies, and those are already compiled.
fn use_lock_file_of(todays_folder: &str, folder: &Path) -> Result<()> {
    let lock_file = shell::root().join(todays_folder).join("Cargo.lock");
    fs::copy(&lock_file, folder.join("Cargo.lock"))
        .with_context(|| format!("cannot copy {}", lock_file.display()))?;
    Ok(())
}

fn write_examples_package(release: &Release, tree: &Path) -> Result<()> {
    let mut examples = Vec::new();
    for folder in release.examples {
        for file in tree.join(folder).read_dir().with_context(|| format!("cannot list {folder}"))? {
            let file = file?.file_name().to_string_lossy().into_owned();
            let (name, path) = (file.trim_end_matches(".rs"), format!("../{folder}/{file}"));
            examples.push(Value::Table(toml! {
                name = name
                path = path
            }));
        }
    }
    let mut manifest = toml! {
        [package]
        name = "examples"
        version.workspace = true
        edition.workspace = true

        [dependencies]
        lockstep-client = { workspace = true, default-features = true }
        lockstep-server = { workspace = true, default-features = true }
        serde.workspace = true
    };
    manifest.insert("example".into(), examples.into());
    fs::create_dir_all(tree.join(EXAMPLES))?;
    Ok(fs::write(tree.join(EXAMPLES).join("Cargo.toml"), manifest.to_string())?)
}
