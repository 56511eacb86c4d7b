//! The way of inputs through the relay. A player's inputs are validated and published, or
//! substituted if they are late. What is published goes to the players, then to the spectators and
//! the host's record, and is at last dropped.

mod broadcast;
mod held_up;
mod late_commands;
mod player_stream;
mod publisher;
mod retention;
mod spectator_stream;
mod substitution;
pub(super) mod vacancies;
mod validation;

pub(super) use broadcast::Broadcast;
pub(super) use player_stream::{CROWD_SEATS, PlayerStream};
pub(super) use publisher::Publisher;
pub(super) use retention::Retention;
pub(super) use spectator_stream::SpectatorStream;
pub(super) use substitution::Substitution;
pub(super) use validation::Validator;
