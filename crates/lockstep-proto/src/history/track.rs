//! One slot's published inputs, kept in their compact encoding.

use alloc::vec::Vec;

use lockstep_core::{CommandId, Frame, SlotInput, Status};

use super::run::{RunWriter, read_token};

/// The frames between marks. Reading can start only at a mark, so old frames are dropped in steps
/// of this size.
pub(super) const MARK_INTERVAL_FRAMES: u32 = 256;

/// A place where reading can start, because the frame's token does not depend on earlier ones.
#[derive(Debug, Clone, Copy)]
struct Mark {
    frame: Frame,
    offset: usize,
    next_command: CommandId,
}

/// One slot's inputs on consecutive frames. When the player leaves for good, the track ends with
/// one [`Status::Gone`] frame, which stands for all later frames. A slot that newcomers can take has
/// [vacant](SlotInput::vacant) frames instead, one by one.
#[derive(Debug, Clone)]
pub struct Track {
    run: RunWriter,
    /// The bytes that have been trimmed from the front. Offsets include them, so a cursor stays
    /// valid after a trim.
    dropped_bytes: usize,
    marks: Vec<Mark>,
    end: Frame,
    next_command: CommandId,
}

/// A place in a [`Track`].
#[derive(Debug, Clone)]
pub(super) struct Cursor {
    pub(super) frame: Frame,
    pub(super) next_command: CommandId,
    offset: usize,
    /// How many frames of the repeat token at `offset` have been read. The token may still grow.
    repeated: u8,
    pub(super) input: SlotInput,
}

impl Track {
    pub(super) fn new(start: Frame, next_command: CommandId) -> Self {
        Self {
            run: RunWriter::default(),
            dropped_bytes: 0,
            marks: Vec::new(),
            end: start,
            next_command,
        }
    }

    /// The first frame without an input.
    #[must_use]
    pub fn end(&self) -> Frame {
        self.end
    }

    /// The ID that the slot's next command must have.
    #[must_use]
    pub fn next_command(&self) -> CommandId {
        self.next_command
    }

    /// The latest input, without its commands; neutral if there is none.
    #[must_use]
    pub fn last(&self) -> &SlotInput {
        &self.run.previous
    }

    /// Whether the slot's player has left for good.
    #[must_use]
    pub fn is_gone(&self) -> bool {
        self.last().is_last()
    }

    /// Appends a frame, unless the slot is gone.
    #[inline]
    pub(super) fn push(&mut self, input: &SlotInput) {
        if self.is_gone() {
            return;
        }
        if self.marks.is_empty() || self.end.0.is_multiple_of(MARK_INTERVAL_FRAMES) {
            let offset = self.dropped_bytes + self.run.bytes.len();
            self.marks.push(Mark { frame: self.end, offset, next_command: self.next_command });
            self.run.push_standalone(input);
        } else {
            self.run.push(input);
        }
        self.end += 1;
        advance_past_commands(&mut self.next_command, input);
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.run.bytes
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.run.bytes.len() + size_of_val(&*self.marks)
    }

    pub(super) fn reserve(&mut self, bytes: usize) {
        self.run.bytes.reserve(bytes);
        self.marks.reserve(bytes / MARK_INTERVAL_FRAMES as usize);
    }

    /// A cursor at `frame`, or at the track's end if that comes first and the slot is not gone.
    pub(super) fn cursor(&self, frame: Frame) -> Cursor {
        let mark = self.marks.get(self.mark_before(frame)).copied();
        let Mark { frame: at, offset, next_command } =
            mark.unwrap_or(Mark { frame: self.end, offset: 0, next_command: self.next_command });
        let mut cursor =
            Cursor { frame: at, next_command, offset, repeated: 0, input: SlotInput::default() };
        while cursor.frame < frame && self.read(&mut cursor).is_some() {}
        if cursor.input.is_last() {
            // A reader that starts after the slot has gone must still get one `Gone` input.
            // Resetting the status makes the next `read` give it.
            cursor.input.set(Status::Present, &[]);
            cursor.frame = frame;
        }
        cursor
    }

    /// The input at `cursor`, which moves on.
    #[inline]
    pub(super) fn read<'c>(&self, cursor: &'c mut Cursor) -> Option<&'c SlotInput> {
        if cursor.frame >= self.end {
            if !self.is_gone() || cursor.input.is_last() {
                return None;
            }
            cursor.input.set(Status::Gone, &[]);
        } else {
            self.decode(cursor)?;
        }
        cursor.frame += 1;
        advance_past_commands(&mut cursor.next_command, &cursor.input);
        Some(&cursor.input)
    }

    /// Drops what it can of the frames before `frame`.
    pub(super) fn trim(&mut self, frame: Frame) {
        self.marks.drain(..self.mark_before(frame));
        let Some(first) = self.marks.first() else { return };
        let len = first.offset - self.dropped_bytes;
        self.run.bytes.drain(..len);
        self.run.last_token -= len;
        self.dropped_bytes = first.offset;
    }

    /// Puts `older`, which ends where this track starts, in front. Cursors become invalid.
    pub(super) fn prepend(&mut self, mut older: Self) {
        if !older.is_gone() && !self.marks.is_empty() {
            let shift = older.run.bytes.len();
            let moved =
                |mark: &Mark| Mark { offset: mark.offset - self.dropped_bytes + shift, ..*mark };
            older.marks.extend(self.marks.iter().map(moved));
            older.run.bytes.extend_from_slice(&self.run.bytes);
            older.run.last_token = self.run.last_token + shift;
            older.run.previous.clone_from(&self.run.previous);
            (older.end, older.next_command) = (self.end, self.next_command);
        }
        *self = older;
    }

    fn mark_before(&self, frame: Frame) -> usize {
        self.marks.partition_point(|mark| mark.frame <= frame).saturating_sub(1)
    }

    #[inline]
    fn decode(&self, cursor: &mut Cursor) -> Option<()> {
        // A trim may have dropped the token that the cursor had just finished. The cursor then
        // moves to the first token that is left.
        if cursor.offset < self.dropped_bytes && cursor.frame == self.marks.first()?.frame {
            (cursor.offset, cursor.repeated) = (self.dropped_bytes, 0);
        }
        loop {
            let mut rest = self.run.bytes.get(cursor.offset.checked_sub(self.dropped_bytes)?..)?;
            let token = read_token(&mut rest, &mut cursor.input).ok()?;
            if token.is_repeat && cursor.repeated < token.frames {
                cursor.repeated += 1;
                return Some(());
            }
            cursor.offset = self.dropped_bytes + self.run.bytes.len() - rest.len();
            cursor.repeated = 0;
            if !token.is_repeat {
                return Some(());
            }
        }
    }
}

#[inline]
fn advance_past_commands(next_command: &mut CommandId, input: &SlotInput) {
    if let Some((id, _)) = input.commands().last() {
        *next_command = id + 1;
    }
}
