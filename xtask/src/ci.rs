//! The checks that go beside `cargo test --workspace`.

use std::process::Command;

use anyhow::{Context, ensure};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The crates with a workspace of their own, which `--workspace` does not reach.
const OUTSIDE: [&str; 3] = ["xtask/bench", "xtask/no-std", "fuzz"];

pub(crate) fn run() -> anyhow::Result<()> {
    cargo("fmt --all --check")?;
    cargo("check --locked --workspace")?;
    cargo("clippy --locked --workspace --all-targets -- -D warnings")?;
    cargo("clippy -p lockstep-server -p lockstep-client --no-default-features -- -D warnings")?;
    cargo("doc --workspace --no-deps")?;
    for path in OUTSIDE {
        cargo(&format!("fmt --manifest-path {path}/Cargo.toml --check"))?;
        cargo(&format!("clippy --manifest-path {path}/Cargo.toml -- -D warnings"))?;
    }
    cargo("build --manifest-path xtask/no-std/Cargo.toml")?;
    cargo("xtask e2e")?;
    cargo("xtask e2e --simulated --clients 8 --latency 100 --loss 10")
}

fn cargo(args: &str) -> anyhow::Result<()> {
    eprintln!("$ cargo {args}");
    let status = Command::new(env!("CARGO"))
        .args(args.split(' '))
        .current_dir(ROOT)
        .env("RUSTDOCFLAGS", "-D warnings")
        .status()
        .context("cannot run cargo")?;
    ensure!(status.success(), "`cargo {args}` failed");
    Ok(())
}
