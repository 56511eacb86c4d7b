//! The bot's flags, and the client options that they stand for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use lockstep_client::{Frame, Options, Save, State};
use lockstep_demo::{GAME_VERSION, MAX_PADDING_BYTES, Round};

use crate::connect::{Network, Remote};
use crate::session::{Session, allow_everything};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) remote: Remote,

    /// Leave once this frame is confirmed
    #[arg(long, value_name = "N", required_unless_present_any = ["control", "ends_at"])]
    frames: Option<u32>,

    /// Seeds the bot's play, and its simulated network
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) seed: u64,

    /// Keep the seat's token here. A new process with the same file takes the seat back
    #[arg(long, value_name = "FILE")]
    pub(super) resume_file: Option<PathBuf>,

    /// Pad the state with bytes that do not compress. The session's creator decides for everyone
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u32).range(..=i64::from(MAX_PADDING_BYTES)))]
    state_bytes: u32,

    /// Corrupt the bot's own state at this frame
    #[arg(long, value_name = "FRAME")]
    pub(super) desync_at: Option<u32>,

    /// Read orders from standard input, one a line: start, say TEXT, pause, unpause, speed PERCENT,
    /// kick SLOT, save FILE, rematch, quit
    #[arg(long)]
    pub(super) control: bool,

    #[command(flatten)]
    session: Session,

    /// If this creates the session: start from this save
    #[arg(long, value_name = "FILE")]
    load: Option<PathBuf>,

    #[command(flatten)]
    pub(super) network: Network,
}

impl Args {
    pub(super) fn last_frame(&self) -> Frame {
        self.frames.map_or(Frame::MAX, Frame)
    }

    pub(super) fn options(&self) -> Result<Options> {
        // The bot decides for itself when a resync can help.
        let options = self.remote.options().auto_resync(false);
        let options = match &self.load {
            Some(path) => self
                .start_from(path, options)
                .with_context(|| format!("cannot load {}", path.display()))?,
            None => options.settings(Round::settings(self.state_bytes, self.session.end_frame())),
        };
        let options = self.session.apply(options);
        Ok(if self.control { allow_everything(options) } else { options })
    }

    /// A save brings its settings and what its session allowed. Whether the new session waits for its
    /// host is up to `--lobby` alone.
    fn start_from(&self, path: &Path, options: Options) -> Result<Options> {
        let (save, mut round) = (Save::read(path)?, Round::default());
        let (frame, version) = (save.frame(), save.game_version().unwrap_or(GAME_VERSION));
        ensure!(
            version == GAME_VERSION,
            "it is of the game version {version:?}, and this is {GAME_VERSION:?}"
        );
        round.read_state(save.state()).context("its state is not one of this game")?;
        let options = options.start_from(save).lobby(self.session.lobby);
        let Some(end) = self.session.end_frame() else {
            let has_ended = round.frames_left() == Some(0);
            ensure!(!has_ended, "its match ended at frame {frame}; give a later --ends-at");
            return Ok(options);
        };
        ensure!(end > frame, "it is at frame {frame}, so the match cannot end at frame {end}");
        Ok(options.settings(Round::settings(round.arena().padding_bytes(), Some(end))))
    }
}
