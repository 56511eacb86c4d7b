//! The arena with a planted bug, for seeing a desync found and healed.

use lockstep_client::{
    ByClone, Comparison, Difference, Frame, Game, MatchInfo, State, StateError, Step,
};

use crate::{Arena, Command, Input, Round};

/// A [`Round`] that may go wrong on one frame. The default never does.
///
/// The flaw is not serialized with the state, so a snapshot from after that frame cures it.
#[derive(Debug, Clone, Default)]
pub struct Flawed {
    round: Round,
    flaw: Option<(Frame, u64)>,
}

impl Flawed {
    /// A game that differs from a sound one from `frame` on, and from one with another `salt`.
    #[must_use]
    pub fn at(frame: Frame, salt: u32) -> Self {
        Self { round: Round::default(), flaw: Some((frame, u64::from(salt) + 1)) }
    }

    /// The game.
    #[must_use]
    pub fn arena(&self) -> &Arena {
        self.round.arena()
    }
}

impl Game for Flawed {
    type Input = Input;
    type Command = Command;
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        self.round.start(info);
    }

    fn start_from_save(&mut self, info: &MatchInfo) {
        self.round.start_from_save(info);
    }

    fn outcome(&self) -> Option<Vec<u8>> {
        self.round.outcome()
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.round.play(step);
        // The state at `frame` is the result of the step before it. A flaw at 0 acts like one at 1.
        if let Some((frame, salt)) = self.flaw
            && step.frame() == frame - 1
        {
            self.round.arena.dice.0 ^= salt;
        }
    }
}

impl State for Flawed {
    fn write_state(&self, out: &mut Vec<u8>) {
        self.round.write_state(out);
    }

    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        self.round.read_state(bytes)
    }

    fn compare(left: &[u8], right: &[u8]) -> Comparison {
        Round::compare(left, right)
    }

    fn differences(left: &[u8], right: &[u8]) -> Vec<Difference> {
        Round::differences(left, right)
    }
}
