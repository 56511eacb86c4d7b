//! A game whose state depends on every input and every byte of every command.

use lockstep_client::{ByClone, Checksum, Game, MatchInfo, Step};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The game. The session's settings give the size of its state.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Mix {
    hash: u64,
    /// By slot.
    pub(crate) commands_run: Vec<u32>,
    padding: ByteBuf,
}

/// Bytes that do not compress.
pub(crate) fn noise(len: usize) -> Vec<u8> {
    (0_u64..).flat_map(|at| Checksum::of(&at.to_le_bytes()).0.to_le_bytes()).take(len).collect()
}

impl Game for Mix {
    type Input = u8;
    type Command = ByteBuf;
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        let state_bytes = info.settings.first_chunk().map_or(0, |it| u32::from_le_bytes(*it));
        self.hash = info.seed;
        self.commands_run = vec![0; info.rules.players()];
        self.padding = noise(state_bytes as usize).into();
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.hash = self.hash.rotate_left(7) ^ Checksum::of(step.inputs()).0;
        for (slot, command) in step.commands() {
            self.commands_run[slot.index()] += 1;
            self.hash = self.hash.rotate_left(7) ^ Checksum::of(command).0;
        }
    }
}
