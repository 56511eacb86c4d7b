//! What a game sees of one frame.

use core::fmt;

use lockstep_core::{Frame, Slot, SlotInput, Status};

use super::{Effects, Note, NoteSink};
use crate::Game;

/// One frame's inputs and commands. Once the frame is confirmed, all of it is the same on every
/// peer.
pub struct Step<'a, G: Game> {
    pub(super) frame: Frame,
    pub(super) raw: &'a [SlotInput],
    pub(super) inputs: &'a [G::Input],
    pub(super) commands: &'a [(Slot, G::Command)],
    /// None if nobody would see this run of the frame.
    pub(super) notes: Option<NoteSink<'a>>,
}

impl<'a, G: Game> Step<'a, G> {
    /// The frame to run.
    #[must_use]
    pub fn frame(&self) -> Frame {
        self.frame
    }

    /// Every slot's held input, indexed by slot.
    #[must_use]
    pub fn inputs(&self) -> &'a [G::Input] {
        self.inputs
    }

    /// The frame's commands, by slot, and within a slot in the order sent.
    #[must_use]
    pub fn commands(&self) -> &'a [(Slot, G::Command)] {
        self.commands
    }

    /// Whether a slot's player is present, substituted or gone. A slot that the match does not have
    /// is gone.
    #[must_use]
    pub fn status(&self, slot: Slot) -> Status {
        self.raw.get(slot.index()).map_or(Status::Gone, SlotInput::status)
    }

    /// The newcomers who drop in on this frame, each with its slot and its player data. Their slots
    /// were gone on the frame before, and their input is neutral on this one.
    pub fn joined(&self) -> impl Iterator<Item = (Slot, &'a [u8])> + use<'a, G> {
        self.slots().zip(self.raw).filter_map(|(slot, raw)| Some((slot, raw.arrival_data()?)))
    }

    /// The match's slots, in order.
    pub fn slots(&self) -> impl Iterator<Item = Slot> + Clone + use<G> {
        Slot::all(self.raw.len())
    }
}

impl<G: Effects> Step<'_, G> {
    /// Notes that `effect` happens on this frame. The client reports it at once as predicted, and later
    /// as confirmed or cancelled.
    pub fn emit(&self, effect: G::Effect) {
        self.note(&effect, false);
    }

    /// Like [`Step::emit`], but the client reports the effect only when it is confirmed. That suits what
    /// cannot be taken back, such as a fanfare.
    pub fn emit_when_confirmed(&self, effect: G::Effect) {
        self.note(&effect, true);
    }

    fn note(&self, effect: &G::Effect, waits: bool) {
        if let Some(notes) = self.notes {
            notes(Note::new::<G>(self.frame, effect, waits));
        }
    }
}

impl<G: Game> fmt::Debug for Step<'_, G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").field("frame", &self.frame).field("inputs", &self.raw).finish()
    }
}
