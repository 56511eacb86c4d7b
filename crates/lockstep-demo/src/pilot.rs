//! How a bot plays: it zigzags to the star or to a cell that is not its own, and bombs its rivals.

use lockstep_client::{Frame, Rate, Slot};

use crate::dice::Dice;
use crate::{Arena, Cell, Command, Input};

/// The frames between changes of direction, on average.
const TURN_FRAMES: u32 = 8;
/// The star is worth a detour from this many cells away.
const STAR_RANGE: u32 = 9;
/// The cells looked at in search of one to paint.
const GOAL_TRIES: usize = 8;

/// One bot's choices. They are input like any other, so they need not be deterministic.
#[derive(Debug, Clone)]
pub struct Pilot {
    dice: Dice,
    goal: Option<Cell>,
    held: Input,
    next_turn: Frame,
    next_throw: Frame,
}

impl Pilot {
    /// A pilot whose play follows from `seed` and from what it sees.
    #[must_use]
    pub fn new(seed: u64) -> Self {
        Self {
            dice: Dice(seed),
            goal: None,
            held: Input::default(),
            next_turn: Frame::ZERO,
            next_throw: Frame::ZERO,
        }
    }

    /// What `slot` holds at `frame`. It changes about every 8 frames.
    pub fn steer(&mut self, arena: &Arena, slot: Slot, frame: Frame) -> Input {
        if let Some(player) = arena.players().get(slot.index())
            && frame >= self.next_turn
        {
            self.next_turn = frame + self.about(TURN_FRAMES);
            let goal = self.choose_goal(arena, slot, player.cell);
            let directions = (-1..=1).flat_map(|dx| (-1..=1).map(move |dy| Input { dx, dy }));
            self.held = directions
                .filter(|&input| input != self.held && input != Input::default())
                .min_by_key(|input| player.cell.offset(input.dx, input.dy).squared_distance(goal))
                .unwrap_or_default();
        }
        self.held
    }

    /// The command that `slot` sends at `frame`. There is one about twice a second.
    pub fn command(
        &mut self,
        arena: &Arena,
        slot: Slot,
        frame: Frame,
        rate: Rate,
    ) -> Option<Command> {
        let players = arena.players();
        if players.is_empty() || frame < self.next_throw {
            return None;
        }
        self.next_throw = frame + self.about(rate.hz() / 2);
        let victim = self.dice.below(3 * players.len() as u32) as usize;
        let rival = players.get(victim).filter(|it| victim != slot.index() && !it.is_gone);
        let target = rival.map_or_else(|| self.unpainted(arena, slot), |rival| rival.cell);
        Some(Command::Throw(target))
    }

    fn choose_goal(&mut self, arena: &Arena, slot: Slot, here: Cell) -> Cell {
        if here.squared_distance(arena.star()) <= STAR_RANGE.pow(2) {
            return arena.star();
        }
        let goal = self.goal.filter(|&goal| here.squared_distance(goal) > 2);
        let goal = goal.unwrap_or_else(|| self.unpainted(arena, slot));
        *self.goal.insert(goal)
    }

    fn unpainted(&mut self, arena: &Arena, slot: Slot) -> Cell {
        let mut cells = std::iter::repeat_with(|| Cell::random(&mut self.dice)).take(GOAL_TRIES);
        cells.find(|&cell| arena.paint(cell) != Some(slot)).unwrap_or(arena.star())
    }

    /// A random duration, from half of `frames` to one and a half times as many.
    fn about(&mut self, frames: u32) -> u32 {
        frames.div_ceil(2) + self.dice.below(frames + 1)
    }
}
