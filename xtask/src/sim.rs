//! Runs seeds of the fault simulation, on every core.

use std::collections::BTreeMap;
use std::fs;
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::{Context, bail};
use indicatif::ProgressBar;
use lockstep_tests::chaos::{self, Verdict};

use crate::shell;

const CORPUS: &str = "tests/corpus.txt";
/// One fault can fail many seeds, and a few of them say as much as all.
const MAX_FAILURES: usize = 5;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Run only this seed, and tell its whole story
    #[arg(long, conflicts_with_all = ["from", "seeds"])]
    seed: Option<u64>,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// Run the wide simulation, which the product does not pass yet
    #[arg(long)]
    wide: bool,
}

/// The seeds of a sweep, by outcome.
#[derive(Debug, Default)]
struct Outcomes {
    passed: u64,
    /// By cause.
    known: BTreeMap<&'static str, Vec<u64>>,
    failed: BTreeMap<u64, String>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    if let Some(seed) = args.seed {
        return tell(seed, args.wide);
    }
    let Outcomes { passed, mut known, failed } = sweep(args);
    for (cause, seeds) in &mut known {
        seeds.sort_unstable();
        println!("known fault: {cause}\n  seeds {seeds:?}");
    }
    for (seed, why) in &failed {
        println!("seed {seed} failed: {why}\n  repeat it with: cargo xtask sim --seed {seed}");
    }
    let known: usize = known.values().map(Vec::len).sum();
    println!(
        "seeds from {}: {passed} passed, {known} with a known fault, {} failed",
        args.from,
        failed.len()
    );
    if !failed.is_empty() {
        anyhow::ensure!(!args.wide, "some seeds failed; add --wide to repeat one");
        add_to_corpus(failed.into_keys()).with_context(|| format!("cannot add to {CORPUS}"))?;
        bail!("the seeds that failed are now in {CORPUS}");
    }
    Ok(())
}

/// Prints the story of one seed, and fails unless it passes.
fn tell(seed: u64, wide: bool) -> anyhow::Result<()> {
    let (run, verdict) = judge(seed, wide);
    for line in &run.story {
        println!("{line}");
    }
    match (verdict, run.failure) {
        (Verdict::Failed(why), _) => bail!("seed {seed} failed: {why}"),
        (Verdict::Known(fault), Some(failure)) => {
            bail!("seed {seed} failed: {failure}\n  known fault: {}", fault.cause)
        }
        _ => Ok(()),
    }
}

fn judge(seed: u64, wide: bool) -> (chaos::Run, Verdict) {
    let run = if wide { chaos::run_wide(seed) } else { chaos::run(seed) };
    let verdict = match run.failure.clone() {
        None if wide => Verdict::Passed,
        Some(failure) if wide => Verdict::Failed(failure.to_string()),
        failure => chaos::verdict(seed, failure),
    };
    (run, verdict)
}

fn add_to_corpus(seeds: impl Iterator<Item = u64>) -> std::io::Result<()> {
    let path = shell::root().join(CORPUS);
    let mut corpus = fs::read_to_string(&path)?;
    for seed in seeds.map(|seed| seed.to_string()) {
        if !corpus.lines().any(|line| line.trim() == seed) {
            corpus = format!("{}\n{seed}\n", corpus.trim_end());
        }
    }
    fs::write(path, corpus)
}

fn sweep(&Args { from, seeds, wide, .. }: &Args) -> Outcomes {
    let (next, outcomes, progress) =
        (AtomicU64::new(0), Mutex::new(Outcomes::default()), ProgressBar::new(seeds));
    let found = || outcomes.lock().unwrap_or_else(PoisonError::into_inner);
    let work = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in indexes.take_while(|&it| it < seeds && found().failed.len() < MAX_FAILURES) {
            let seed = from.wrapping_add(index);
            match judge(seed, wide).1 {
                Verdict::Passed => found().passed += 1,
                Verdict::Known(fault) => found().known.entry(fault.cause).or_default().push(seed),
                Verdict::Failed(why) => _ = found().failed.insert(seed, why),
            }
            progress.inc(1);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(work);
        }
    });
    progress.finish_and_clear();
    outcomes.into_inner().unwrap_or_else(PoisonError::into_inner)
}
