//! A state that a new session can start from, and its file.
//!
//! The file's body is the length of the description, the description, and the compressed state.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use lockstep_core::{Checkpoint, Checksum, Frame, Slot, SlotSet};
use lockstep_proto::limits::MAX_FIRST_FRAME;
use lockstep_proto::session::{Entrant, SaveOffer};
use lockstep_proto::wire::{self, compress, decompress};
use lockstep_proto::{Game, MatchInfo};
use serde::{Deserialize, Serialize};

use crate::file::{Flaw, Format, MAX_STATE_BYTES};
use crate::platform;

const FORMAT: Format = Format { magic: b"LKSTPSAV", version: 1 };
/// No save is larger, even if its state does not compress.
const MAX_FILE_BYTES: u64 = MAX_STATE_BYTES as u64 / 8 * 9;

/// A state that a match can start from: one that [`Client::save`](crate::Client::save) took from a
/// match, with its players and rules, or a custom map. Give it to
/// [`Options::start_from`](crate::Options::start_from).
#[derive(Clone, PartialEq, Eq)]
pub struct Save {
    about: Description,
    state: Arc<[u8]>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Description {
    /// The name of the game's type.
    game: String,
    /// None if the state was not taken from a match, and so is for any version.
    game_version: Option<String>,
    frame: Frame,
    /// None for a custom map.
    played: Option<Played>,
}

/// The match that a save is from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Played {
    pub(crate) info: MatchInfo,
    pub(crate) policy: lockstep_proto::Policy,
    pub(crate) players: Vec<Entrant>,
    /// The slots of the client that saved.
    pub(crate) local: SlotSet,
}

/// Why a save cannot be taken, read, written or used.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum SaveError {
    /// The client has no state of a match: it has not started, or is replacing a diverged one.
    #[error("there is no state to save: the match has not started, or is being resynced")]
    NoState,
    /// The file does not start like a save.
    #[error("this is not a lockstep save")]
    NotASave,
    /// A later release wrote it.
    #[error("the save has format version {0}, and this release reads up to {newest}", newest = FORMAT.version)]
    NewerVersion(u16),
    /// It was cut short, or is not as it was written.
    #[error("the save is damaged or cut short")]
    Damaged,
    /// It is from another game.
    #[error("the save is of another game, {saved:?}, and this is {ours:?}")]
    #[non_exhaustive]
    OtherGame {
        /// The name of the save's game type.
        saved: String,
        /// That of this game's.
        ours: String,
    },
    /// It is from another version of this game. [`Save::with_state_of`] carries it over.
    #[error("the save is of the game's version {saved:?}, and this is {ours:?}")]
    #[non_exhaustive]
    OtherVersion {
        /// The save's game version.
        saved: String,
        /// This client's.
        ours: String,
    },
    /// The system could not read or write the file.
    #[error(transparent)]
    Io(Arc<io::Error>),
}

impl From<io::Error> for SaveError {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

impl Save {
    /// A custom map: the state of `game`, for a match that starts at frame 0 with any players.
    #[must_use]
    pub fn of<G: Game>(game: &G) -> Self {
        let mut state = Vec::new();
        game.write_state(&mut state);
        let about = Description {
            game: name_of::<G>(),
            game_version: None,
            frame: Frame::ZERO,
            played: None,
        };
        Self { about, state: state.into() }
    }

    pub(crate) fn of_match<G>(
        game_version: &str,
        frame: Frame,
        state: Vec<u8>,
        played: Played,
    ) -> Self {
        let (game_version, played) = (Some(game_version.into()), Some(played));
        Self {
            about: Description { game: name_of::<G>(), game_version, frame, played },
            state: state.into(),
        }
    }

    /// This save with the state of `game` in place of its own, and no longer tied to a game version.
    /// It is the way to carry a save over to a newer version of a game, or to a type with another name.
    #[must_use]
    pub fn with_state_of<G: Game>(self, game: &G) -> Self {
        let Self { about, state } = Self::of(game);
        Self {
            about: Description { frame: self.about.frame, played: self.about.played, ..about },
            state,
        }
    }

    /// The state, as [`State::write_state`](crate::State::write_state) gave it.
    #[must_use]
    pub fn state(&self) -> &[u8] {
        &self.state
    }

    /// The state's frame, from which a new match counts on.
    #[must_use]
    pub fn frame(&self) -> Frame {
        self.about.frame
    }

    /// The version of the game that was played; none for a state that is not tied to one.
    #[must_use]
    pub fn game_version(&self) -> Option<&str> {
        self.about.game_version.as_deref()
    }

