//! A shooter whose state is a `bevy_ecs` world, and whose rules are systems.
//!
//! The simulation has a world of its own, apart from the one that draws. So a rollback can replace
//! all of it, and nothing that is only for show can get into a checksum.

mod rules;
mod snapshot;

use bevy_ecs::prelude::*;
use lockstep_client::{Game, MatchInfo, Slot, Step};

pub use rules::{Bullet, Id, Pad, Position, Ship};
pub use snapshot::Snapshot;

/// The simulation. It is a resource of the app's world.
#[derive(Resource)]
pub struct Shooter {
    world: World,
    schedule: Schedule,
}

impl Default for Shooter {
    fn default() -> Self {
        Self { world: rules::world(), schedule: rules::schedule() }
    }
}

impl Shooter {
    /// The simulated world, to draw from.
    pub fn world(&self) -> &World {
        &self.world
    }
}

impl Game for Shooter {
    type Input = Pad;
    type Command = ();
    type Rollback = Snapshot;

    fn start(&mut self, info: &MatchInfo) {
        for slot in Slot::all(info.rules.players()) {
            rules::spawn_ship(&mut self.world, slot);
        }
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        step.inputs().clone_into(&mut self.world.resource_mut::<rules::Pads>().0);
        self.schedule.run(&mut self.world);
    }
}
