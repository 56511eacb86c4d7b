//! The history against a plain model, the pinned bytes of every format, and the typed game.

mod batch;
mod comparison;
mod directive;
mod game;
mod history;
mod model;
mod replay;
mod wire;

use proptest::test_runner::{Config, RngSeed};

/// The same `cases` cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
