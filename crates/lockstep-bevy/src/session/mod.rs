//! Drives the client from an app, once in each update.

#[cfg(all(target_family = "wasm", target_os = "unknown"))]
mod browser;
mod input;
mod news;
mod smooth;

use std::fmt;
use std::ops::{Deref, DerefMut};

use bevy_app::{App, MainScheduleOrder, PreUpdate};
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::ScheduleLabel;
pub use input::{LocalInputs, ReadInputs};
use lockstep_client::{Client, Phase, Save, SaveError};
pub use news::{
    Effect, SessionError, SessionEvent, SessionMonitor, SessionPause, SessionPhase, SessionRoster,
};
pub use smooth::Smooth;
pub(crate) use smooth::Smoothing;

use crate::{BevyGame, WorldGame};

const IN_USE: &str = "the `Session` cannot be used while frames run, so not by the simulation or by an \
                      observer of its entities; use `Added` in a system of `Update`";

/// The app's part in a match. Insert it to play, and call the [`Client`]'s methods through it. Removing or
/// replacing it leaves the match, and the next update puts the state back as it was before.
///
/// The plugin takes the client's events and effects, and hands them on as messages.
#[derive(Resource)]
pub struct Session<G: BevyGame> {
    /// None while it runs frames.
    client: Option<Client<WorldGame<G>>>,
    /// The error of the last update. A client gives one again and again.
    last_error: Option<String>,
    /// No update has had it yet.
    is_new: bool,
}

impl<G: BevyGame> Session<G> {
    /// Takes a client from [`Client::join`], [`Client::offline`] or any of their kind.
    #[must_use]
    pub fn new(client: Client<WorldGame<G>>) -> Self {
        Self { client: Some(client), last_error: None, is_new: true }
    }

    /// [`Client::save`] for the session of `world`.
    ///
    /// # Errors
    /// As that, which includes there being no session.
    pub fn save(world: &mut World) -> Result<Save, SaveError> {
        let save = Self::with_client(world, |world, client| {
            WorldGame::borrow(world, |game| client.save(game))
        });
        save.unwrap_or(Err(SaveError::NoState))
    }

    /// Gives the client back, as for [`Client::disconnect`].
    #[must_use]
    pub fn into_client(self) -> Client<WorldGame<G>> {
        self.client.expect(IN_USE)
    }

    fn with_client<T>(
        world: &mut World,
        use_client: impl FnOnce(&mut World, &mut Client<WorldGame<G>>) -> T,
    ) -> Option<T> {
        let mut client = world.get_resource_mut::<Self>()?.client.take().expect(IN_USE);
        let result = use_client(world, &mut client);
        world.get_resource_mut::<Self>().filter(|it| it.client.is_none()).expect(IN_USE).client =
            Some(client);
        Some(result)
    }
}

impl<G: BevyGame> Deref for Session<G> {
    type Target = Client<WorldGame<G>>;

    fn deref(&self) -> &Self::Target {
        self.client.as_ref().expect(IN_USE)
    }
}

impl<G: BevyGame> DerefMut for Session<G> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.client.as_mut().expect(IN_USE)
    }
}

impl<G: BevyGame> fmt::Debug for Session<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.client).finish()
    }
}

#[derive(ScheduleLabel, Debug, Clone, PartialEq, Eq, Hash)]
struct RunFrames;

pub(crate) fn install<G: BevyGame>(app: &mut App) {
    news::install::<G>(app);
    smooth::install(app);
    #[cfg(all(target_family = "wasm", target_os = "unknown"))]
    browser::install::<G>(app);
    app.init_resource::<LocalInputs<G>>()
        .add_systems(RunFrames, (run_frames::<G>, smooth::place::<G>).chain());
    // This puts them before `StateTransition`, so that `Update` sees a phase together with its resources.
    let mut order = app.world_mut().resource_mut::<MainScheduleOrder>();
    order.insert_after(PreUpdate, ReadInputs);
    order.insert_after(ReadInputs, RunFrames);
}

fn run_frames<G: BevyGame>(world: &mut World, watched: &mut smooth::Watched) {
    if world.get_resource_mut::<Session<G>>().is_none_or(|mut it| std::mem::take(&mut it.is_new)) {
        WorldGame::<G>::borrow(world, WorldGame::end_session);
    }
    let outcome = Session::<G>::with_client(world, |world, client| {
        let inputs = world.resource::<LocalInputs<G>>().for_players(client.slots().len());
        let mut smoothing = std::mem::take(&mut *world.resource_mut::<Smoothing>());
        let outcome = WorldGame::borrow(world, |game| {
            let observe = |game: &_, pass| smoothing.observe(game, watched, pass);
            let outcome = client.run_frames_with(game, &inputs, observe);
            game.set_in_match(!matches!(client.phase(), Phase::Connecting | Phase::Lobby));
            outcome
        });
        smoothing.update(client, world.resource::<bevy_time::Time>().delta());
        *world.resource_mut::<Smoothing>() = smoothing;
        outcome
    });
    match outcome {
        Some(outcome) => news::publish::<G>(world, outcome.err()),
        None => news::publish_no_session(world),
    }
}
