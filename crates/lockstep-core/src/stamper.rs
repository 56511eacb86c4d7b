//! Puts one local player's input on future frames, and owns their commands until they are published.

use alloc::borrow::ToOwned;
use alloc::collections::VecDeque;
use alloc::vec::Vec;

use crate::{CommandBudget, CommandId, CommandLimits, Frame, Rate, SlotInput, Status};

/// Why a command was refused. It has not been queued, and the match goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CommandError {
    /// The command is larger than the session allows.
    #[error("the command has {bytes} bytes, and the session allows {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// Its size.
        bytes: usize,
        /// The session's `max_command_bytes`.
        limit: usize,
    },
    /// [`Stamper::MAX_QUEUED_COMMANDS`] commands are still waiting to be published.
    #[error("too many commands are waiting to be published")]
    QueueFull,
    /// The slot is not a local player's, or is not in play yet.
    #[error("the slot is not being played here")]
    NotPlaying,
    /// The command's type cannot be read back, as with `serde(tag)`, `serde(untagged)` or
    /// `skip_serializing_if`.
    #[error("the command cannot be read back; its type must not need a self-describing format")]
    Unreadable,
}

/// This many are allocated at the start, so that a late acknowledgement in mid-match allocates none.
const USUAL_STAMPS: usize = 16;

#[derive(Debug)]
struct Queued {
    bytes: Vec<u8>,
    /// Meaningful only while the command is among the first `stamped_commands`.
    frame: Frame,
}

/// One local player's timeline, which never has a hole whatever the input delay does.
#[derive(Debug)]
pub struct Stamper {
    /// The frame of `stamps[0]`. Everything before it has been published.
    published: Frame,
    stamps: VecDeque<SlotInput>,
    /// Unpublished commands in the order sent. The first has the ID `first_command`.
    commands: VecDeque<Queued>,
    first_command: CommandId,
    stamped_commands: usize,
    /// How many of `commands` have ever been stamped. No other can have been published.
    sent_commands: usize,
    budget: CommandBudget,
    spare_stamps: Vec<SlotInput>,
    spare_commands: Vec<Vec<u8>>,
}

impl Stamper {
    /// The most commands that may wait to be published.
    pub const MAX_QUEUED_COMMANDS: usize = 1024;

    /// A stamper at frame 0.
    #[must_use]
    pub fn new(limits: CommandLimits, rate: Rate) -> Self {
        Self {
            published: Frame::ZERO,
            stamps: VecDeque::with_capacity(USUAL_STAMPS),
            commands: VecDeque::new(),
            first_command: CommandId::default(),
            stamped_commands: 0,
            sent_commands: 0,
            budget: CommandBudget::new(limits, rate),
            spare_stamps: (0..USUAL_STAMPS)
                .map(|_| SlotInput::new(Status::Present, &[0]))
                .collect(),
            spare_commands: Vec::new(),
        }
    }

    /// The first frame that has not been stamped.
    #[must_use]
    pub fn next_frame(&self) -> Frame {
        self.published + self.stamps.len() as u32
    }

    /// The stamp for `frame`, until it has been published.
    #[must_use]
    pub fn get(&self, frame: Frame) -> Option<&SlotInput> {
        self.stamps.get(frame.0.checked_sub(self.published.0)? as usize)
    }

    /// Whether any command waits for a stamp.
    #[must_use]
    pub fn has_unstamped_commands(&self) -> bool {
        self.stamped_commands < self.commands.len()
    }

    /// Queues a command for the next stamp that the budget allows.
    ///
    /// # Errors
    /// See [`CommandError`].
    pub fn queue_command(&mut self, command: &[u8]) -> Result<(), CommandError> {
        let limit = self.budget.limits().max_bytes as usize;
        if command.len() > limit {
            return Err(CommandError::TooLarge { bytes: command.len(), limit });
        }
        if self.commands.len() == Self::MAX_QUEUED_COMMANDS {
            return Err(CommandError::QueueFull);
        }
        let mut bytes = self.spare_commands.pop().unwrap_or_default();
        command.clone_into(&mut bytes);
        self.commands.push_back(Queued { bytes, frame: Frame::ZERO });
        Ok(())
    }

    /// Stamps `held` and the waiting commands for the execution frame, `current + delay`, and
    /// returns true. After the delay has grown, `held` also fills the gap. After it has shrunk, the
    /// execution frame has been stamped already: this returns false, and commands gather.
    pub fn stamp(&mut self, current: Frame, delay_frames: u32, held: &[u8]) -> bool {
        let execution = current + delay_frames;
        if execution < self.next_frame() {
            return false;
        }
        self.fill(execution + 1, held);
        let Some(stamp) = self.stamps.back_mut() else { return false };
        for command in self.commands.range_mut(self.stamped_commands..) {
            if !self.budget.spend(execution, command.bytes.len()) {
                break;
            }
            stamp.push_command(self.first_command + self.stamped_commands as u32, &command.bytes);
            command.frame = execution;
            self.stamped_commands += 1;
        }
        self.sent_commands = self.sent_commands.max(self.stamped_commands);
        true
    }

    /// Stamps `held`, without commands, on every unstamped frame before `end`.
    pub fn fill(&mut self, end: Frame, held: &[u8]) {
        for _ in self.next_frame().until(end) {
            let mut stamp = self.spare_stamps.pop().unwrap_or_default();
            stamp.set(Status::Present, held);
            self.stamps.push_back(stamp);
        }
    }

    /// Learns that the slot's published history reaches `end`, and holds the commands before
    /// `next_command`. Commands that it has passed over are queued again, in order.
    pub fn acknowledge(&mut self, end: Frame, next_command: CommandId) {
        let passed = (end.since(self.published) as usize).min(self.stamps.len());
        self.spare_stamps.extend(self.stamps.drain(..passed));
        self.published = self.published.max(end);

        let published = next_command.since(self.first_command) as usize;
        self.first_command = next_command;
        if published > self.sent_commands {
            // The numbering is not ours: another process held the seat, or the history was replaced.
            (self.stamped_commands, self.sent_commands) = (0, 0);
            return;
        }
        self.spare_commands.extend(self.commands.drain(..published).map(|queued| queued.bytes));
        self.stamped_commands = self.stamped_commands.saturating_sub(published);
        self.sent_commands -= published;
        // A relay takes commands only in order, so those behind a missed one are lost with it.
        if self.commands.front().is_some_and(|oldest| oldest.frame < end) {
            self.stamped_commands = 0;
        }
    }

    /// Withdraws every stamp, for a history that replaces the one stamped against.
    /// [`Stamper::acknowledge`] then says where to go on. Queued commands stay.
    pub fn withdraw(&mut self) {
        self.spare_stamps.extend(self.stamps.drain(..));
        self.published = Frame::ZERO;
        self.stamped_commands = 0;
    }
}
