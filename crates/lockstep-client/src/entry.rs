//! The ways into a match.

use std::fmt;

use crate::SeatToken;

/// How a client enters a match.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Entry<'a> {
    /// Plays in the session with this key, creating it if there is none.
    Join(&'a str),
    /// Watches the session with this key.
    Spectate(&'a str),
    /// Takes a seat back.
    Resume(&'a SeatToken),
    /// Plays alone, with every slot local. The transport gives only the clock and the seed.
    Offline,
}

/// Whoever knows a session's key can join it, so the key is left out.
impl fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Join(_) => "Join(..)",
            Self::Spectate(_) => "Spectate(..)",
            Self::Resume(_) => "Resume(..)",
            Self::Offline => "Offline",
        })
    }
}
