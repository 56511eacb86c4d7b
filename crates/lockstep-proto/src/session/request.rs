//! What a member can ask for in a session with a board.

use lockstep_core::{Checkpoint, Slot, SlotSet};
use serde::{Deserialize, Serialize};

use crate::Action;
use crate::wire::{ClientId, Rest, messages};

/// Names the sender of messages. A relay derives it from the sender's [`ClientId`], which is secret,
/// so nobody can speak with another's voice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voice(pub u64);

/// What a relay needs to know of a save, to open a session that starts from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SaveOffer {
    /// The frame and the checksum of its state.
    pub origin: Checkpoint,
    /// The size of that state.
    pub bytes: u64,
    /// The seed of the match that it is from; none for a custom map.
    pub seed: Option<u64>,
}

messages! {
    /// A member's request. The first four are the client's own, and the others its game's.
    pub enum Request<'a> {
        /// Asks for the recent messages and all later ones. It comes before any other request.
        1 => Listen {
            /// The client.
            client: ClientId,
        },
        /// Says whether the player is ready.
        2 => SetReady {
            /// Whether it is.
            is_ready: bool,
            /// The settings that it is ready for.
            edition: u32,
        },
        /// A newcomer has caught up with the match, and can play.
        3 => Enter,
        /// The member has seen the end, and goes on to the session's next match.
        4 => Next,
        /// Replaces the player's data.
        5 => SetData {
            /// The data.
            data: Rest<'a>,
        },
        /// Has two slots change owners.
        6 => Swap {
            /// One of the player's own, unless it is the host.
            own: Slot,
            /// The other.
            other: Slot,
        },
        /// Replaces the settings.
        7 => SetSettings {
            /// The settings.
            settings: Rest<'a>,
        },
        /// Starts the match with those who are there, once they are ready.
        8 => Start,
        /// Kicks a player, or votes to.
        9 => Kick {
            /// One of that player's slots.
            slot: Slot,
        },
        /// Pauses the match at the end of the inputs that the player has sent.
        10 => Pause,
        /// Ends the pause.
        11 => Unpause,
        /// Changes the speed.
        12 => Speed {
            /// In percent of the match's rate.
            percent: u32,
        },
        /// Sends a message. The sender repeats it on a new link.
        13 => Say {
            /// Counts the sender's messages.
            number: u32,
            /// The slots that it is for; none for all members.
            to: Option<SlotSet>,
            /// The message.
            bytes: Rest<'a>,
        },
        /// Calls for another match.
        14 => Rematch,
    }
}

impl Request<'_> {
    /// What the game has asked for. None for a request that is the client's own.
    #[must_use]
    pub fn action(&self) -> Option<Action> {
        Some(match self {
            Self::Listen { .. } | Self::SetReady { .. } | Self::Enter | Self::Next => return None,
            Self::SetData { .. } => Action::SetPlayerData,
            Self::Swap { .. } => Action::SwapSlots,
            Self::SetSettings { .. } => Action::SetSettings,
            Self::Start => Action::StartMatch,
            Self::Kick { .. } => Action::Kick,
            Self::Pause => Action::Pause,
            Self::Unpause => Action::Unpause,
            Self::Speed { .. } => Action::SetSpeed,
            Self::Say { .. } => Action::SendMessage,
            Self::Rematch => Action::Rematch,
        })
    }
}
