//! Why a client cannot go on.

use std::sync::Arc;

use lockstep_core::StateError;
use lockstep_link::PublicKey;
use lockstep_proto::{DecodeError, Refusal};

use crate::SaveError;

/// Why a client cannot start or go on. Once a client has ended with one, every later call gives it
/// again. After [`Error::InputTooLarge`], [`Error::InputUnreadable`] and [`Error::InputCount`] it
/// plays on.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The relay turned the client away.
    #[error("the relay refused ({0})")]
    Refused(Refusal),
    /// The relay did not answer within the connect or reconnect timeout.
    #[error(
        "the relay does not answer; check its address, that it runs, and that UDP gets through"
    )]
    Unreachable,
    /// The relay has this key, and not the one that was pinned or that it had before.
    #[error("the relay's public key is {0}, which is not the expected one")]
    WrongServerKey(PublicKey),
    /// The game's state has left the match, and could not be brought back.
    #[error("the game has diverged from the match, and could not be resynced")]
    ResyncFailed,
    /// The game could not read a snapshot.
    #[error(transparent)]
    State(#[from] StateError),
    /// The relay sent something that no relay should.
    #[error("the relay sent a bad message: {detail}")]
    #[non_exhaustive]
    Protocol {
        /// What was wrong with it, for people.
        detail: String,
    },
    /// A held input is larger than the session allows. No frame was run.
    #[error("the input has {bytes} bytes, and the session allows {limit}")]
    #[non_exhaustive]
    InputTooLarge {
        /// Its size, once serialized.
        bytes: usize,
        /// The session's `max_input_bytes`.
        limit: usize,
    },
    /// A held input's type cannot be read back, as [`Game`](crate::Game) explains. No frame was run.
    #[error("the input cannot be read back; its type must not need a self-describing format")]
    InputUnreadable(#[source] DecodeError),
    /// There is not one input per local player. No frame was run.
    #[error("{given} inputs were given for {players} local players")]
    #[non_exhaustive]
    InputCount {
        /// The inputs given.
        given: usize,
        /// The local players.
        players: usize,
    },
    /// The game's [outcome](crate::Game::outcome) is too large to report. The match has ended.
    #[error("the outcome has {bytes} bytes, and the limit is {limit}")]
    #[non_exhaustive]
    OutcomeTooLarge {
        /// Its size.
        bytes: usize,
        /// The limit.
        limit: usize,
    },
    /// The save to start from is not one of this game.
    #[error(transparent)]
    Save(#[from] SaveError),
    /// An option has a value that cannot work.
    #[error("{detail}")]
    #[non_exhaustive]
    Options {
        /// Which, and why, for people.
        detail: String,
    },
    /// The address could not be resolved, or the system refused a socket or randomness. In a browser: the
    /// URL is wrong, the relay does not allow the page's origin, or no way to the relay opens.
    #[error(transparent)]
    Io(Arc<std::io::Error>),
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

impl Error {
    pub(crate) fn protocol(detail: impl ToString) -> Self {
        Self::Protocol { detail: detail.to_string() }
    }

    pub(crate) fn options(detail: impl ToString) -> Self {
        Self::Options { detail: detail.to_string() }
    }
}
