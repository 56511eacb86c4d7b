//! Plays a match of the demo and one of the rapier example on each platform, and compares the
//! checksums.

use std::env::consts::{ARCH, EXE_SUFFIX};
use std::process::Command;

use anyhow::{Context, ensure};

use crate::shell;
use crate::toolchain::Toolchain;

const TARGET_DIR: &str = "target/platforms";

const MATCHES: [Match; 2] = [
    Match { folder: "xtask/no-std", bin_prefix: "", needs_std: false },
    Match { folder: "crates/examples/physics/platforms", bin_prefix: "yard-", needs_std: true },
];

/// A crate that plays one fixed match. Its `checksums.txt` has what it must print.
struct Match {
    folder: &'static str,
    /// Keeps its programs apart from the other match's.
    bin_prefix: &'static str,
    needs_std: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The platforms to run.
    #[arg(default_values = ["native", "wasm32", "aarch64"])]
    platforms: Vec<Platform>,
    #[command(flatten)]
    toolchain: Toolchain,
    /// Replaces the committed checksums, if the platforms agree: for a change to a game's rules.
    #[arg(long)]
    bless: bool,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Platform {
    /// This machine
    Native,
    /// WebAssembly, under Node.js
    Wasm32,
    /// 64-bit Arm Linux, under qemu-user; only the demo's match
    Aarch64,
}

/// How to build and run a match for one platform.
struct Plan {
    name: String,
    target: String,
    bin: &'static str,
    suffix: &'static str,
    rustc_flags: &'static str,
    has_std: bool,
    /// The program that runs the build, and its first arguments.
    runner: Option<(&'static str, &'static str)>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    // Whatever is missing is named before anything is built.
    let plans = args.platforms.iter().map(|&platform| args.plan(platform));
    let plans = plans.collect::<anyhow::Result<Vec<_>>>()?;
    MATCHES.iter().try_for_each(|game| check(args, game, &plans))
}

fn check(args: &Args, game: &Match, plans: &[Plan]) -> anyhow::Result<()> {
    let mut reports = Vec::new();
    for plan in plans.iter().filter(|plan| plan.has_std || !game.needs_std) {
        reports.push((&plan.name, args.play(game, plan)?));
    }
    for (name, report) in &reports {
        let end: Vec<_> = report.lines().rev().take(2).collect();
        println!("{name:<16} {}", end.join("; "));
    }
    let Some((first, report)) = reports.first() else { return Ok(()) };
    reports.iter().try_for_each(|(other, theirs)| compare((first, report), (other, theirs)))?;

    let file = format!("{}/checksums.txt", game.folder);
    let path = shell::root().join(&file);
    if args.bless {
        std::fs::write(&path, report).with_context(|| format!("cannot write {file}"))?;
    }
    let pinned = std::fs::read_to_string(path).with_context(|| format!("cannot read {file}"))?;
    compare((first, report), (&file, &pinned))
        .context("the match has changed; if the game's rules were meant to, run with --bless")?;
    println!("every checksum equals the one in {file}");
    Ok(())
}

impl Args {
    fn plan(&self, platform: Platform) -> anyhow::Result<Plan> {
        let plan = match platform {
            Platform::Native => Plan {
                name: format!("native ({ARCH})"),
                target: shell::output(&mut self.toolchain.tool("rustc", "--print host-tuple")?)?
                    .trim()
                    .into(),
                bin: "native",
                suffix: EXE_SUFFIX,
                rustc_flags: "",
                has_std: true,
                runner: None,
            },
            Platform::Wasm32 => Plan {
                name: "wasm32".into(),
                target: "wasm32-unknown-unknown".into(),
                bin: "wasm",
                suffix: ".wasm",
                rustc_flags: "",
                has_std: true,
                runner: Some((find(&["node"], "Node.js")?, "xtask/no-std/run.mjs")),
            },
            Platform::Aarch64 => Plan {
                name: "aarch64".into(),
                target: "aarch64-unknown-linux-gnu".into(),
                bin: "freestanding",
                suffix: "",
                rustc_flags: "-C linker=rust-lld -C relocation-model=static",
                has_std: false,
                runner: Some((find(&["qemu-aarch64", "qemu-aarch64-static"], "qemu-user")?, "")),
            },
        };
        self.toolchain.ensure_target(&plan.target)?;
        Ok(plan)
    }

    fn play(&self, game: &Match, plan: &Plan) -> anyhow::Result<String> {
        let Plan { target, bin, suffix, rustc_flags, runner, .. } = plan;
        let (folder, bin) = (game.folder, format!("{}{bin}", game.bin_prefix));
        let build = format!(
            "rustc --quiet --release --manifest-path {folder}/Cargo.toml \
             --target-dir {TARGET_DIR} --target {target} --bin {bin} -- {rustc_flags}"
        );
        shell::run(&mut self.toolchain.tool("cargo", &build)?)?;
        let program = shell::root().join(format!("{TARGET_DIR}/{target}/release/{bin}{suffix}"));
        match runner {
            Some((runner, args)) => shell::output(shell::command(runner, args).arg(program)),
            None => shell::output(&mut Command::new(program)),
        }
    }
}

/// The first of the programs `names` that is installed.
fn find(names: &[&'static str], package: &str) -> anyhow::Result<&'static str> {
    let found = names.iter().find(|name| Command::new(name).arg("--version").output().is_ok());
    found.copied().with_context(|| format!("`{}` is not on the PATH: install {package}", names[0]))
}

fn compare((left, ours): (&str, &str), (right, theirs): (&str, &str)) -> anyhow::Result<()> {
    for (ours, theirs) in ours.lines().zip(theirs.lines()) {
        ensure!(ours == theirs, "{left} has `{ours}`, and {right} has `{theirs}`");
    }
    ensure!(ours == theirs, "{left} and {right} have different numbers of checksums");
    Ok(())
}
