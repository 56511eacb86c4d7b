//! The game's state and rules. All of it is integers, and all of its time is counted in frames.

use alloc::vec::Vec;
use core::cmp::Reverse;

use lockstep_client::{ByClone, Game, MatchInfo, Slot, Status, Step};
use serde::{Deserialize, Serialize};

use crate::Cell;
use crate::dice::Dice;
use crate::padding::Padding;

/// The frames that one step takes. Players are quicker on their own paint.
const STEP_FRAMES: u8 = 7;
const QUICK_STEP_FRAMES: u8 = 4;
const STUN_FRAMES: u8 = 45;
const FUSE_FRAMES: u8 = 40;
/// How long a bomb's splash stays to be seen.
const SPLASH_FRAMES: u8 = 8;
/// Waiting this long between throws widens a bomb by one cell.
const CHARGE_FRAMES: u8 = 60;
const FULL_CHARGE: u8 = 3 * CHARGE_FRAMES;

/// What a player holds: a direction, of which only the signs count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    /// Left or right.
    pub dx: i8,
    /// Up or down.
    pub dy: i8,
}

/// What a player does once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Throws a bomb, which paints the floor around this cell and stuns the others there.
    Throw(Cell),
}

/// One slot's figure.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Player {
    /// Where it stands.
    pub cell: Cell,
    /// The frames until it can move again after a hit.
    pub stun_frames: u8,
    /// Whether the relay is filling in for its player.
    pub is_away: bool,
    /// Whether its slot is empty. A player who has left keeps its paint, until a newcomer takes the slot.
    pub is_gone: bool,
    /// How many of its slot's commands have run.
    pub commands: u32,
    rest_frames: u8,
    charge: u8,
}

/// A bomb that is about to burst, or has just done so.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Bomb {
    /// Who threw it.
    pub owner: Slot,
    /// Where it lies.
    pub cell: Cell,
    radius: u8,
    age_frames: u8,
}

/// The whole game. Whoever has painted most of the floor is ahead.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Arena {
    players: Vec<Player>,
    floor: Vec<Option<Slot>>,
    bombs: Vec<Bomb>,
    star: Cell,
    pub(crate) dice: Dice,
    padding: Padding,
}

impl Game for Arena {
    type Input = Input;
    type Command = Command;
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        let mut dice = Dice(info.seed);
        let player = |_| Player { cell: Cell::random(&mut dice), ..Player::default() };
        *self = Self {
            players: Slot::all(info.rules.players()).map(player).collect(),
            floor: Cell::all().map(|_| None).collect(),
            bombs: Vec::new(),
            star: Cell::random(&mut dice),
            dice,
            padding: Padding::from_settings(&info.settings),
        };
        self.seat(info);
    }

    fn start_from_save(&mut self, info: &MatchInfo) {
        self.seat(info);
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.play(step);
    }
}

impl Arena {
    /// The players, indexed by slot. There are none until the match has started.
    #[must_use]
    pub fn players(&self) -> &[Player] {
        &self.players
    }

    /// The bombs, oldest first.
    #[must_use]
    pub fn bombs(&self) -> &[Bomb] {
        &self.bombs
    }

    /// Where the star is. It charges the next bomb of whoever takes it.
    #[must_use]
    pub fn star(&self) -> Cell {
        self.star
    }

    /// Whose paint is on `cell`.
    #[must_use]
    pub fn paint(&self, cell: Cell) -> Option<Slot> {
        self.floor.get(cell.index()).copied().flatten()
    }

    /// How many cells have the paint of `slot`.
    #[must_use]
    pub fn score(&self, slot: Slot) -> usize {
        self.floor.iter().filter(|&&paint| paint == Some(slot)).count()
    }

    /// The slot with the most paint. A tie goes to one that has a player, and then to the lowest.
    #[must_use]
    pub fn leader(&self) -> Option<Slot> {
        Slot::all(self.players.len()).max_by_key(|&slot| {
            (self.score(slot), !self.players[slot.index()].is_gone, Reverse(slot))
        })
    }

    /// The size of the state's padding.
    #[must_use]
    pub fn padding_bytes(&self) -> u32 {
        self.padding.bytes()
    }

    /// Runs one frame, for this game or for one that wraps it.
    pub(crate) fn play<G: Game<Input = Input, Command = Command>>(&mut self, step: &Step<'_, G>) {
        for (slot, _) in step.joined() {
            self.admit(slot);
        }
        for &(slot, Command::Throw(cell)) in step.commands() {
            self.throw(slot, cell);
        }
        for (slot, &input) in step.slots().zip(step.inputs()) {
            let player = &mut self.players[slot.index()];
            player.wait(step.status(slot));
            if player.can_move() && input != Input::default() {
                self.walk(slot, input.dx.signum(), input.dy.signum());
            }
        }
        self.burn_fuses();
    }

