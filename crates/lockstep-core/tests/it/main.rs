//! The engine against a plain loop, and the maths against exact values.

mod clock;
mod delay;
mod engine;
mod game;
mod oracle;
mod run_ahead;
mod stamper;

use std::time::Duration;

use lockstep_core::Time;
use proptest::test_runner::{Config, RngSeed};

/// The same `cases` cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn at_ms(millis: u64) -> Time {
    Time::ZERO + ms(millis)
}

/// A repeatable number below `bound`.
fn random(seed: u64, bound: u64) -> u64 {
    lockstep_core::Checksum::of(&seed.to_le_bytes()).0 % bound
}
