//! What a client tells its game of an effect.

use std::collections::VecDeque;

use lockstep_core::Frame;
use lockstep_proto::{Effects, Note};

/// A game that takes no reports loses the oldest.
const MAX_REPORTS: usize = 16_384;

/// Tells an effect from all the others of one client. Other clients have other IDs for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EffectId(u64);

impl EffectId {
    pub(super) const MIN: Self = Self(0);
    pub(super) const MAX: Self = Self(u64::MAX);
}

/// What has become of an effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum EffectStage {
    /// It has happened in the game that the player sees. One of the other two follows.
    Predicted,
    /// It has happened for good.
    Confirmed,
    /// It was predicted, and did not happen after all.
    Cancelled,
}

/// News of one effect, from [`Client::effects`](crate::Client::effects).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct EffectReport<E> {
    /// It is the same in both reports of an effect.
    pub id: EffectId,
    /// What has become of it.
    pub stage: EffectStage,
    /// Whether this is its first report, and so the moment to show it.
    pub is_new: bool,
    /// The frame on which it happened, when that was last run.
    pub frame: Frame,
    /// The effect, as it was then noted.
    pub effect: E,
}

impl EffectReport<Note> {
    /// Decodes the effect.
    ///
    /// # Panics
    /// If its type cannot be read without field names.
    #[doc(hidden)]
    #[must_use]
    pub fn read<G: Effects>(&self) -> EffectReport<G::Effect> {
        let Self { id, stage, is_new, frame, .. } = *self;
        EffectReport { id, stage, is_new, frame, effect: self.effect.read::<G>() }
    }
}

/// The reports that the game has not taken.
#[derive(Debug, Default)]
pub(crate) struct EffectQueue {
    queue: VecDeque<EffectReport<Note>>,
    next_id: u64,
}

impl EffectQueue {
    /// Reports an effect for the first time.
    pub(super) fn announce(&mut self, stage: EffectStage, note: Note) -> EffectId {
        let id = EffectId(self.next_id);
        self.next_id += 1;
        self.push(EffectReport { id, stage, is_new: true, frame: note.frame, effect: note });
        id
    }

    /// Reports what has become of a predicted effect.
    pub(super) fn settle(&mut self, id: EffectId, stage: EffectStage, note: Note) {
        self.push(EffectReport { id, stage, is_new: false, frame: note.frame, effect: note });
    }

    pub(crate) fn pop(&mut self) -> Option<EffectReport<Note>> {
        self.queue.pop_front()
    }

    fn push(&mut self, report: EffectReport<Note>) {
        if self.queue.len() == MAX_REPORTS {
            self.queue.pop_front();
        }
        self.queue.push_back(report);
    }
}