    /// Shows the figures of those who are there at the start, and no others.
    fn seat(&mut self, info: &MatchInfo) {
        self.players.resize_with(info.rules.players(), Player::default);
        for (index, player) in self.players.iter_mut().enumerate() {
            player.is_gone = !info.players().any(|(slot, _)| slot.index() == index);
        }
    }

    /// Gives a newcomer a fresh figure. It inherits neither the paint nor the bombs of its slot.
    fn admit(&mut self, slot: Slot) {
        let (cell, player) = (Cell::random(&mut self.dice), &mut self.players[slot.index()]);
        *player = Player { cell, commands: player.commands, ..Player::default() };
        self.bombs.retain(|bomb| bomb.owner != slot);
        for paint in self.floor.iter_mut().filter(|paint| **paint == Some(slot)) {
            *paint = None;
        }
    }

    fn throw(&mut self, owner: Slot, cell: Cell) {
        let player = &mut self.players[owner.index()];
        let radius = player.bomb_radius();
        player.charge = 0;
        player.commands += 1;
        // The command came from another machine, so its cell may be off the floor.
        self.bombs.push(Bomb { owner, cell: cell.offset(0, 0), radius, age_frames: 0 });
    }

    /// Takes one step, and shoves whoever is in the way.
    fn walk(&mut self, slot: Slot, dx: i8, dy: i8) {
        let cell = self.players[slot.index()].cell.offset(dx, dy);
        for other in self.players.iter_mut().filter(|other| other.cell == cell) {
            other.cell = cell.offset(2 * dx, 2 * dy);
        }
        let was_own = self.floor[cell.index()].replace(slot) == Some(slot);
        let player = &mut self.players[slot.index()];
        player.cell = cell;
        player.rest_frames = if was_own { QUICK_STEP_FRAMES } else { STEP_FRAMES };
        if cell == self.star {
            player.charge = FULL_CHARGE;
            self.star = Cell::random(&mut self.dice);
        }
    }

    fn burn_fuses(&mut self) {
        self.bombs.iter_mut().for_each(|bomb| bomb.age_frames += 1);
        self.bombs.retain(|bomb| bomb.age_frames < FUSE_FRAMES + SPLASH_FRAMES);
        for bomb in self.bombs.iter().filter(|bomb| bomb.has_just_burst()) {
            for cell in Cell::all().filter(|&cell| bomb.reaches(cell)) {
                self.floor[cell.index()] = Some(bomb.owner);
            }
            for (index, player) in self.players.iter_mut().enumerate() {
                if index != bomb.owner.index() && bomb.reaches(player.cell) {
                    player.stun_frames = STUN_FRAMES;
                }
            }
        }
    }
}

impl Player {
    /// How far its next bomb would reach, from 1 to 4 cells.
    #[must_use]
    pub fn bomb_radius(&self) -> u8 {
        1 + self.charge / CHARGE_FRAMES
    }

    fn wait(&mut self, status: Status) {
        self.is_away = status == Status::Substituted;
        self.is_gone = status == Status::Gone;
        self.stun_frames = self.stun_frames.saturating_sub(1);
        self.rest_frames = self.rest_frames.saturating_sub(1);
        self.charge = self.charge.saturating_add(1).min(FULL_CHARGE);
    }

    fn can_move(&self) -> bool {
        self.stun_frames == 0 && self.rest_frames == 0
    }
}

impl Bomb {
    /// Whether it has burst.
    #[must_use]
    pub fn has_burst(&self) -> bool {
        self.age_frames >= FUSE_FRAMES
    }

    /// Whether it has burst in the last frame.
    #[must_use]
    pub fn has_just_burst(&self) -> bool {
        self.age_frames == FUSE_FRAMES
    }

    /// How much of its fuse has burnt, in percent.
    #[must_use]
    pub fn burnt_percent(&self) -> u32 {
        u32::from(self.age_frames.min(FUSE_FRAMES)) * 100 / u32::from(FUSE_FRAMES)
    }

    /// How far its splash reaches, in cells.
    #[must_use]
    pub fn radius(&self) -> u8 {
        self.radius
    }

    /// Whether its splash covers `cell`.
    #[must_use]
    pub fn reaches(&self, cell: Cell) -> bool {
        self.cell.squared_distance(cell) <= u32::from(self.radius).pow(2)
    }
}
