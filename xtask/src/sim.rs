//! Runs seeds of the fault simulation, on every core.

use std::fs::OpenOptions;
use std::io::Write;
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::{Context, bail};
use indicatif::ProgressBar;
use lockstep_tests::chaos;

const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/corpus.txt");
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
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    if let Some(seed) = args.seed {
        let run = chaos::run(seed);
        run.story.iter().for_each(|line| println!("{line}"));
        return run.failure.map_or(Ok(()), |why| bail!("seed {seed} failed: {why}"));
    }
    let failures = sweep(args.from, args.seeds);
    for (seed, why) in &failures {
        println!("seed {seed} failed: {why}\n  repeat it with: cargo xtask sim --seed {seed}");
        if !chaos::corpus().any(|known| known == *seed) {
            let corpus = OpenOptions::new().append(true).open(CORPUS);
            corpus
                .and_then(|mut file| writeln!(file, "{seed}"))
                .context("cannot add to the corpus")?;
        }
    }
    if !failures.is_empty() {
        bail!("the seeds that failed are now in tests/corpus.txt");
    }
    println!("{} seeds from {} passed", args.seeds, args.from);
    Ok(())
}

fn sweep(from: u64, seeds: u64) -> Vec<(u64, String)> {
    let (next, failures, progress) =
        (AtomicU64::new(0), Mutex::new(Vec::new()), ProgressBar::new(seeds));
    let found = || failures.lock().unwrap_or_else(PoisonError::into_inner);
    let work = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in indexes.take_while(|&index| index < seeds && found().len() < MAX_FAILURES) {
            let seed = from.wrapping_add(index);
            let failure = chaos::run(seed).failure;
            found().extend(failure.map(|why| (seed, why)));
            progress.inc(1);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(work);
        }
    });
    progress.finish_and_clear();
    let mut failures = found().clone();
    failures.sort();
    failures
}
