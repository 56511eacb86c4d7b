//! Builds the wasm for `web` and `browser`, and hands over to the program in `xtask/web`. That is a
//! workspace of its own, so that QUIC and wasm-bindgen stay out of the default build.

use std::process::Command;

use anyhow::{Context, ensure};

use crate::shell;
use crate::toolchain::Toolchain;

pub(crate) const WORKSPACE: &str = "xtask/web";
const TARGET: &str = "wasm32-unknown-unknown";

#[derive(Debug, clap::Args)]
pub(crate) struct DemoArgs {
    /// The machine's address to serve on. Give the one on your network to play from a phone.
    #[arg(long, default_value = "127.0.0.1")]
    host: std::net::IpAddr,
    /// The page's port; 0 for any that is free.
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The relay's port for native players; 0 for any that is free.
    #[arg(long, default_value_t = 7777)]
    udp_port: u16,
    #[command(flatten)]
    toolchain: Toolchain,
}

#[derive(Debug, clap::Args)]
pub(crate) struct CheckArgs {
    /// The browsers to drive.
    #[arg(default_values = ["chromium", "firefox"], value_parser = ["chromium", "firefox"])]
    browsers: Vec<String>,
    /// Run only these scenarios.
    #[arg(long, value_name = "NAMES")]
    only: Option<String>,
    /// Also play a Bevy app, which takes minutes to build.
    #[arg(long)]
    bevy: bool,
    #[command(flatten)]
    toolchain: Toolchain,
}

pub(crate) fn demo(args: &DemoArgs) -> anyhow::Result<()> {
    let DemoArgs { host, port, udp_port, toolchain } = args;
    shell::run(&mut cargo_for_wasm(toolchain, "build --release -p web-demo")?)?;
    hand_over(program("").args(format!("web {host} {port} {udp_port}").split(' ')))
}

pub(crate) fn check(args: &CheckArgs) -> anyhow::Result<()> {
    let features = if args.bevy { "--features bevy" } else { "" };
    // One at a time, so that the demo is built as `cargo xtask web` builds it.
    for build in ["-p web-demo".into(), format!("-p probe {features}")] {
        shell::run(&mut cargo_for_wasm(&args.toolchain, &format!("build --release {build}"))?)?;
    }
    let only = args.only.iter().map(|names| format!("--only={names}"));
    hand_over(program(features).arg("browser").args(&args.browsers).args(only))
}

/// Runs clippy on a browser's build of the client and the pages, and the pages' linter and type checker. The
/// latter needs the types that `check` has written.
pub(crate) fn lint(toolchain: &Toolchain) -> anyhow::Result<()> {
    let mut clippy = cargo_for_wasm(toolchain, "clippy -p web-demo -p probe")?;
    shell::run(clippy.args(["--", "-D", "warnings"]))?;
    let mut clippy = cargo_for_wasm(toolchain, "clippy -p lockstep-client -p lockstep-link")?;
    shell::run(clippy.current_dir(shell::root()).args(["--", "-D", "warnings"]))?;
    for npm in ["ci --no-audit --no-fund", "run lint"] {
        shell::run(shell::command("npm", npm).current_dir(shell::root().join(WORKSPACE)))?;
    }
    Ok(())
}

fn cargo_for_wasm(toolchain: &Toolchain, args: &str) -> anyhow::Result<Command> {
    toolchain.ensure_target(TARGET)?;
    let mut cargo = toolchain.tool("cargo", &format!("{args} --locked --target {TARGET}"))?;
    cargo.current_dir(shell::root().join(WORKSPACE));
    cargo.env("CARGO_TARGET_DIR", shell::root().join("target/web"));
    Ok(cargo)
}

fn program(features: &str) -> Command {
    let mut cargo = shell::cargo_outside(WORKSPACE, &format!("run --locked {features} --"));
    cargo.arg(shell::root());
    cargo
}

fn hand_over(program: &mut Command) -> anyhow::Result<()> {
    ensure!(program.status().context("cargo cannot be started")?.success(), "the task failed");
    Ok(())
}
