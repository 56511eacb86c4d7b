//! What an operator can set. A config file has one table per field of [`Config`].

mod limits;
mod preset;
mod session;
mod validate;

pub use limits::{CreatorLimits, Limits};
pub use preset::Preset;
use serde::{Deserialize, Serialize};
pub use session::SessionConfig;
pub use validate::ConfigError;

/// A relay's settings. Start from `Config::default()`, and change what you need.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// How sessions are played.
    pub session: SessionConfig,
    /// What a session's creator may choose instead.
    pub creators: CreatorLimits,
    /// What the relay as a whole will bear.
    pub limits: Limits,
}

pub(crate) fn millis(ms: u32) -> std::time::Duration {
    std::time::Duration::from_millis(ms.into())
}
