//! What a replay and the program that embeds a relay are told of a match, beside its inputs.

use alloc::vec::Vec;

use lockstep_core::{Frame, Slot, SlotSet};
use serde::{Deserialize, Serialize};

/// Something that happened in a match, and has no effect on the game's state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Marker {
    /// The frame that the match had reached.
    pub frame: Frame,
    /// What happened.
    pub kind: MarkerKind,
}

/// What a [`Marker`] marks.
// Replays number these by position, and a reader skips a marker that it does not know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MarkerKind {
    /// A pause began.
    #[non_exhaustive]
    Paused {
        /// Who asked for it.
        by: Slot,
    },
    /// The pause ended.
    #[non_exhaustive]
    Unpaused {
        /// Who ended it; none if its time was up.
        by: Option<Slot>,
    },
    /// The speed changed.
    #[non_exhaustive]
    SpeedChanged {
        /// The new speed, in percent of the match's rate.
        percent: u32,
    },
    /// A player was kicked.
    #[non_exhaustive]
    PlayerKicked {
        /// Its slots.
        slots: SlotSet,
    },
    /// A player sent a message to all.
    #[non_exhaustive]
    Message {
        /// Its lowest slot.
        from: Slot,
        /// The message.
        bytes: Vec<u8>,
    },
}

impl Marker {
    /// The marker of a message to all.
    #[doc(hidden)]
    #[must_use]
    pub fn message(frame: Frame, from: Slot, bytes: &[u8]) -> Self {
        Self { frame, kind: MarkerKind::Message { from, bytes: bytes.into() } }
    }
}

/// How a match came out, by its players' word.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The frame of the state that ended the match.
    pub frame: Frame,
    /// What [`Game::outcome`](crate::Game::outcome) gave for that state.
    pub bytes: Vec<u8>,
    /// The slots whose players reported exactly this. No other report had more players.
    pub agreed: SlotSet,
    /// The slots whose players reported something else, or played on. A player who had left, crashed
    /// or lost its link is in neither set.
    pub disputed: SlotSet,
}

impl Outcome {
    /// An outcome with these fields.
    #[doc(hidden)]
    #[must_use]
    pub fn new(frame: Frame, bytes: Vec<u8>, agreed: SlotSet, disputed: SlotSet) -> Self {
        Self { frame, bytes, agreed, disputed }
    }
}
