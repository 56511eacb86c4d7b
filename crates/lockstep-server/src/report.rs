//! What a relay tells its host.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt;

use lockstep_core::{Checkpoint, Frame, Slot, SlotSet};
use lockstep_link::Carrier;
use lockstep_proto::{Marker, MatchId, MatchInfo, Outcome, Pacing, RefusalReason};

/// A match as its host knows it: what is played, and by whom.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatchSetup {
    /// What its clients are told.
    pub info: MatchInfo,
    /// The session's key. It is text from a client, so it must never choose a path.
    pub session_key: String,
    /// The version that its players gave.
    pub game_version: String,
    /// Whom each slot's join ticket named; empty on a relay without tickets. After a restart it has
    /// only the players who have come back.
    pub identities: BTreeMap<Slot, String>,
    /// It, or its lobby, began before a restart or on another relay. So any earlier inputs are what its players say they
    /// were, and it may have had a result before.
    pub recovered: bool,
}

/// Whoever knows a session's key can join it, so the key is left out.
impl fmt::Debug for MatchSetup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MatchSetup")
            .field("info", &self.info)
            .field("game_version", &self.game_version)
            .field("identities", &self.identities)
            .field("recovered", &self.recovered)
            .finish_non_exhaustive()
    }
}

/// The record of the matches, for replays and referees. See [`Relay::enable_events`](crate::Relay::enable_events).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum RelayEvent {
    /// A match has started, or has been taken up again after a restart.
    #[non_exhaustive]
    MatchStarted {
        /// The match.
        setup: MatchSetup,
    },
    /// A player with a join ticket has dropped in, or has come back to a match that was taken up
    /// without them.
    #[non_exhaustive]
    Identified {
        /// The match.
        id: MatchId,
        /// The player's slots.
        slots: SlotSet,
        /// What [`MatchSetup::identities`] lacked for them.
        identity: String,
    },
    /// The match's next frames, which some player is known to hold. After a restart they begin
    /// with the oldest frame that the players could supply.
    #[non_exhaustive]
    Inputs {
        /// The match.
        id: MatchId,
        /// The frame after the last.
        until: Frame,
        /// The frames, in an encoding that a [`Referee`](crate::Referee) reads.
        excerpt: Vec<u8>,
    },
    /// The players agreed on a checksum.
    #[non_exhaustive]
    Agreed {
        /// The match.
        id: MatchId,
        /// The frame and its checksum.
        checkpoint: Checkpoint,
    },
    /// The relay wants a state from the match's [`Referee`](crate::Referee).
    #[non_exhaustive]
    StateWanted {
        /// The match.
        id: MatchId,
        /// A frame whose checksum the referee gave.
        frame: Frame,
    },
    /// The game has an outcome or every player has left for good, and all the inputs have been given.
    #[non_exhaustive]
    MatchEnded {
        /// The match.
        id: MatchId,
        /// What its players have reported; none if no game has declared an outcome.
        outcome: Option<Outcome>,
    },
    /// The relay has given the match up without a result, since most of its players have gone to another
    /// relay, or may have. It starts again wherever they take it up, which can be here.
    #[non_exhaustive]
    MatchMoved {
        /// The match.
        id: MatchId,
    },
    /// The state of the save or custom map that the match starts from. It comes before the inputs.
    #[non_exhaustive]
    StartsFrom {
        /// The match.
        id: MatchId,
        /// The state.
        state: Vec<u8>,
    },
    /// The match has been paused, has gone on or has another speed; or a player has been kicked, or has
    /// sent a message to all.
    #[non_exhaustive]
    Marked {
        /// The match.
        id: MatchId,
        /// What, and on which frame.
        marker: Marker,
    },
}

impl RelayEvent {
    /// The match that the event is about.
    #[must_use]
    pub fn match_id(&self) -> MatchId {
        match self {
            Self::MatchStarted { setup } => setup.info.id,
            Self::Identified { id, .. }
            | Self::Inputs { id, .. }
            | Self::Agreed { id, .. }
            | Self::StateWanted { id, .. }
            | Self::StartsFrom { id, .. }
            | Self::Marked { id, .. }
            | Self::MatchMoved { id }
            | Self::MatchEnded { id, .. } => *id,
        }
    }
}

/// The events that the host has not taken. Until the host asks for events, none is even made.
#[derive(Debug, Default)]
pub(crate) struct Events(Option<VecDeque<RelayEvent>>);

