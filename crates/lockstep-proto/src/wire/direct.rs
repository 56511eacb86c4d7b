//! What two players say to each other on a direct path, and what the relay tells them of it.

use lockstep_core::Frame;
use serde::{Deserialize, Serialize};

use super::{Rest, messages};
use crate::coded_enum::coded_enum;

coded_enum! {
    /// How things stand with the direct path to another player. Unless it is open, that player's input
    /// comes through the relay alone.
    #[derive(Default)]
    pub enum DirectPath {
        /// None is being tried: the session or one of the two does not allow it, one of them is away or
        /// has all the paths that it may, or the match is not being played.
        #[default]
        Off = 0 "off",
        /// The two are trying to reach each other.
        Trying = 1 "trying",
        /// It carries their inputs.
        Open = 2 "open",
        /// Nothing has got through, as between two NATs that choose ports at random.
        Unreachable = 3 "unreachable",
        /// It was open, and has fallen silent.
        Lost = 4 "lost",
        /// It was no quicker than the relay.
        Slow = 5 "slow",
        /// One player's link to the relay got worse beside it, so that line may lack the room for both.
        Congested = 6 "congested",
        /// One player sent other inputs on it than to the relay.
        Distrusted = 7 "distrusted",
    } else Lost
}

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
