//! The `[session]` table.

use lockstep_core::Rate;
use lockstep_link::{MAX_CHUNK_BYTES, MIN_CHUNK_BYTES};
use lockstep_proto::{InputSubstitution, Pacing, Rules};
use serde::{Deserialize, Serialize};

use super::TieBreaker;
use super::correct::make_playable;

/// How sessions are played.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SessionConfig {
    /// How players are kept in step. Default: rollback.
    pub pacing: Pacing,
    /// The slots that must be filled before a match starts, from 1 to 128. Default 2.
    pub players_per_session: u8,
    /// The simulation's rate. Default: 60 Hz under rollback, and 70 Hz under run-ahead.
    pub sim_rate_hz: Option<Rate>,
    /// The countdown from the last player being ready to frame 0. Default 500.
    pub start_delay_ms: u32,
    /// The frames between checksums, each of which serializes the state; 0 for none, which also
    /// rules out snapshots. Default 60.
    pub checksum_interval_frames: u32,
    /// After a desync, send each side the other's state. Default on.
    pub desync_reports: bool,
    /// Whose state stands when no side of a desync has a majority. Naming a side also turns
    /// `snapshot_late_join` on, to heal the others. Default: nobody's.
    pub tie_breaker: TieBreaker,

    /// Under rollback, the frames between reading an input and running it. More means shallower
    /// rollbacks, and more lag. Default 2.
    pub input_delay_frames: u8,
    /// Give each player the delay that their own link needs. Default off.
    pub per_player_delay: bool,
    /// Under rollback, the most delay that the relay asks of a player. Default 60.
    pub max_input_delay_frames: u8,
    /// Under rollback, let the players who ask for it learn each other's addresses, and send each other their
    /// inputs directly too. Default on.
    pub direct_paths: bool,
    /// Under run-ahead, the lowest run-ahead, at which a match starts. Default 2.
    pub min_run_ahead_frames: u32,
    /// For measurements: the run-ahead stays at its lowest, and no inputs are grouped.
    #[doc(hidden)]
    #[serde(skip)]
    pub is_run_ahead_fixed: bool,
    /// Under run-ahead, the headroom on top of the latency. Default 10.
    pub run_ahead_slack_percent: u32,
    /// Under run-ahead, the rate down to which a match slows for its slowest machine. Default: the
    /// session's rate, so that it never does.
    pub min_sim_rate_hz: Option<Rate>,

    /// What a substitute holds. Default: the last input.
    pub input_substitution: InputSubstitution,
    /// How late an input may be before the relay writes a substitute. With 0, the default, it never
    /// does, and everyone waits for a stalled player.
    pub input_substitution_grace_frames: u32,
    /// The most frames substituted for one player in one frame's time; 0 substitutes nothing.
    /// Default 16.
    pub max_substitutions_per_tick: u32,

    /// How long the seat of an absent player is held. Default 120,000.
    pub seat_hold_ms: u32,
    /// How long a session may take to fill. Default 600,000.
    pub lobby_timeout_ms: u32,
    /// How long a full session waits for players who are loading. Default 60,000.
    pub load_timeout_ms: u32,
    /// After a restart, how long the relay waits for the rest of a match's players once the first
    /// is back. While fewer than half are back, it waits three times as long. Default 2,000.
    pub recovery_wait_ms: u32,
    /// How far back a joiner can be sent inputs; 0, the default, for the whole match.
    pub history_limit_frames: u32,

    /// The most spectators of one session. Default 256.
    pub max_spectators_per_session: u32,
    /// How far spectators are kept behind the match. Default 0.
    pub spectator_delay_ms: u32,

    /// Send joiners and diverged players another player's state, in place of the whole history.
    /// Default off.
    pub snapshot_late_join: bool,
    /// The size of a snapshot's chunks, which is clamped to between 64 and 1,024. Default 1,024.
    pub snapshot_chunk_bytes: u32,
    /// How long the upload of a snapshot may make no progress before another player is asked.
    /// Default 5,000.
    pub snapshot_timeout_ms: u32,
    /// The size of a snapshot, uncompressed. Default 16 MiB.
    pub max_snapshot_bytes: u32,

    /// The size of a session key, in bytes of UTF-8. Default 256.
    pub max_key_length: u32,
    /// The most frames in one message. Default 64.
    pub max_batch_frames: u32,
    /// The size of one held input. Default 64.
    pub max_input_bytes: u32,
    /// How many frames ahead of the match a player's input may be. It is raised to twice the delay,
    /// and to twice what players may run ahead of a substitute. Default 512.
    pub max_frames_ahead: u32,
    /// The size of one command. Default 8,192.
    pub max_command_bytes: u32,
    /// The most commands from one slot in a second of play. A client puts any more on later frames.
    /// Default 256.
    pub max_commands_per_second: u32,
    /// The most bytes of commands from one slot in a second of play. A client puts any more on
    /// later frames. Default 16,384.
    pub max_command_bytes_per_second: u32,
}

