//! What every member of a match must share.

use alloc::vec::Vec;
use core::fmt;

use lockstep_core::run_ahead::MAX_RUN_AHEAD_FRAMES;
use lockstep_core::{CommandLimits, Frame, MAX_SLOTS, Rate, Slot};
use serde::{Deserialize, Serialize};

use crate::coded_enum::coded_enum;
use crate::history::MAX_INPUT_BYTES;
use crate::session::Setup;
use crate::{DecodeError, Policy};

coded_enum! {
    /// How a match keeps its players in step.
    #[derive(Default)]
    pub enum Pacing {
        /// Players follow a shared clock, predict missing input, and replay when they were wrong.
        #[default]
        Rollback = 0 "rollback",
        /// Players wait for every input, and the relay tunes the delay that hides the wait.
        RunAhead = 1 "run-ahead",
    }
}

impl Pacing {
    /// The rate of a session that names none: 60 Hz for rollback, and 70 Hz for run-ahead.
    #[must_use]
    pub const fn default_rate(self) -> Rate {
        match self {
            Self::Rollback => Rate::new(60),
            Self::RunAhead => Rate::new(70),
        }
    }
}

coded_enum! {
    /// What the relay writes for a player whose input is late.
    #[derive(Default)]
    pub enum InputSubstitution {
        /// The player's last held input.
        #[default]
        RepeatLast = 0 "repeat-last",
        /// Neutral input.
        Neutral = 1 "neutral",
    }
}

/// Names one match for good, where a session key can be used again. It prints as 32 hexadecimal
/// digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MatchId(pub u128);

impl fmt::Display for MatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// The options of a session that its clients need. The relay's config has each under the same name,
/// and the command limits as its `max_command…` keys.
// Welcomes, tokens and replays hold these fields by position. A later one must be `#[serde(skip)]`,
// and travel in a message and a record of its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rules {
    /// How the players are kept in step.
    pub pacing: Pacing,
    /// The number of slots.
    pub players_per_session: u8,
    /// The simulation's rate.
    pub sim_rate_hz: Rate,
    /// Under rollback, the frames between reading an input and running it.
    pub input_delay_frames: u8,
    /// The relay gives each player a delay to suit their own link.
    pub per_player_delay: bool,
    /// The frames between checksums; 0 for none.
    pub checksum_interval_frames: u32,
    /// What a substitute holds.
    pub input_substitution: InputSubstitution,
    /// How late an input may be before the relay substitutes it; 0 if it never does.
    pub input_substitution_grace_frames: u32,
    /// Joiners and diverged players can be sent another player's state.
    pub snapshot_late_join: bool,
    /// Under run-ahead, the lowest run-ahead.
    pub min_run_ahead_frames: u32,
    /// Under run-ahead, the headroom on top of the latency.
    pub run_ahead_slack_percent: u32,
    /// Under run-ahead, the rate down to which the match slows for its slowest machine.
    pub min_sim_rate_hz: Rate,
    /// The most frames in one message.
    pub max_batch_frames: u32,
    /// The size of one held input, at most 1,024 bytes.
    pub max_input_bytes: u32,
    /// How far past the last complete frame a player may stamp.
    pub max_frames_ahead: u32,
    /// The limits on each slot's commands.
    pub commands: CommandLimits,
    /// The size of a snapshot's chunks.
    pub snapshot_chunk_bytes: u32,
    /// The size of a snapshot, uncompressed.
    pub max_snapshot_bytes: u32,
    /// How long the seat of an absent player is held.
    pub seat_hold_ms: u32,
}

impl Default for Rules {
    fn default() -> Self {
        let pacing = Pacing::default();
        let governor = lockstep_core::run_ahead::Governor::new(pacing.default_rate());
        Self {
            pacing,
            players_per_session: 2,
            sim_rate_hz: governor.session_rate,
            input_delay_frames: 2,
            per_player_delay: false,
            checksum_interval_frames: 60,
            input_substitution: InputSubstitution::default(),
            input_substitution_grace_frames: 0,
            snapshot_late_join: false,
            min_run_ahead_frames: governor.min_run_ahead_frames,
            run_ahead_slack_percent: governor.slack_percent,
            min_sim_rate_hz: governor.min_rate,
            max_batch_frames: 64,
            max_input_bytes: 64,
            max_frames_ahead: 512,
            commands: CommandLimits::default(),
            snapshot_chunk_bytes: 1024,
            max_snapshot_bytes: 16 << 20,
            seat_hold_ms: 120_000,
        }
    }
}

