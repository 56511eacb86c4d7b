//! The flags that give a session a roster. Without any, it is one that release 0.1.0 can enter.

use std::ffi::OsString;
use std::time::Duration;

use clap::value_parser;
use lockstep_client::{Chat, Frame, Kicks, Options, Who};

const PAUSES_PER_PLAYER: u32 = 1000;
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);

#[derive(Debug, clap::Args)]
pub(crate) struct Session {
    /// The name that the others see
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    name: Option<OsString>,

    /// If this creates the session: start when the host says so, with whoever is there
    #[arg(long)]
    pub(crate) lobby: bool,

    /// If this creates the session: let newcomers take free and released slots in mid-match
    #[arg(long)]
    drop_in: bool,

    /// If this creates the session: end each match at this frame, with the leader as its winner
    #[arg(long, value_name = "FRAME", value_parser = value_parser!(u32).range(1..))]
    ends_at: Option<u32>,
}

impl Session {
    pub(crate) fn is_plain(&self) -> bool {
        self.name.is_none() && !self.lobby && !self.drop_in && self.ends_at.is_none()
    }

    pub(crate) fn end_frame(&self) -> Option<Frame> {
        self.ends_at.map(Frame)
    }

    /// Sets all that the flags ask for but the end frame, which goes into the settings.
    pub(crate) fn apply(&self, mut options: Options) -> Options {
        if let Some(name) = &self.name {
            options = options.player_data(name.as_encoded_bytes());
        }
        if self.lobby {
            options = options.lobby(true);
        }
        if self.drop_in {
            options = options.drop_in(true);
        }
        if self.ends_at.is_some() {
            options = options.rematch(true);
        }
        options
    }
}

/// Allows chat, pauses, speed changes, kicks and a rematch.
pub(crate) fn allow_everything(options: Options) -> Options {
    options
        .chat(Chat::Everyone)
        .pauses(Who::Anyone, PAUSES_PER_PLAYER, LONGEST_PAUSE)
        .speed_changes(Who::Anyone)
        .kicks(Kicks::HostOrMajority)
        .rematch(true)
}
