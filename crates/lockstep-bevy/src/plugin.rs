//! The plugin, and the types that a game names for it.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use bevy_app::{App, Plugin};
use lockstep_client::Slot;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::session::Smoothing;
use crate::{frame, session};

/// The types that a game's players send, and that it shows. They have the same limits on serde as those
/// of a [`Game`](lockstep_client::Game).
///
/// Later releases add only methods that have a default.
pub trait BevyGame: Send + Sync + Sized + 'static {
    /// What a player holds during a frame. `Default` is the neutral input.
    type Input: Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static;

    /// An order that runs exactly once. Use `()` if there is none.
    type Command: Clone + Serialize + DeserializeOwned + Send + Sync + 'static;

    /// What an [`EffectWriter`](crate::EffectWriter) notes. Use `()` if there is none.
    type Effect: Serialize + DeserializeOwned + Send + Sync + 'static;

    /// As [`Game::merge_inputs`](lockstep_client::Game::merge_inputs).
    fn merge_inputs(older: Self::Input, newer: Self::Input) -> Self::Input {
        let _ = older;
        newer
    }

    /// As [`Game::predict`](lockstep_client::Game::predict).
    fn predict(slot: Slot, previous: Self::Input) -> Self::Input {
        let _ = slot;
        previous
    }

    /// As [`Effects::effect_key`](lockstep_client::Effects::effect_key).
    fn effect_key(effect: &Self::Effect) -> impl Serialize {
        effect
    }
}

/// Plays the game `G` in the app's world, whenever there is a [`Session`](crate::Session). Add it after
/// `DefaultPlugins`.
pub struct LockstepPlugin<G> {
    smoothing: Smoothing,
    game: PhantomData<G>,
}

impl<G> Default for LockstepPlugin<G> {
    fn default() -> Self {
        Self { smoothing: Smoothing::default(), game: PhantomData }
    }
}

impl<G> LockstepPlugin<G> {
    /// The time in which half of a [`Smooth`](crate::Smooth) entity's correction fades. Default 50 ms.
    #[must_use]
    pub fn half_life(self, half_life: Duration) -> Self {
        Self { smoothing: self.smoothing.half_life(half_life), ..self }
    }

    /// A [`Smooth`](crate::Smooth) entity that moves further than this in a frame or a correction is
    /// shown there at once. Default: none is.
    #[must_use]
    pub fn snap_distance(self, distance: f32) -> Self {
        Self { smoothing: self.smoothing.snap_distance(distance), ..self }
    }
}

impl<G: BevyGame> Plugin for LockstepPlugin<G> {
    fn build(&self, app: &mut App) {
        frame::install::<G>(app);
        session::install::<G>(app.insert_resource(self.smoothing.clone()));
    }

    /// The same for every `G`, so that Bevy refuses a second game in one world.
    fn name(&self) -> &str {
        "lockstep_bevy::LockstepPlugin"
    }
}

impl<G> fmt::Debug for LockstepPlugin<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LockstepPlugin").finish_non_exhaustive()
    }
}
