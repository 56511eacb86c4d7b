//! Encodes a *run*, which is one slot's inputs on consecutive frames, as *tokens* that each say
//! what changed.
//!
//! A token starts with one byte, whose bits are `L KK xxxxx`. `L` marks a slot's last token in a
//! batch.
//!
//! If `KK` is 0, the previous input repeats for `xxxxx + 1` frames, without its commands.
//!
//! Otherwise the token is one frame, `KK` is its status, and `xxxxx` is `C HHHH`. `C` says whether
//! commands follow. `HHHH` is the length of the held input, or `HELD_UNCHANGED` or
//! `HELD_LENGTH_FOLLOWS`.
//!
//! A slot that is gone has no input, which leaves room for two more tokens: `VACANT` and `ARRIVAL`.

use alloc::vec::Vec;

use lockstep_core::{CommandId, SlotInput, Status};

use crate::DecodeError;
use crate::codec::{put, take, take_bytes};

const LAST: u8 = 0b1000_0000;
const KIND: u8 = 0b0110_0000;
const REPEAT: u8 = 0b0000_0000;
const PRESENT: u8 = 0b0010_0000;
const SUBSTITUTED: u8 = 0b0100_0000;
const GONE: u8 = 0b0110_0000;
const VACANT: u8 = GONE | 1;
/// The newcomer's data follows.
const ARRIVAL: u8 = GONE | 2;
const REPEATS: u8 = 0b0001_1111;
const HAS_COMMANDS: u8 = 0b0001_0000;
const HELD: u8 = 0b0000_1111;
const HELD_UNCHANGED: u8 = 14;
const HELD_LENGTH_FOLLOWS: u8 = 15;

#[derive(Debug, Clone, Default)]
pub(super) struct RunWriter {
    pub(super) bytes: Vec<u8>,
    /// The latest input, without its commands.
    pub(super) previous: SlotInput,
    /// Where the latest token starts.
    pub(super) last_token: usize,
}

impl RunWriter {
    /// Appends one frame.
    #[inline]
    pub(super) fn push(&mut self, input: &SlotInput) {
        if *input != self.previous {
            return self.push_change(input, input.held() == self.previous.held());
        }
        match self.bytes.get_mut(self.last_token) {
            Some(token) if *token < REPEAT | REPEATS => *token += 1,
            _ => self.start_token(REPEAT),
        }
    }

    /// Appends one frame that can be read without those before it.
    pub(super) fn push_standalone(&mut self, input: &SlotInput) {
        self.push_change(input, false);
    }

    /// How many frames the run has, if it is empty or only one repeat token.
    pub(super) fn only_repeats(&self) -> Option<u8> {
        match *self.bytes {
            [] => Some(0),
            [token] if token & KIND == REPEAT => Some(token + 1),
            _ => None,
        }
    }

    pub(super) fn mark_last(&mut self) {
        self.bytes[self.last_token] |= LAST;
    }

    fn start_token(&mut self, first_byte: u8) {
        self.last_token = self.bytes.len();
        self.bytes.push(first_byte);
    }

    fn push_change(&mut self, input: &SlotInput, held_unchanged: bool) {
        if let Some(data) = input.arrival_data() {
            self.previous.set(Status::Present, &[]);
            self.start_token(ARRIVAL);
            return put(data, &mut self.bytes);
        }
        let held = input.held();
        let kind = match input.status() {
            Status::Substituted => SUBSTITUTED,
            Status::Gone if input.is_vacant() => {
                self.previous.clone_from(input);
                return self.start_token(VACANT);
            }
            Status::Gone => {
                // Readers refuse any input from a slot that is gone, so none is written.
                self.previous.set(Status::Gone, &[]);
                return self.start_token(GONE);
            }
            _ => PRESENT,
        };
        let held_code = match u8::try_from(held.len()) {
            _ if held_unchanged => HELD_UNCHANGED,
            Ok(len) if len < HELD_UNCHANGED => len,
            _ => HELD_LENGTH_FOLLOWS,
        };
        self.start_token(kind | held_code | if input.has_commands() { HAS_COMMANDS } else { 0 });
        match held_code {
            HELD_UNCHANGED => {}
            HELD_LENGTH_FOLLOWS => put(held, &mut self.bytes),
            _ => self.bytes.extend_from_slice(held),
        }
        if let Some((first, _)) = input.commands().next() {
            put(&(first, input.commands().count() as u32), &mut self.bytes);
            input.commands().for_each(|(_, command)| put(command, &mut self.bytes));
        }
        self.previous.set(input.status(), held);
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Token {
    /// How many frames have the input.
    pub(super) frames: u8,
    pub(super) is_repeat: bool,
    pub(super) is_last: bool,
}

/// Reads one token. `input` must hold the previous frame's input, and is changed to the token's.
#[inline]
pub(super) fn read_token(bytes: &mut &[u8], input: &mut SlotInput) -> Result<Token, DecodeError> {
    let first = take_bytes(bytes, 1)?[0];
    let is_last = first & LAST != 0;
    if first & KIND == REPEAT {
        input.repeat_as(input.status());
        return Ok(Token { frames: (first & REPEATS) + 1, is_repeat: true, is_last });
    }
    match first & !LAST {
        VACANT => *input = SlotInput::vacant(),
        ARRIVAL => *input = SlotInput::arrival(take(bytes)?),
        _ => read_change(first, bytes, input)?,
    }
    Ok(Token { frames: 1, is_repeat: false, is_last })
}

fn read_change(first: u8, bytes: &mut &[u8], input: &mut SlotInput) -> Result<(), DecodeError> {
    let status = match first & KIND {
        PRESENT => Status::Present,
        SUBSTITUTED => Status::Substituted,
        _ => Status::Gone,
    };
    match first & HELD {
        HELD_UNCHANGED => input.repeat_as(status),
        HELD_LENGTH_FOLLOWS => input.set(status, take(bytes)?),
        len => input.set(status, take_bytes(bytes, len.into())?),
    }
    if first & HAS_COMMANDS != 0 {
        // A false count cannot make this loop long: each command takes at least a byte, so the
        // input runs out.
        let (id, count): (CommandId, u32) = take(bytes)?;
        for _ in 0..count {
            input.push_command(id, take(bytes)?);
        }
    }
    if status == Status::Gone && (input.has_commands() || !input.held().is_empty()) {
        return Err(DecodeError::new("a slot that is gone has input"));
    }
    Ok(())
}
