//! Who is in a session: its seats, the players who hold them, and its spectators.

mod hold;
mod per_player;
mod roster;
mod seating;
mod tokens;

pub(super) use per_player::PerPlayer;
pub(super) use roster::{Part, Player, Readiness, Roster, Seat};
pub(super) use seating::{Claim, Seating};
pub(crate) use tokens::Terms;
