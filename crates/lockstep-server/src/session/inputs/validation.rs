//! Checks one player's stream of inputs against the session's limits, and publishes those that come
//! in time. One whose frame has been substituted already is dropped, but its commands are kept.

use std::fmt::Display;

use lockstep_core::{CommandBudget, Frame, Slot, SlotInput, SlotSet, Status};
use lockstep_proto::history::{BatchReader, History};
use lockstep_proto::{DecodeError, Refusal, RefusalReason, Rules};

use super::late_commands::LateCommands;
use super::publisher::Publisher;
use crate::refusals::malformed;

#[derive(Debug)]
pub(crate) struct Validator {
    slots: Vec<SlotStream>,
    /// None before the first seek.
    reader: Option<BatchReader>,
    /// A buffer for an input that is published with other commands than it came with.
    altered: SlotInput,
}

#[derive(Debug)]
struct SlotStream {
    slot: Slot,
    /// The frame of the slot's next input in the stream.
    next: Frame,
    budget: CommandBudget,
    late: LateCommands,
}

/// Why a batch is refused. A [`BatchReader`] needs an error that a decoding error converts to.
struct BadBatch(Refusal);

impl BadBatch {
    fn new(reason: RefusalReason, detail: impl Display) -> Self {
        Self(Refusal::new(reason, detail))
    }
}

impl From<DecodeError> for BadBatch {
    fn from(error: DecodeError) -> Self {
        Self(malformed(error))
    }
}

impl Validator {
    pub(crate) fn new(slots: SlotSet, rules: &Rules) -> Self {
        let stream = |slot| SlotStream {
            slot,
            next: Frame::ZERO,
            budget: CommandBudget::new(rules.commands, rules.sim_rate_hz),
            late: LateCommands::default(),
        };
        let slots = slots.iter().map(stream).collect();
        Self { slots, reader: None, altered: SlotInput::default() }
    }

    /// The frame after the newest that has arrived, in time or not.
    pub(crate) fn end(&self) -> Frame {
        self.slots[0].next
    }

    /// Restarts the stream at `frame`. It may skip substituted frames, but never repeat a frame or
    /// leave a hole.
    pub(crate) fn seek(&mut self, frame: Frame, history: &History) -> Result<(), Refusal> {
        for stream in &mut self.slots {
            let (oldest, newest) = (stream.next, history.track(stream.slot).end());
            if frame < oldest || frame > newest {
                let detail = format_args!(
                    "the next input must be for frame {oldest} to {newest}, not {frame}"
                );
                return Err(Refusal::new(RefusalReason::FrameOutOfRange, detail));
            }
            stream.next = frame;
        }
        self.reader = Some(BatchReader::new(self.slots.len()));
        Ok(())
    }

    /// Takes a batch, all of whose frames must be before `limit`.
    pub(crate) fn receive(
        &mut self,
        batch: &[u8],
        limit: Frame,
        rules: &Rules,
        publisher: &mut Publisher,
    ) -> Result<(), Refusal> {
        let first = self.end();
        let reader = self.reader.as_mut().ok_or_else(|| malformed("inputs came before a seek"))?;
        let outcome = reader.read(batch, |index, input| {
            let stream = &mut self.slots[index];
            stream.check(input, first, limit, rules)?;
            let track = publisher.history().track(stream.slot);
            if stream.next == track.end() {
                stream.publish(input, &mut self.altered, publisher);
            } else {
                stream.late.keep(input, track.next_command());
            }
            stream.next += 1;
            Ok(())
        });
        outcome.map_err(|BadBatch(refusal)| refusal)?;
        if self.slots.iter().any(|stream| stream.next != self.end()) {
            return Err(malformed("a batch has more frames for one slot than for another"));
        }
        Ok(())
    }

    /// The player is leaving, so its late commands get frames of their own.
    pub(crate) fn publish_late_commands(&mut self, publisher: &mut Publisher) {
        while self.slots.iter().any(|stream| !stream.late.is_empty()) {
            for stream in &mut self.slots {
                let held = publisher.history().track(stream.slot).last().held();
                let input = SlotInput::new(Status::Present, held);
                stream.publish(&input, &mut self.altered, publisher);
            }
        }
    }
}

impl SlotStream {
    /// Checks the next input of a batch that began at `first`.
    fn check(
        &mut self,
        input: &SlotInput,
        first: Frame,
        limit: Frame,
        rules: &Rules,
    ) -> Result<(), BadBatch> {
        let Rules { max_batch_frames, max_input_bytes, commands, .. } = rules;
        if input.status() != Status::Present || input.arrival_data().is_some() {
            return Err(BadBatch(malformed("only the relay sets a slot's status")));
        }
        if self.next.since(first) >= *max_batch_frames {
            let detail = format_args!("the limit is {max_batch_frames} frames");
            return Err(BadBatch::new(RefusalReason::BatchTooLarge, detail));
        }
        if self.next >= limit {
            let detail = format_args!("frame {} is too far ahead", self.next);
            return Err(BadBatch::new(RefusalReason::FrameOutOfRange, detail));
        }
        if input.held().len() > *max_input_bytes as usize {
            let detail = format_args!("the limit is {max_input_bytes} bytes");
            return Err(BadBatch::new(RefusalReason::InputTooLarge, detail));
        }
        for (_, command) in input.commands() {
            if command.len() > commands.max_bytes as usize {
                let detail = format_args!("the limit is {} bytes", commands.max_bytes);
                return Err(BadBatch::new(RefusalReason::CommandTooLarge, detail));
            }
            if !self.budget.spend(self.next, command.len()) {
                let (count, bytes) = (commands.per_second, commands.bytes_per_second);
                let detail =
                    format_args!("the limit is {count} commands and {bytes} bytes a second");
                return Err(BadBatch::new(RefusalReason::TooManyCommands, detail));
            }
        }
        Ok(())
    }

    /// Publishes `input` with the commands that come next in their sender's order.
    fn publish(&mut self, input: &SlotInput, altered: &mut SlotInput, publisher: &mut Publisher) {
        let next = publisher.history().track(self.slot).next_command();
        if self.late.is_empty() && input.commands().next().is_none_or(|(id, _)| id == next) {
            return publisher.publish(self.slot, input);
        }
        self.late.keep(input, next);
        altered.set(input.status(), input.held());
        self.late.move_to(altered, next);
        publisher.publish(self.slot, altered);
    }
}
