//! Keeps the serialized state of each checksum frame. A state is captured when its frame is
//! reached, and hashed once that frame is confirmed. It is then kept for a while, in case it is
//! needed for a snapshot or a desync report.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use crate::{Checksum, Frame};

/// Past this total, older states are dropped, so that a large state with a short checksum interval
/// cannot fill the memory. The newest two are exempt.
const MAX_KEPT_BYTES: usize = 64 << 20;
/// The most checksums that wait to be taken. Past this, the oldest is dropped.
const MAX_UNTAKEN: usize = 1024;

/// The checksum of the confirmed state at a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Checkpoint {
    /// How many frames had been run.
    pub frame: Frame,
    /// The state's checksum.
    pub checksum: Checksum,
}

#[derive(Debug, Default)]
pub(crate) struct Checkpoints {
    unconfirmed: VecDeque<(Frame, Vec<u8>)>,
    confirmed: VecDeque<(Frame, Vec<u8>)>,
    untaken: VecDeque<Checkpoint>,
    spare: Vec<Vec<u8>>,
}

impl Checkpoints {
    pub(crate) fn capture(&mut self, frame: Frame, write: impl FnOnce(&mut Vec<u8>)) {
        let mut state = self.spare.pop().unwrap_or_default();
        state.clear();
        write(&mut state);
        self.unconfirmed.push_back((frame, state));
    }

    /// Forgets the states that a rollback to `frame` undoes.
    pub(crate) fn rewind(&mut self, frame: Frame) {
        while let Some((_, state)) = self.unconfirmed.pop_back_if(|(at, _)| *at > frame) {
            self.spare.push(state);
        }
    }

    pub(crate) fn confirm(&mut self, confirmed: Frame, keep: usize) {
        while let Some((frame, state)) = self.unconfirmed.pop_front_if(|(at, _)| *at <= confirmed) {
            if self.untaken.len() == MAX_UNTAKEN {
                self.untaken.pop_front();
            }
            self.untaken.push_back(Checkpoint { frame, checksum: Checksum::of(&state) });
            let keep = keep.min((MAX_KEPT_BYTES / state.len().max(1)).max(2));
            self.confirmed.push_back((frame, state));
            while self.confirmed.len() > keep {
                self.spare.extend(self.confirmed.pop_front().map(|(_, state)| state));
            }
        }
    }

    pub(crate) fn take_until(&mut self, frame: Frame) -> Option<Checkpoint> {
        self.untaken.pop_front_if(|checkpoint| checkpoint.frame <= frame)
    }

    pub(crate) fn state_at(&self, frame: Frame) -> Option<&[u8]> {
        self.confirmed.iter().find(|(at, _)| *at == frame).map(|(_, state)| state.as_slice())
    }
}
