//! Finds settings that cannot work or are unwise, and says how to mend them.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use lockstep_core::CommandLimits;
use lockstep_core::run_ahead::MAX_RUN_AHEAD_FRAMES;
use lockstep_link::{MAX_CHUNK_BYTES, MIN_CHUNK_BYTES};
use lockstep_proto::Pacing;

use super::{Config, millis};
use crate::connections::MAX_CONNECTIONS;

const POSITIVE: RangeInclusive<u32> = 1..=u32::MAX;
/// A one-way latency that is normal for a player on the internet.
const USUAL_TRIP: Duration = Duration::from_millis(50);
/// The stream that a client of the first release can take at a round trip of 150 ms.
const USUAL_STREAM_BYTES_PER_SECOND: u32 = 100_000;

/// A setting is wrong. The message names it and its fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct ConfigError {
    key: &'static str,
    problem: String,
}

impl ConfigError {
    pub(super) fn new(key: &'static str, problem: impl Display) -> Self {
        Self { key, problem: problem.to_string() }
    }

    /// The setting to change, as `table.key`.
    #[must_use]
    pub fn key(&self) -> &str {
        self.key
    }
}

impl Config {
    /// Checks every value, alone and together.
    ///
    /// # Errors
    /// With the first setting that cannot work.
    pub fn validate(&self) -> Result<(), ConfigError> {
        self.check_ranges()?;
        let session = &self.session;
        if session.snapshot_late_join && session.checksum_interval_frames == 0 {
            return Err(ConfigError::new(
                "session.checksum_interval_frames",
                "snapshots are taken at checksums, and 0 makes none; use 60, or turn snapshot_late_join off",
            ));
        }
        let delay = session.rules().first_delay_frames();
        if session.max_frames_ahead <= delay {
            return Err(ConfigError::new(
                "session.max_frames_ahead",
                format_args!(
                    "players stamp {delay} frames ahead from the start; use more than that, or lower the delay"
                ),
            ));
        }
        Ok(())
    }

    /// The settings that work, but probably not as their author hopes.
    #[must_use]
    pub fn warnings(&self) -> Vec<ConfigError> {
        let Self { session, limits, .. } = self;
        let rules = session.rules();
        let (rate, delay) = (rules.sim_rate_hz, rules.first_delay_frames());
        let grace = rules.input_substitution_grace_frames;
        let safe_grace = delay.saturating_add(rate.frames_covering(USUAL_TRIP));
        let players = u32::from(session.players_per_session);
        let command_bytes = session.max_command_bytes.max(session.max_command_bytes_per_second);
        let stream_bytes = session.max_input_bytes.saturating_mul(players * rate.hz());

        let mut warnings = self.corrections();
        let mut warn_if = |unwise: bool, key, problem: &str| {
            if unwise && warnings.iter().all(|it| it.key != key) {
                warnings.push(ConfigError::new(key, problem));
            }
        };
        warn_if(
            (1..safe_grace).contains(&grace),
            "session.input_substitution_grace_frames",
            &format!(
                "{grace} is too short for a delay of {delay} frames and one network trip, so healthy players may be substituted; use at least {safe_grace}, or 0 to wait for everyone"
            ),
        );
        warn_if(
            session.input_substitution_grace_frames > 0 && session.max_substitutions_per_tick == 0,
            "session.max_substitutions_per_tick",
            "0 substitutes nothing, whatever the grace; use 16, or set the grace to 0",
        );
        warn_if(
            millis(session.seat_hold_ms) <= rate.duration_of(grace.max(safe_grace)),
            "session.seat_hold_ms",
            "a player who is only late loses the seat for good; use several seconds",
        );
        warn_if(
            session.history_limit_frames > 0 && !session.has_snapshots(),
            "session.history_limit_frames",
            "past this frame no spectator or restarted game can enter; turn snapshot_late_join on, or use 0",
        );
        warn_if(
            rules.pacing == Pacing::RunAhead && rules.max_delay_frames() < MAX_RUN_AHEAD_FRAMES,
            "session.max_frames_ahead",
            &format!("run-ahead can reach {MAX_RUN_AHEAD_FRAMES} frames; use twice that"),
        );
        warn_if(
            session.per_player_delay
                && session.max_input_delay_frames <= session.input_delay_frames,
            "session.max_input_delay_frames",
            "per_player_delay has no room to raise a delay; use more than input_delay_frames",
        );
        warn_if(
            session.min_sim_rate_hz.is_some_and(|min| min > rate),
            "session.min_sim_rate_hz",
            &format!("it is above the session's rate, so it does nothing; use less than {rate}"),
        );
        warn_if(
            session.snapshot_chunk_bytes != rules.snapshot_chunk_bytes,
            "session.snapshot_chunk_bytes",
            &format!(
                "{} is out of range, so {} is used; use a value from {MIN_CHUNK_BYTES} to {MAX_CHUNK_BYTES}",
                session.snapshot_chunk_bytes, rules.snapshot_chunk_bytes
            ),
        );
        warn_if(
            limits.max_connections < players,
            "limits.max_connections",
            &format!("a session cannot fill unless players share a screen; use at least {players}"),
        );
        warn_if(
            limits.max_bytes_per_second <= command_bytes.saturating_mul(2),
            "limits.max_bytes_per_second",
            &format!(
                "a client within the command limits could be expelled; use more than {}",
                command_bytes.saturating_mul(2)
            ),
        );
        warn_if(
            limits.max_backlog_bytes <= command_bytes.saturating_mul(players),
            "limits.max_backlog_bytes",
            &format!(
                "one burst of commands could disconnect every player; use more than {}",
                command_bytes.saturating_mul(players)
            ),
        );
        warn_if(
            stream_bytes > USUAL_STREAM_BYTES_PER_SECOND,
            "session.max_input_bytes",
            &format!(
                "inputs of this size that change on every frame send each member {stream_bytes} bytes a second, which a far or thin path may not carry; use the size of the game's largest input"
            ),
        );
        warn_if(
            limits.token_lifetime_ms / 2 < session.seat_hold_ms,
            "limits.token_lifetime_ms",
            "a token can expire while its seat is still held; use at least twice seat_hold_ms",
        );
        warnings
    }

