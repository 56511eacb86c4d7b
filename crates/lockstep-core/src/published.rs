//! Keeps a player's newest commands after the relay has published them. A relay that crashes can lose
//! published frames, and their commands must then be sent again.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

/// The oldest commands are forgotten past either of these, which are 16 s at the default limits.
const MAX_COMMANDS: usize = 4096;
const MAX_BYTES: usize = 256 << 10;
/// They are also forgotten to stay within this room, as long as `MIN_COMMANDS` fit. So a game with small
/// commands never allocates here.
const RESERVED_BYTES: usize = 32 << 10;
const MIN_COMMANDS: usize = 1024;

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
            lengths: VecDeque::with_capacity(MAX_COMMANDS),
        }
    }

    pub(crate) fn push(&mut self, command: &[u8]) {
        while !self.has_room(command.len())
            && let Some(len) = self.lengths.pop_front()
        {
            self.bytes.drain(..len as usize);
        }
        self.bytes.extend(command);
        self.lengths.push_back(command.len() as u32);
    }

    fn has_room(&self, len: usize) -> bool {
        let room = if self.lengths.len() < MIN_COMMANDS { MAX_BYTES } else { RESERVED_BYTES };
        self.lengths.len() < MAX_COMMANDS && self.bytes.len() + len <= room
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
