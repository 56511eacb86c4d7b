//! The games and the inputs that every library is given.

use std::hint::black_box;

use lockstep_client::{ByClone, Checksum, Game, State, Step};
use physics::{Pad, Yard};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub type Input = [u8; 4];

pub const BOXES: usize = 300;
/// About a fifth of a millisecond.
const GRIND_ROUNDS: u32 = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It costs next to nothing, so that what is measured is the library.
    Free,
    /// Costly frames, and a tiny state.
    Grind,
    /// The rapier example.
    Physics,
}

/// What a game does in a frame.
pub trait Rules: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    fn new(players: usize) -> Self;
    fn play(&mut self, inputs: impl Iterator<Item = Input>);
}

impl Rules for () {
    fn new(_: usize) {}

    fn play(&mut self, _: impl Iterator<Item = Input>) {}
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Grind(u64);

impl Rules for Grind {
    fn new(_: usize) -> Self {
        Self(1)
    }

    fn play(&mut self, _: impl Iterator<Item = Input>) {
        self.0 = (0..black_box(GRIND_ROUNDS)).fold(self.0, stir);
    }
}

impl Rules for Yard {
    fn new(players: usize) -> Self {
        Self::new(players, BOXES)
    }

    fn play(&mut self, inputs: impl Iterator<Item = Input>) {
        self.play(&inputs.map(Pad::from).collect::<Vec<_>>());
    }
}

/// The state of a match.
#[derive(Debug, Serialize, Deserialize)]
pub struct Mix<R> {
    /// A hash of all inputs so far. GGRS and Fortress want a checksum with every save, and get this one
    /// for free.
    pub digest: u64,
    rules: R,
}

impl<R: Rules> Mix<R> {
    pub fn new(players: usize) -> Self {
        Self { digest: 0, rules: R::new(players) }
    }

    pub fn run(&mut self, inputs: impl Iterator<Item = Input> + Clone) {
        self.digest = inputs.clone().map(u32::from_le_bytes).fold(self.digest, stir);
        self.rules.play(inputs);
    }

    /// Does the work of one checksum of the whole state, just as lockstep does it.
    pub fn checksum(&self, buffer: &mut Vec<u8>) {
        buffer.clear();
        self.write_state(buffer);
        black_box(Checksum::of(buffer));
    }
}

/// Written out so that a load keeps rapier's scratch memory, in every library.
impl<R: Clone> Clone for Mix<R> {
    fn clone(&self) -> Self {
        Self { digest: self.digest, rules: self.rules.clone() }
    }

    fn clone_from(&mut self, source: &Self) {
        self.digest = source.digest;
        self.rules.clone_from(&source.rules);
    }
}

impl<R: Rules> Game for Mix<R> {
    type Input = Input;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.run(step.inputs().iter().copied());
    }
}

fn stir(hash: u64, value: u32) -> u64 {
    (hash ^ u64::from(value)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23)
}

/// One player's inputs: four random bytes, which change on one frame in eight.
#[derive(Debug)]
pub struct Script {
    rng: fastrand::Rng,
    frame: u64,
    held: Input,
    /// The input changes on one frame in so many.
    frames_per_change: u8,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        Self { rng, frame: 0, held: Input::default(), frames_per_change: 8 }
    }

    /// Every input is a change.
    pub fn analog(seed: u64) -> Self {
        Self { frames_per_change: 1, ..Self::new(seed) }
    }

    /// What is held on `frame`, which never goes back.
    pub fn at(&mut self, frame: u64) -> Input {
        while self.frame < frame {
            self.frame += 1;
            if self.rng.u8(..self.frames_per_change) == 0 {
                self.held = self.rng.u32(..).to_le_bytes();
            }
        }
        self.held
    }
}
