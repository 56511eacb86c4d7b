//! Keeps the newest inputs that have gone to the relay, and packs them as hints. Nothing is acknowledged: each
//! hint repeats the last few frames, and what is lost all the same comes through the relay.

use std::collections::VecDeque;

use lockstep_core::{Frame, Prediction, SlotInput};
use lockstep_link::DirectLink;
use lockstep_proto::history::BatchWriter;
use lockstep_proto::wire::{Rest, ToPlayer};

/// The most frames in one hint.
pub(super) const MAX_FRAMES: u32 = 64;
/// A hint repeats so many frames if it then has at most so many bytes. The first that fits is taken.
const REPEATS: [(u32, usize); 3] = [(6, 64), (2, MAX_BATCH_BYTES), (0, MAX_BATCH_BYTES)];
const REPEATS_IF_LOSSY: [(u32, usize); 1] = [(14, 96)];
/// This many frames from a change on are each sent at once. After that, two share a datagram.
const URGENT_FRAMES: u32 = 3;
/// Frames that do not fit this, as with a large command, are left to the relay.
const MAX_BATCH_BYTES: usize = 512;
/// The most that a message adds to its batch.
const HEADER_BYTES: usize = 7;

#[derive(Debug)]
pub(crate) struct Outgoing {
    slots: usize,
    /// The inputs of the frames before `end`, frame after frame.
    inputs: VecDeque<SlotInput>,
    end: Frame,
    /// The frames before this have been packed.
    packed: Frame,
    /// The last frame whose inputs differ from those of the frame before.
    changed: Frame,
    /// The others guess that an input stays as it is, so one that does is no news to them.
    is_repeat_guessed: bool,
    max_batch_bytes: usize,
    writer: BatchWriter,
    /// The newest hint's first frame and batch.
    first: Frame,
    batch: Vec<u8>,
    message: Vec<u8>,
}

impl Outgoing {
    pub(super) fn new(slots: usize) -> Self {
        let (mut writer, mut batch) = (BatchWriter::new(slots), Vec::new());
        writer.finish(&mut batch);
        Self {
            slots,
            inputs: VecDeque::new(),
            end: Frame::ZERO,
            packed: Frame::ZERO,
            changed: Frame::ZERO,
            is_repeat_guessed: false,
            max_batch_bytes: MAX_BATCH_BYTES,
            writer,
            first: Frame::ZERO,
            batch,
            message: Vec::new(),
        }
    }

    /// The others are taken to predict as this client does.
    pub(super) fn set_up(&mut self, max_datagram_bytes: usize, prediction: Option<Prediction>) {
        self.max_batch_bytes =
            max_datagram_bytes.saturating_sub(DirectLink::OVERHEAD_BYTES + HEADER_BYTES);
        self.is_repeat_guessed = prediction == Some(Prediction::RepeatLast);
    }

    /// Takes the inputs of all the local slots on `frame`.
    pub(crate) fn push<'a>(&mut self, frame: Frame, inputs: impl Iterator<Item = &'a SlotInput>) {
        if frame != self.end {
            self.inputs.clear();
        }
        self.end = frame + 1;
        for input in inputs {
            let previous = self.inputs.len().checked_sub(self.slots).map(|at| &self.inputs[at]);
            if previous != Some(input) {
                self.changed = frame;
            }
            let is_full = self.inputs.len() == self.slots * MAX_FRAMES as usize;
            let mut copy = self.inputs.pop_front_if(|_| is_full).unwrap_or_default();
            copy.clone_from(input);
            self.inputs.push_back(copy);
        }
    }

    /// Makes a hint of the frames that have been added, if that is due, and returns whether it has.
    pub(super) fn pack(&mut self, is_lossy: bool) -> bool {
        let may_wait =
            self.is_repeat_guessed && !is_lossy && self.packed >= self.changed + URGENT_FRAMES;
        if self.end.since(self.packed) <= u32::from(may_wait) {
            return false;
        }
        let new = std::mem::replace(&mut self.packed, self.end);
        let oldest = self.end - (self.inputs.len() / self.slots) as u32;
        // The last try has no frames.
        let repeats = REPEATS_IF_LOSSY.into_iter().filter(|_| is_lossy).chain(REPEATS);
        let tries = repeats.map(|(frames, bytes)| ((new - frames).max(oldest), bytes));
        for (first, max_bytes) in tries.chain([(self.end, 0)]) {
            self.write_from(first, first.since(oldest) as usize);
            if self.batch.len() <= max_bytes.min(self.max_batch_bytes) {
                break;
            }
        }
        true
    }

    /// The newest hint, as a message.
    pub(super) fn message(&mut self, is_gaining: bool) -> &mut Vec<u8> {
        self.message.clear();
        ToPlayer::Hints { is_gaining, first: self.first, batch: Rest(&self.batch) }
            .encode(&mut self.message);
        &mut self.message
    }

    fn write_from(&mut self, first: Frame, skipped_frames: usize) {
        self.writer.restart();
        for (index, input) in self.inputs.range(skipped_frames * self.slots..).enumerate() {
            self.writer.push(index % self.slots, input);
        }
        self.writer.finish(&mut self.batch);
        self.first = first;
    }
}
