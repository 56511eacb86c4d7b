//! What two players say to each other on a direct path, and what the relay tells them of it.

use lockstep_core::Frame;
use serde::{Deserialize, Serialize};

use super::{Rest, messages};
use crate::DirectPath;

/// Tells one try at a path from the others of its match.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathId(pub u32);

/// What a path's keys are made from. `Debug` does not show it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathSecret(pub [u8; 32]);

impl core::fmt::Debug for PathSecret {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("PathSecret")
    }
}

messages! {
    /// A message from one player to another. It may be lost.
    pub enum ToPlayer<'a> {
        /// A copy of the newest inputs that the sender has given the relay.
        1 => Hints {
            /// The receiver's own hints get to the sender before the relay's copies do.
            is_gaining: bool,
            /// The batch's first frame.
            first: Frame,
            /// A batch of the sender's slots, which starts from neutral input.
            batch: Rest<'a>,
        },
        /// The sender has closed the path.
        2 => Goodbye {
            /// Why.
            cause: DirectPath,
        },
    }
}
