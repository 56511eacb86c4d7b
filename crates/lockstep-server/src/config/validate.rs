//! Finds settings that cannot work, and says how to mend them.

use std::ops::RangeInclusive;

use super::Config;
use crate::connections::MAX_CONNECTIONS;

/// A setting cannot work. The message names it and its fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct ConfigError {
    key: String,
    problem: String,
}

impl ConfigError {
    pub(super) fn new(key: &str, problem: impl std::fmt::Display) -> Self {
        Self { key: key.into(), problem: problem.to_string() }
    }
}

impl Config {
    /// Checks every value.
    ///
    /// # Errors
    /// With the first setting that cannot work.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let Self { session, creators, limits } = self;
        within("session.players_per_session", session.players_per_session.into(), 1..=128)?;
        within("session.min_run_ahead_frames", session.min_run_ahead_frames, 1..=64)?;
        within("session.snapshot_chunk_bytes", session.snapshot_chunk_bytes, 64..=1024)?;
        within("session.max_batch_frames", session.max_batch_frames, 1..=1024)?;
        within("session.max_input_bytes", session.max_input_bytes, 1..=1024)?;
        within("session.max_frames_ahead", session.max_frames_ahead, 16..=2048)?;
        within("session.max_command_bytes", session.max_command_bytes, 0..=65_536)?;
        within(
            "session.max_command_bytes_per_second",
            session.max_command_bytes_per_second,
            1..=65_536,
        )?;
        within("session.max_key_length", session.max_key_length, 1..=4096)?;
        within("creators.max_players", creators.max_players.into(), 1..=128)?;
        within("creators.max_settings_bytes", creators.max_settings_bytes, 0..=16_384)?;
        within("limits.max_connections", limits.max_connections, 1..=MAX_CONNECTIONS)
    }
}

fn within(key: &str, value: u32, range: RangeInclusive<u32>) -> Result<(), ConfigError> {
    if range.contains(&value) {
        return Ok(());
    }
    let problem =
        format!("{value} is out of range; use a value from {} to {}", range.start(), range.end());
    Err(ConfigError { key: key.into(), problem })
}
