//! How a client and a relay agree on what goes beyond protocol version 1.
//!
//! A client sends its [`FeatureSets`] just before its request, and the relay answers with its own just
//! before the welcome. The first release skips both messages, so silence means no features.

use core::fmt;

use serde::{Deserialize, Serialize};

use crate::{Refusal, RefusalReason};

/// The name of each feature, by its bit. A released bit never changes its meaning.
const NAMES: [&str; 3] = ["rosters", "traces", "moves"];

/// A set of features, with one bit for each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Features(pub u64);

impl Features {
    /// What the first release has.
    pub const NONE: Self = Self(0);
    /// The session has a [`Board`](crate::session::Board), with all that rests on one.
    pub const BOARD: Self = Self(1);
    /// The client can run a desync's frames again, to find the first that differs. No session requires it.
    pub const TRACES: Self = Self(2);
    /// The client can follow its session to another relay. No session requires it, but one moves only if
    /// all its players have it.
    pub const MOVES: Self = Self(4);
    /// What this release has.
    pub const SUPPORTED: Self = Self((1 << NAMES.len()) - 1);

    /// Whether these include [`Features::BOARD`].
    #[must_use]
    pub fn has_board(self) -> bool {
        self.has(Self::BOARD)
    }

    /// Whether these include all of `others`.
    #[must_use]
    pub fn has(self, others: Self) -> bool {
        others.lacking_from(self).is_none()
    }

    /// Checks that a relay that supports `relay` has all of these.
    ///
    /// # Errors
    /// With the ones that it lacks.
    pub fn check_relay(self, relay: Self) -> Result<(), Refusal> {
        let Some(lacking) = self.lacking_from(relay) else { return Ok(()) };
        let detail = format_args!("the relay lacks {lacking}; its operator must update it");
        Err(Refusal::new(RefusalReason::ProtocolVersion, detail))
    }

    /// Checks that a client that supports `client` has all of these.
    ///
    /// # Errors
    /// With the ones that it lacks, under a reason that every release knows.
    pub fn check_client(self, client: Self) -> Result<(), Refusal> {
        let Some(lacking) = self.lacking_from(client) else { return Ok(()) };
        let detail = format_args!("this session needs {lacking}; update the game to enter it");
        Err(Refusal::new(RefusalReason::ProtocolVersion, detail))
    }

    fn lacking_from(self, supported: Self) -> Option<Self> {
        Some(Self(self.0 & !supported.0)).filter(|&lacking| lacking != Self::NONE)
    }
}

/// A feature from a later release is shown by its bit.
impl fmt::Display for Features {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = (0..u64::BITS as usize).filter(|bit| self.0 >> bit & 1 == 1);
        for (index, bit) in bits.enumerate() {
            f.write_str(if index == 0 { "" } else { ", " })?;
            match NAMES.get(bit) {
                Some(name) => write!(f, "the feature `{name}`")?,
                None => write!(f, "feature {bit}")?,
            }
        }
        Ok(())
    }
}

/// What one end of a link says about features. The default is what silence means.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FeatureSets {
    /// What its release can do.
    pub supported: Features,
    /// What every member of the session must support. A client's counts only if its request opens
    /// the session.
    pub required: Features,
}
