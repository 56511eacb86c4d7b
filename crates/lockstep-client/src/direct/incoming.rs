//! Keeps one player's hints until the relay has published their frames, and judges them by what it publishes.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::{Frame, Slot, SlotInput, SlotSet, Status, Time};
use lockstep_proto::history::{BatchReader, History};
use lockstep_proto::{DecodeError, Rules};

use super::outgoing::MAX_FRAMES;

/// Hints that lie further past the published inputs are dropped.
const MAX_AHEAD_FRAMES: usize = 256;
/// After a substitute or a reconnect, the relay may put commands on other frames than their sender did. That is
/// over once the player's own frames have had none out of place for this long, and for this many.
const UNSETTLED_TIME: Duration = Duration::from_secs(4);
const MIN_UNSETTLED_FRAMES: u32 = 120;
/// A race is decided once it has lasted this long, and over this many inputs.
const RACE_TIME: Duration = Duration::from_secs(3);
const RACE_INPUTS: u32 = 15;
/// The path gains if the hint comes a call sooner for one input in so many.
const INPUTS_PER_WIN: u32 = 8;

/// The player has sent what it cannot have given the relay.
#[derive(Debug)]
pub(super) struct Lie;

impl From<DecodeError> for Lie {
    fn from(_: DecodeError) -> Self {
        Self
    }
}

#[derive(Debug)]
pub(super) struct Incoming {
    lanes: Vec<Lane>,
    reader: BatchReader,
    /// The game runs frames on guesses, and so has a use for hints.
    may_predict: bool,
    unsettled_frames: u32,
    race: Race,
    is_gaining: bool,
}

/// One slot's hints. Frames that have none yet may lie between them.
#[derive(Debug)]
struct Lane {
    slot: Slot,
    /// The frame of `hints[0]`, which is the first that has not been published.
    start: Frame,
    hints: VecDeque<Hint>,
    /// How many frames of the batch that is being read are this slot's.
    read: u32,
    /// For so many more of the player's own frames, commands in its hints are neither used nor held against it.
    unsettled_frames: u32,
}

#[derive(Debug, Default)]
struct Hint {
    /// None if the frame has no hint. The input is then only kept for its buffer.
    arrived: Option<Time>,
    input: SlotInput,
}

/// Counts how often the hint has come before the relay's copy.
#[derive(Debug, Default)]
struct Race {
    since: Time,
    inputs: u32,
    wins: u32,
}

impl Incoming {
    pub(super) fn new(slots: SlotSet, rules: &Rules, history: &History, may_predict: bool) -> Self {
        let unsettled_frames =
            rules.sim_rate_hz.frames_in(UNSETTLED_TIME).max(MIN_UNSETTLED_FRAMES);
        let lane = |slot| Lane {
            slot,
            start: history.track(slot).end(),
            hints: VecDeque::new(),
            read: 0,
            unsettled_frames,
        };
        Self {
            lanes: slots.iter().map(lane).collect(),
            reader: BatchReader::new(slots.len()),
            may_predict,
            unsettled_frames,
            race: Race::default(),
            is_gaining: true,
        }
    }

    /// The path has opened, and counts as quicker than the relay until it has shown otherwise.
    pub(super) fn start_race(&mut self, now: Time) {
        (self.race, self.is_gaining) = (Race { since: now, ..Race::default() }, true);
    }

    /// Whether the game has lately had inputs sooner for these hints.
    pub(super) fn is_gaining(&self) -> bool {
        self.is_gaining && self.may_predict
    }

    pub(super) fn get(&self, slot: Slot, frame: Frame) -> Option<&SlotInput> {
        let lane = self.lanes.iter().find(|lane| lane.slot == slot)?;
        let hint = lane.hints.get(frame.0.checked_sub(lane.start.0)? as usize)?;
        let is_sure = lane.unsettled_frames == 0 || !hint.input.has_commands();
        (hint.arrived.is_some() && is_sure).then_some(&hint.input)
    }

    /// Takes a batch that starts on the frame `first`. Of two hints for one frame, the earlier stands.
    pub(super) fn take(
        &mut self,
        now: Time,
        first: Frame,
        batch: &[u8],
        rules: &Rules,
    ) -> Result<(), Lie> {
        self.reader.restart();
        self.lanes.iter_mut().for_each(|lane| lane.read = 0);
        self.reader.read(batch, |index, input| {
            let lane = &mut self.lanes[index];
            if lane.read == MAX_FRAMES || !is_allowed(input, rules) {
                return Err(Lie);
            }
            lane.keep(now, first + lane.read, input);
            lane.read += 1;
            Ok(())
        })
    }

    /// Takes the input that the relay has published for a slot's next frame.
    pub(super) fn check(
        &mut self,
        now: Time,
        slot: Slot,
        frame: Frame,
        input: &SlotInput,
    ) -> Result<(), Lie> {
        let Some(lane) = self.lanes.iter_mut().find(|lane| lane.slot == slot) else {
            return Ok(());
        };
        lane.move_to(frame);
        if input.status() != Status::Present {
            lane.unsettled_frames = self.unsettled_frames;
            return Ok(());
        }
        let hint = lane.hints.front().filter(|hint| hint.arrived.is_some());
        self.race.inputs += 1;
        self.race.wins += u32::from(hint.is_some_and(|hint| hint.arrived < Some(now)));
        if self.race.inputs >= RACE_INPUTS && now >= self.race.since + RACE_TIME {
            self.is_gaining = self.race.wins * INPUTS_PER_WIN >= self.race.inputs;
            self.race = Race { since: now, ..Race::default() };
        }
        lane.unsettled_frames = match hint.map(|hint| &hint.input).filter(|&hint| hint != input) {
            None => lane.unsettled_frames.saturating_sub(1),
            Some(hint) if lane.unsettled_frames > 0 && hint.held() == input.held() => {
                self.unsettled_frames
            }
            Some(_) => return Err(Lie),
        };
        Ok(())
    }

    /// Drops the hints for the frames that `history` has.
    pub(super) fn follow(&mut self, history: &History) {
        for lane in &mut self.lanes {
            lane.move_to(history.track(lane.slot).end());
        }
    }
}

impl Lane {
    fn keep(&mut self, now: Time, frame: Frame, input: &SlotInput) {
        let index = frame.0.checked_sub(self.start.0).map(|it| it as usize);
        let Some(index) = index.filter(|&index| index < MAX_AHEAD_FRAMES) else { return };
        if index >= self.hints.len() {
            self.hints.resize_with(index + 1, Hint::default);
        }
        let hint = &mut self.hints[index];
        if hint.arrived.is_none() {
            hint.arrived = Some(now);
            hint.input.clone_from(input);
        }
    }

    /// The entries of the frames that are passed go to the back, where their buffers are used again.
    fn move_to(&mut self, frame: Frame) {
        let passed = frame.0.checked_sub(self.start.0).map_or(usize::MAX, |it| it as usize);
        let passed = passed.min(self.hints.len());
        self.hints.range_mut(..passed).for_each(|hint| hint.arrived = None);
        self.hints.rotate_left(passed);
        self.start = frame;
    }
}

/// Whether the relay could publish `input` as a player's own. A game need not cope with any other.
fn is_allowed(input: &SlotInput, rules: &Rules) -> bool {
    let fits = |(_, command): (_, &[u8])| command.len() <= rules.commands.max_bytes as usize;
    input.status() == Status::Present
        && input.arrival_data().is_none()
        && input.held().len() <= rules.max_input_bytes as usize
        && input.commands().count() <= rules.commands.per_second as usize
        && input.commands().all(fits)
}
