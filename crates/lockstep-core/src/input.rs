//! What one slot contributes to one frame: a status, held input and commands.

use alloc::vec::Vec;
use core::fmt;

use crate::CommandId;

/// Where a slot's input for a frame came from. Every peer sees the same status on the same frame.
// Games keep a `Status` in their states, where serde numbers the variants by position. So a new
// variant must go last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Status {
    /// The player sent it.
    #[default]
    Present,
    /// The player was late or away, and the relay filled in.
    Substituted,
    /// Nobody plays the slot, and its input is neutral. That is for good, unless the session lets
    /// newcomers drop in.
    Gone,
}

/// What a frame says about a slot that newcomers can take.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Tenancy {
    #[default]
    Unchanged,
    /// The slot is gone on this frame alone.
    Vacant,
    /// A newcomer has it from this frame on. Its data stands in place of any commands.
    Arrival,
}

/// One slot's part of one frame.
///
/// Held input is opaque bytes, and empty means neutral. Commands have consecutive IDs. The value
/// keeps its buffer when it is overwritten, so reusing one does not allocate.
#[derive(Default, PartialEq, Eq)]
pub struct SlotInput {
    status: Status,
    tenancy: Tenancy,
    held_len: usize,
    first_command: CommandId,
    /// The held input, then each command, preceded by its length.
    bytes: Vec<u8>,
}

/// Enough for the usual input with a command, so that a buffer is allocated once.
const FIRST_CAPACITY_BYTES: usize = 32;

impl SlotInput {
    /// An input without commands.
    #[must_use]
    pub fn new(status: Status, held: &[u8]) -> Self {
        let mut input = Self::default();
        input.set(status, held);
        input
    }

    /// A frame on which nobody plays a slot that a newcomer may yet take.
    #[doc(hidden)]
    #[must_use]
    pub fn vacant() -> Self {
        Self { status: Status::Gone, tenancy: Tenancy::Vacant, ..Self::default() }
    }

    /// The first frame of a newcomer with this `data`. Its input is neutral.
    #[doc(hidden)]
    #[must_use]
    pub fn arrival(data: &[u8]) -> Self {
        Self { tenancy: Tenancy::Arrival, bytes: data.into(), ..Self::default() }
    }

    /// Whether this is a [`SlotInput::vacant`] frame.
    #[doc(hidden)]
    #[must_use]
    pub fn is_vacant(&self) -> bool {
        self.tenancy == Tenancy::Vacant
    }

    /// The newcomer's data, if this is an [`SlotInput::arrival`].
    #[doc(hidden)]
    #[must_use]
    pub fn arrival_data(&self) -> Option<&[u8]> {
        (self.tenancy == Tenancy::Arrival).then_some(&self.bytes)
    }

    /// Whether the slot is gone for good, so that this input stands for all later frames.
    #[doc(hidden)]
    #[must_use]
    #[inline]
    pub fn is_last(&self) -> bool {
        self.status == Status::Gone && !self.is_vacant()
    }

    /// Replaces the status and the held input, and removes the commands.
    #[inline]
    pub fn set(&mut self, status: Status, held: &[u8]) {
        (self.status, self.tenancy) = (status, Tenancy::Unchanged);
        self.held_len = held.len();
        self.first_command = CommandId::default();
        self.replace_bytes(held);
    }

    /// Keeps the held input under a new status, and removes the commands.
    #[inline]
    pub fn repeat_as(&mut self, status: Status) {
        if status != Status::Gone {
            self.tenancy = Tenancy::Unchanged;
        }
        self.status = status;
        self.first_command = CommandId::default();
        self.bytes.truncate(self.held_len);
    }

    /// Adds a command. Only the first one's `id` is stored: the others follow from it.
    pub fn push_command(&mut self, id: CommandId, command: &[u8]) {
        if !self.has_commands() {
            self.first_command = id;
        }
        self.bytes.extend_from_slice(&(command.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(command);
    }

    /// Where the input came from.
    #[must_use]
    pub fn status(&self) -> Status {
        self.status
    }

    /// The held input.
    #[must_use]
    #[inline]
    pub fn held(&self) -> &[u8] {
        &self.bytes[..self.held_len]
    }

    /// Whether there is any command.
    #[must_use]
    pub fn has_commands(&self) -> bool {
        self.bytes.len() > self.held_len && self.tenancy != Tenancy::Arrival
    }

    /// The commands, in the order sent.
    #[inline]
    pub fn commands(&self) -> impl Iterator<Item = (CommandId, &[u8])> + Clone {
        let mut rest = if self.has_commands() { &self.bytes[self.held_len..] } else { &[] };
        let mut next = self.first_command;
        core::iter::from_fn(move || {
            let (len, tail) = rest.split_first_chunk()?;
            let (command, tail) = tail.split_at(u32::from_le_bytes(*len) as usize);
            let id = next;
            (rest, next) = (tail, id + 1);
            Some((id, command))
        })
    }

    #[inline]
    fn replace_bytes(&mut self, bytes: &[u8]) {
        self.bytes.clear();
        self.bytes.reserve(FIRST_CAPACITY_BYTES);
        self.bytes.extend_from_slice(bytes);
    }
}

impl Clone for SlotInput {
    fn clone(&self) -> Self {
        Self { bytes: self.bytes.clone(), ..*self }
    }

    #[inline]
    fn clone_from(&mut self, source: &Self) {
        (self.status, self.tenancy) = (source.status, source.tenancy);
        self.held_len = source.held_len;
        self.first_command = source.first_command;
        self.replace_bytes(&source.bytes);
    }
}

impl fmt::Debug for SlotInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SlotInput")
            .field("status", &self.status)
            .field("held", &self.held())
            .field("commands", &self.commands().collect::<Vec<_>>())
            .finish()
    }
}
