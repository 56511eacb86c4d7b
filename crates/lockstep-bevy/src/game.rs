//! Presents a Bevy world to the client as a [`Game`].

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bevy_app::{App, MainScheduleOrder, Plugins};
use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::prelude::*;
use lockstep_client::{Difference, Effects, Frame, Game, MatchInfo, Slot, State, StateError, Step};
use serde::Serialize;

use crate::audit::{self, Audit};
use crate::entities::Directory;
use crate::frame::Programs;
use crate::picture::Picture;
use crate::register::Registry;
use crate::snapshot::{self, Columns, Snapshot};
use crate::{BevyGame, GameOver, Inputs, LockstepPlugin};

/// A world as a [`Game`], for whatever takes one: the sync test, the testkit, a referee or a playback.
pub struct WorldGame<G> {
    /// In an app, this is an empty one except while the app's is borrowed.
    world: World,
    /// Never contended. Bevy's queries need `&mut`, and a game is saved through `&`.
    columns: Mutex<Columns>,
    programs: Programs,
    picture: Picture,
    /// The state before the match was set up.
    blank: Option<Snapshot>,
    session: SessionRole,
    host: Host,
    game: PhantomData<G>,
}

/// Who has the world between frames.
enum Host {
    /// An app, with the types that its other systems were seen to change.
    App { warned_of: BTreeSet<String> },
    /// Nobody draws, so each frame that runs for the first time stands for a picture.
    Headless { audit: Option<Audit> },
}

/// What the app's session has to do with the world.
#[derive(Clone, Copy, PartialEq)]
enum SessionRole {
    /// It has had no match yet, or a playback has come since.
    None,
    Playing,
    BetweenMatches,
}

/// Holds an app's game while that has no world.
#[derive(Resource)]
struct Parked<G: BevyGame>(Option<Box<WorldGame<G>>>);

impl<G: BevyGame> WorldGame<G> {
    /// A game in a world of its own, with `plugins` as its rules. Their startup systems run, and after that
    /// only the simulation.
    pub fn headless<M>(plugins: impl Plugins<M>) -> Self {
        Self::of_plugins(plugins, false)
    }

    /// [`WorldGame::headless`], with checks that cost time. A late joiner's plain queries also run
    /// backwards, so that a system which depends on their order is found.
    ///
    /// # Panics
    /// If the order of two systems is ambiguous, or one asks for something that is not registered; and later,
    /// on the first frame that changes such a thing. The message names the systems or the type.
    pub fn for_test<M>(plugins: impl Plugins<M>) -> Self {
        Self::of_plugins(plugins, true)
    }

    fn of_plugins<M>(plugins: impl Plugins<M>, is_audited: bool) -> Self {
        let mut app = App::new();
        if is_audited {
            audit::shift_entities(app.world_mut());
        }
        app.add_plugins((bevy_state::app::StatesPlugin, plugins));
        if app.get_added_plugins::<LockstepPlugin<G>>().is_empty() {
            app.add_plugins(LockstepPlugin::<G>::default());
        }
        app.finish();
        app.cleanup();
        let mut world = std::mem::take(app.world_mut());
        for label in world.resource::<MainScheduleOrder>().startup_labels.clone() {
            _ = world.try_run_schedule(label);
        }
        let mut game = Self::new(&mut world, |world, registry, programs| Host::Headless {
            audit: is_audited.then(|| Audit::new(world, registry, programs)),
        });
        game.world = world;
        game
    }

    fn new(world: &mut World, host: impl FnOnce(&mut World, &Registry, &Programs) -> Host) -> Self {
        let mut registry = Registry::close(world);
        let columns = Mutex::new(Columns::new::<G>(world, &registry.kinds));
        let programs = Programs::take(world, std::mem::take(&mut registry.mailboxes));
        let host = host(world, &registry, &programs);
        let picture = Picture::default();
        Self {
            world: World::new(),
            columns,
            programs,
            picture,
            blank: None,
            session: SessionRole::None,
            host,
            game: PhantomData,
        }
    }