    /// The slots that had a player, each with its player data. A custom map has none, and neither has a
    /// save from a session without a roster.
    pub fn players(&self) -> impl Iterator<Item = (Slot, &[u8])> {
        let players = self.about.played.iter().flat_map(|played| &played.players);
        players.flat_map(|it| it.slots.iter().map(|slot| (slot, it.data.as_slice())))
    }

    /// The save as a file holds it.
    #[must_use]
    pub fn to_bytes(&self) -> Vec<u8> {
        let about = wire::to_vec(&self.about);
        let body = [&(about.len() as u32).to_le_bytes(), &*about, &compress(&self.state)].concat();
        FORMAT.seal(&body)
    }

    /// Reads what [`Save::to_bytes`] gave, in this release or an earlier one.
    ///
    /// # Errors
    /// If the bytes are no save, are damaged, or are from a later release.
    pub fn parse(file: &[u8]) -> Result<Self, SaveError> {
        let body = FORMAT.open(file).map_err(|flaw| match flaw {
            Flaw::OtherFormat => SaveError::NotASave,
            Flaw::NewerVersion(version) => SaveError::NewerVersion(version),
            Flaw::Damaged => SaveError::Damaged,
        })?;
        Self::parse_body(body).ok_or(SaveError::Damaged)
    }

    /// Reads a file.
    ///
    /// # Errors
    /// If it cannot be read, or as [`Save::parse`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self, SaveError> {
        // Anything may have been given for a save, such as a film or a device, so the rest is read last.
        let (mut file, mut bytes) = (platform::open_file(path.as_ref())?, Vec::new());
        (&file).take(FORMAT.magic.len() as u64).read_to_end(&mut bytes)?;
        if bytes == FORMAT.magic {
            (&mut file).take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        }
        Self::parse(&bytes)
    }

    /// Writes a file, and waits for the disk. The file at `path` is replaced only once the new one is
    /// whole, so a crash or a full disk leaves the earlier save as it was.
    ///
    /// # Errors
    /// If it cannot be written. A browser has no files: store [`Save::to_bytes`] there.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), SaveError> {
        Ok(platform::replace_file(path.as_ref(), &self.to_bytes())?)
    }

    pub(crate) fn played(&self) -> Option<&Played> {
        self.about.played.as_ref()
    }

    pub(crate) fn shared_state(&self) -> Arc<[u8]> {
        Arc::clone(&self.state)
    }

    pub(crate) fn offer(&self) -> SaveOffer {
        SaveOffer {
            origin: Checkpoint { frame: self.frame(), checksum: Checksum::of(&self.state) },
            bytes: self.state.len() as u64,
            seed: self.played().map(|played| played.info.seed),
        }
    }

    /// Checks that it is a save of the game `G` at this version.
    pub(crate) fn check_game<G>(&self, game_version: &str) -> Result<(), SaveError> {
        let ours = name_of::<G>();
        if self.about.game != ours {
            return Err(SaveError::OtherGame { saved: self.about.game.clone(), ours });
        }
        match self.game_version() {
            Some(saved) if saved != game_version => {
                Err(SaveError::OtherVersion { saved: saved.into(), ours: game_version.into() })
            }
            _ => Ok(()),
        }
    }

    fn parse_body(body: &[u8]) -> Option<Self> {
        let (len, rest) = body.split_first_chunk()?;
        let (about, state) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        let about: Description = wire::decode(about).ok()?;
        let state = decompress(state, MAX_STATE_BYTES).ok()?.into();
        let has_sound_rules = about.played.as_ref().is_none_or(|it| it.info.rules.check().is_ok());
        (has_sound_rules && about.frame <= MAX_FIRST_FRAME).then_some(Self { about, state })
    }
}

/// The type's name without any modules, which change more often: `WorldGame<Shooter>`.
fn name_of<G>() -> String {
    let ends_path = |c: char| !(c.is_alphanumeric() || matches!(c, '_' | ':'));
    let paths = std::any::type_name::<G>().split_inclusive(ends_path);
    paths.filter_map(|path| path.rsplit("::").next()).collect()
}

impl fmt::Debug for Save {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Save")
            .field("frame", &self.frame())
            .field("game_version", &self.game_version())
            .field("state_bytes", &self.state.len())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_games_name_has_its_parameters_and_no_modules() {
        assert_eq!(name_of::<Save>(), "Save");
        assert_eq!(name_of::<Result<Option<Save>, [Slot; 2]>>(), "Result<Option<Save>, [Slot; 2]>");
    }
}
