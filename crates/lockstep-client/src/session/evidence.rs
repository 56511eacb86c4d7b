//! Keeps what shows a desync: a player's own state at one, and a spectator's checksums until the
//! players' have arrived.

use std::collections::VecDeque;

use lockstep_core::{Checkpoint, Frame, Slot, SlotSet};

use crate::DesyncReport;

/// A spectator behind a long broadcast delay gets the players' checksums well before its own.
const MAX_UNMATCHED: usize = 1024;
/// Another desync may be announced while the other side's state is on its way. A relay reports on
/// no more than these in a match.
const MAX_KEPT_STATES: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Evidence {
    /// They outlive the engine's copies, which a resync drops.
    own_states: VecDeque<(Frame, Vec<u8>)>,
    /// The latest desync that the client was part of: its frame, and whether it was to blame.
    own_desync: Option<(Frame, bool)>,
    own: VecDeque<Checkpoint>,
    agreed: VecDeque<Checkpoint>,
}

impl Evidence {
    /// Whether a desync is new to the client with `slots`. The relay repeats one on every new link.
    pub(super) fn is_news(&mut self, frame: Frame, blamed: SlotSet, slots: SlotSet) -> bool {
        let is_blamed = !(blamed & slots).is_empty();
        let is_part = is_blamed || blamed.is_empty();
        !is_part || self.own_desync.replace((frame, is_blamed)) != Some((frame, is_blamed))
    }

    pub(super) fn keep_state(&mut self, frame: Frame, state: Option<&[u8]>) {
        let Some(state) = state.filter(|_| self.state_at(frame).is_none()) else { return };
        self.own_states.truncate(MAX_KEPT_STATES - 1);
        self.own_states.push_front((frame, state.into()));
    }

    pub(super) fn state_at(&self, frame: Frame) -> Option<&[u8]> {
        self.own_states.iter().find(|(at, _)| *at == frame).map(|(_, state)| state.as_slice())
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