    /// Lends an app's own world to `use_game`, as for [`Playback::step`](lockstep_client::Playback::step).
    ///
    /// # Panics
    /// If the app has no [`LockstepPlugin`] for `G`, or this is called from the simulation.
    pub fn borrow<T>(world: &mut World, use_game: impl FnOnce(&mut Self) -> T) -> T {
        let mut game = Self::unpark(world);
        std::mem::swap(world, &mut game.world);
        // The caller may be a command of this world, which must not be dropped under it.
        let result = catch_unwind(AssertUnwindSafe(|| {
            game.check_app();
            let result = use_game(&mut game);
            game.picture.finish(&mut game.world, inside(&mut game.columns));
            result
        }));
        std::mem::swap(world, &mut game.world);
        world.resource_mut::<Parked<G>>().0 = Some(game);
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn unpark(world: &mut World) -> Box<Self> {
        if let Some(mut parked) = world.get_resource_mut::<Parked<G>>() {
            return parked
                .0
                .take()
                .expect("the simulation cannot borrow the world that it runs in");
        }
        assert!(
            world.contains_resource::<Inputs<G>>(),
            "the app has no `LockstepPlugin::<{}>`",
            std::any::type_name::<G>()
        );
        world.insert_resource(Parked::<G>(None));
        Box::new(Self::new(world, |_, _, programs| {
            for ambiguity in programs.all().into_iter().flat_map(|it| &it.ambiguities) {
                tracing::warn!("{ambiguity}");
            }
            Host::App { warned_of: BTreeSet::new() }
        }))
    }

    /// Looks for what the app has done since it last had the world, and should not have.
    fn check_app(&mut self) {
        for label in self.programs.all().map(|it| it.label()) {
            let late = self.world.resource::<Schedules>().get(label);
            if let Some((_, system, _)) = late.and_then(|it| it.graph().systems.iter().next()) {
                panic!("`{}` is added to {label:?} after the app has started", system.name());
            }
        }
        if cfg!(debug_assertions)
            && self.blank.is_some()
            && let Host::App { warned_of } = &mut self.host
        {
            for name in self.picture.changed_outside(&self.world, inside(&mut self.columns)) {
                if warned_of.insert(name.into()) {
                    tracing::warn!(
                        "{name} was changed outside the simulation, but is part of the state"
                    );
                }
            }
        }
        self.world.increment_change_tick();
    }

    /// The world.
    #[must_use]
    pub fn world(&self) -> &World {
        &self.world
    }

    /// The world, to change: to build a custom map, or to plant a desync in a test.
    pub fn world_mut(&mut self) -> &mut World {
        self.world.increment_change_tick();
        &mut self.world
    }

    /// See [`Picture::twins`].
    pub(crate) fn twins(&self) -> &EntityHashMap<Entity> {
        self.picture.twins()
    }

    /// Says whether the app's session is in a match. Once it no longer is, that match is cleared away.
    pub(crate) fn set_in_match(&mut self, is_in_match: bool) {
        if is_in_match {
            self.session = SessionRole::Playing;
        } else if self.session == SessionRole::Playing {
            self.session = SessionRole::BetweenMatches;
            self.clear();
        }
    }

    /// The app's session has been removed or replaced.
    pub(crate) fn end_session(&mut self) {
        if self.session != SessionRole::None {
            self.reset();
        }
    }

    /// Puts the state back as it was before the match, as after a playback. A session does that by itself.
    pub fn reset(&mut self) {
        self.clear();
        (self.blank, self.session) = (None, SessionRole::None);
    }

    /// Keeps `blank`, since the client puts a state of its own back before a rematch, which may be a playback's.
    fn clear(&mut self) {
        if let Some(blank) = self.blank.take() {
            self.load(&blank);
            self.blank = Some(blank);
        }
        inside(&mut self.columns).sweep(&mut self.world, |_| true);
        self.picture.forget_match();
    }

    fn columns(&self) -> MutexGuard<'_, Columns> {
        self.columns.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn load(&mut self, snapshot: &Snapshot) {
        let columns = inside(&mut self.columns);
        self.picture.before_load(&self.world, columns);
        columns.load(&mut self.world, snapshot);
    }

    /// Runs one of the game's schedules as `frame`. It `is_new` unless a rollback runs it again.
    fn run(&mut self, frame: Frame, is_new: bool, run: impl FnOnce(&mut Programs, &mut World)) {
        let Self { world, columns, programs, picture, host, .. } = self;
        let columns = inside(columns);
        world.increment_change_tick();
        world.resource_mut::<Directory>().ledger.frame = frame;
        match host {
            Host::Headless { audit: Some(audit) } if is_new => {
                audit.watch(world, columns, |world| run(programs, world));
            }
            _ => run(programs, world),
        }
        picture.after_frame(world, columns);
        columns.clear_up(world);
        if is_new && matches!(host, Host::Headless { .. }) {
            picture.finish(world, columns);
            world.clear_trackers();
            world.check_change_ticks();
        }
    }
}

fn inside(columns: &mut Mutex<Columns>) -> &mut Columns {
    columns.get_mut().unwrap_or_else(PoisonError::into_inner)
}

impl<G: BevyGame> Game for WorldGame<G> {
    type Input = G::Input;
    type Command = G::Command;
    type Rollback = InPlace;

