//! What the client knows, as resources, a state and messages for the systems that draw.

use std::fmt;
use std::ops::Deref;

use bevy_app::App;
use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use bevy_state::app::{AppExtStates, StatesPlugin};
use bevy_state::state::{NextState, State, States};
use lockstep_client::{EffectReport, Error, Event, Monitor, Pause, Phase, Roster};

use super::Session;
use crate::{BevyGame, WorldGame};

/// The client's [`Phase`], as a state for `OnEnter` and `in_state`.
#[derive(States, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SessionPhase {
    /// The app has no [`Session`].
    #[default]
    NoSession,
    /// Asking the relay for a session.
    Connecting,
    /// In a session that has not started.
    Lobby,
    /// Fetching or running frames that the match has passed already.
    CatchingUp,
    /// Playing or watching. It is entered again after each pause, catch-up or reconnect.
    Running,
    /// In a match that is paused.
    Paused,
    /// Trying to reach the relay again.
    Reconnecting,
    /// The match has ended, and the session may have a rematch.
    Over,
    /// Telling the relay that it leaves.
    Leaving,
    /// It has left, has seen the match end, or has failed.
    Ended,
}

impl SessionPhase {
    fn of(phase: Phase) -> Self {
        match phase {
            Phase::Connecting => Self::Connecting,
            Phase::Lobby => Self::Lobby,
            Phase::CatchingUp => Self::CatchingUp,
            Phase::Running => Self::Running,
            Phase::Paused => Self::Paused,
            Phase::Reconnecting => Self::Reconnecting,
            Phase::Over => Self::Over,
            Phase::Leaving => Self::Leaving,
            _ => Self::Ended,
        }
    }
}

macro_rules! wrappers {
    ($($(#[$attribute:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$attribute])*
        #[derive(Debug, Clone)]
        pub struct $name(pub $inner);

        impl Deref for $name {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }
    )*};
}

wrappers! {
    /// Who is in the session. It exists whenever the client has a [roster](lockstep_client::Client::roster),
    /// so also during the match.
    #[derive(Resource, PartialEq)]
    SessionRoster(Roster);

    /// The pause. It exists while there is one.
    #[derive(Resource, PartialEq)]
    SessionPause(Pause);

    /// Frames, delays, rollbacks, the link and the other players. It exists while there is a [`Session`].
    #[derive(Resource, PartialEq)]
    SessionMonitor(Monitor);

    /// Something that has happened in the session, such as a chat message or the end of the match.
    #[derive(Message)]
    SessionEvent(Event);

    /// Why the client cannot go on, or has run no frame. It comes once, and is also logged.
    #[derive(Message)]
    SessionError(Error);
}

/// News of an effect that the simulation has noted with an [`EffectWriter`](crate::EffectWriter): that it
/// is predicted, confirmed or cancelled. Show it when it [is new](EffectReport::is_new).
#[derive(Message)]
pub struct Effect<G: BevyGame>(pub EffectReport<G::Effect>);

impl<G: BevyGame> Deref for Effect<G> {
    type Target = EffectReport<G::Effect>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<G: BevyGame<Effect: fmt::Debug>> fmt::Debug for Effect<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(super) fn install<G: BevyGame>(app: &mut App) {
    if !app.is_plugin_added::<StatesPlugin>() {
        app.add_plugins(StatesPlugin);
    }
    app.init_state::<SessionPhase>()
        .add_message::<SessionEvent>()
        .add_message::<SessionError>()
        .add_message::<Effect<G>>();
}

pub(super) fn publish<G: BevyGame>(world: &mut World, error: Option<Error>) {
    let mut session = world.resource_mut::<Session<G>>();
    let words = error.as_ref().map(Error::to_string);
    let error = error.filter(|_| session.last_error != words);
    session.last_error = words;
    let events: Vec<_> = session.events().collect();
    let effects: Vec<_> = session.effects().collect();
    let (monitor, roster, pause) = (session.monitor(), session.roster(), session.paused());

    for event in &events {
        if let Event::DesyncReport { report, .. } = event {
            tracing::warn!("{}", report.summary::<WorldGame<G>>());
        }
    }
    if let Some(error) = error {
        tracing::error!("{error}");
        world.write_message(SessionError(error));
    }
    world.write_message_batch(events.into_iter().map(SessionEvent));
    world.write_message_batch(effects.into_iter().map(Effect::<G>));
    set_phase(world, SessionPhase::of(monitor.phase));
    set(world, Some(SessionMonitor(monitor)));
    set(world, roster.map(SessionRoster));
    set(world, pause.map(SessionPause));
}

pub(super) fn publish_no_session(world: &mut World) {
    set_phase(world, SessionPhase::NoSession);
    set::<SessionMonitor>(world, None);
    set::<SessionRoster>(world, None);
    set::<SessionPause>(world, None);
}

fn set_phase(world: &mut World, phase: SessionPhase) {
    if *world.resource::<State<SessionPhase>>() != phase {
        world.resource_mut::<NextState<SessionPhase>>().set(phase);
    }
}

/// The resource looks changed only if it has.
fn set<R: Resource<Mutability = Mutable> + PartialEq>(world: &mut World, value: Option<R>) {
    match (world.get_resource_mut::<R>(), value) {
        (Some(mut old), Some(value)) => _ = old.set_if_neq(value),
        (None, Some(value)) => world.insert_resource(value),
        (_, None) => _ = world.remove_resource::<R>(),
    }
}
