//! The server as a host embeds it, and as an operator runs it.
#![cfg(feature = "cli")]

#[cfg(target_os = "linux")]
mod addresses;
#[cfg(unix)]
mod agones;
mod bench;
mod config;
mod driver;
#[cfg(unix)]
mod files;
#[cfg(unix)]
mod log;
mod manual;
mod mock;
mod moves;
mod orders;
mod party;
mod player;
mod process;
mod program;
mod referee;
mod results;
#[cfg(target_os = "linux")]
mod scarcity;
mod tickets;
#[cfg(feature = "web")]
mod web;

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}
