//! The secret that takes a seat back, in a form that a game can store.

use std::fmt;
use std::str::FromStr;

use lockstep_link::PublicKey;
use lockstep_proto::wire;
use serde::{Deserialize, Serialize};

/// The text form is this prefix, which carries its version, then the relay's public key and the
/// relay's own token in hexadecimal.
const PREFIX: &str = "lockstep-seat-1:";
/// In a session that can move, the key is followed by the token and the [`Forwarding`], encoded as a pair.
const PREFIX_WITH_FORWARDING: &str = "lockstep-seat-2:";

/// What it takes to find a session that can move.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Forwarding {
    /// The relay that has last run the session. None for the one that the game has named.
    pub(crate) home: Option<String>,
    pub(crate) standby: Option<String>,
    pub(crate) pledge: Vec<u8>,
    pub(crate) promise: Vec<u8>,
}

/// Takes a seat back, from this process or a new one. Whoever has it can take the seat, so `Debug`
/// does not show it. Store [`SeatToken::to_text`], and read it back with `parse`. It also
/// leads to the relay that the match has moved to.
#[derive(Clone, PartialEq, Eq)]
pub struct SeatToken {
    /// The token is shown only to the relay that made it.
    pub(crate) server_key: PublicKey,
    pub(crate) bytes: Vec<u8>,
    pub(crate) forwarding: Option<Forwarding>,
}

impl SeatToken {
    /// The token as one line of ASCII, which every later release can read.
    #[must_use]
    pub fn to_text(&self) -> String {
        let Some(forwarding) = &self.forwarding else {
            return format!("{PREFIX}{}{}", self.server_key, hex::encode(&self.bytes));
        };
        let both = wire::to_vec(&(&self.bytes, forwarding));
        format!("{PREFIX_WITH_FORWARDING}{}{}", self.server_key, hex::encode(both))
    }
}

/// Text is not a [`SeatToken`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("this is not a seat token, which is `{PREFIX}` and then hexadecimal digits")]
#[non_exhaustive]
pub struct InvalidToken;

impl FromStr for SeatToken {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        let text =
            text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').to_ascii_lowercase();
        let bytes = text
            .strip_prefix(PREFIX)
            .or(text.strip_prefix(PREFIX_WITH_FORWARDING))
            .and_then(|digits| hex::decode(digits).ok())
            .ok_or(InvalidToken)?;
        let (key, bytes) = bytes.split_first_chunk().ok_or(InvalidToken)?;
        let server_key = PublicKey(*key);
        if text.starts_with(PREFIX) {
            return Ok(Self { server_key, bytes: bytes.into(), forwarding: None });
        }
        let (bytes, forwarding) = wire::decode(bytes).map_err(|_| InvalidToken)?;
        Ok(Self { server_key, bytes, forwarding: Some(forwarding) })
    }
}

impl fmt::Debug for SeatToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SeatToken").finish_non_exhaustive()
    }
}
