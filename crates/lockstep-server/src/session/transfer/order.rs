//! What the stages of a state's transfer hand to one another.

use std::sync::Arc;

use lockstep_core::Frame;

use crate::connections::Rank;
use crate::member::Member;

/// What a member gets a state for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// To skip the frames that it has missed.
    CatchUp,
    /// To replace a state that has diverged.
    Heal,
    /// To compare with its own, after a desync.
    DesyncReport,
}

impl Purpose {
    pub(super) fn rank(self, member: Member) -> Rank {
        if self == Self::DesyncReport { Rank::Background } else { Rank::of(member) }
    }
}

/// A member needs an agreed state that is no older than `at_least`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Order {
    pub(super) member: Member,
    pub(super) purpose: Purpose,
    pub(super) at_least: Frame,
}

/// A state that has been checked, encoded once for all who get it.
#[derive(Debug, Clone)]
pub(super) struct StateParcel {
    pub(super) frame: Frame,
    pub(super) bytes: Arc<[u8]>,
}

/// A parcel that a member has been sent whole.
#[derive(Debug, Clone, Copy)]
pub(super) enum Delivered {
    Snapshot,
    History { bytes: usize },
}
