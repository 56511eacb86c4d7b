//! The secret that takes a seat back, in a form that a game can store.

use std::fmt;
use std::str::FromStr;

use lockstep_link::PublicKey;

/// The text form is this prefix, which carries its version, then the relay's public key and the
/// relay's own token in hexadecimal.
const PREFIX: &str = "lockstep-seat-1:";

/// Takes a seat back, from this process or a new one. Whoever has it can take the seat, so `Debug`
/// does not show it. Store [`SeatToken::to_text`], and read it back with `parse`.
#[derive(Clone, PartialEq, Eq)]
pub struct SeatToken {
    /// The token is shown only to the relay that made it.
    pub(crate) server_key: PublicKey,
    pub(crate) bytes: Vec<u8>,
}

impl SeatToken {
    /// The token as one line of ASCII, which every later release can read.
    #[must_use]
    pub fn to_text(&self) -> String {
        format!("{PREFIX}{}{}", self.server_key, hex::encode(&self.bytes))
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
            .and_then(|digits| hex::decode(digits).ok())
            .ok_or(InvalidToken)?;
        let (key, bytes) = bytes.split_first_chunk().ok_or(InvalidToken)?;
        Ok(Self { server_key: PublicKey(*key), bytes: bytes.into() })
    }
}

impl fmt::Debug for SeatToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SeatToken").finish_non_exhaustive()
    }
}
