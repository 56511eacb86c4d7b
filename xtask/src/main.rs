//! The workspace's chores. Each subcommand is a module with an `Args` and a `run`.

mod api;
mod bench;
mod ci;
mod compat;
mod e2e;
mod nat;
mod platforms;
mod plot;
mod process;
mod shell;
mod sim;
mod soak;
mod toolchain;
mod web;

use std::process::ExitCode;

use clap::Parser;

/// Checks and measures lockstep.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Play a match between a server and bots in one process, and compare their checksums
    E2e(e2e::Args),
    /// Kill and stop a relay that has a standby, and time the pause in its matches
    Moves(e2e::moves::Args),
    /// Play between bots behind routers, in namespaces of its own; it needs Linux, iproute2 and nftables
    Nat(nat::Args),
    /// Build the demo for a browser, and serve it with a relay and bots
    Web(web::DemoArgs),
    /// Play in headless browsers against native bots, and compare their checksums
    Browser(web::CheckArgs),
    /// Lint the code for browsers, after `browser`; it needs Node.js
    WebLints(toolchain::Toolchain),
    /// Run seeds of the fault simulation
    Sim(sim::Args),
    /// Measure lockstep beside GGRS and Fortress Rollback
    Bench(bench::Args),
    /// Check that memory stays flat over a long match and many short ones
    Soak(soak::Args),
    /// Redraw docs/images/delay.svg: how the input delay follows the latency
    Plot(plot::Args),
    /// Play fixed matches as native code, wasm32 and aarch64, and compare the checksums
    Platforms(platforms::Args),
    /// Compare each crate's public surface with its pin
    Api(api::Args),
    /// Check that earlier releases play with today's code, and that their examples still compile
    Compat(compat::Args),
    /// Run the checks that go beside the tests
    Ci(ci::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::E2e(args) => e2e::run(&args),
        Task::Moves(args) => e2e::moves::run(&args),
        Task::Nat(args) => nat::run(&args),
        Task::Web(args) => web::demo(&args),
        Task::Browser(args) => web::check(&args),
        Task::WebLints(toolchain) => web::lint(&toolchain),
        Task::Sim(args) => sim::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Soak(args) => soak::run(&args),
        Task::Plot(args) => plot::run(&args),
        Task::Platforms(args) => platforms::run(&args),
        Task::Api(args) => api::run(&args),
        Task::Compat(args) => compat::run(&args),
        Task::Ci(args) => ci::run(&args),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
