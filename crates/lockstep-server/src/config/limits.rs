//! The `[creators]` and `[limits]` tables.

use lockstep_core::Rate;
use lockstep_proto::Pacing;
use serde::{Deserialize, Serialize};

/// What the first player of a session may choose in place of the `[session]` table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CreatorLimits {
    /// The most slots. Default 128.
    pub max_players: u8,
    /// The highest rate. The relay's cost grows with it. Default 240.
    pub max_sim_rate_hz: Rate,
    /// The pacings to choose from. Default: both.
    pub pacings: Vec<Pacing>,
    /// The largest settings that a creator may attach, such as a map. Every seat token carries a
    /// copy. Default 4,096.
    pub max_settings_bytes: u32,
}

impl Default for CreatorLimits {
    fn default() -> Self {
        Self {
            max_players: 128,
            max_sim_rate_hz: Rate::MAX,
            pacings: vec![Pacing::Rollback, Pacing::RunAhead],
            max_settings_bytes: 4096,
        }
    }
}

/// Limits on the relay as a whole, and on what one client can cost it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Connections in all. Default 10,000.
    pub max_connections: u32,
    /// Connections from one IPv4 address or IPv6 /64, which a campus may share. Default 1,024.
    pub max_connections_per_address: u32,
    /// Sessions in all. Default 5,000.
    pub max_sessions: u32,
    /// Handshakes in a second, each about 0.2 ms of work. One address gets at most half of them.
    /// Default 1,000.
    pub max_handshakes_per_second: u32,
    /// What one client may send in a second, apart from transfers that the relay asked for.
    /// Default 512 KiB.
    pub max_bytes_per_second: u32,
    /// One session's history. Past this the oldest part is dropped. Default 32 MiB.
    pub max_history_bytes: u32,
    /// The most data queued for one client. Past this the relay closes the connection, and the
    /// client must reconnect. Default 512 KiB.
    pub max_backlog_bytes: u32,
    /// The most snapshots and histories being sent or received at once. Each takes its own size in
    /// memory, and about 2 MB more with a client of release 0.1.0. More wait their turn, and one
    /// address gets at most half of them. Default 16.
    pub max_concurrent_transfers: u32,
    /// How long a new connection may take to ask for a session. Default 10,000.
    pub join_timeout_ms: u32,
    /// How long a client may be silent before it counts as away. Default 5,000.
    pub link_timeout_ms: u32,
    /// How long a seat token lasts. A connected player gets a new one after half that time. Default
    /// 86,400,000.
    pub token_lifetime_ms: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_connections: 10_000,
            max_connections_per_address: 1024,
            max_sessions: 5000,
            max_handshakes_per_second: 1000,
            max_bytes_per_second: 512 << 10,
            max_history_bytes: 32 << 20,
            max_backlog_bytes: 512 << 10,
            max_concurrent_transfers: 16,
            join_timeout_ms: 10_000,
            link_timeout_ms: 5000,
            token_lifetime_ms: 86_400_000,
        }
    }
}
