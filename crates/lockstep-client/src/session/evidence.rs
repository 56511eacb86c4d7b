//! Keeps what shows a desync: a player's own state at one, and a spectator's checksums until the
//! players' have arrived.

use std::collections::VecDeque;

use lockstep_core::{Checkpoint, Frame, Slot};

use crate::DesyncReport;

/// A spectator behind a long broadcast delay gets the players' checksums well before its own.
const MAX_UNMATCHED: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Evidence {
    /// It outlives the engine's copy, which a resync drops.
    own_state: Option<(Frame, Vec<u8>)>,
    own: VecDeque<Checkpoint>,
    agreed: VecDeque<Checkpoint>,
}

impl Evidence {
    pub(super) fn keep_state(&mut self, frame: Frame, state: Option<&[u8]>) {
        self.own_state = state.map(|state| (frame, state.into()));
    }

    pub(super) fn state_at(&self, frame: Frame) -> Option<&[u8]> {
        self.own_state.as_ref().filter(|(at, _)| *at == frame).map(|(_, state)| state.as_slice())
    }

    pub(super) fn report(
        &self,
        frame: Frame,
        slot: Option<Slot>,
        theirs: Vec<u8>,
    ) -> Option<DesyncReport> {
        Some(DesyncReport { frame, slot, ours: self.state_at(frame)?.into(), theirs })
    }

    /// Takes a spectator's own checksum, and returns whether it contradicts the players'.
    pub(super) fn check_own(&mut self, checkpoint: Checkpoint) -> bool {
        contradicts(checkpoint, &mut self.own, &mut self.agreed)
    }

    /// Takes the players' checksum, and returns whether it contradicts the spectator's own.
    pub(super) fn check_agreed(&mut self, checkpoint: Checkpoint) -> bool {
        contradicts(checkpoint, &mut self.agreed, &mut self.own)
    }

    /// The state has been replaced, so its checksums no longer count.
    pub(super) fn forget_own(&mut self) {
        self.own.clear();
    }
}

fn contradicts(
    checkpoint: Checkpoint,
    same_side: &mut VecDeque<Checkpoint>,
    other_side: &mut VecDeque<Checkpoint>,
) -> bool {
    while other_side.pop_front_if(|other| other.frame < checkpoint.frame).is_some() {}
    if let Some(other) = other_side.pop_front_if(|other| other.frame == checkpoint.frame) {
        return other != checkpoint;
    }
    if same_side.len() == MAX_UNMATCHED {
        same_side.pop_front();
    }
    same_side.push_back(checkpoint);
    false
}
