//! Owns a match's history. To publish an input is to add it for good, and to the next batch for the
//! players, which is encoded once for all of them.

use lockstep_core::{Frame, Slot, SlotInput, SlotSet, Status};
use lockstep_proto::history::{BatchWriter, History, Track};

/// What has been published since the last look.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct News {
    slots: SlotSet,
    /// Those of them with an input that is no repeat of the one before.
    changed: SlotSet,
    /// Some of it is a substitute or a leave, which even the slot's own player has not seen.
    is_from_relay: bool,
}

impl News {
    /// Whether it has anything that the player of `own` slots does not know.
    pub(super) fn concerns(self, own: SlotSet) -> bool {
        self.is_from_relay || !(self.slots - own).is_empty()
    }

    /// Whether it has anything that the player of `own` slots has most likely guessed wrong.
    pub(super) fn surprises(self, own: SlotSet) -> bool {
        !(self.changed - own).is_empty()
    }
}

#[derive(Debug)]
pub(crate) struct Publisher {
    history: History,
    writer: BatchWriter,
    batch: Vec<u8>,
    news: News,
    /// Newcomers can take the slots that players have left.
    allows_drop_in: bool,
}

impl Publisher {
    /// A publisher that carries on from `history`.
    pub(crate) fn new(history: History, allows_drop_in: bool) -> Self {
        let writer = BatchWriter::after(history.tracks().iter().map(Track::last));
        Self { history, writer, batch: Vec::new(), news: News::default(), allows_drop_in }
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    /// For dropping and restoring old frames only. New ones must be published.
    pub(crate) fn past_mut(&mut self) -> &mut History {
        &mut self.history
    }

    /// Publishes a slot's next frame.
    pub(super) fn publish(&mut self, slot: Slot, input: &SlotInput) {
        let last = self.history.track(slot).last();
        let is_same = (input.status(), input.held()) == (last.status(), last.held());
        if !is_same || input.commands().next().is_some() {
            self.news.changed = self.news.changed | slot.into();
        }
        self.history.push(slot, input);
        self.writer.push(slot.index(), input);
        self.news.slots = self.news.slots | slot.into();
        self.news.is_from_relay |= input.status() != Status::Present;
    }

    /// Publishes that the players of `slots` are gone, each from its next frame on.
    pub(crate) fn publish_gone(&mut self, slots: SlotSet) {
        if !self.allows_drop_in {
            return self.close(slots);
        }
        for slot in (slots & self.open_slots()).iter() {
            self.publish(slot, &SlotInput::vacant());
        }
    }

    /// Publishes that `slots` have no more input in this match, whoever may come.
    pub(crate) fn close(&mut self, slots: SlotSet) {
        for slot in (slots & self.open_slots()).iter() {
            self.publish(slot, &SlotInput::new(Status::Gone, &[]));
        }
    }

    /// The slots that have not been closed.
    pub(crate) fn open_slots(&self) -> SlotSet {
        Slot::all(self.history.tracks().len())
            .filter(|&slot| !self.history.track(slot).is_gone())
            .collect()
    }

    /// Fills the tracks of `slots` with substitutes until they all end on one frame, as a seat's
    /// must. They differ if the slots were held one by one after a restart.
    pub(crate) fn level(&mut self, slots: SlotSet) {
        let ends = slots.iter().map(|slot| self.history.track(slot).end());
        let end = ends.max().unwrap_or(Frame::ZERO);
        for slot in slots.iter() {
            let track = self.history.track(slot);
            let input = SlotInput::new(Status::Substituted, track.last().held());
            for _ in track.end().until(end) {
                self.publish(slot, &input);
            }
        }
    }

    pub(super) fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    pub(super) fn batch_bytes(&self) -> usize {
        self.writer.pending_bytes()
    }

    /// All that has been published since the last batch, if there is anything.
    pub(super) fn take_batch(&mut self) -> Option<&[u8]> {
        if self.batch_bytes() == 0 {
            return None;
        }
        self.writer.finish(&mut self.batch);
        Some(&self.batch)
    }
}
