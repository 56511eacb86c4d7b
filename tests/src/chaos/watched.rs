//! The simulation's game. It notices an input that was published on another frame than its player
//! proposed it for.
//!
//! The oracle trusts the relay's history, so it cannot. The game can: a client that predicts first
//! runs a frame on its own proposal, and runs it again if the relay publishes anything else. Only a
//! substitute or a leave may be the reason.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use lockstep_client::{
    ByClone, Effects, Frame, Game, MatchInfo, Slot, SlotSet, State, StateError, Status, Step,
};
use lockstep_testkit::{Rng, Turn};
use serde::{Deserialize, Serialize};

use crate::tally::next_buttons;
use crate::{Order, Tally};

/// How large a seed's game is.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Shape {
    /// These change on every frame.
    pub(super) extra_input_bytes: usize,
    pub(super) state_bytes: usize,
    /// Its state also has who has come, and whether the match is won.
    pub(super) has_life: bool,
}

impl Shape {
    pub(super) fn game(self) -> Watched {
        let mut rng = Rng::new(0);
        let ballast = (0..self.state_bytes).map(|_| rng.below(256) as u8).collect();
        Watched { ballast, life: self.has_life.then(Life::default), ..Watched::default() }
    }

    pub(super) fn play(self, turn: &mut Turn<'_, Watched>) -> Input {
        let buttons = next_buttons(turn).unwrap_or(turn.held().buttons);
        let extra = (0..self.extra_input_bytes).map(|_| turn.rng().below(256) as u8).collect();
        Input { buttons, extra }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Input {
    buttons: [u8; 4],
    extra: Vec<u8>,
}

impl Input {
    /// The neutral input has 0.
    fn digest(&self) -> u32 {
        let stir = |digest: u32, &byte| digest.wrapping_mul(31).wrapping_add(u32::from(byte));
        self.extra.iter().fold(u32::from_le_bytes(self.buttons), stir)
    }
}

/// [`Tally`], with notes on the inputs that it was run with. They are no part of its state.
#[derive(Debug, Clone, Default)]
pub(super) struct Watched {
    pub(super) tally: Tally,
    life: Option<Life>,
    /// Makes the state large. It never changes, and does not compress.
    ballast: Rc<[u8]>,
    /// The digests of the inputs of the frame before.
    previous: Vec<u32>,
    /// Shared with the saved copies, so that a rollback leaves them as they are.
    notes: Rc<RefCell<Notes>>,
}

/// The number of the order that brings the match to its end.
pub(super) const LAST_ROUND: u32 = u32::MAX;

/// What a game with a lobby and a winner has beyond a [`Tally`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Life {
    /// A hash of the settings, and of each player's slot, data and first frame.
    guests: u32,
    is_last_round: bool,
    outcome: Option<Vec<u8>>,
}

impl Life {
    fn note(&mut self, frame: Frame, slot: Slot, data: &[u8]) {
        let start = self.guests ^ frame.0 ^ ((slot.index() as u32) << 24);
        self.guests =
            data.iter().fold(start, |hash, &byte| hash.wrapping_mul(31) ^ u32::from(byte));
    }

    fn start(&mut self, info: &MatchInfo) {
        self.note(Frame::ZERO, Slot::default(), &info.settings);
        for (slot, data) in info.players() {
            self.note(info.first_frame(), slot, data);
        }
    }

