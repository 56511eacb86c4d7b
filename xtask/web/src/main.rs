//! Serves the web demo, and checks the client in real browsers. `cargo xtask` has built the wasm, and
//! explains the arguments.

mod bots;
mod check;
mod demo;
mod site;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

#[derive(Debug, Parser)]
struct Args {
    /// The checkout.
    root: PathBuf,
    #[command(subcommand)]
    task: Task,
}

#[derive(Debug, Subcommand)]
enum Task {
    Web(demo::Args),
    Browser(check::Args),
}

fn main() -> anyhow::Result<()> {
    let Args { root, task } = Args::parse();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let _inside = runtime.enter();
    match task {
        Task::Web(args) => demo::run(&root, &args),
        Task::Browser(args) => check::run(&root, &args),
    }
}
