//! A small real game on lockstep's public API. Players paint an arena's floor, shove each other and
//! throw paint bombs. [`Arena`] is the game, [`Round`] gives it an end, [`Pilot`] plays it, and
//! [`Bot`] puts a pilot online.

// `cargo xtask platforms` builds the game's files (arena, dice, grid, padding) without std.
extern crate alloc;

mod arena;
mod bot;
mod dice;
mod flaw;
mod grid;
mod padding;
mod pilot;
mod round;
mod text;

pub use arena::{Arena, Bomb, Command, Input, Player};
pub use bot::Bot;
pub use flaw::Flawed;
pub use grid::Cell;
pub use padding::{MAX_PADDING_BYTES, padding_settings};
pub use pilot::Pilot;
pub use round::{Effect, Round};
pub use text::printable;

/// Changes whenever the rules or the state do. Builds with different versions cannot join the same
/// match, or play each other's replays.
pub const GAME_VERSION: &str = "arena-1";

/// The client options that every member of an arena match starts from.
pub fn options() -> lockstep_client::Options {
    lockstep_client::Options::default().game_version(GAME_VERSION)
}

/// The manual's code runs as doctests here, because a published crate cannot reach `docs/`.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/determinism.md")]
#[doc = include_str!("../../../docs/moves.md")]
#[doc = include_str!("../../../docs/presentation.md")]
#[doc = include_str!("../../../docs/replays.md")]
#[doc = include_str!("../../../docs/sessions.md")]
#[doc = include_str!("../../../docs/web.md")]
struct Manual;
