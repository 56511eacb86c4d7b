//! A quick range of the fault simulation, and every seed whose fault has been fixed.

use lockstep_tests::chaos;

fn check(seeds: impl Iterator<Item = u64>) {
    let failure_of = |seed| {
        let failure = chaos::run(seed).failure?;
        Some(format!("{failure}\n  cargo xtask sim --seed {seed}"))
    };
    let failures: Vec<_> = seeds.filter_map(failure_of).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_first_seeds_pass() {
    check(0..30);
}

#[test]
#[ignore = "takes over a minute; `cargo xtask ci corpus` runs it"]
fn the_seeds_that_once_failed_pass() {
    check(chaos::corpus());
}

#[test]
fn a_seed_repeats_exactly() {
    assert_eq!(chaos::run(282).story, chaos::run(282).story);
}
