//! A game in which every input, command and status of every frame leaves its mark on the state.

use std::sync::Arc;

use lockstep_client::{ByClone, Game, MatchInfo, Status, Step};
use lockstep_testkit::Turn;
use serde::{Deserialize, Serialize};

/// A command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// Tells it from the others.
    pub number: u32,
    /// Makes it as large as a test needs.
    pub padding: Vec<u8>,
}

/// The game.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// A hash of every input, status and command so far.
    pub mix: u64,
    /// By slot: the commands that have run.
    pub commands: Vec<u32>,
    /// By slot: the frames on which it was substituted.
    pub substituted: Vec<u32>,
    /// The padding of the commands that have run since the state was last read.
    #[serde(skip)]
    pub padding_run: usize,
    /// Makes the state as large as a test needs.
    pub padding: Arc<Vec<u8>>,
}

impl Tally {
    fn stir(&mut self, value: u64) {
        self.mix = (self.mix ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
    }

    /// Runs one frame, of this game or of one that wraps it.
    pub fn run<G: Game<Command = Order>>(
        &mut self,
        step: &Step<'_, G>,
        digest: impl Fn(&G::Input) -> u32,
    ) {
        for (slot, input) in step.slots().zip(step.inputs()) {
            let status = step.status(slot);
            self.stir(u64::from(digest(input)) << 8 | status as u64);
            self.substituted[slot.index()] += u32::from(status == Status::Substituted);
        }
        for (slot, order) in step.commands() {
            self.stir(u64::from(order.number) << 32 | order.padding.len() as u64);
            self.commands[slot.index()] += 1;
            self.padding_run += order.padding.len();
        }
    }
}

impl Game for Tally {
    type Input = [u8; 4];
    type Command = Order;
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        self.mix = info.seed;
        self.commands = vec![0; info.rules.players()];
        self.substituted = self.commands.clone();
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.run(step, |&input| u32::from_le_bytes(input));
    }
}

/// Changes the held input about every 8 frames, and sends a command about every 30.
pub fn play<G: Game<Input = [u8; 4], Command = Order>>(turn: &mut Turn<'_, G>) -> [u8; 4] {
    next_buttons(turn).unwrap_or(*turn.held())
}

/// [`play`], which gives the buttons only if they change.
pub(crate) fn next_buttons<G: Game<Command = Order>>(turn: &mut Turn<'_, G>) -> Option<[u8; 4]> {
    if turn.rng().one_in(30) {
        let number = turn.rng().below(u32::MAX);
        turn.send_command(&Order { number, padding: Vec::new() });
    }
    turn.rng().one_in(8).then(|| turn.rng().below(u32::MAX).to_le_bytes())
}
