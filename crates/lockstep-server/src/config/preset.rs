//! Starting points for three kinds of game.

use std::fmt;
use std::str::FromStr;

use lockstep_proto::{InputSubstitution, Pacing};

use super::{Config, ConfigError};

/// Settings that suit a kind of game. `Config::from(preset)` gives them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Preset {
    /// Two players and the least lag. Late input is never substituted, so if one stalls, both do.
    Fighting,
    /// Four players, who play on while one of them stalls or reconnects.
    Action,
    /// Four players and a large state that is never rolled back.
    Strategy,
}

impl Preset {
    /// The name in config files and flags.
    #[must_use]
    pub const fn name(self) -> &'static str {
        match self {
            Self::Fighting => "fighting",
            Self::Action => "action",
            Self::Strategy => "strategy",
        }
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Preset {
    type Err = ConfigError;
    fn from_str(name: &str) -> Result<Self, ConfigError> {
        [Self::Fighting, Self::Action, Self::Strategy]
            .into_iter()
            .find(|preset| preset.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                ConfigError::new(
                    "preset",
                    format_args!("{name:?} is unknown; use fighting, action or strategy"),
                )
            })
    }
}

impl From<Preset> for Config {
    fn from(preset: Preset) -> Self {
        let mut config = Self::default();
        let session = &mut config.session;
        match preset {
            Preset::Fighting => {
                session.input_delay_frames = 1;
                session.checksum_interval_frames = 30;
                session.seat_hold_ms = 15_000;
            }
            Preset::Action => {
                session.players_per_session = 4;
                session.per_player_delay = true;
                session.input_substitution_grace_frames = 12;
                session.snapshot_late_join = true;
            }
            Preset::Strategy => {
                session.pacing = Pacing::RunAhead;
                session.players_per_session = 4;
                session.checksum_interval_frames = 140;
                session.input_substitution = InputSubstitution::Neutral;
                session.input_substitution_grace_frames = 140;
                session.snapshot_late_join = true;
                session.seat_hold_ms = 300_000;
                session.load_timeout_ms = 180_000;
            }
        }
        config
    }
}
