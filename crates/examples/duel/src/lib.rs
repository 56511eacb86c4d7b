//! A quick-draw duel. Two players wait for a signal, and the first to fire after it takes the round.
//! Firing before it gives the round away. Two rounds win the match, and leaving loses it.

use std::time::Duration;

use lockstep_client::{ByClone, Chat, Game, MatchInfo, Options, Status, Step, Who};
use serde::{Deserialize, Serialize};

/// The rounds that win a match.
pub const ROUNDS_TO_WIN: u8 = 2;

/// The session that a duel is played in. Whoever comes first creates it, so both ask for the same.
pub fn options(name: &str) -> Options {
    Options::default()
        .game_version(concat!("duel ", env!("CARGO_PKG_VERSION")))
        .players(2)
        .player_data(name)
        .lobby(true)
        .wait_for_ready(true)
        .chat(Chat::Players)
        .pauses(Who::Anyone, 2, Duration::from_secs(60))
        .rematch(true)
}

/// The state of a match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Duel {
    /// The rounds that each slot has taken.
    pub score: [u8; 2],
    frames_to_signal: u32,
    dice: u64,
}

/// The only move.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fire;

impl Duel {
    /// Whether the signal has been given, so that a shot takes the round.
    pub fn may_fire(&self) -> bool {
        self.frames_to_signal == 0
    }

    /// Puts the next signal two to four seconds away, at 60 Hz.
    fn next_round(&mut self) {
        self.dice = self.dice.wrapping_mul(6364136223846793005).wrapping_add(1);
        self.frames_to_signal = 120 + (self.dice >> 32) as u32 % 120;
    }
}

impl Game for Duel {
    type Input = ();
    type Command = Fire;
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        self.dice = info.seed;
        self.next_round();
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        if let Some(gone) = step.slots().find(|&slot| step.status(slot) == Status::Gone) {
            self.score[usize::from(gone.index() == 0)] = ROUNDS_TO_WIN;
            return;
        }
        let fired =
            [0, 1].map(|index| step.commands().iter().any(|(slot, _)| slot.index() == index));
        match fired {
            [false, false] => self.frames_to_signal = self.frames_to_signal.saturating_sub(1),
            [true, true] => self.next_round(),
            [_, second_fired] => {
                let shooter = usize::from(second_fired);
                let taker = if self.may_fire() { shooter } else { 1 - shooter };
                self.score[taker] += 1;
                self.next_round();
            }
        }
    }

    /// One byte: the winner's slot.
    fn outcome(&self) -> Option<Vec<u8>> {
        let winner = self.score.iter().position(|&rounds| rounds >= ROUNDS_TO_WIN)?;
        Some(vec![winner as u8])
    }
}