impl Rules {
    /// The number of slots.
    #[must_use]
    pub fn players(&self) -> usize {
        self.players_per_session.into()
    }

    /// Whether the relay substitutes late input.
    #[must_use]
    pub fn substitutes(&self) -> bool {
        self.input_substitution_grace_frames > 0
    }

    /// The delay that every player starts with.
    #[doc(hidden)]
    #[must_use]
    pub fn first_delay_frames(&self) -> u32 {
        match self.pacing {
            Pacing::Rollback => self.input_delay_frames.into(),
            Pacing::RunAhead => self.min_run_ahead_frames,
        }
    }

    /// The longest delay that a player uses. The other half of `max_frames_ahead` is left for the
    /// frames that it runs ahead of the last complete one.
    #[doc(hidden)]
    #[must_use]
    pub fn max_delay_frames(&self) -> u32 {
        self.max_frames_ahead / 2
    }

    /// Checks rules that came from outside, as far as a client's safety depends on them.
    ///
    /// # Errors
    /// If no relay could have sent them.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), DecodeError> {
        let possible = (1..=MAX_SLOTS).contains(&self.players())
            && (1..=MAX_RUN_AHEAD_FRAMES).contains(&self.min_run_ahead_frames)
            && self.max_batch_frames > 0
            && self.max_input_bytes as usize <= MAX_INPUT_BYTES
            && (1..=1 << 16).contains(&self.max_frames_ahead);
        if possible { Ok(()) } else { Err(DecodeError::new("the session's rules are impossible")) }
    }
}

/// Everything that is settled before a match starts, and is the same for all its members.
///
/// serde writes its four fields alone. In a session with a roster, a copy that is made that way lacks the
/// [players](MatchInfo::players), the [policy](MatchInfo::policy) and the [first frame](MatchInfo::first_frame).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MatchInfo {
    /// The match's unique name.
    pub id: MatchId,
    /// The session's options.
    pub rules: Rules,
    /// A random number, to seed the game's own generator with.
    pub seed: u64,
    /// What the session's creator attached, such as a map or a mode.
    #[serde(deserialize_with = "borrowed_bytes")]
    pub settings: Vec<u8>,
    /// None in a session without a board. It travels in the board, and in a record of its own.
    #[serde(skip)]
    #[doc(hidden)]
    pub setup: Option<Setup>,
}

impl MatchInfo {
    /// A match under `rules`.
    #[must_use]
    pub fn new(id: MatchId, rules: Rules, seed: u64, settings: Vec<u8>) -> Self {
        Self { id, rules, seed, settings, setup: None }
    }

    /// The slots that are played when the match starts, in order, each with its player data. In a
    /// session with a roster there are none before the start. In any other, every slot is listed.
    pub fn players(&self) -> impl Iterator<Item = (Slot, &[u8])> {
        Slot::all(self.rules.players()).filter_map(|slot| match &self.setup {
            Some(setup) => Some((slot, setup.data_of(slot)?)),
            None => Some((slot, &[][..])),
        })
    }

    /// What the session lets its members do.
    #[must_use]
    pub fn policy(&self) -> Policy {
        self.setup.as_ref().map_or_else(Policy::default, |setup| setup.policy)
    }

    /// The frame that the match starts at: 0, unless it goes on from a save.
    #[must_use]
    pub fn first_frame(&self) -> Frame {
        self.setup.as_ref().and_then(|setup| setup.origin).map_or(Frame::ZERO, |it| it.frame)
    }

    /// Whether the match starts from a save or a custom map.
    #[must_use]
    pub fn starts_from_save(&self) -> bool {
        self.setup.as_ref().is_some_and(|setup| setup.origin.is_some())
    }
}

/// Reads bytes, and not a sequence, so that a false length allocates nothing.
fn borrowed_bytes<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    struct Bytes;
    impl<'de> serde::de::Visitor<'de> for Bytes {
        type Value = Vec<u8>;
        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("bytes")
        }
        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.into())
        }
        fn visit_seq<A: serde::de::SeqAccess<'de>>(self, seq: A) -> Result<Vec<u8>, A::Error> {
            Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(seq))
        }
    }
    deserializer.deserialize_bytes(Bytes)
}
