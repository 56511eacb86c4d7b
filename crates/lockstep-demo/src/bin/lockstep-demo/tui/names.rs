//! What the screen calls a player.

use lockstep_client::{Roster, Slot};
use ratatui::style::Stylize;
use ratatui::text::Span;

use super::floor::figure_colour;
use lockstep_demo::printable;

/// A longer name is cut, so that it leaves room for the rest of its line.
const MAX_NAME_LETTERS: usize = 12;

/// The slot and the name in the player's colour, such as "P1 Ada".
pub(super) fn label(slot: Slot, name: &[u8]) -> Span<'static> {
    let name: String = printable(name).chars().take(MAX_NAME_LETTERS).collect();
    format!("P{slot} {name}").trim_end().to_owned().fg(figure_colour(slot))
}

/// The label of whoever has `slot` now.
pub(super) fn label_in(roster: Option<&Roster>, slot: Slot) -> Span<'static> {
    let player = roster.and_then(|roster| roster.players.iter().find(|it| it.slot == slot));
    label(slot, player.map_or(&[], |player| &player.data))
}
