//! The live stream of inputs. Each *batch* has the next frames of several slots, and says only what
//! changed since the batch before it.
//!
//! A batch starts with a two-bit code for each slot: its input repeats for one frame, it has no new
//! frame, it repeats for two frames, or it has a run of tokens (see [`super::run`]). The runs
//! follow the codes. If there are no runs, trailing zero bytes are left out. So the usual batch, in
//! which every slot repeats once, is empty.

use alloc::vec::Vec;

use lockstep_core::{SlotInput, Status};

use super::run::{RunWriter, read_token};
use crate::{DecodeError, codec};

const ONE_REPEAT: u8 = 0;
const NOTHING: u8 = 1;
const TWO_REPEATS: u8 = 2;
const RUN: u8 = 3;
const SLOTS_PER_BYTE: usize = 4;

/// Gathers inputs, and writes them as batches. A stream may carry only some of a match's slots, so
/// it numbers its own from 0.
#[derive(Debug, Clone)]
pub struct BatchWriter {
    runs: Vec<RunWriter>,
    pending_bytes: usize,
}

impl BatchWriter {
    /// A stream that carries on from `previous`, one input per slot.
    pub fn after<'a>(previous: impl IntoIterator<Item = &'a SlotInput>) -> Self {
        let run = |input: &SlotInput| {
            let mut previous = input.clone();
            previous.repeat_as(input.status());
            RunWriter { previous, ..RunWriter::default() }
        };
        Self { runs: previous.into_iter().map(run).collect(), pending_bytes: 0 }
    }

    /// A stream of `slots` slots that starts from neutral input.
    #[must_use]
    pub fn new(slots: usize) -> Self {
        Self::after(core::iter::repeat_n(&SlotInput::default(), slots))
    }

    /// Has the next batch start from neutral input, so that it can be read without those before it.
    pub fn restart(&mut self) {
        self.runs.iter_mut().for_each(|run| run.previous.set(Status::Present, &[]));
    }

    /// Adds a slot's next frame.
    #[inline]
    pub fn push(&mut self, index: usize, input: &SlotInput) {
        let run = &mut self.runs[index];
        let before = run.bytes.len();
        run.push(input);
        self.pending_bytes += run.bytes.len() - before;
    }

    /// About the size of what has been added since the last batch, and 0 only if that is nothing.
    #[must_use]
    pub fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }

    /// Replaces `out` by a batch of what has been added.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        let codes = self.runs.len().div_ceil(SLOTS_PER_BYTE);
        out.clear();
        out.resize(codes, 0);
        for (index, run) in self.runs.iter_mut().enumerate() {
            let code = match run.only_repeats() {
                Some(0) => NOTHING,
                Some(1) => ONE_REPEAT,
                Some(2) => TWO_REPEATS,
                _ => {
                    run.mark_last();
                    out.extend_from_slice(&run.bytes);
                    RUN
                }
            };
            out[index / SLOTS_PER_BYTE] |= code << (index % SLOTS_PER_BYTE * 2);
            run.bytes.clear();
        }
        if out.len() == codes {
            while out.pop_if(|byte| *byte == 0).is_some() {}
        }
        self.pending_bytes = 0;
    }
}

/// Reads the batches of one [`BatchWriter`], in order.
#[derive(Debug, Clone)]
pub struct BatchReader {
    inputs: Vec<SlotInput>,
}

impl BatchReader {
    /// A stream that carries on from `previous`, one input per slot.
    pub fn after<'a>(previous: impl IntoIterator<Item = &'a SlotInput>) -> Self {
        Self { inputs: previous.into_iter().cloned().collect() }
    }

    /// A stream of `slots` slots that starts from neutral input.
    #[must_use]
    pub fn new(slots: usize) -> Self {
        Self { inputs: alloc::vec![SlotInput::default(); slots] }
    }

    /// The reader's side of [`BatchWriter::restart`].
    pub fn restart(&mut self) {
        self.inputs.iter_mut().for_each(|input| input.set(Status::Present, &[]));
    }

    /// Calls `each` for every frame in `batch`, slot after slot. A byte holds at most 32 frames.
    ///
    /// # Errors
    /// If the batch is damaged, or `each` fails. The stream cannot be read any further.
    pub fn read<E: From<DecodeError>>(
        &mut self,
        batch: &[u8],
        mut each: impl FnMut(usize, &SlotInput) -> Result<(), E>,
    ) -> Result<(), E> {
        let (codes, mut runs) =
            batch.split_at(self.inputs.len().div_ceil(SLOTS_PER_BYTE).min(batch.len()));
        for (index, input) in self.inputs.iter_mut().enumerate() {
            let byte = codes.get(index / SLOTS_PER_BYTE).copied().unwrap_or(0);
            match byte >> (index % SLOTS_PER_BYTE * 2) & 0b11 {
                NOTHING => {}
                RUN => loop {
                    let token = read_token(&mut runs, input)?;
                    (0..token.frames).try_for_each(|_| each(index, input))?;
                    if token.is_last {
                        break;
                    }
                },
                code => {
                    input.repeat_as(input.status());
                    each(index, input)?;
                    if code == TWO_REPEATS {
                        each(index, input)?;
                    }
                }
            }
        }
        Ok(codec::finish(runs)?)
    }
}