    /// The last round ends on a frame that depends on the held inputs, so a guess can get it wrong
    /// either way.
    fn advance(&mut self, step: &Step<'_, Watched>, digests: &[u32]) {
        for (slot, data) in step.joined() {
            self.note(step.frame(), slot, data);
        }
        self.is_last_round |= step.commands().iter().any(|(_, order)| order.number == LAST_ROUND);
        let draw = digests.iter().fold(step.frame().0, |sum, digest| sum.wrapping_add(*digest));
        if self.is_last_round && draw.is_multiple_of(16) {
            self.outcome = Some((draw ^ self.guests).to_le_bytes().into());
        }
    }
}

#[derive(Debug, Default)]
struct Notes {
    /// By frame and slot, the input with which the frame first ran, unless that may be a guess.
    first_runs: BTreeMap<Frame, Vec<Option<u32>>>,
    /// The first frame on which a slot that was present ran again with another input.
    changed: BTreeMap<Slot, Frame>,
}

impl Watched {
    /// The first slots make noises on frames that depend on their input, so a wrong guess adds, moves or
    /// removes some. Each command makes one that waits to be confirmed.
    fn make_noise(&self, step: &Step<'_, Self>, digests: &[u32]) {
        let pitch = self.tally.mix;
        for (slot, digest) in step.slots().zip(digests).take(4) {
            if digest.wrapping_add(step.frame().0).is_multiple_of(19) {
                step.emit(Noise { slot, pitch });
            }
        }
        for &(slot, _) in step.commands() {
            step.emit_when_confirmed(Noise { slot, pitch });
        }
    }

    /// A game like this one, for another process.
    pub(super) fn twin(&self) -> Self {
        Self { ballast: self.ballast.clone(), life: self.life.clone(), ..Self::default() }
    }

    /// The first frame on which one of the `local` slots was published with an input not proposed for it.
    pub(super) fn moved_input(&self, local: SlotSet) -> Option<Frame> {
        local.iter().filter_map(|slot| self.notes.borrow().changed.get(&slot).copied()).min()
    }
}

/// An effect.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Noise {
    slot: Slot,
    /// Any wrong guess changes it.
    pitch: u64,
}

impl Effects for Watched {
    type Effect = Noise;

    fn effect_key(noise: &Noise) -> impl Serialize {
        noise.slot
    }
}

impl Game for Watched {
    type Input = Input;
    type Command = Order;
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        self.tally.start(info);
        self.notes.borrow_mut().changed.clear();
        if let Some(life) = &mut self.life {
            life.start(info);
        }
    }

    fn start_from_save(&mut self, info: &MatchInfo) {
        self.tally.commands.resize(info.rules.players(), 0);
        self.tally.substituted.resize(info.rules.players(), 0);
        if let Some(life) = &mut self.life {
            life.start(info);
        }
    }

    fn outcome(&self) -> Option<Vec<u8>> {
        self.life.as_ref()?.outcome.clone()
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.tally.run(step, Input::digest);
        let inputs: Vec<_> = step.inputs().iter().map(Input::digest).collect();
        if let Some(life) = &mut self.life {
            life.advance(step, &inputs);
        }
        self.make_noise(step, &inputs);
        let Notes { first_runs, changed } = &mut *self.notes.borrow_mut();
        if let Some(first_run) = first_runs.get(&step.frame()) {
            for (slot, (first, now)) in step.slots().zip(first_run.iter().zip(&inputs)) {
                if first.is_some_and(|it| it != *now) && step.status(slot) == Status::Present {
                    changed.entry(slot).or_insert(step.frame());
                }
            }
        } else {
            // A client far ahead of the relay guesses even its own input: the previous one, or none.
            let is_new = |index, input| {
                input != 0 && self.previous.get(index).is_some_and(|it| *it != input)
            };
            let inputs = inputs.iter().enumerate();
            let new = inputs.map(|(index, &it)| is_new(index, it).then_some(it));
            first_runs.insert(step.frame(), new.collect());
        }
        self.previous = inputs;
    }
}

impl State for Watched {
    fn write_state(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.ballast);
        match &self.life {
            Some(life) => (self.tally.clone(), life.clone()).write_state(out),
            None => self.tally.write_state(out),
        }
    }

    /// The client starts anew, and what it had proposed may have been withdrawn.
    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        self.notes.borrow_mut().first_runs.clear();
        self.previous.clear();
        let bytes = bytes.get(self.ballast.len()..).unwrap_or_default();
        let Some(life) = &mut self.life else { return self.tally.read_state(bytes) };
        let mut both = <(Tally, Life)>::default();
        both.read_state(bytes)?;
        (self.tally, *life) = both;
        Ok(())
    }
}
