//! Checks one player's stream of inputs, and publishes those that come in time.

use lockstep_core::{CommandBudget, Frame, Slot, SlotInput, SlotSet, Status};
use lockstep_proto::history::BatchReader;
use lockstep_proto::{DecodeError, Refusal, RefusalReason, Rules};

use super::feed::Feed;
use super::malformed;

#[derive(Debug)]
struct Lane {
    slot: Slot,
    /// The frame of the slot's next input in the stream.
    next: Frame,
    budget: CommandBudget,
}

#[derive(Debug)]
pub(super) struct Inlet {
    lanes: Vec<Lane>,
    /// None before the first seek.
    reader: Option<BatchReader>,
    /// The input being published, when some of its commands are not.
    stripped: SlotInput,
}

struct Violation(Refusal);

impl From<DecodeError> for Violation {
    fn from(error: DecodeError) -> Self {
        Self(malformed(error))
    }
}

fn violation(reason: RefusalReason, detail: impl std::fmt::Display) -> Violation {
    Violation(Refusal::new(reason, detail))
}

impl Inlet {
    pub(super) fn new(slots: SlotSet, rules: &Rules) -> Self {
        let budget = CommandBudget::new(rules.commands, rules.sim_rate_hz);
        let lanes = slots
            .iter()
            .map(|slot| Lane { slot, next: Frame::ZERO, budget: budget.clone() })
            .collect();
        Self { lanes, reader: None, stripped: SlotInput::default() }
    }

    /// The frame after the newest that has arrived, in time or not.
    pub(super) fn end(&self) -> Frame {
        self.lanes[0].next
    }

    /// Restarts the stream at `frame`. It may skip substituted frames, but never repeat or leave a hole.
    pub(super) fn seek(&mut self, frame: Frame, feed: &Feed) -> Result<(), Refusal> {
        for lane in &mut self.lanes {
            let (oldest, newest) = (lane.next, feed.history().track(lane.slot).end());
            if frame < oldest || frame > newest {
                let detail = format_args!(
                    "the next input must be for frame {oldest} to {newest}, not {frame}"
                );
                return Err(Refusal::new(RefusalReason::FrameOutOfRange, detail));
            }
            lane.next = frame;
        }
        self.reader = Some(BatchReader::new(self.lanes.len()));
        Ok(())
    }

    /// Takes a batch, all of whose frames must be before `limit`.
    pub(super) fn receive(
        &mut self,
        batch: &[u8],
        limit: Frame,
        rules: &Rules,
        feed: &mut Feed,
    ) -> Result<(), Refusal> {
        let first = self.end();
        let reader = self.reader.as_mut().ok_or_else(|| malformed("inputs came before a seek"))?;
        reader
            .read(batch, |index, input| {
                let lane = &mut self.lanes[index];
                lane.check(input, first, limit, rules)?;
                // A frame that the history has already was substituted, and the original is too late.
                if lane.next == feed.history().track(lane.slot).end() {
                    lane.publish(input, &mut self.stripped, feed);
                }
                lane.next += 1;
                Ok(())
            })
            .map_err(|Violation(refusal)| refusal)?;
        if self.lanes.iter().any(|lane| lane.next != self.end()) {
            return Err(malformed("a batch has more frames for one slot than for another"));
        }
        Ok(())
    }
}

impl Lane {
    fn check(
        &mut self,
        input: &SlotInput,
        first: Frame,
        limit: Frame,
        rules: &Rules,
    ) -> Result<(), Violation> {
        use RefusalReason::{
            BatchTooLarge, CommandTooLarge, FrameOutOfRange, InputTooLarge, TooManyCommands,
        };
        let Rules { max_batch_frames, max_input_bytes, commands, .. } = rules;
        if input.status() != Status::Present {
            return Err(Violation(malformed("only the relay sets a slot's status")));
        }
        if self.next.since(first) >= *max_batch_frames {
            return Err(violation(
                BatchTooLarge,
                format_args!("the limit is {max_batch_frames} frames"),
            ));
        }
        if self.next >= limit {
            return Err(violation(
                FrameOutOfRange,
                format_args!("frame {} is too far ahead", self.next),
            ));
        }
        if input.held().len() > *max_input_bytes as usize {
            return Err(violation(
                InputTooLarge,
                format_args!("the limit is {max_input_bytes} bytes"),
            ));
        }
        for (_, command) in input.commands() {
            if command.len() > commands.max_bytes as usize {
                return Err(violation(
                    CommandTooLarge,
                    format_args!("the limit is {} bytes", commands.max_bytes),
                ));
            }
            if !self.budget.spend(self.next, command.len()) {
                let (count, bytes) = (commands.per_second, commands.bytes_per_second);
                let detail =
                    format_args!("the limit is {count} commands and {bytes} bytes a second");
                return Err(violation(TooManyCommands, detail));
            }
        }
        Ok(())
    }

    /// Publishes only the commands that come next. A repeat has run already; one past a gap waits
    /// with its sender, who sends it again behind the missing one.
    fn publish(&self, input: &SlotInput, stripped: &mut SlotInput, feed: &mut Feed) {
        let expected = feed.history().track(self.slot).next_command();
        if input.commands().next().is_none_or(|(id, _)| id == expected) {
            return feed.publish(self.slot, input);
        }
        stripped.set(input.status(), input.held());
        for (id, command) in input.commands().skip_while(|(id, _)| *id != expected) {
            stripped.push_command(id, command);
        }
        feed.publish(self.slot, stripped);
    }
}
