//! The views of a session that a game draws its lobby and its pause screen from. They are copies.

use std::time::Duration;

use lockstep_core::{Frame, Slot, SlotSet};
use lockstep_proto::session::{Board, Stage};

use crate::PlayerStats;

/// Who is in a session.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Roster {
    /// The slots that have a player, in order.
    pub players: Vec<Player>,
    /// The host's lowest slot.
    pub host: Option<Slot>,
    /// The host has said to start, and the match waits for players who are not ready.
    pub is_starting: bool,
}

/// One slot of a [`Roster`]. A client with several slots has the same data in each.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Player {
    /// The slot.
    pub slot: Slot,
    /// Its [player data](crate::Options::player_data). Another player has chosen it, so show it only as text.
    pub data: Vec<u8>,
    /// Whether it is played on this client.
    pub is_local: bool,
    /// Whether it is ready for the match to start. After the end nobody is, until the lobby of a rematch.
    pub is_ready: bool,
    /// Whether the relay has a connection to it.
    pub is_connected: bool,
    /// Its round trip to the relay, as reported once a second; zero until it has been.
    pub round_trip: Duration,
    /// The slot that it has asked to swap with, whose player has yet to ask the same.
    pub wanted_slot: Option<Slot>,
    /// The players who have voted to kick it, each by its lowest slot.
    pub kick_votes: SlotSet,
    /// How many more times it may pause this match.
    pub pauses_left: u32,
}

/// A pause that lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pause {
    /// The frame that every game stops at.
    pub frame: Frame,
    /// Who asked for it.
    pub by: Slot,
    /// The time until it ends by itself.
    pub remaining: Duration,
}

impl Roster {
    pub(crate) fn of(board: &Board, stats: &[PlayerStats]) -> Self {
        let player = |stats: &PlayerStats| {
            let (slot, seat) = (stats.slot, board.seat_at(stats.slot)?);
            Some(Player {
                slot,
                data: seat.data.clone(),
                is_local: stats.is_local,
                is_ready: seat.is_ready && !matches!(board.stage, Stage::Over | Stage::Succeeded),
                is_connected: seat.is_connected,
                round_trip: stats.round_trip,
                wanted_slot: seat.swap.filter(|&(own, _)| own == slot).map(|(_, other)| other),
                kick_votes: seat.kick_votes,
                pauses_left: board.setup.policy.pauses_per_player.saturating_sub(seat.pauses),
            })
        };
        Self {
            players: stats.iter().filter_map(player).collect(),
            host: board.taken().iter().find(|&slot| board.is_host(slot)),
            is_starting: board.stage == Stage::Starting,
        }
    }
}
