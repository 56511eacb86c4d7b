//! A plain view of a client's session, for a HUD to draw. It is a copy, so it can change nothing.

use std::time::Duration;

use lockstep_core::{Checkpoint, EngineStats, Frame, Rate, Slot, Status};
use lockstep_link::Carrier;
use lockstep_proto::{DirectPath, Holdup};

/// Where a client is in its life.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Asking the relay for a session.
    #[default]
    Connecting,
    /// In a session that has not started, or that a restarted relay is still rebuilding.
    Lobby,
    /// Fetching or running frames that the match has passed already.
    CatchingUp,
    /// Playing or watching.
    Running,
    /// Trying to reach the relay again.
    Reconnecting,
    /// Telling the relay that it leaves.
    Leaving,
    /// It has left, has seen the match end, or has failed.
    Ended,
    /// In a match that is paused.
    Paused,
    /// The match has ended, and the session may have a rematch.
    Over,
}

/// Everything about a session that is worth showing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Monitor {
    /// Where the client is in its life.
    pub phase: Phase,
    /// The frame that the game's state is at.
    pub frame: Frame,
    /// The frames before this one will never be rolled back.
    pub confirmed_frame: Frame,
    /// The frames between reading a local input and running it.
    pub input_delay_frames: u32,
    /// How many of those keep rollbacks within [`Options::time_budget`](crate::Options::time_budget).
    pub budget_delay_frames: u32,
    /// How many frames apart the client saves the game, as its costs suggest.
    pub save_interval_frames: u32,
    /// The most frames that the game runs on predicted input.
    pub max_prediction_frames: u32,
    /// Whether local input counts as confirmed only once the relay has published it.
    pub server_authoritative_local_input: bool,
    /// The session's run-ahead, under that pacing.
    pub run_ahead_frames: Option<u32>,
    /// The rate in force, once the client has joined.
    pub rate: Option<Rate>,
    /// How far this machine is behind the match.
    pub backlog_frames: u32,
    /// The frames' worth of time spent waiting for input.
    pub stalled_frames: u64,
    /// The latest checksum.
    pub last_checkpoint: Option<Checkpoint>,
    /// Rollbacks and saves.
    pub engine: EngineStats,
    /// This client's link.
    pub network: NetworkStats,
    /// Every slot, as the relay reports it once a second.
    pub players: Vec<PlayerStats>,
}

/// A client's link to the relay. Bytes are those of its datagrams, without what the carrier adds, and
/// are counted over all its connections.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NetworkStats {
    /// The typical recent round trip, once measured.
    pub round_trip: Option<Duration>,
    /// How far the typical round trip lies from that.
    pub jitter: Duration,
    /// Recent loss on the way from the relay.
    pub incoming_loss_percent: u8,
    /// Recent loss on the way to the relay.
    pub outgoing_loss_percent: u8,
    /// Bytes sent.
    pub bytes_sent: u64,
    /// Bytes received.
    pub bytes_received: u64,
    /// Datagrams sent.
    pub datagrams_sent: u64,
    /// Datagrams received.
    pub datagrams_received: u64,
    /// What carries them now. None offline, while a browser has no way open, and for a transport that
    /// does not say.
    pub carrier: Option<Carrier>,
}

/// One slot of the match.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlayerStats {
    /// The slot.
    pub slot: Slot,
    /// Whether it is played on this client.
    pub is_local: bool,
    /// Whether the relay has a connection to it.
    pub is_connected: bool,
    /// The status of its newest input.
    pub status: Status,
    /// Its round trip to the relay.
    pub round_trip: Duration,
    /// Its recent loss, in the worse direction.
    pub loss_percent: u8,
    /// Its input delay.
    pub input_delay_frames: u32,
    /// Whether it holds the match up, by its link or by its CPU.
    pub holdup: Holdup,
    /// Whether this client has a [direct path](crate::Options::direct_paths) to it, or why not.
    pub direct_path: DirectPath,
    /// The round trip on that path, while it is open.
    pub direct_round_trip: Option<Duration>,
}
