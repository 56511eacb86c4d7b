//! `lockstep-demo replay`: plays a recorded match back, on the screen or against its checksums.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lockstep_client::{Playback, Replay};
use lockstep_demo::{Arena, GAME_VERSION};
use lockstep_server::files;

use crate::output::{Line, remark};
use crate::tui::{self, Theatre};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A replay from `--record`, or from the server's `--replay-dir`
    file: PathBuf,

    /// Run it without a screen, print its checksums, and fail if one differs or none was recorded
    #[arg(long)]
    verify: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut arena = Arena::default();
    let playback = open(&args.file, &mut arena)
        .with_context(|| format!("cannot play {}", args.file.display()))?;
    if args.verify {
        verify(playback, arena)
    } else {
        tui::show(&mut Theatre::new(playback, arena))
    }
}

fn open(path: &Path, arena: &mut Arena) -> Result<Playback<Arena>> {
    let replay = Replay::parse(&files::read_replay(path)?)?;
    let version = replay.game_version();
    ensure!(
        version == GAME_VERSION,
        "it is of the game version {version:?}, and this is {GAME_VERSION:?}"
    );
    Ok(Playback::new(replay, arena)?)
}

fn verify(mut playback: Playback<Arena>, mut arena: Arena) -> Result<()> {
    while playback.step(&mut arena)? {
        if let Some(checkpoint) = playback.checkpoint() {
            Line::checksum(checkpoint.frame, checkpoint.checksum).print()?;
        }
    }
    let replay = playback.replay();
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
