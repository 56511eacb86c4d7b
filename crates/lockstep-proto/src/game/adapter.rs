//! Presents a typed [`Game`] to the engine as a [`Simulation`] over bytes.

use alloc::borrow::ToOwned;
use alloc::vec::Vec;
use core::fmt;

use lockstep_core::{CommandError, Frame, Simulation, Slot, SlotInput, StateError};

use super::rollback::READS_ITS_OWN;
use super::{Hooks, NoteSink, Work, restore_game};
use crate::{DecodeError, Game, Rollback, Step, codec};

/// Encodes and decodes a game's inputs and commands, in buffers that last from frame to frame.
///
/// Bytes that do not decode become neutral input, or no command. Every peer does the same, so they
/// stay in sync.
pub struct Adapter<G: Game> {
    neutral: Vec<u8>,
    /// The bytes that each of `inputs` came from, so that an unchanged input is not decoded again.
    held: Vec<Vec<u8>>,
    inputs: Vec<G::Input>,
    commands: Vec<(Slot, G::Command)>,
}

impl<G: Game> Default for Adapter<G> {
    fn default() -> Self {
        let mut neutral = Vec::new();
        codec::put(&G::Input::default(), &mut neutral);
        Self { neutral, held: Vec::new(), inputs: Vec::new(), commands: Vec::new() }
    }
}

impl<G: Game> Adapter<G> {
    /// Wraps `game` as a [`Simulation`] that an engine can run.
    pub fn wrap<'a>(&'a mut self, game: &'a mut G) -> Typed<'a, G> {
        self.wrap_with(game, Hooks::default())
    }

    /// [`Adapter::wrap`], with `hooks`.
    pub fn wrap_with<'a>(&'a mut self, game: &'a mut G, hooks: Hooks<'a>) -> Typed<'a, G> {
        Typed { adapter: self, game, hooks }
    }

    /// Replaces `out` by the bytes of `input`. The neutral input has none.
    pub fn encode_input(&self, input: &G::Input, out: &mut Vec<u8>) {
        out.clear();
        codec::put(input, out);
        if *out == self.neutral {
            out.clear();
        }
    }

    /// Replaces `out` by the bytes of `command`.
    ///
    /// # Errors
    /// If no peer could read them.
    pub fn encode_command(command: &G::Command, out: &mut Vec<u8>) -> Result<(), CommandError> {
        out.clear();
        codec::put(command, out);
        codec::whole::<G::Command>(out).map(drop).map_err(|_| CommandError::Unreadable)
    }

    /// Reads what [`Adapter::encode_input`] wrote.
    ///
    /// # Errors
    /// If the bytes are not an input.
    pub fn decode_input(bytes: &[u8]) -> Result<G::Input, DecodeError> {
        if bytes.is_empty() { Ok(G::Input::default()) } else { codec::whole(bytes) }
    }

    fn decode(&mut self, raw: &[SlotInput]) {
        self.held.resize_with(raw.len(), Vec::new);
        self.inputs.resize_with(raw.len(), G::Input::default);
        self.commands.clear();
        for (index, raw) in raw.iter().enumerate() {
            if self.held[index] != raw.held() {
                raw.held().clone_into(&mut self.held[index]);
                self.inputs[index] = Self::decode_input(raw.held()).unwrap_or_default();
            }
            for (_, bytes) in raw.commands() {
                self.commands
                    .extend(codec::whole(bytes).map(|command| (Slot::new(index), command)));
            }
        }
    }
}

impl<G: Game> fmt::Debug for Adapter<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Adapter").finish_non_exhaustive()
    }
}

/// A borrowed [`Game`] as a [`Simulation`], from [`Adapter::wrap`].
#[derive(Debug)]
pub struct Typed<'a, G: Game> {
    adapter: &'a mut Adapter<G>,
    game: &'a mut G,
    hooks: Hooks<'a>,
}

impl<G: Game> Typed<'_, G> {
    /// The game.
    #[must_use]
    pub fn game(&self) -> &G {
        self.game
    }

    fn run(&mut self, frame: Frame, raw: &[SlotInput], notes: Option<NoteSink<'_>>) {
        self.adapter.decode(raw);
        let Adapter { inputs, commands, .. } = &*self.adapter;
        let step = Step { frame, raw, inputs, commands, notes };
        self.hooks.time(Work::Frame, || self.game.advance(&step));
    }
}

impl<G: Game> Simulation for Typed<'_, G> {
    type Saved = <G::Rollback as Rollback<G>>::Saved;

    fn advance(&mut self, frame: Frame, raw: &[SlotInput]) {
        self.run(frame, raw, self.hooks.notes);
    }

    fn replay(&mut self, frame: Frame, raw: &[SlotInput]) {
        self.run(frame, raw, None);
    }

    fn save(&self, reuse: Option<Self::Saved>) -> Self::Saved {
        self.hooks.time(Work::Save, || G::Rollback::save(self.game, reuse))
    }

    fn load(&mut self, saved: &Self::Saved) {
        let bytes = self.as_bytes(saved);
        self.hooks.time(Work::Load, || match bytes {
            Some(bytes) => restore_game(self.game, bytes).expect(READS_ITS_OWN),
            None => G::Rollback::load(self.game, saved),
        });
    }

    fn swap(&mut self, saved: &mut Self::Saved) -> bool {
        G::Rollback::SWAP.map(|swap| swap(self.game, saved)).is_some()
    }

    fn as_bytes<'a>(&self, saved: &'a Self::Saved) -> Option<&'a [u8]> {
        G::Rollback::AS_BYTES.map(|as_bytes| as_bytes(saved))
    }

    fn write_state(&self, out: &mut Vec<u8>) {
        self.game.write_state(out);
    }

    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        restore_game(self.game, bytes)
    }

    fn predict(&self, slot: Slot, held: &mut Vec<u8>) {
        let guess = self.game.predict(slot, Adapter::<G>::decode_input(held).unwrap_or_default());
        self.adapter.encode_input(&guess, held);
    }

    fn is_over(&self) -> bool {
        self.game.outcome().is_some()
    }
}
