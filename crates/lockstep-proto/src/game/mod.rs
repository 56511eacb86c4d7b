//! What a game implements: typed input and commands, one function, and a state that serde can write.

mod adapter;
mod diff;
mod effects;
mod hooks;
mod rollback;
mod state;
mod step;
mod sync_test;

use alloc::vec::Vec;

pub use adapter::{Adapter, Typed};
pub use diff::{Comparison, Difference};
pub use effects::{Effects, Note, NoteSink};
pub use hooks::{Hooks, Stopwatch, Work};
use lockstep_core::{Slot, StateError};
pub use rollback::{ByBytes, ByClone, NoRollback, Rollback};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use state::State;
pub use step::Step;
pub use sync_test::{SyncError, SyncTest, SyncTestInputs};

use crate::MatchInfo;

/// A deterministic game: the same state and the same [`Step`] give the same next state, on every
/// machine.
///
/// The state, the input and the command are written without field names, so none may use
/// `serde(tag)`, `serde(untagged)`, `skip_serializing_if` or `serde(flatten)`. The first three give an
/// error when the value is used, and the last a panic.
///
/// Later releases add only methods that have a default.
pub trait Game: State + Sized {
    /// What a player holds during a frame, such as a stick and buttons. It may be repeated by a
    /// prediction, a substitute or a change of delay. `Default` is the neutral input.
    type Input: Clone + Default + Serialize + DeserializeOwned;

    /// An order that runs exactly once, such as "build a tank". Use `()` if there is none.
    type Command: Serialize + DeserializeOwned;

    /// How the state is saved for a rollback: [`ByClone`], [`ByBytes`] or [`NoRollback`].
    type Rollback: Rollback<Self>;

    /// Runs one frame.
    fn advance(&mut self, step: &Step<'_, Self>);

    /// Sets up frame 0 from the [players](MatchInfo::players), the seed and the settings. It is called
    /// once for a match, before its first frame. For a rematch, the game is first put back into the state
    /// that it had before the first call. So is a spectator's, if a crash of the relay takes a start back.
    fn start(&mut self, info: &MatchInfo) {
        let _ = info;
    }

    /// In a match that starts from a save or a custom map, this is called once that state has replaced
    /// the one from [`Game::start`]. It is the place to fit the state to the players who have come.
    fn start_from_save(&mut self, info: &MatchInfo) {
        let _ = info;
    }

    /// Carries over what is no part of the state, such as a `#[serde(skip)]` handle to level data. It is
    /// called on a game that serde has just read from bytes, for a snapshot or the like, with the `old`
    /// game that it replaces. By default nothing is kept.
    fn keep_from(&mut self, old: &mut Self) {
        let _ = old;
    }

    /// How the match has come out, once this state ends it: opaque bytes such as the winner's slot,
    /// at most 1,024 of them. No frame runs from such a state, and the match ends when it is confirmed.
    /// It is asked before every frame, and must depend on nothing but the state. By default a match
    /// ends only when every player has left.
    fn outcome(&self) -> Option<Vec<u8>> {
        None
    }

    /// Joins two inputs that were read between two frames. The default keeps the newer one. To keep
    /// a short tap, combine the buttons of both.
    fn merge_inputs(older: Self::Input, newer: Self::Input) -> Self::Input {
        let _ = older;
        newer
    }

    /// Guesses a slot's next input from its previous one. Only
    /// [`Prediction::Game`](lockstep_core::Prediction::Game) calls this. The default repeats it.
    fn predict(&self, slot: Slot, previous: Self::Input) -> Self::Input {
        let _ = slot;
        previous
    }
}

/// Replaces the state of `game`, which keeps what [`Game::keep_from`] says.
///
/// # Errors
/// If the game cannot read `state`.
pub fn restore_game<G: Game>(game: &mut G, state: &[u8]) -> Result<(), StateError> {
    game.replace_state(state, G::keep_from)
}

/// Puts `game` at the first frame of a match. `origin` is the state of the save that it starts from.
///
/// # Errors
/// If the game cannot read that state.
pub fn start_game<G: Game>(
    game: &mut G,
    info: &MatchInfo,
    origin: Option<&[u8]>,
) -> Result<(), StateError> {
    game.start(info);
    if let Some(state) = origin {
        restore_game(game, state)?;
        game.start_from_save(info);
    }
    Ok(())
}
