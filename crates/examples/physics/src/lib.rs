//! A yard full of boxes, which the players shove around. rapier moves them, and lockstep rolls the
//! whole world back by cloning it.

mod world;
mod yard;

use lockstep_client::{ByClone, Effects, Game, MatchInfo, Slot, Step};
use serde::{Deserialize, Serialize};
pub use yard::{BodyId, Pad, Yard};

/// A pusher's own thrust changes its speed by less than this in a frame, in metres a second.
const THUD_JOLT: f32 = 3.0;

/// A pusher has run into something.
#[derive(Debug, Serialize, Deserialize)]
pub struct Thud {
    pub by: Slot,
    /// The sudden change of its speed.
    pub jolt: f32,
}

impl Effects for Yard {
    type Effect = Thud;

    /// Almost any correction changes the jolt a little.
    fn effect_key(thud: &Thud) -> impl Serialize {
        thud.by
    }
}

impl Game for Yard {
    type Input = Pad;
    type Command = ();
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        *self = Self::new(info.rules.players(), self.boxes().count());
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        let before: Vec<_> = self.pusher_velocities().collect();
        self.play(step.inputs());
        for ((by, before), after) in step.slots().zip(before).zip(self.pusher_velocities()) {
            let jolt = (after - before).length();
            if jolt > THUD_JOLT {
                step.emit(Thud { by, jolt });
            }
        }
    }
}
