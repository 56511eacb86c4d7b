//! Runs other programs from the repository's root.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the repository")
}

/// `program` with `args`, which are split at spaces.
pub(crate) fn command(program: impl AsRef<OsStr>, args: &str) -> Command {
    let mut command = Command::new(program);
    command.args(args.split_whitespace()).current_dir(root());
    // `cargo run` sets these for xtask, and ring is built again whenever they change.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

pub(crate) fn cargo(args: &str) -> Command {
    command(env!("CARGO"), args)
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