impl Default for SessionConfig {
    fn default() -> Self {
        let rules = Rules::default();
        Self {
            pacing: rules.pacing,
            players_per_session: rules.players_per_session,
            sim_rate_hz: None,
            start_delay_ms: 500,
            checksum_interval_frames: rules.checksum_interval_frames,
            desync_reports: true,
            tie_breaker: TieBreaker::default(),
            input_delay_frames: rules.input_delay_frames,
            per_player_delay: rules.per_player_delay,
            max_input_delay_frames: 60,
            direct_paths: true,
            min_run_ahead_frames: rules.min_run_ahead_frames,
            is_run_ahead_fixed: false,
            run_ahead_slack_percent: rules.run_ahead_slack_percent,
            min_sim_rate_hz: None,
            input_substitution: rules.input_substitution,
            input_substitution_grace_frames: rules.input_substitution_grace_frames,
            max_substitutions_per_tick: 16,
            seat_hold_ms: rules.seat_hold_ms,
            lobby_timeout_ms: 600_000,
            load_timeout_ms: 60_000,
            recovery_wait_ms: 2000,
            history_limit_frames: 0,
            max_spectators_per_session: 256,
            spectator_delay_ms: 0,
            snapshot_late_join: rules.snapshot_late_join,
            snapshot_chunk_bytes: rules.snapshot_chunk_bytes,
            snapshot_timeout_ms: 5000,
            max_snapshot_bytes: rules.max_snapshot_bytes,
            max_key_length: 256,
            max_batch_frames: rules.max_batch_frames,
            max_input_bytes: rules.max_input_bytes,
            max_frames_ahead: rules.max_frames_ahead,
            max_command_bytes: rules.commands.max_bytes,
            max_commands_per_second: rules.commands.per_second,
            max_command_bytes_per_second: rules.commands.bytes_per_second,
        }
    }
}

impl SessionConfig {
    pub(super) fn has_snapshots(&self) -> bool {
        let breaks_ties =
            self.tie_breaker != TieBreaker::Nobody && self.checksum_interval_frames > 0;
        self.snapshot_late_join || breaks_ties
    }

    /// What the clients of a session with these settings are told.
    #[must_use]
    pub fn rules(&self) -> Rules {
        let rate = self.sim_rate_hz.unwrap_or(self.pacing.default_rate());
        let substitutes = self.max_substitutions_per_tick > 0;
        let mut rules = Rules::default();
        rules.pacing = self.pacing;
        rules.players_per_session = self.players_per_session;
        rules.sim_rate_hz = rate;
        rules.input_delay_frames = self.input_delay_frames;
        rules.per_player_delay = self.per_player_delay;
        rules.checksum_interval_frames = self.checksum_interval_frames;
        rules.input_substitution = self.input_substitution;
        rules.input_substitution_grace_frames =
            if substitutes { self.input_substitution_grace_frames } else { 0 };
        rules.snapshot_late_join = self.has_snapshots();
        rules.min_run_ahead_frames = self.min_run_ahead_frames;
        rules.run_ahead_slack_percent = self.run_ahead_slack_percent;
        rules.min_sim_rate_hz = self.min_sim_rate_hz.map_or(rate, |min| min.min(rate));
        rules.max_batch_frames = self.max_batch_frames;
        rules.max_input_bytes = self.max_input_bytes;
        rules.max_frames_ahead = self.max_frames_ahead;
        rules.commands.max_bytes = self.max_command_bytes;
        rules.commands.per_second = self.max_commands_per_second;
        rules.commands.bytes_per_second = self.max_command_bytes_per_second;
        rules.snapshot_chunk_bytes =
            self.snapshot_chunk_bytes.clamp(MIN_CHUNK_BYTES as u32, MAX_CHUNK_BYTES as u32);
        rules.max_snapshot_bytes = self.max_snapshot_bytes;
        rules.seat_hold_ms = self.seat_hold_ms;
        make_playable(&mut rules, self.max_input_delay_frames.into());
        rules
    }
}
