//! `lockstep-demo replay`: plays a recorded match back, on the screen or against its checksums.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lockstep_client::{Playback, Replay};
use lockstep_demo::{GAME_VERSION, Round};
use lockstep_server::files;

use crate::output::{Line, remark};
use crate::tui::{self, Theatre};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A replay from `--record`, or from the server's `--replay-dir`
    file: PathBuf,

    /// Run it without a screen, print its checksums, markers and outcome, and fail if a checksum differs or none was recorded
    #[arg(long)]
    verify: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut round = Round::default();
    let playback = open(&args.file, &mut round)
        .with_context(|| format!("cannot play {}", args.file.display()))?;
    if args.verify {
        verify(playback, round)
    } else {
        tui::show(&mut Theatre::new(playback, round))
    }
}

fn open(path: &Path, round: &mut Round) -> Result<Playback<Round>> {
    let replay = Replay::parse(&files::read_replay(path)?)?;
    let version = replay.game_version();
    ensure!(
        version == GAME_VERSION,
        "it is of the game version {version:?}, and this is {GAME_VERSION:?}"
    );
    Ok(Playback::new(replay, round)?)
}

fn verify(mut playback: Playback<Round>, mut round: Round) -> Result<()> {
    let mut markers = playback.replay().markers().to_vec();
    markers.sort_by_key(|marker| marker.frame);
    let mut markers = markers.iter().peekable();
    while playback.step(&mut round)? {
        let passed = std::iter::from_fn(|| markers.next_if(|it| it.frame < playback.frame()));
        passed.filter_map(Line::of_marker).try_for_each(|line| line.print())?;
        if let Some(checkpoint) = playback.checkpoint() {
            Line::checksum(checkpoint.frame, checkpoint.checksum).print()?;
        }
    }
    markers.filter_map(Line::of_marker).try_for_each(|line| line.print())?;
    let replay = playback.replay();
    if let Some(outcome) = replay.outcome() {
        Line::match_ended(outcome.frame, Some(&outcome.bytes)).print()?;
    }
    let (first_frame, end_frame, cut_short) =
        (replay.first_frame(), replay.end_frame(), replay.is_cut_short());
    if cut_short {
        remark(format_args!(
            "warning: the replay was cut short, and plays up to frame {end_frame}"
        ));
    }
    let checksums = playback.verified_checksums();
    ensure!(
        checksums > 0,
        "nothing was verified: the replay has no checksum from frame {first_frame} to {end_frame}"
    );
    Line::Verified { first_frame, end_frame, checksums, cut_short }.print()
}
