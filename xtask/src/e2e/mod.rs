//! `cargo xtask e2e`: plays whole matches of the demo game, and fails unless every client agrees.

pub(crate) mod moves;
mod real;
mod report;
mod simulated;
pub(crate) mod verdict;

use std::hash::{BuildHasher, RandomState};

use anyhow::{Context, Result};
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};
use lockstep_client::{Frame, Pacing};
use lockstep_demo::Flawed;
use lockstep_server::Config;
use lockstep_testkit::Conditions;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The number of players
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u8).range(1..=128))]
    clients: u8,

    /// The length of each match
    #[arg(long, default_value_t = 360, value_parser = value_parser!(u32).range(60..))]
    frames: u32,

    /// Each client's round trip to the server
    #[arg(long, value_name = "MS", default_value_t = 60)]
    latency: u32,

    /// How much earlier or later each datagram may be
    #[arg(long, value_name = "MS", default_value_t = 5)]
    jitter: u32,

    /// The share of datagrams lost, each way
    #[arg(long, value_name = "PERCENT", default_value_t = 2, value_parser = value_parser!(u32).range(..=100))]
    loss: u32,

    /// Seeds the play and the network
    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// One match is played under each of these
    #[arg(long, value_delimiter = ',', default_value = "rollback,run-ahead")]
    pacing: Vec<Pacing>,

    /// Play a game that takes a hasher's random seed into its state halfway, which must fail
    #[arg(long, alias = "non-deterministic")]
    nondeterministic: bool,

    /// Run on virtual time instead of real sockets
    #[arg(long)]
    simulated: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let Args { clients, frames, latency, jitter, loss, seed, .. } = args;
    let medium = if args.simulated { "virtual time" } else { "loopback UDP" };
    let play = if args.simulated { simulated::play } else { real::play };
    for &pacing in &args.pacing {
        println!(
            "{pacing} on {medium}: {clients} clients, {frames} frames, {latency} ms round trip, \
             {jitter} ms jitter, {loss}% loss, seed {seed}"
        );
        let style = ProgressStyle::with_template("{wide_bar} frame {pos}/{len}")?;
        let progress = ProgressBar::new((*frames).into()).with_style(style);
        let report = play(args, args.config(pacing), &progress);
        progress.finish_and_clear();

        let report = report?;
        println!("{}", report.table());
        let checksums = report.judge().with_context(|| format!("the {pacing} match failed"))?;
        println!(
            "ok: every client has the same {checksums} checksums, and every command ran once\n"
        );
    }
    Ok(())
}

impl Args {
    fn config(&self, pacing: Pacing) -> Config {
        let mut config = Config::default();
        config.session.pacing = pacing;
        config.session.players_per_session = self.clients;
        config
    }

    fn conditions(&self) -> Conditions {
        Conditions::round_trip_ms(self.latency).jitter_ms(self.jitter).loss_percent(self.loss)
    }

    fn last_frame(&self) -> Frame {
        Frame(self.frames)
    }

    fn seed_of(&self, client: usize) -> u64 {
        self.seed.rotate_left(8) ^ client as u64
    }

    fn game_maker(&self) -> impl Fn() -> Flawed + use<> {
        let flaw = self.nondeterministic.then_some(Frame(self.frames / 2));
        move || {
            let salt = RandomState::new().hash_one(()) as u32;
            flaw.map(|frame| Flawed::at(frame, salt)).unwrap_or_default()
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        args: Args,
    }

    fn e2e(line: &str) -> Result<(), String> {
        run(&Flags::parse_from(line.split(' ')).args).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_sound_game_passes_on_a_bad_network() {
        assert_eq!(e2e("e2e --simulated --clients 8 --latency 100 --loss 10"), Ok(()));
    }

    #[test]
    fn a_nondeterministic_game_fails_and_names_the_frame() {
        let simulated = e2e("e2e --nondeterministic --frames 70 --simulated").unwrap_err();
        assert!(simulated.contains("at frame 35 "), "{simulated}");
        let real = e2e("e2e --nondeterministic --frames 70").unwrap_err();
        assert!(real.ends_with("first differ at frame 60"), "{real}");
    }

    #[test]
    fn a_match_that_never_runs_fails() {
        assert!(e2e("e2e --simulated --loss 100").unwrap_err().contains("does not answer"));
    }
}