    fn check_ranges(&self) -> Result<(), ConfigError> {
        let Self { session, creators, limits, .. } = self;
        macro_rules! check {
            ($($table:ident.$key:ident in $range:expr,)+) => {$(
                within(concat!(stringify!($table), ".", stringify!($key)), $table.$key.into(), $range)?;
            )+};
        }
        check! {
            session.players_per_session in 1..=128,
            session.min_run_ahead_frames in 1..=MAX_RUN_AHEAD_FRAMES,
            session.run_ahead_slack_percent in 0..=1000,
            session.lobby_timeout_ms in POSITIVE,
            session.load_timeout_ms in POSITIVE,
            session.snapshot_timeout_ms in POSITIVE,
            session.max_snapshot_bytes in POSITIVE,
            session.max_key_length in 1..=4096,
            session.max_batch_frames in 1..=1024,
            session.max_input_bytes in 1..=1024,
            session.max_frames_ahead in 16..=2048,
            session.max_command_bytes in 0..=CommandLimits::MAX_BYTES,
            session.max_commands_per_second in POSITIVE,
            session.max_command_bytes_per_second in 1..=CommandLimits::MAX_BYTES,
            creators.max_players in 1..=128,
            creators.max_settings_bytes in 0..=16_384,
            limits.max_connections in 1..=MAX_CONNECTIONS,
            limits.max_connections_per_address in POSITIVE,
            limits.max_sessions in POSITIVE,
            limits.max_handshakes_per_second in POSITIVE,
            limits.max_bytes_per_second in POSITIVE,
            limits.max_history_bytes in POSITIVE,
            limits.max_backlog_bytes in POSITIVE,
            limits.max_concurrent_transfers in POSITIVE,
            limits.join_timeout_ms in POSITIVE,
            limits.link_timeout_ms in POSITIVE,
            limits.token_lifetime_ms in POSITIVE,
        }
        Ok(())
    }
}

fn within(key: &'static str, value: u32, range: RangeInclusive<u32>) -> Result<(), ConfigError> {
    if range.contains(&value) {
        return Ok(());
    }
    let problem = if range == POSITIVE {
        "0 allows nothing, and does not mean unlimited; use a larger value, or leave the key out"
            .into()
    } else {
        format!("{value} is out of range; use a value from {} to {}", range.start(), range.end())
    };
    Err(ConfigError { key, problem })
}
