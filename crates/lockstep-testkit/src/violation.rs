//! What a simulation can find wrong.

use std::fmt;

use lockstep_client::{Frame, Slot, SlotSet};

use crate::PeerId;

/// Something happened that never should.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// A peer confirmed another state than the oracle's, without having been corrupted or cut off
    /// by a crash, or without being told. Most often the game is not deterministic.
    #[error("{peer} confirmed a state at frame {frame} that is not the match's")]
    #[non_exhaustive]
    Diverged {
        /// The peer.
        peer: PeerId,
        /// The first such frame.
        frame: Frame,
    },
    /// A desync was announced without cause, or the wrong player was blamed.
    #[error("a desync at frame {frame} blamed {blamed:?}, although they had not diverged")]
    #[non_exhaustive]
    FalseDesync {
        /// The checksum's frame.
        frame: Frame,
        /// Who was blamed; nobody if it was undecided.
        blamed: SlotSet,
    },
    /// What the relay had published changed or has a hole, or a restart lost frames without cause.
    #[error("the relay's history was rewritten: {0}")]
    HistoryChanged(String),
    /// A command was lost, repeated or run out of order.
    #[error("slot {slot} sent {sent} commands and {ran} ran, not each once and in order")]
    #[non_exhaustive]
    Commands {
        /// The sender.
        slot: Slot,
        /// How many its clients took.
        sent: usize,
        /// How many ran.
        ran: usize,
    },
    /// Peers saw a leave, the match's end or a run-ahead change on different frames.
    #[error("{peer} disagrees with the others about frame {frame}")]
    #[non_exhaustive]
    Disagreement {
        /// The peer.
        peer: PeerId,
        /// Where it saw the change.
        frame: Frame,
    },
    /// A peer was refused, or lost its match.
    #[error("{peer} failed: {error}")]
    #[non_exhaustive]
    Failed {
        /// The peer.
        peer: PeerId,
        /// Its error.
        error: String,
    },
    /// The relay's replay does not give the match.
    #[error("the replay is wrong: {0}")]
    Replay(String),
    /// The network had healed, and a peer did not reach full speed in time, or ended without cause.
    #[error("{peer} is stuck: {state}")]
    #[non_exhaustive]
    Stuck {
        /// The peer.
        peer: PeerId,
        /// What it was doing.
        state: String,
    },
}

/// The same as `Display`, because `unwrap` prints an error with `Debug`.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
