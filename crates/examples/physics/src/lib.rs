//! A yard full of boxes, which the players shove around. rapier moves them, and lockstep rolls the
//! whole world back by cloning it.

mod world;
mod yard;

use lockstep_client::{ByClone, Game, MatchInfo, Step};
pub use yard::{BodyId, Pad, Yard};

impl Game for Yard {
    type Input = Pad;
    type Command = ();
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        *self = Self::new(info.rules.players(), self.boxes().count());
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.play(step.inputs());
    }
}