    fn advance(&mut self, step: &Step<'_, Self>) {
        let is_new = self.picture.before_frame(&mut self.world, step.frame());
        self.run(step.frame(), is_new, |programs, world| programs.simulate(world, step));
    }

    fn start(&mut self, info: &MatchInfo) {
        self.reset();
        self.world.insert_resource(Inputs::<G>::default());
        self.blank = Some(inside(&mut self.columns).save(&self.world, None));
        let start = |programs: &mut Programs, world: &mut World| programs.start_match(world, info);
        self.run(info.first_frame(), true, start);
    }

    fn start_from_save(&mut self, info: &MatchInfo) {
        self.run(info.first_frame(), true, Programs::start_from_save);
    }

    fn outcome(&self) -> Option<Vec<u8>> {
        self.world.get_resource::<GameOver>().map(|it| it.0.clone())
    }

    fn merge_inputs(older: G::Input, newer: G::Input) -> G::Input {
        G::merge_inputs(older, newer)
    }

    fn predict(&self, slot: Slot, previous: G::Input) -> G::Input {
        G::predict(slot, previous)
    }
}

impl<G: BevyGame> Effects for WorldGame<G> {
    type Effect = G::Effect;

    fn effect_key(effect: &G::Effect) -> impl Serialize {
        G::effect_key(effect)
    }
}

impl<G: BevyGame> State for WorldGame<G> {
    fn write_state(&self, out: &mut Vec<u8>) {
        self.columns().write(&self.world, out);
    }

    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        let is_test = matches!(self.host, Host::Headless { audit: Some(_) });
        let snapshot = inside(&mut self.columns).read(&mut self.world, bytes, is_test)?;
        self.load(&snapshot);
        Ok(())
    }

    /// It can name the fields of the types that an app of `G` has registered in this process.
    fn differences(left: &[u8], right: &[u8]) -> Vec<Difference> {
        snapshot::differences::<G>(left, right)
    }
}

/// Rolls a world back without replacing its entities.
#[derive(Debug)]
pub enum InPlace {}

impl<G: BevyGame> lockstep_client::Rollback<WorldGame<G>> for InPlace {
    type Saved = Snapshot;

    fn save(game: &WorldGame<G>, reuse: Option<Snapshot>) -> Snapshot {
        game.columns().save(&game.world, reuse)
    }

    fn load(game: &mut WorldGame<G>, saved: &Snapshot) {
        game.load(saved);
    }
}

impl<G> fmt::Debug for WorldGame<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorldGame").field("world", &self.world).finish_non_exhaustive()
    }
}
