//! The inputs of every slot on the frames that the engine may still run, one row per frame.
//!
//! Each slot's inputs are in three stretches: first final ones; then *proposals*, which are local
//! inputs that the relay may still replace, or *hints*, which are another player's word for its own; then
//! guesses.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec;
use alloc::vec::Vec;

use crate::{Frame, Slot, SlotInput, Status};

/// Why the engine refused an input. Nothing has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// The match has fewer slots.
    #[error("the match has no slot {0}")]
    UnknownSlot(Slot),
    /// The slot's player has left for good.
    #[error("slot {0} is gone")]
    SlotGone(Slot),
    /// A slot's inputs must come in order, without a gap.
    #[error("the slot's next frame is {expected}, not {got}")]
    #[non_exhaustive]
    OutOfOrder {
        /// The frame that must come next.
        expected: Frame,
        /// The frame that came.
        got: Frame,
    },
    /// The frame is [`Engine::WINDOW_FRAMES`](crate::Engine::WINDOW_FRAMES) or more ahead.
    #[error("frame {0} is too far ahead")]
    TooFarAhead(Frame),
    /// The input differs from the proposal with which this frame was confirmed. A confirmed frame
    /// cannot be rolled back, so the game must resync.
    #[error("frame {0} was confirmed with another input, and cannot be replayed")]
    CannotReplay(Frame),
}

/// How far one slot's inputs are known.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    /// The first frame without a final input.
    pub(crate) provided: Frame,
    /// The first frame with neither a final input nor a proposal.
    pub(crate) proposed: Frame,
    /// The first frame after the hints. There are none unless this is past `proposed`.
    pub(crate) hinted: Frame,
    /// The last final input said that the player is gone, which holds for every later frame.
    pub(crate) gone: bool,
}

impl Extent {
    /// The first frame that has to be guessed.
    pub(crate) fn guessed(&self) -> Frame {
        self.proposed.max(self.hinted)
    }
}

#[derive(Debug)]
pub(crate) struct Timeline {
    /// The frame of `rows[1]`. `rows[0]` is the frame before, kept because a guess starts from the
    /// previous input.
    start: Frame,
    rows: VecDeque<Box<[SlotInput]>>,
    spare_rows: Vec<Box<[SlotInput]>>,
    pub(crate) extents: Vec<Extent>,
}

impl Timeline {
    pub(crate) fn new(slots: usize, start: Frame) -> Self {
        Self {
            start,
            rows: VecDeque::from([blank_row(slots)]),
            spare_rows: Vec::new(),
            extents: vec![
                Extent { provided: start, proposed: start, hinted: start, gone: false };
                slots
            ],
        }
    }

    /// The row of `frame`, which must not have been discarded. Rows are reused, so a new one still
    /// holds old inputs.
    #[inline]
    pub(crate) fn row_mut(&mut self, frame: Frame) -> &mut [SlotInput] {
        let index = frame.since(self.start) as usize + 1;
        while self.rows.len() <= index {
            let row = self.spare_rows.pop().unwrap_or_else(|| blank_row(self.extents.len()));
            self.rows.push_back(row);
        }
        &mut self.rows[index]
    }

    /// Fills the unknown cells of `frame`. `guess` gets a present player's previous held input.
    pub(crate) fn complete_row(
        &mut self,
        frame: Frame,
        mut guess: impl FnMut(Slot, &[u8], &mut SlotInput),
    ) -> &[SlotInput] {
        self.row_mut(frame);
        let index = frame.since(self.start) as usize + 1;
        let mut row = core::mem::take(&mut self.rows[index]);
        let previous = &self.rows[index - 1];
        for (slot, extent) in self.extents.iter().enumerate() {
            if frame < extent.guessed() {
                continue;
            }
            let (cell, previous) = (&mut row[slot], &previous[slot]);
            match previous.status() {
                Status::Present => guess(Slot::new(slot), previous.held(), cell),
                // A slot that is substituted or gone is guessed to stay so, with the same input.
                status => {
                    cell.clone_from(previous);
                    cell.repeat_as(status);
                }
            }
        }
        self.rows[index] = row;
        &self.rows[index]
    }

    /// The first frame that lacks some slot's input. Once everyone is gone, the match ends there.
    pub(crate) fn known_until(&self, count_proposals: bool) -> Frame {
        let end = |extent: &Extent| if count_proposals { extent.proposed } else { extent.provided };
        let open = self.extents.iter().filter(|extent| !extent.gone).map(end).min();
        open.or_else(|| self.extents.iter().map(end).max()).unwrap_or(self.start)
    }

    /// Frees the rows before `frame` for reuse. A row with a proposal is kept, since the final
    /// input must still be compared with it.
    pub(crate) fn discard_before(&mut self, frame: Frame) {
        let keep = frame.min(self.known_until(false));
        while self.start < keep {
            self.spare_rows.extend(self.rows.pop_front());
            self.start += 1;
        }
    }
}

fn blank_row(slots: usize) -> Box<[SlotInput]> {
    (0..slots).map(|_| SlotInput::new(Status::Present, &[])).collect()
}
