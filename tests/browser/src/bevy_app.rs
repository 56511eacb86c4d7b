//! The player as a Bevy app, whose entities come and go.

use bevy::app::TaskPoolPlugin;
use bevy::prelude::*;
use bevy::time::TimePlugin;
use lockstep_bevy::prelude::*;
use lockstep_client::Error;
use serde::{Deserialize, Serialize};

use crate::{Plan, SESSION, status};

const LIFE_FRAMES: u32 = 25;

struct Sparks;

impl BevyGame for Sparks {
    type Input = u8;
    type Command = ();
    type Effect = ();
}

#[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
struct Spark {
    heat: u32,
    age_frames: u32,
}

/// What the app has seen.
#[derive(Debug, Default, Resource)]
pub struct Seen(pub crate::Status);

/// The app as a bot.
#[derive(Debug)]
pub struct Headless(App);

impl Headless {
    /// Joins the plan's relay.
    pub fn join(plan: &Plan) -> Result<Self, Error> {
        let mut app = app(plan)?;
        app.finish();
        Ok(Self(app))
    }

    /// Runs the frames that are due.
    pub fn step(&mut self) {
        self.0.update();
    }

    /// What it has seen.
    pub fn status(&self) -> &crate::Status {
        &self.0.world().resource::<Seen>().0
    }
}

/// An app that has joined the plan's relay, and that has no loop yet.
pub fn app(plan: &Plan) -> Result<App, Error> {
    let mut app = App::new();
    app.add_plugins((TaskPoolPlugin::default(), TimePlugin, LockstepPlugin::<Sparks>::default()))
        .rollback_component::<Spark>()
        .init_resource::<Seen>()
        .add_systems(Simulate, glow)
        .add_systems(ReadInputs, read_input)
        .add_systems(Update, watch)
        .insert_resource(Session::<Sparks>::new(Client::join(
            &plan.relay,
            SESSION,
            plan.options(),
        )?));
    Ok(app)
}

fn glow(
    inputs: Res<Inputs<Sparks>>,
    mut sparks: Query<(Entity, &mut Spark)>,
    mut commands: Commands,
) {
    let heat = u32::from(inputs[Slot::new(0)]) * 256 + u32::from(inputs[Slot::new(1)]);
    for (entity, mut spark) in &mut sparks {
        *spark = Spark { heat: spark.heat.rotate_left(3) ^ heat, age_frames: spark.age_frames + 1 };
        if spark.age_frames == LIFE_FRAMES {
            commands.entity(entity).despawn_rollback();
        }
    }
    let place = Transform::from_xyz(heat as f32 / 3.0, 0.0, 0.0);
    commands.spawn((Spark { heat, age_frames: 0 }, place, Rollback));
}

fn read_input(session: Res<Session<Sparks>>, mut inputs: ResMut<LocalInputs<Sparks>>) {
    inputs.set(status::input_of(&session));
}

fn watch(
    session: Res<Session<Sparks>>,
    mut events: MessageReader<SessionEvent>,
    mut errors: MessageReader<SessionError>,
    mut seen: ResMut<Seen>,
) {
    events.read().for_each(|event| seen.0.note_event(&event.0));
    seen.0.note_client(&session, errors.read().last().map(|error| &error.0));
}
