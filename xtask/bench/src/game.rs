//! The game and the inputs that every library is given. It costs next to nothing, so that what is
//! measured is the library.

use lockstep_client::{ByClone, Game, Step};
use serde::{Deserialize, Serialize};

pub type Input = [u8; 4];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Mix(pub u64);

impl Mix {
    pub fn run(&mut self, inputs: impl IntoIterator<Item = Input>) {
        for input in inputs {
            let input = u64::from(u32::from_le_bytes(input));
            self.0 = (self.0 ^ input).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
        }
    }
}

impl Game for Mix {
    type Input = Input;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.run(step.inputs().iter().copied());
    }
}

/// One player's inputs: four random bytes, which change on one frame in eight.
#[derive(Debug)]
pub struct Script {
    rng: fastrand::Rng,
    frame: u64,
    held: Input,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        Self { rng: fastrand::Rng::with_seed(seed), frame: 0, held: Input::default() }
    }

    /// What is held on `frame`, which never goes back.
    pub fn at(&mut self, frame: u64) -> Input {
        while self.frame < frame {
            self.frame += 1;
            if self.rng.u8(..8) == 0 {
                self.held = self.rng.u32(..).to_le_bytes();
            }
        }
        self.held
    }
}
