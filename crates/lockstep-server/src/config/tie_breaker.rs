//! The value of `tie_breaker`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::ConfigError;

/// Whose state stands when the players' states differ, and no side has a majority.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TieBreaker {
    /// Nobody is blamed, and the sides play on apart.
    #[default]
    Nobody,
    /// The host's side, or without a host the side of the lowest slot, unless another side is larger. A
    /// host who cheats can so decide a match of two.
    Host,
}

impl TieBreaker {
    /// The name in config files and flags.
    #[must_use]
    pub const fn name(self) -> &'static str {
        match self {
            Self::Nobody => "nobody",
            Self::Host => "host",
        }
    }
}

impl fmt::Display for TieBreaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for TieBreaker {
    type Err = ConfigError;

    fn from_str(name: &str) -> Result<Self, ConfigError> {
        let known =
            [Self::Nobody, Self::Host].into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| {
            ConfigError::new(
                "session.tie_breaker",
                format_args!("{name:?} is unknown; use nobody or host"),
            )
        })
    }
}

impl Serialize for TieBreaker {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for TieBreaker {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
