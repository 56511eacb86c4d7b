//! An app whose frames, saves and loads a test calls for by hand, and the types that small tests share.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bevy_ecs::query::QueryFilter;
use bevy_ecs::system::ScheduleSystem;
use lockstep_bevy::client::{MatchId, MatchInfo, Rules, Status, SyncError, SyncTest};
use lockstep_core::{Simulation, SlotInput};
use lockstep_proto::{Adapter, Saved};

use crate::prelude::*;

/// Its input is a number, which each test gives a meaning.
pub(crate) struct Plain;

impl BevyGame for Plain {
    type Input = u8;
    type Command = ();
    type Effect = u8;
}

#[derive(Component, Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Health {
    pub(crate) points: u32,
}

#[derive(Component, Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Target(#[entities] pub(crate) Entity);

/// Is never registered, and cannot be cloned.
#[derive(Component, Debug, PartialEq)]
pub(crate) struct Sprite(pub(crate) &'static str);

pub(crate) fn unit(points: u32) -> (Rollback, Health) {
    (Rollback, Health { points })
}

/// A condition: the first player holds `input`.
pub(crate) fn on(input: u8) -> impl Fn(Res<Inputs<Plain>>) -> bool {
    move |inputs| inputs[Slot::new(0)] == input
}

/// Registers `Health` and `Target`, and adds the systems.
pub(crate) fn rules<M, N>(
    app: &mut App,
    start: impl IntoScheduleConfigs<ScheduleSystem, M>,
    simulate: impl IntoScheduleConfigs<ScheduleSystem, N>,
) -> &mut App {
    app.rollback_component::<Health>().rollback_component::<Target>();
    app.add_systems(StartMatch, start).add_systems(Simulate, simulate)
}

pub(crate) fn nothing() {}

pub(crate) fn info() -> MatchInfo {
    MatchInfo::new(MatchId(0), Rules::default(), 1, Vec::new())
}

pub(crate) struct Rig {
    pub(crate) app: App,
    frame: Frame,
}

/// A saved state, and the frame that it is at.
pub(crate) type Checkpoint = (Frame, Saved<WorldGame<Plain>>);

impl Rig {
    /// Starts a match, and draws its first picture.
    pub(crate) fn new(build: impl FnOnce(&mut App) -> &mut App) -> Self {
        let mut app = App::new();
        build(app.add_plugins(LockstepPlugin::<Plain>::default()));
        let mut rig = Self { app, frame: Frame::ZERO };
        rig.call(|game, _| game.start(&info()));
        rig
    }

    /// One call of a client, and then a picture.
    pub(crate) fn call<T>(
        &mut self,
        call: impl FnOnce(&mut WorldGame<Plain>, &mut Frame) -> T,
    ) -> T {
        let result = WorldGame::borrow(self.app.world_mut(), |game| call(game, &mut self.frame));
        self.app.update();
        result
    }

    pub(crate) fn play(&mut self, inputs: &[u8]) {
        self.call(|game, frame| advance(game, frame, inputs));
    }

    pub(crate) fn save(&mut self) -> Checkpoint {
        self.call(|game, frame| checkpoint(game, *frame))
    }

    /// Loads `checkpoint`, and runs a frame for each input before the next picture.
    pub(crate) fn roll_back(&mut self, checkpoint: &Checkpoint, inputs: &[u8]) {
        self.call(|game, frame| {
            Adapter::default().wrap(game).load(&checkpoint.1);
            *frame = checkpoint.0;
            advance(game, frame, inputs);
        });
    }

    pub(crate) fn bytes(&mut self) -> Vec<u8> {
        self.call(|game, _| bytes_of(game))
    }

    /// Takes the state of `other`, as a late joiner does.
    pub(crate) fn join(&mut self, other: &mut Self) {
        let state = other.bytes();
        self.frame = other.frame;
        self.call(|game, _| game.read_state(&state)).unwrap();
    }

    pub(crate) fn world(&mut self) -> &mut World {
        self.app.world_mut()
    }

    /// The entities of the simulation that match, oldest first.
    pub(crate) fn all<F: QueryFilter>(&mut self) -> Vec<Entity> {
        let mut query = self.world().query_filtered::<(&RollbackId, Entity), F>();
        let mut found: Vec<_> = query.iter(self.app.world()).collect();
        found.sort();
        found.into_iter().map(|(_, entity)| entity).collect()
    }

    pub(crate) fn get<C: Component>(&self, entity: Entity) -> Option<&C> {
        self.app.world().get(entity)
    }

    pub(crate) fn children(&self, parent: Entity) -> Vec<Entity> {
        self.get::<Children>(parent).map(|it| it.to_vec()).unwrap_or_default()
    }
}

/// Runs a frame for each input of the first player.
pub(crate) fn advance<G: BevyGame<Input = u8>>(
    game: &mut WorldGame<G>,
    frame: &mut Frame,
    inputs: &[u8],
) {
    for &input in inputs {
        let row = [SlotInput::new(Status::Present, &[input]), SlotInput::default()];
        Adapter::default().wrap(game).advance(*frame, &row);
        *frame += 1;
    }
}

pub(crate) fn checkpoint(game: &mut WorldGame<Plain>, frame: Frame) -> Checkpoint {
    (frame, Adapter::default().wrap(game).save(None))
}

pub(crate) fn bytes_of<G: BevyGame>(game: &WorldGame<G>) -> Vec<u8> {
    let mut bytes = Vec::new();
    game.write_state(&mut bytes);
    bytes
}

/// A sync test in which the input counts from 0 to 3, again and again.
pub(crate) fn sync_test(build: fn(&mut App) -> &mut App) -> Result<(), SyncError> {
    let new_game = || WorldGame::<Plain>::for_test(move |app: &mut App| _ = build(app));
    SyncTest::new(1, 20)
        .run(new_game, |inputs| inputs.hold(Slot::new(0), &(inputs.frame().0 as u8 % 4)))
}

#[track_caller]
pub(crate) fn assert_panics<T>(words: &[&str], call: impl FnOnce() -> T) {
    let Err(panic) = catch_unwind(AssertUnwindSafe(call)) else { panic!("nothing has panicked") };
    let message = panic.downcast_ref::<String>().map(String::as_str);
    let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}
