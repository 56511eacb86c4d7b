//! The seeds that fail because of a fault in the product that has not been fixed yet.

use super::Failure;

const LIST: &str = include_str!("../../known_faults.txt");

/// One seed of `tests/known_faults.txt`.
#[derive(Debug, Clone, Copy)]
pub struct KnownFault {
    /// The seed.
    pub seed: u64,
    /// The [`Failure::kind`] that it ends with.
    pub kind: &'static str,
    /// The fault, in one sentence.
    pub cause: &'static str,
}

/// What a seed's outcome means.
#[derive(Debug)]
pub enum Verdict {
    /// It passed, and is not listed.
    Passed,
    /// It failed as listed.
    Known(KnownFault),
    /// It failed in a way that is not listed, or is listed and passed.
    Failed(String),
}

/// Every seed of the list.
///
/// # Panics
/// If the list is malformed.
pub fn known_faults() -> impl Iterator<Item = KnownFault> {
    LIST.split("\n\n").filter(|entry| !entry.starts_with('#')).flat_map(|entry| {
        let (heading, seeds) = entry.split_once('\n').expect("seeds follow the heading");
        let (kind, cause) =
            heading.split_once(": ").expect("a heading has a violation and a cause");
        let seeds = seeds.split_whitespace().map(|seed| seed.parse().expect("a seed is a number"));
        seeds.map(move |seed| KnownFault { seed, kind, cause })
    })
}

/// Compares a seed's outcome with the list.
#[must_use]
pub fn verdict(seed: u64, failure: Option<Failure>) -> Verdict {
    match (failure, known_faults().find(|fault| fault.seed == seed)) {
        (None, None) => Verdict::Passed,
        (Some(failure), Some(fault)) if failure.kind == fault.kind => Verdict::Known(fault),
        (Some(failure), _) => Verdict::Failed(failure.to_string()),
        (None, Some(_)) => Verdict::Failed(
            "it passes now; move it from tests/known_faults.txt to tests/corpus.txt".into(),
        ),
    }
}
