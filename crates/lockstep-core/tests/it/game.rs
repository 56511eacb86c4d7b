//! A game whose state depends on every bit that it is given.

use lockstep_core::{Frame, Simulation, Slot, SlotInput, StateError, Status};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Hasher {
    pub(crate) hash: u64,
    pub(crate) commands: u32,
}

impl Hasher {
    pub(crate) fn bytes(&self) -> [u8; 8] {
        self.hash.to_le_bytes()
    }

    fn mix(&mut self, number: u32, bytes: &[u8]) {
        for &byte in number.to_le_bytes().iter().chain(bytes) {
            self.hash =
                (self.hash.rotate_left(5) ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3) ^ 1;
        }
    }
}

impl Simulation for Hasher {
    type Saved = Self;

    fn advance(&mut self, frame: Frame, inputs: &[SlotInput]) {
        self.mix(frame.0, &[]);
        for input in inputs {
            self.mix(input.status() as u32, input.held());
            for (id, command) in input.commands() {
                self.mix(id.0, command);
                self.commands += 1;
            }
        }
    }

    fn save(&self, _: Option<Self>) -> Self {
        *self
    }

    fn load(&mut self, saved: &Self) {
        *self = *saved;
    }

    fn swap(&mut self, saved: &mut Self) -> bool {
        std::mem::swap(self, saved);
        true
    }

    fn write_state(&self, out: &mut Vec<u8>) {
        out.extend(self.bytes());
    }

    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        self.hash = u64::from_le_bytes(bytes.try_into().map_err(StateError::new)?);
        Ok(())
    }

    fn predict(&self, _: Slot, held: &mut Vec<u8>) {
        held.iter_mut().for_each(|byte| *byte ^= 1);
    }
}

pub(crate) fn present(held: &[u8]) -> SlotInput {
    SlotInput::new(Status::Present, held)
}

pub(crate) fn gone() -> SlotInput {
    SlotInput::new(Status::Gone, &[])
}

/// The oracle: the state at every frame, from a plain loop over each slot's inputs.
pub(crate) fn states(start: Frame, tracks: &[Vec<SlotInput>]) -> Vec<Hasher> {
    let mut states = vec![Hasher::default()];
    for index in 0..tracks.iter().map(Vec::len).max().unwrap() {
        let row: Vec<_> =
            tracks.iter().map(|it| it.get(index).cloned().unwrap_or_else(gone)).collect();
        let mut game = states[index];
        game.advance(start + index as u32, &row);
        states.push(game);
    }
    states
}
