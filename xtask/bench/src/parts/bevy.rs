//! What a save and a load of a Bevy world take, beside bevy_ggrs.
//!
//! Both play the same match without a network: each call rolls back by a few frames, runs them again and
//! then one more, and saves before every frame.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bevy::prelude::*;
use bevy_ggrs::{AdvanceWorld, ConfirmedFrameCount, LoadWorld, RollbackFrameCount, SaveWorld};
use lockstep_bevy::client::{Frame, Game, MatchId, MatchInfo, Rules};
use lockstep_bevy::{BevyGame, CurrentFrame, LockstepPlugin, Simulate, StartMatch, WorldGame};
use lockstep_core::{Simulation, SlotInput};
use lockstep_proto::{Adapter, Saved};
use serde::{Deserialize, Serialize};

use crate::meter::quantile;
use crate::report::Report;

const DEPTH: u32 = 4;
const WARM_UP_CALLS: u32 = 20;
const CALLS: u32 = 300;

#[derive(Component, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Velocity(Vec3);

#[derive(Component, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Unit {
    number: u32,
    health: u32,
}

/// One in so many entities changes on a frame, and on the next frame those after them.
#[derive(Clone, Copy)]
struct OneIn(u32);

type Bodies<'w, 's> =
    Query<'w, 's, (&'static mut Transform, &'static mut Velocity, &'static mut Unit)>;

fn body(number: u32) -> impl Bundle {
    (Transform::IDENTITY, Velocity(Vec3::X), Unit { number, health: 0 })
}

fn step(frame: u32, one_in: OneIn, mut bodies: Bodies) {
    for (mut transform, mut velocity, mut unit) in &mut bodies {
        if unit.number % one_in.0 == frame % one_in.0 {
            velocity.0.y += 0.125;
            transform.translation += velocity.0;
            unit.health += 1;
        }
    }
}

/// The times of one call.
#[derive(Default)]
struct Call {
    saves: Duration,
    load: Duration,
    frames: Duration,
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed();
    result
}

trait Entrant {
    fn world(&mut self) -> &mut World;
    /// Goes back to `from`, which the first call starts at, and runs the frames from there.
    fn call(&mut self, from: u32) -> Call;
}

struct Crowd;

impl BevyGame for Crowd {
    type Input = ();
    type Command = ();
    type Effect = ();
}

struct Ours {
    app: App,
    /// One for each frame of the last call. Each is used again when it is no longer needed, as a client does.
    saves: VecDeque<Saved<WorldGame<Crowd>>>,
}

impl Ours {
    fn new(entities: u32, one_in: OneIn) -> Self {
        use lockstep_bevy::{Rollback, RollbackApp};
        let mut app = App::new();
        app.add_plugins(LockstepPlugin::<Crowd>::default())
            .rollback_component::<Transform>()
            .rollback_component::<Velocity>()
            .rollback_component::<Unit>()
            .add_systems(StartMatch, move |mut commands: Commands| {
                (0..entities).for_each(|it| _ = commands.spawn((body(it), Rollback)));
            })
            .add_systems(Simulate, move |frame: Res<CurrentFrame>, bodies: Bodies| {
                step(frame.0.0, one_in, bodies)
            });
        let info = MatchInfo::new(MatchId(0), Rules::default(), 1, Vec::new());
        WorldGame::<Crowd>::borrow(app.world_mut(), |game| game.start(&info));
        Self { app, saves: VecDeque::new() }
    }
}

impl Entrant for Ours {
    fn world(&mut self) -> &mut World {
        self.app.world_mut()
    }

    fn call(&mut self, from: u32) -> Call {
        let (mut call, mut whole) = (Call::default(), Duration::ZERO);
        timed(&mut whole, || {
            WorldGame::<Crowd>::borrow(self.app.world_mut(), |game| {
                let mut adapter = Adapter::default();
                let mut game = adapter.wrap(game);
                if let Some(saved) = self.saves.get(1) {
                    game.load(saved);
                }
                let mut spare = Vec::from(std::mem::take(&mut self.saves));
                for frame in from..=from + DEPTH {
                    self.saves.push_back(timed(&mut call.saves, || game.save(spare.pop())));
                    timed(&mut call.frames, || game.advance(Frame(frame), &[SlotInput::default()]));
                }
            });
        });
        // So the load pays for the copy before it, and for finding out afterwards what has really changed.
        Call { load: whole - call.saves - call.frames, ..call }
    }
}

struct Theirs(App);

impl Theirs {
    /// Without its checksums, as in its own benchmark.
    fn new(entities: u32, one_in: OneIn) -> Self {
        use bevy_ggrs::{Rollback, RollbackApp, SnapshotPlugin};
        let mut app = App::new();
        app.add_plugins(SnapshotPlugin)
            .rollback_component_with_copy::<Transform>()
            .rollback_component_with_copy::<Velocity>()
            .rollback_component_with_copy::<Unit>()
            .add_systems(AdvanceWorld, move |frame: Res<RollbackFrameCount>, bodies: Bodies| {
                step(frame.0 as u32, one_in, bodies)
            });
        (0..entities).for_each(|it| _ = app.world_mut().spawn((body(it), Rollback)));
        Self(app)
    }
}

impl Entrant for Theirs {
    fn world(&mut self) -> &mut World {
        self.0.world_mut()
    }

    fn call(&mut self, from: u32) -> Call {
        let (mut call, world) = (Call::default(), self.world());
        world.insert_resource(ConfirmedFrameCount(from as i32));
        for frame in from..=from + DEPTH {
            world.insert_resource(RollbackFrameCount(frame as i32));
            if frame == from && from > 0 {
                timed(&mut call.load, || world.run_schedule(LoadWorld));
            }
            timed(&mut call.saves, || world.run_schedule(SaveWorld));
            timed(&mut call.frames, || world.run_schedule(AdvanceWorld));
        }
        call
    }
}

pub fn run(report: &mut Report) -> Result<()> {
    // Until the allocator has seen large blocks it keeps giving memory back, which doubles bevy_ggrs's times.
    play(10_000, OneIn(1))?;
    for entities in [1_000, 10_000] {
        for (one_in, share, target) in [(OneIn(10), "a tenth", 0.5), (OneIn(1), "all", 1.0)] {
            report.case(format!("{entities} Bevy entities, of which {share} change"));
            let [ours, theirs] = play(entities, one_in)?;
            let parts: [(_, fn(&Call) -> Duration); 3] = [
                ("save", |call| call.saves / (DEPTH + 1)),
                ("load", |call| call.load),
                ("frame", |call| call.frames / (DEPTH + 1)),
            ];
            for (name, time) in parts {
                let median = |calls: &[Call]| {
                    quantile(calls.iter().map(|it| time(it).as_secs_f64() * 1e6), 0.5)
                };
                report.note(format!("a {name}, lockstep-bevy"), median(&ours), "µs");
                report.note(format!("a {name}, bevy_ggrs"), median(&theirs), "µs");
                let target = (name != "frame").then_some(target);
                report.check("  over bevy_ggrs", median(&ours) / median(&theirs), "", target);
            }
        }
    }
    Ok(())
}

/// The two take turns call by call, so that a change in the machine's speed affects them alike.
fn play(entities: u32, one_in: OneIn) -> Result<[Vec<Call>; 2]> {
    let mut entrants: [&mut dyn Entrant; 2] =
        [&mut Ours::new(entities, one_in), &mut Theirs::new(entities, one_in)];
    let mut calls = [Vec::new(), Vec::new()];
    for from in 0..WARM_UP_CALLS + CALLS {
        for (entrant, calls) in entrants.iter_mut().zip(&mut calls) {
            calls.extend(Some(entrant.call(from)).filter(|_| from >= WARM_UP_CALLS));
        }
    }
    let changes = u64::from(WARM_UP_CALLS + CALLS + DEPTH) * u64::from(entities / one_in.0);
    for world in entrants.map(Entrant::world) {
        let health: u64 = world.query::<&Unit>().iter(world).map(|it| u64::from(it.health)).sum();
        ensure!(health == changes, "a load has not put the world back");
    }
    Ok(calls)
}
