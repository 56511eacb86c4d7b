//! Places on the arena's floor.

use serde::{Deserialize, Serialize};

use crate::dice::Dice;

/// A square of the floor, counted from the top left.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cell {
    /// The column.
    pub x: u8,
    /// The row.
    pub y: u8,
}

impl Cell {
    /// The floor's width.
    pub const COLUMNS: u8 = 22;
    /// The floor's height.
    pub const ROWS: u8 = 20;

    /// Every cell, row after row.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::ROWS).flat_map(|y| (0..Self::COLUMNS).map(move |x| Self { x, y }))
    }

    /// The cell this far away, or the nearest to it on the floor.
    #[must_use]
    pub fn offset(self, dx: i8, dy: i8) -> Self {
        Self {
            x: self.x.saturating_add_signed(dx).min(Self::COLUMNS - 1),
            y: self.y.saturating_add_signed(dy).min(Self::ROWS - 1),
        }
    }

    pub(crate) fn random(dice: &mut Dice) -> Self {
        Self { x: dice.below(Self::COLUMNS.into()) as u8, y: dice.below(Self::ROWS.into()) as u8 }
    }

    pub(crate) fn index(self) -> usize {
        usize::from(self.y) * usize::from(Self::COLUMNS) + usize::from(self.x)
    }

    pub(crate) fn squared_distance(self, other: Self) -> u32 {
        u32::from(self.x.abs_diff(other.x)).pow(2) + u32::from(self.y.abs_diff(other.y)).pow(2)
    }
}
