//! What the players at this machine hold.

use std::fmt;

use bevy_ecs::prelude::*;
use bevy_ecs::schedule::ScheduleLabel;

use crate::BevyGame;

/// The schedule in which to set the [`LocalInputs`]. It runs in every update, after `PreUpdate` and before
/// the frames.
#[derive(ScheduleLabel, Debug, Clone, PartialEq, Eq, Hash)]
pub struct ReadInputs;

/// What the players at this machine hold. Each input stays until it is set again, and starts as neutral.
#[derive(Resource)]
pub struct LocalInputs<G: BevyGame>(Vec<G::Input>);

impl<G: BevyGame> LocalInputs<G> {
    /// Sets the input of the only player, or of the first.
    pub fn set(&mut self, input: G::Input) {
        self.set_nth(0, input);
    }

    /// Sets the input of one of several local players, counted from 0 in the order of their slots.
    pub fn set_nth(&mut self, player: usize, input: G::Input) {
        self.0.resize_with(self.0.len().max(player + 1), G::Input::default);
        self.0[player] = input;
    }

    pub(super) fn for_players(&self, players: usize) -> Vec<G::Input> {
        (0..players).map(|player| self.0.get(player).cloned().unwrap_or_default()).collect()
    }
}

impl<G: BevyGame> Default for LocalInputs<G> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<G: BevyGame> fmt::Debug for LocalInputs<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalInputs").finish_non_exhaustive()
    }
}
