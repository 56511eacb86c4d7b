//! What an operator can set. The tables of a config file are the fields of [`Config`].

mod correct;
mod limits;
mod preset;
mod session;
mod tie_breaker;
mod validate;

pub use limits::{CreatorLimits, Limits};
pub use preset::Preset;
use serde::{Deserialize, Serialize};
pub use session::SessionConfig;
pub use tie_breaker::TieBreaker;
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
    /// Limits on the relay as a whole, and on what one client can cost it.
    pub limits: Limits,
    /// With a secret, nobody joins or watches without a ticket signed with it. No config file holds
    /// it. Default: none.
    #[cfg(feature = "tickets")]
    #[serde(skip)]
    pub ticket_secret: Option<crate::TicketSecret>,
}

pub(crate) fn millis(ms: u32) -> std::time::Duration {
    std::time::Duration::from_millis(ms.into())
}
