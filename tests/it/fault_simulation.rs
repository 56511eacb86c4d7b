//! A quick range of the fault simulation, every seed that has ever failed, and the known faults.

use lockstep_tests::chaos::{self, Verdict};

fn check(seeds: impl Iterator<Item = u64>) {
    let mut failures = Vec::new();
    for seed in seeds {
        match chaos::verdict(seed, chaos::run(seed).failure) {
            Verdict::Passed => {}
            Verdict::Known(fault) => println!("seed {seed} has a known fault: {}", fault.cause),
            Verdict::Failed(why) => {
                failures.push(format!("{why}\n  cargo xtask sim --seed {seed}"))
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_first_seeds_pass_or_have_a_known_fault() {
    check(0..200);
}

#[test]
fn the_seeds_that_once_failed_pass_or_have_a_known_fault() {
    check(chaos::corpus());
}

#[test]
fn the_known_faults_still_fail_as_listed() {
    check(chaos::known_faults().map(|fault| fault.seed));
}

#[test]
fn a_known_fault_is_no_pass_and_covers_no_other_outcome() {
    let Some(fault) = chaos::known_faults().next() else { return };
    let failure = chaos::run(fault.seed).failure.unwrap();
    let other = chaos::Failure { kind: "Panic".into(), ..failure.clone() };
    assert!(matches!(chaos::verdict(fault.seed, Some(failure.clone())), Verdict::Known(_)));
    assert!(matches!(chaos::verdict(fault.seed, Some(other)), Verdict::Failed(_)));
    assert!(matches!(chaos::verdict(fault.seed, None), Verdict::Failed(_)));
    assert!(matches!(chaos::verdict(u64::MAX, Some(failure)), Verdict::Failed(_)));
}

#[test]
fn a_seed_repeats_exactly() {
    assert_eq!(chaos::run(282).story, chaos::run(282).story);
}
