//! Keeps a player's newest commands after the relay has published them. A relay that crashes can lose
//! published frames, and their commands must then be sent again.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

/// Past this total, the oldest commands are forgotten. It is 16 s at the default limit on commands.
const MAX_KEPT_BYTES: usize = 256 << 10;
/// Room for the first minutes of a usual game, so that a steady frame seldom allocates.
const RESERVED_COMMANDS: usize = 512;
const RESERVED_BYTES: usize = 4 << 10;

#[derive(Debug)]
pub(crate) struct PublishedCommands {
    /// The commands, one after another and oldest first.
    bytes: VecDeque<u8>,
    lengths: VecDeque<u32>,
}

impl PublishedCommands {
    pub(crate) fn new() -> Self {
        Self {
            bytes: VecDeque::with_capacity(RESERVED_BYTES),
            lengths: VecDeque::with_capacity(RESERVED_COMMANDS),
        }
    }

    pub(crate) fn push(&mut self, command: &[u8]) {
        self.bytes.extend(command);
        self.lengths.push_back(command.len() as u32);
        while self.bytes.len() + self.lengths.len() * size_of::<u32>() > MAX_KEPT_BYTES
            && let Some(len) = self.lengths.pop_front()
        {
            self.bytes.drain(..len as usize);
        }
    }

    pub(crate) fn pop_newest(&mut self) -> Option<Vec<u8>> {
        let len = self.lengths.pop_back()? as usize;
        Some(self.bytes.drain(self.bytes.len() - len..).collect())
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.lengths.clear();
    }
}
