//! What a simulation can find wrong.

use std::fmt;

use lockstep_client::{Frame, MatchId, Slot, SlotSet};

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
    /// Peers saw a leave, an arrival, a pause, the match's end or a run-ahead change on different frames.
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
    /// A peer did not reach live play in time although its path allowed it, or full speed once the
    /// network had healed. Or it ended without cause.
    #[error("{peer} is stuck: {state}")]
    #[non_exhaustive]
    Stuck {
        /// The peer.
        peer: PeerId,
        /// What it was doing.
        state: String,
    },
    /// A player's path and machine were good enough, and yet it was substituted for long.
    #[error("the input of {peer} counts on only {percent}% of the frames")]
    #[non_exhaustive]
    InputIgnored {
        /// The player.
        peer: PeerId,
        /// The share of the latest frames that had its own input.
        percent: u32,
    },
    /// A player's path and machine were good enough, and yet its commands did not run in time.
    #[error("{commands} commands of {peer} do not get to run")]
    #[non_exhaustive]
    CommandsHeld {
        /// The player.
        peer: PeerId,
        /// How many are overdue.
        commands: usize,
    },
    /// A match stayed slow, although no player that it must wait for gave it a reason.
    #[error("{peer} plays at {percent}% of the match's rate")]
    #[non_exhaustive]
    Slowed {
        /// One of its players.
        peer: PeerId,
        /// Its latest speed.
        percent: u32,
    },
    /// An input delay stayed longer than the paths need, or shorter than the session's.
    #[error("{peer} keeps an input delay of {frames} frames without cause")]
    #[non_exhaustive]
    WrongDelay {
        /// The player.
        peer: PeerId,
        /// Its delay.
        frames: u32,
    },
    /// A seat was released, although its player had not been at fault for as long as a seat is held.
    #[error("{peer} lost its seat through no fault of its own")]
    #[non_exhaustive]
    Expelled {
        /// The seat's last process.
        peer: PeerId,
    },
    /// A game was told that a frame was confirmed before the relay had published it, or the frame is
    /// missing from the match or from its replay.
    #[error("{peer} saw the frames before {frame} confirmed, and they were not final")]
    #[non_exhaustive]
    NotFinal {
        /// The peer.
        peer: PeerId,
        /// Its confirmed frame.
        frame: Frame,
    },
    /// A spectator saw past the broadcast delay.
    #[error("{peer} saw frame {frame} before the broadcast delay had passed")]
    #[non_exhaustive]
    SeenEarly {
        /// The spectator.
        peer: PeerId,
        /// The first such frame.
        frame: Frame,
    },
    /// The relay reported an outcome that the game does not have, or a dispute without cause.
    #[error(
        "the relay reported an outcome at frame {frame} that is not the match's, or is disputed"
    )]
    #[non_exhaustive]
    WrongOutcome {
        /// The frame that it reported.
        frame: Frame,
    },
    /// Two relays, or two runs of one with a standby, have each reported a result of one match.
    #[error("match {id} has had two results")]
    #[non_exhaustive]
    TwoResults {
        /// The match.
        id: MatchId,
    },
    /// An effect was reported wrongly, too often, or not at all.
    #[error("for {peer}, an effect of frame {frame} {fault}")]
    #[non_exhaustive]
    Effect {
        /// The peer.
        peer: PeerId,
        /// The effect's frame.
        frame: Frame,
        /// What was wrong, in words.
        fault: String,
    },
}

/// The same as `Display`, because `unwrap` prints an error with `Debug`.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
