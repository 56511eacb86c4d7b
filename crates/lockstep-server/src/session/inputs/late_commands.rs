//! Carries the commands of an input that came too late to the player's next input that comes in time.
//! A large command makes its own input late, so it would never run if it had to be sent again.

use std::collections::VecDeque;

use lockstep_core::{CommandId, CommandLimits, SlotInput};

/// The most that one frame is given, which is also the most that a player may put on one.
const MAX_FRAME_BYTES: usize = CommandLimits::MAX_BYTES as usize;
/// Once this much waits, further commands are dropped, and their sender sends them again.
const MAX_WAITING_BYTES: usize = 2 * MAX_FRAME_BYTES;

/// One slot's commands that are waiting for a frame. They follow its last published one without a gap.
#[derive(Debug, Default)]
pub(super) struct LateCommands {
    waiting: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl LateCommands {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Keeps those commands of `input` that come next in their sender's order. An earlier one is here
    /// or has run already. A later one is dropped, and its sender sends it again after the gap.
    pub(super) fn keep(&mut self, input: &SlotInput, next_to_publish: CommandId) {
        let expected = next_to_publish + self.waiting.len() as u32;
        for (_, command) in input.commands().skip_while(|(id, _)| *id != expected) {
            if self.bytes >= MAX_WAITING_BYTES {
                return;
            }
            self.bytes += size_of::<Vec<u8>>() + command.len();
            self.waiting.push_back(command.into());
        }
    }

    /// Moves as many as fit one frame to `input`, which has none.
    pub(super) fn move_to(&mut self, input: &mut SlotInput, next_to_publish: CommandId) {
        let mut room = MAX_FRAME_BYTES;
        while let Some(command) = self.waiting.pop_front_if(|command| command.len() <= room) {
            room -= command.len();
            self.bytes -= size_of::<Vec<u8>>() + command.len();
            input.push_command(next_to_publish, &command);
        }
    }
}
