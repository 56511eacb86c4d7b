//! Turns key presses into input. Terminals report no key release, so a direction is held until the
//! next one is pressed.

use lockstep_demo::{Cell, Command, Input};
use ratatui::crossterm::event::KeyCode;

const THROW_CELLS: i8 = 5;

#[derive(Debug, Default)]
pub(super) struct Steering {
    pub(super) held: Input,
    /// The last direction that was not a stop.
    facing: Input,
}

impl Steering {
    pub(super) fn press(&mut self, key: KeyCode) {
        let (dx, dy) = match key {
            KeyCode::Left | KeyCode::Char('a') => (-1, 0),
            KeyCode::Right | KeyCode::Char('d') => (1, 0),
            KeyCode::Up | KeyCode::Char('w') => (0, -1),
            KeyCode::Down | KeyCode::Char('s') => (0, 1),
            KeyCode::Char('x') => (0, 0),
            _ => return,
        };
        self.held = Input { dx, dy };
        if self.held != Input::default() {
            self.facing = self.held;
        }
    }

    pub(super) fn throw(&self, from: Cell) -> Command {
        Command::Throw(from.offset(self.facing.dx * THROW_CELLS, self.facing.dy * THROW_CELLS))
    }
}
