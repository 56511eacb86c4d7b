//! Why something that a member asked for was not done.

use alloc::string::{String, ToString};
use core::fmt;

use serde::{Deserialize, Serialize};

use crate::coded_enum::coded_enum;
use crate::refusal::write_as_text;

coded_enum! {
    /// What a member has asked for.
    pub enum Action {
        /// Something from a later release.
        Other = 0 "other",
        /// To change its player data.
        SetPlayerData = 1 "set-player-data",
        /// To take another slot, or to swap two.
        SwapSlots = 2 "swap-slots",
        /// To change the settings.
        SetSettings = 3 "set-settings",
        /// To start the match.
        StartMatch = 4 "start-match",
        /// To kick a player.
        Kick = 5 "kick",
        /// To pause.
        Pause = 6 "pause",
        /// To end a pause.
        Unpause = 7 "unpause",
        /// To change the speed.
        SetSpeed = 8 "set-speed",
        /// To send a message.
        SendMessage = 9 "send-message",
        /// To play again.
        Rematch = 10 "rematch",
    } else Other
}

coded_enum! {
    /// The cause of a [`Denial`], to match on.
    pub enum DenialReason {
        /// A reason from a later release. The denial's text explains it.
        Other = 0 "other",
        /// The session does not let this member do that.
        NotAllowed = 1 "not-allowed",
        /// It cannot be done at this point, such as a pause in the lobby.
        NotNow = 2 "not-now",
        /// The client is not in the session, or is reconnecting.
        NotConnected = 3 "not-connected",
        /// The data, the settings or the message have too many bytes.
        TooLarge = 4 "too-large",
        /// The member is past a limit on how often it may ask.
        TooOften = 5 "too-often",
        /// There is no such slot, player or speed.
        OutOfRange = 6 "out-of-range",
    } else Other
}

/// Something that a member asked for was not done. Unlike a [`Refusal`](crate::Refusal), it ends
/// nothing: the member stays, and the match goes on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Denial {
    /// What was asked for.
    pub action: Action,
    /// The cause.
    pub reason: DenialReason,
    /// The cause in words, with the figures involved.
    pub detail: String,
}

impl Denial {
    /// A denial of `action`.
    #[doc(hidden)]
    pub fn new(action: Action, reason: DenialReason, detail: impl fmt::Display) -> Self {
        Self { action, reason, detail: detail.to_string() }
    }
}

/// The text may come from the network, so control characters are left out.
impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.reason)?;
        write_as_text(f, &self.detail)
    }
}

impl core::error::Error for Denial {}
