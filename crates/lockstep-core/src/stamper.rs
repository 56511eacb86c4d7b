//! Assigns one local player's input to the future frames on which it will run. An input so assigned
//! is a *stamp*. Stamps and commands are kept until the relay has *published* them, that is, added
//! them to the match's history.

use alloc::borrow::ToOwned;
use alloc::collections::VecDeque;
use alloc::vec::Vec;

use crate::published::PublishedCommands;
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

/// This many stamps are allocated at the start, so that a late acknowledgement in mid-match causes
/// no allocation.
const USUAL_STAMPS: usize = 16;

#[derive(Debug)]
struct Queued {
    bytes: Vec<u8>,
    /// The frame that it is stamped on. This is valid only while the command is among the first
    /// `stamped_commands`.
    frame: Frame,
}

/// Assigns one local player's input and commands to future frames. Every frame gets exactly one
/// input, even when the input delay changes.
#[derive(Debug)]
pub struct Stamper {
    /// The frame of `stamps[0]`. Everything before it has been published.
    published: Frame,
    stamps: VecDeque<SlotInput>,
    /// Unpublished commands in the order sent. The first has the ID `first_command`.
    commands: VecDeque<Queued>,
    first_command: CommandId,
    /// How many of `commands`, from the first, are on a stamp now.
    stamped_commands: usize,
    /// How many of `commands` have ever been on a stamp. Only these can have been published.
    sent_commands: usize,
    /// The commands before `first_command`.
    published_commands: PublishedCommands,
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
            published_commands: PublishedCommands::new(),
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

    /// Whether any command has yet to be published.
    #[doc(hidden)]
    #[must_use]
    pub fn has_commands(&self) -> bool {
        !self.commands.is_empty()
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
        if self.commands.len() >= Self::MAX_QUEUED_COMMANDS {
            return Err(CommandError::QueueFull);
        }
        let mut bytes = self.spare_commands.pop().unwrap_or_default();
        command.clone_into(&mut bytes);
        self.commands.push_back(Queued { bytes, frame: Frame::ZERO });
        Ok(())
    }

    /// Stamps `held` and the waiting commands on the frame `current + delay_frames`, and returns
    /// true.
    ///
    /// If the delay has grown, `held` also fills the frames that would be skipped. If it has
    /// shrunk, that frame has a stamp already: this returns false, and the commands wait for a
    /// later call.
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

    /// Takes note that the relay has published this slot's frames before `end`, and its commands
    /// before `next_command`. A command whose frame was published without it, as happens with a
    /// substitute, is stamped again, in its order. So is a recent one that the history had, and has
    /// lost.
    pub fn acknowledge(&mut self, end: Frame, next_command: CommandId) {
        self.acknowledge_with_late(end, next_command, Frame::ZERO);
    }

    /// Like [`Stamper::acknowledge`], but a command that was stamped on a frame before `sent_until`
    /// is not stamped again. It is on its way, and the relay will put it on a later frame.
    #[doc(hidden)]
    pub fn acknowledge_with_late(
        &mut self,
        end: Frame,
        next_command: CommandId,
        sent_until: Frame,
    ) {
        let passed = (end.since(self.published) as usize).min(self.stamps.len());
        self.spare_stamps.extend(self.stamps.drain(..passed));
        self.published = self.published.max(end);

        if self.first_command.since(next_command).cast_signed() > 0 {
            self.queue_lost_commands(next_command);
        }
        let published = next_command.since(self.first_command) as usize;
        self.first_command = next_command;
        if published > self.sent_commands {
            // The history has commands that this stamper never sent: another process held the seat,
            // or the history was replaced. Ours are stamped again, with the IDs that follow.
            (self.stamped_commands, self.sent_commands) = (0, 0);
            return self.published_commands.clear();
        }
        for Queued { bytes, .. } in self.commands.drain(..published) {
            self.published_commands.push(&bytes);
            self.spare_commands.push(bytes);
        }
        self.stamped_commands = self.stamped_commands.saturating_sub(published);
        self.sent_commands -= published;
        // A relay takes commands only in order. So if one has missed its frame, all the later ones
        // must be stamped again too.
        let mut stamped = self.commands.range(..self.stamped_commands);
        if let Some(missed) = stamped.position(|it| (sent_until..end).contains(&it.frame)) {
            self.stamped_commands = missed;
        }
    }

    /// Puts the published commands from `first` on back in the queue, as far as they have been kept.
    fn queue_lost_commands(&mut self, first: CommandId) {
        for _ in 0..self.first_command.since(first) {
            let Some(bytes) = self.published_commands.pop_newest() else { break };
            self.commands.push_front(Queued { bytes, frame: Frame::ZERO });
            self.sent_commands += 1;
        }
        (self.first_command, self.stamped_commands) = (first, 0);
    }

    /// Drops every stamp, because the history that they followed has been replaced. Queued commands
    /// are kept. Call [`Stamper::acknowledge`] next, to say where the new history ends.
    pub fn withdraw(&mut self) {
        self.spare_stamps.extend(self.stamps.drain(..));
        self.published = Frame::ZERO;
        self.stamped_commands = 0;
    }
}
