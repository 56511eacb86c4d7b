//! Runs other programs from the repository's root.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, ensure};

/// The one published crate that has a workspace of its own.
pub(crate) const BEVY_PLUGIN: &str = "crates/lockstep-bevy";

/// The checkout that xtask is run in. It is found at run time, because a build may be copied to
/// another checkout or shared with one. Outside any checkout, this exits with an error.
pub(crate) fn root() -> &'static Path {
    static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
        // `cargo run --manifest-path` may be called from anywhere, and then sets this variable.
        let manifest_dir = env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
        let mut starts = env::current_dir().into_iter().chain(manifest_dir);
        starts.find_map(|start| checkout_around(&start).map(PathBuf::from)).unwrap_or_else(|| {
            eprintln!("error: run this task inside a checkout of lockstep");
            process::exit(1)
        })
    });
    &ROOT
}

fn checkout_around(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|it| it.join("xtask/src/shell.rs").is_file())
}

/// `program` with `args`, which are split at spaces.
pub(crate) fn command(program: impl AsRef<OsStr>, args: &str) -> Command {
    let mut command = Command::new(program);
    command.args(args.split_whitespace()).current_dir(root());
    // `cargo run` sets these for xtask, and ring is built again whenever they change.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// The cargo that started xtask, or else the one on the `PATH`.
pub(crate) fn cargo(args: &str) -> Command {
    command(env::var_os("CARGO").unwrap_or("cargo".into()), args)
}

/// A cargo in `folder`, which holds a workspace other than the main one. All such workspaces build
/// in one place with one profile, so that they share dependencies.
pub(crate) fn cargo_outside(folder: impl AsRef<Path>, args: &str) -> Command {
    let mut command = cargo(args);
    command.current_dir(root().join(folder));
    command.env("CARGO_TARGET_DIR", root().join("target/outside"));
    command.env("CARGO_PROFILE_DEV_DEBUG", "false");
    // The fuzz targets are never linked here, so libFuzzer's C++ need not be compiled.
    command.env("CUSTOM_LIBFUZZER_PATH", "unused/libfuzzer.a");
    command
}

/// Shows the command, and runs it.
pub(crate) fn run(command: &mut Command) -> anyhow::Result<()> {
    let folder = command.get_current_dir().and_then(|it| it.strip_prefix(root()).ok());
    eprintln!("{}$ {}", folder.unwrap_or(Path::new("")).display(), line(command));
    output(command.stdout(Stdio::inherit())).map(drop)
}

/// What the command prints.
pub(crate) fn output(command: &mut Command) -> anyhow::Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start `{}`", line(command)))?;
    ensure!(output.status.success(), "`{}` failed with {}", line(command), output.status);
    Ok(String::from_utf8(output.stdout)?)
}

fn line(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_stem().unwrap_or_default();
    let words: Vec<_> = [program].into_iter().chain(command.get_args()).collect();
    words.join(" ".as_ref()).to_string_lossy().into()
}
