//! The checks that go beside `cargo test --workspace`. They need only Rust, a C compiler and git.

use anyhow::ensure;
use clap::ValueEnum;

use crate::shell::{self, BEVY_PLUGIN, cargo, cargo_outside};
use crate::{api, compat, web};

/// The crates with a workspace of their own, which `--workspace` does not reach.
const OUTSIDE: [&str; 5] =
    ["crates/examples/physics", "tests/fuzz", "xtask/bench", "xtask/no-std", web::WORKSPACE];
/// So has this one, whose renderer takes too long to build here.
const BEVY_EXAMPLE: &str = "crates/examples/bevy";
/// The features for each version of Bevy that lockstep-bevy serves.
const BEVY_VERSIONS: [&str; 2] = ["", "--no-default-features --features bevy-0-20,ring"];

/// Builds, each with the crates that it must not depend on.
const LEFT_OUT: [(&str, &str); 9] = [
    ("-p lockstep-server", "quinn tungstenite"),
    ("-p lockstep-client --target wasm32-unknown-unknown", "ring laminar tempfile"),
    ("-p lockstep-client", "tokio clap axum lockstep-server wasm-bindgen"),
    ("-p lockstep-client --no-default-features", "ring"),
    ("-p lockstep-testkit", "tokio clap axum"),
    ("-p lockstep-testkit --no-default-features", "ring"),
    ("-p lockstep-server --no-default-features", "tokio clap axum ring serde_json"),
    ("-p lockstep-server --no-default-features --features tokio,tickets", "clap axum ring"),
    ("-p lockstep-demo --no-default-features", "tokio clap axum ring ratatui"),
];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The checks to run. The default is all of them.
    checks: Vec<Check>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Check {
    /// rustfmt, in every workspace
    Format,
    /// Matches over loopback and over a simulated bad network
    E2e,
    /// The seeds of the fault simulation whose faults have been fixed
    Corpus,
    /// `cargo check`, clippy and rustdoc, without a warning
    Lints,
    /// The public surface is the pinned one
    Api,
    /// The crates build without their default features, and then leave the heavy dependencies out
    Features,
    /// The relay's feature for browsers: its lints, documentation and tests
    Web,
    /// The published crates can be packaged
    Packages,
    /// The other workspaces: their lints, the no_std proof, and the examples' tests
    Outside,
    /// lockstep-bevy: its lints and tests with each version of Bevy, its documentation and its package
    Bevy,
    /// Earlier releases play with today's code, and their examples compile against it
    Compat,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let checks = if args.checks.is_empty() { Check::value_variants() } else { &args.checks };
    checks.iter().try_for_each(|check| match check {
        Check::Format => format(),
        Check::E2e => e2e(),
        Check::Corpus => corpus(),
        Check::Lints => lints(),
        Check::Api => api::run(&api::Args::default()),
        Check::Features => features(),
        Check::Web => web_feature(),
        Check::Packages => shell::run(&mut cargo("package --workspace --no-verify --allow-dirty")),
        Check::Outside => outside(),
        Check::Bevy => bevy(),
        Check::Compat => compat::run(&compat::Args::default()),
    })
}

fn format() -> anyhow::Result<()> {
    shell::run(&mut cargo("fmt --all --check"))?;
    let mut others = OUTSIDE.iter().chain(&[BEVY_PLUGIN, BEVY_EXAMPLE]);
    others.try_for_each(|path| shell::run(&mut cargo_outside(path, "fmt --all --check")))
}

fn e2e() -> anyhow::Result<()> {
    let xtask = std::env::current_exe()?;
    shell::run(&mut shell::command(&xtask, "e2e"))?;
    shell::run(&mut shell::command(&xtask, "e2e --simulated --clients 8 --latency 100 --loss 10"))
}

fn corpus() -> anyhow::Result<()> {
    shell::run(&mut cargo("test --locked --workspace --test it -- --ignored fault_simulation::"))
}

fn lints() -> anyhow::Result<()> {
    shell::run(&mut cargo("check --locked --workspace"))?;
    shell::run(&mut cargo("clippy --locked --workspace --all-targets -- -D warnings"))?;
    shell::run(cargo("doc --workspace --no-deps").env("RUSTDOCFLAGS", "-D warnings"))
}

fn features() -> anyhow::Result<()> {
    for (build, left_out) in LEFT_OUT {
        let tree = shell::output(&mut cargo(&format!("tree {build} -e no-dev --prefix none")))?;
        for name in tree.lines().filter_map(|line| line.split(' ').next()) {
            ensure!(left_out.split(' ').all(|it| it != name), "`{build}` depends on {name}");
        }
    }
    let bare = "clippy -p lockstep-server -p lockstep-client --no-default-features";
    shell::run(&mut cargo(&format!("{bare} -- -D warnings")))
}

fn web_feature() -> anyhow::Result<()> {
    let cargo =
        |task: &str, rest: &str| cargo(&format!("{task} -p lockstep-server --features web {rest}"));
    shell::run(&mut cargo("clippy", "--all-targets -- -D warnings"))?;
    shell::run(cargo("doc", "--no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
    shell::run(&mut cargo("test", "--lib --test it web::"))
}

fn outside() -> anyhow::Result<()> {
    for path in OUTSIDE {
        let features = if path == "xtask/bench" { "--features web" } else { "" };
        shell::run(&mut cargo_outside(
            path,
            &format!("clippy --workspace {features} -- -D warnings"),
        ))?;
    }
    shell::run(&mut cargo_outside("crates/examples/physics", "test --test it"))
}

fn bevy() -> anyhow::Result<()> {
    let cargo = |args: &str| cargo_outside(BEVY_PLUGIN, args);
    for features in BEVY_VERSIONS {
        shell::run(&mut cargo(&format!(
            "clippy --locked --all-targets {features} -- -D warnings"
        )))?;
    }
    shell::run(cargo("doc --no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
    // The README's example names the default Bevy's crates.
    shell::run(&mut cargo("test --doc"))?;
    for features in BEVY_VERSIONS {
        shell::run(&mut cargo(&format!("test --test it {features}")))?;
    }
    // A lock file could not be made before lockstep-client is published.
    shell::run(&mut cargo("package --no-verify --allow-dirty --exclude-lockfile"))
}
