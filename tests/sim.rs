//! Runs seeds of the fault simulation, on every core. `cargo xtask sim` starts it in the checkout's root.

use std::collections::BTreeMap;
use std::fs;
use std::num::NonZero;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use clap::Parser;
use indicatif::ProgressBar;
use lockstep_tests::chaos::{self, Failure};

const CORPUS: &str = "tests/corpus.txt";
/// One fault can fail many seeds, and a few of them say as much as all.
const MAX_FAILURES: usize = 5;

/// Runs seeds of the fault simulation
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask sim")]
struct Args {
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

/// What a sweep has found.
#[derive(Debug, Default)]
struct Outcomes {
    passed: u32,
    failed: BTreeMap<u64, Failure>,
    /// The sum of the seeds' running times.
    time: Duration,
}

fn main() -> ExitCode {
    if let Err(error) = run(&Args::parse()) {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(args: &Args) -> anyhow::Result<()> {
    if let Some(seed) = args.seed {
        return tell(seed);
    }
    let Outcomes { passed, failed, time } = sweep(args);
    for (seed, why) in &failed {
        println!("seed {seed} failed: {why}\n  repeat it with: cargo xtask sim --seed {seed}");
    }
    let mean = time.checked_div(passed + failed.len() as u32).unwrap_or_default();
    println!("seeds from {}: {passed} passed, {} failed, {mean:.0?} each", args.from, failed.len());
    if !failed.is_empty() {
        add_to_corpus(failed.into_keys()).with_context(|| format!("cannot add to {CORPUS}"))?;
        bail!("the seeds that failed are now in {CORPUS}");
    }
    Ok(())
}

/// Prints the story of one seed, and fails unless it passes.
fn tell(seed: u64) -> anyhow::Result<()> {
    let run = chaos::run(seed);
    for line in &run.story {
        println!("{line}");
    }
    match run.failure {
        Some(failure) => bail!("seed {seed} failed: {failure}"),
        None => Ok(()),
    }
}

fn add_to_corpus(seeds: impl Iterator<Item = u64>) -> std::io::Result<()> {
    let mut corpus = fs::read_to_string(CORPUS)?;
    for seed in seeds.map(|seed| seed.to_string()) {
        if !corpus.lines().any(|line| line.trim() == seed) {
            corpus = format!("{}\n{seed}\n", corpus.trim_end());
        }
    }
    fs::write(CORPUS, corpus)
}

fn sweep(&Args { from, seeds, .. }: &Args) -> Outcomes {
    let (next, outcomes, progress) =
        (AtomicU64::new(0), Mutex::new(Outcomes::default()), ProgressBar::new(seeds));
    let found = || outcomes.lock().unwrap_or_else(PoisonError::into_inner);
    let work = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in indexes.take_while(|&it| it < seeds && found().failed.len() < MAX_FAILURES) {
            let (seed, start) = (from.wrapping_add(index), Instant::now());
            let failure = chaos::run(seed).failure;
            let mut found = found();
            found.time += start.elapsed();
            match failure {
                Some(failure) => _ = found.failed.insert(seed, failure),
                None => found.passed += 1,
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
