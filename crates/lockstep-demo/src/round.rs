//! The arena with an end: a session's settings may name a frame at which the leader wins.

use lockstep_client::{
    ByClone, Comparison, Difference, Effects, Frame, Game, MatchInfo, Slot, State, StateError, Step,
};
use serde::{Deserialize, Serialize};

use crate::{Arena, Cell, Command, Input, padding_settings};

/// Starts the state of a round that has an end. An arena's own bytes start with its number of players,
/// which is never written like this.
const TIMED_TAG: u8 = 0xff;

/// What is worth a splash on the screen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// A bomb has burst.
    Burst {
        /// Who threw it.
        owner: Slot,
        /// Where.
        cell: Cell,
        /// How far it has reached.
        radius: u8,
    },
    /// Somebody has taken the star that was here.
    StarTaken(Cell),
}

/// An [`Arena`] that may end. Without an end, its rules and its state's bytes are the arena's, so it
/// plays with builds that know of no ends.
#[derive(Debug, Clone, Default)]
pub struct Round {
    pub(crate) arena: Arena,
    frames_left: Option<u32>,
}

impl Round {
    /// The session settings for a state with this much padding, and for matches that end at `end_frame`.
    #[must_use]
    pub fn settings(padding_bytes: u32, end_frame: Option<Frame>) -> Vec<u8> {
        let mut settings = padding_settings(padding_bytes);
        settings.extend(end_frame.into_iter().flat_map(|frame| frame.0.to_le_bytes()));
        settings
    }

    /// The frame at which a match ends, if its settings have one.
    #[must_use]
    pub fn end_frame(info: &MatchInfo) -> Option<Frame> {
        let [_padding, end] = info.settings.as_chunks().0 else { return None };
        Some(Frame(u32::from_le_bytes(*end)))
    }

    /// The slot that an outcome names.
    #[must_use]
    pub fn winner(outcome: &[u8]) -> Option<Slot> {
        let &[slot] = outcome else { return None };
        slot.try_into().ok()
    }

    /// The floor and the figures.
    #[must_use]
    pub fn arena(&self) -> &Arena {
        &self.arena
    }

    /// The frames until the end, if there is one.
    #[must_use]
    pub fn frames_left(&self) -> Option<u32> {
        self.frames_left
    }

    /// Runs one frame, for this game or for one that wraps it.
    pub(crate) fn play<G: Game<Input = Input, Command = Command>>(&mut self, step: &Step<'_, G>) {
        self.arena.play(step);
        self.frames_left = self.frames_left.map(|frames| frames.saturating_sub(1));
    }

    fn set_clock(&mut self, info: &MatchInfo) {
        self.frames_left = Self::end_frame(info).map(|end| end.since(info.first_frame()));
    }
}

impl Game for Round {
    type Input = Input;
    type Command = Command;
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        self.arena.start(info);
        self.set_clock(info);
    }

    fn start_from_save(&mut self, info: &MatchInfo) {
        self.arena.start_from_save(info);
        self.set_clock(info);
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        let star = self.arena.star();
        self.play(step);
        if self.arena.star() != star {
            step.emit(Effect::StarTaken(star));
        }
        for bomb in self.arena.bombs().iter().filter(|bomb| bomb.has_just_burst()) {
            step.emit(Effect::Burst { owner: bomb.owner, cell: bomb.cell, radius: bomb.radius() });
        }
    }

    fn outcome(&self) -> Option<Vec<u8>> {
        if self.frames_left != Some(0) {
            return None;
        }
        self.arena.leader().map(|slot| vec![slot.index() as u8])
    }
}

impl Effects for Round {
    type Effect = Effect;
}

impl State for Round {
    fn write_state(&self, out: &mut Vec<u8>) {
        if let Some(frames) = self.frames_left {
            out.push(TIMED_TAG);
            out.extend(frames.to_le_bytes());
        }
        self.arena.write_state(out);
    }

    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        let (frames_left, arena) = split_state(bytes);
        self.arena.read_state(arena)?;
        self.frames_left = frames_left;
        Ok(())
    }

    fn compare(left: &[u8], right: &[u8]) -> Comparison {
        Arena::compare(split_state(left).1, split_state(right).1)
    }

    fn differences(left: &[u8], right: &[u8]) -> Vec<Difference> {
        Arena::differences(split_state(left).1, split_state(right).1)
    }
}

/// The frames that are left, and the arena's bytes.
fn split_state(bytes: &[u8]) -> (Option<u32>, &[u8]) {
    match bytes.strip_prefix(&[TIMED_TAG]).and_then(<[u8]>::split_first_chunk) {
        Some((frames, arena)) => (Some(u32::from_le_bytes(*frames)), arena),
        None => (None, bytes),
    }
}
