//! Runs the game's systems for one frame, with the parameters that they may use.

mod messages;
mod order;
mod params;
mod program;
mod rng;

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::ScheduleLabel;
use bevy_time::Time;
use lockstep_client::{MatchInfo, Step};
pub(crate) use messages::{Carried, Mailbox};
use params::Emitted;
pub use params::{CurrentFrame, CurrentMatch, EffectWriter, GameOver, Inputs};
pub(crate) use program::Program;
pub use rng::MatchRng;

use crate::entities::Directory;
use crate::{BevyGame, RollbackApp, WorldGame};

/// The schedule that runs one frame of the game. A frame may run many times, or on another machine, so its
/// systems must depend on nothing but the registered state and the [`Inputs`].
///
/// They run one at a time, and each one's commands are applied at once. `Added` and `Changed` cover only
/// what has happened earlier in the same frame, so never the work of a later system or of [`StartMatch`].
#[derive(ScheduleLabel, Debug, Clone, PartialEq, Eq, Hash)]
pub struct Simulate;

/// The schedule that sets a match up, from the [`CurrentMatch`]. It has the same rules as [`Simulate`].
#[derive(ScheduleLabel, Debug, Clone, PartialEq, Eq, Hash)]
pub struct StartMatch;

/// The schedule that runs once a save or a custom map has replaced the state from [`StartMatch`], to fit it
/// to the players who have come.
#[derive(ScheduleLabel, Debug, Clone, PartialEq, Eq, Hash)]
pub struct StartFromSave;

pub(crate) fn install<G: BevyGame>(app: &mut App) {
    app.init_resource::<Directory>()
        .init_resource::<Time>()
        .init_resource::<CurrentFrame>()
        .init_resource::<Inputs<G>>()
        .init_resource::<Emitted<G>>()
        .rollback_relationship::<ChildOf>()
        .rollback_resource::<MatchRng>()
        .rollback_resource::<GameOver>()
        .allow_unregistered::<Inputs<G>>()
        .allow_unregistered::<Emitted<G>>();
}

/// The game's three schedules, taken out of the app.
pub(crate) struct Programs {
    pub(crate) simulate: Program,
    pub(crate) start_match: Program,
    pub(crate) start_from_save: Program,
    mailboxes: Vec<Mailbox>,
}

impl Programs {
    pub(crate) fn take(world: &mut World, mailboxes: Vec<Mailbox>) -> Self {
        Self {
            simulate: Program::take(world, Simulate),
            start_match: Program::take(world, StartMatch),
            start_from_save: Program::take(world, StartFromSave),
            mailboxes,
        }
    }

    pub(crate) fn all(&self) -> [&Program; 3] {
        [&self.simulate, &self.start_match, &self.start_from_save]
    }

    pub(crate) fn start_match(&mut self, world: &mut World, info: &MatchInfo) {
        world.insert_resource(CurrentMatch(info.clone()));
        world.insert_resource(MatchRng::new(info.seed));
        world.insert_resource(CurrentFrame(info.first_frame()));
        set_up(world, &mut self.start_match, &mut self.mailboxes);
    }

    pub(crate) fn start_from_save(&mut self, world: &mut World) {
        set_up(world, &mut self.start_from_save, &mut self.mailboxes);
    }

    pub(crate) fn simulate<G: BevyGame>(
        &mut self,
        world: &mut World,
        step: &Step<'_, WorldGame<G>>,
    ) {
        world.resource_mut::<CurrentFrame>().0 = step.frame();
        world.resource_mut::<Inputs<G>>().fill(step);
        // An observer may have noted an effect during a load.
        world.resource::<Emitted<G>>().take();

        let mailboxes = &mut self.mailboxes;
        mailboxes.iter_mut().for_each(|mailbox| mailbox.open(world));
        with_fixed_time(world, true, |world| {
            self.simulate.run(world, |world, access| {
                mailboxes.iter_mut().for_each(|mailbox| mailbox.before_system(world, access));
            });
        });
        mailboxes.iter_mut().for_each(|mailbox| mailbox.close(world));

        for (effect, waits) in world.resource::<Emitted<G>>().take() {
            if waits { step.emit_when_confirmed(effect) } else { step.emit(effect) }
        }
    }
}

fn set_up(world: &mut World, program: &mut Program, mailboxes: &mut [Mailbox]) {
    mailboxes.iter_mut().for_each(|mailbox| mailbox.open(world));
    with_fixed_time(world, false, |world| program.run(world, |_, _| {}));
    mailboxes.iter_mut().for_each(|mailbox| mailbox.close_for_first_frame(world));
}

/// Has `Time` stand at the start of the current frame while `run` lasts, or with `is_frame` at its end.
fn with_fixed_time(world: &mut World, is_frame: bool, run: impl FnOnce(&mut World)) {
    let period = world.resource::<CurrentMatch>().rules.sim_rate_hz.period();
    let mut time = Time::default();
    time.advance_by(period * world.resource::<CurrentFrame>().0.0);
    time.advance_by(if is_frame { period } else { Duration::ZERO });
    let outer = std::mem::replace(&mut *world.resource_mut::<Time>(), time);
    run(world);
    *world.resource_mut::<Time>() = outer;
}