impl Events {
    pub(crate) fn enable(&mut self) {
        self.0.get_or_insert_default();
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn emit(&mut self, event: impl FnOnce() -> RelayEvent) {
        if let Some(events) = &mut self.0 {
            events.push_back(event());
        }
    }

    pub(crate) fn pop(&mut self) -> Option<RelayEvent> {
        self.0.as_mut()?.pop_front()
    }
}

#[cfg(all(test, feature = "tokio"))]
impl RelayEvent {
    pub(crate) fn started(id: MatchId) -> Self {
        let setup = MatchSetup {
            info: MatchInfo::new(id, lockstep_proto::Rules::default(), 0, Vec::new()),
            session_key: "../key".into(),
            game_version: String::new(),
            identities: BTreeMap::new(),
            recovered: false,
        };
        Self::MatchStarted { setup }
    }
}

/// What a relay holds now, and what it has counted since it started.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RelayStats {
    /// Connections now.
    pub connections: usize,
    /// Sessions now.
    pub sessions: usize,
    /// Transfers now.
    pub transfers: usize,
    /// A `Server` has little time to spare, and refuses new sessions until it has more.
    pub is_overloaded: bool,
    /// Datagrams received, good or bad.
    pub datagrams_received: u64,
    /// Datagrams that were junk, forged, replayed or for no connection.
    pub datagrams_dropped: u64,
    /// Datagrams sent.
    pub datagrams_sent: u64,
    /// Bytes received, without what the carriers add.
    pub bytes_received: u64,
    /// Bytes sent, without what the carriers add.
    pub bytes_sent: u64,
    /// Handshakes completed.
    pub handshakes: u64,
    /// Matches started.
    pub matches_started: u64,
    /// Matches taken up again after a restart or a move.
    pub matches_recovered: u64,
    /// Sessions taken over from another relay.
    pub sessions_moved_in: u64,
    /// Sessions that another relay has taken over.
    pub sessions_moved_out: u64,
    /// The relay has a standby that answers, and has room.
    pub is_standby_ready: bool,
    /// Matches that have an outcome, or that every player has left.
    pub matches_ended: u64,
    /// Seats taken back with a token.
    pub reconnects: u64,
    /// Inputs that the relay wrote for late players.
    pub substituted_frames: u64,
    /// Desyncs announced.
    pub desyncs: u64,
    /// Snapshots sent.
    pub snapshots: u64,
    /// Replays that a `Server` had to cut short, because the disk was slow or failed.
    pub replays_failed: u64,
    /// Refusals, by reason.
    pub refusals: HashMap<RefusalReason, u64>,
    /// Each carrier's share of the connections and the traffic.
    pub carriers: BTreeMap<Carrier, CarrierStats>,
    /// Browsers' connections that a `Server` has accepted, and whose TLS or HTTP is not done yet.
    pub web_half_open: usize,
    /// Browsers' connections that it has refused at a limit.
    pub web_connections_refused: u64,
    /// Requests that it has refused for their page's origin.
    pub web_origins_refused: u64,
    /// Datagrams that it has dropped, because a WebSocket or the thread that serves browsers was too slow.
    pub web_datagrams_stale: u64,
}

/// One carrier's part of [`RelayStats`]. Bytes are those of the datagrams, without what the carrier adds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CarrierStats {
    /// Connections now.
    pub connections: usize,
    /// Datagrams received, good or bad.
    pub datagrams_received: u64,
    /// Datagrams sent.
    pub datagrams_sent: u64,
    /// Bytes received.
    pub bytes_received: u64,
    /// Bytes sent.
    pub bytes_sent: u64,
}

/// Where a session is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SessionPhase {
    /// Waiting for players to join or to load.
    Lobby,
    /// Waiting for players to return after a restart.
    Recovering,
    /// Being played.
    Running,
    /// Over, but for members who have not seen the end, or who may play again.
    Over,
}

/// A session as an operator may see it: without its key.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionSummary {
    /// The match.
    pub id: MatchId,
    /// Where it is in its life.
    pub phase: SessionPhase,
    /// Its pacing.
    pub pacing: Pacing,
    /// Its slots.
    pub players: usize,
    /// The slots whose player is connected.
    pub connected_players: usize,
    /// Its spectators.
    pub spectators: usize,
    /// The first frame that lacks some slot's input.
    pub frame: Frame,
    /// The size of its history.
    pub history_bytes: usize,
}

/// A match that has ended.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct MatchEnd {
    /// The match, and who played in it.
    pub setup: MatchSetup,
    /// What its players have reported. None if they all left before an outcome, or an operator ended it.
    pub outcome: Option<Outcome>,
}

/// Why a relay cannot end a match.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EndMatchError {
    /// The relay has no such match, or it has ended.
    #[error("the relay has no such match, or it has ended")]
    NoSuchMatch,
    /// The relay is waiting for the match's players, after a restart or a move.
    #[error("the match is being recovered; try again in a few seconds")]
    Recovering,
}

/// Why a relay cannot kick a player.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KickError {
    /// The relay has no such match, or the match's players have gone on to the next.
    #[error("the relay has no such match")]
    NoSuchMatch,
    /// Nobody has that slot.
    #[error("nobody has that slot")]
    NoSuchPlayer,
    /// The relay is waiting for the match's players, after a restart or a move.
    #[error("the match is being recovered; try again in a few seconds")]
    Recovering,
}
