//! Who holds which slots. A seat is one client's slots, and is named by the lowest of them.

use lockstep_core::{Frame, Slot, SlotSet, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::Rules;
use lockstep_proto::history::{History, Track};
use lockstep_proto::wire::{ClientId, Report};

use super::advice::Advisor;
use super::feed::Outlet;
use super::inlet::Inlet;
use crate::token::SeatId;

/// Who may take a seat back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Holder {
    pub(super) id: SeatId,
    pub(super) client: ClientId,
}

/// What a seat has only while its client is connected.
#[derive(Debug)]
pub(super) struct Player {
    pub(super) connection: ConnectionId,
    pub(super) inlet: Inlet,
    /// None until it has caught up, and follows the live stream.
    pub(super) outlet: Option<Outlet>,
    pub(super) advisor: Advisor,
    pub(super) delay_frames: u32,
    pub(super) report: Report,
    pub(super) renew_token_at: Time,
}

impl Player {
    pub(super) fn new(connection: ConnectionId, slots: SlotSet, rules: &Rules) -> Self {
        Self {
            connection,
            inlet: Inlet::new(slots, rules),
            outlet: None,
            advisor: Advisor::default(),
            delay_frames: rules.first_delay_frames(),
            report: Report::default(),
            renew_token_at: Time::ZERO,
        }
    }
}

#[derive(Debug)]
pub(super) struct Seat {
    pub(super) name: Slot,
    pub(super) slots: SlotSet,
    /// None after a restart, until the holder shows a token.
    pub(super) holder: Option<Holder>,
    /// None while the client is away.
    pub(super) player: Option<Box<Player>>,
    pub(super) ready: bool,
    /// When the seat last played a part. It is released once that is `seat_hold_ms` ago.
    pub(super) last_active: Time,
}

impl Seat {
    pub(super) fn connection(&self) -> Option<ConnectionId> {
        self.player.as_ref().map(|player| player.connection)
    }

    /// The track of its lowest slot. The others keep step with it.
    pub(super) fn track<'a>(&self, history: &'a History) -> &'a Track {
        history.track(self.name)
    }
}

/// The seats that have not been released, in order.
#[derive(Debug, Default)]
pub(super) struct Roster {
    seats: Vec<Seat>,
}

impl Roster {
    pub(super) fn seats(&self) -> &[Seat] {
        &self.seats
    }

    pub(super) fn seats_mut(&mut self) -> &mut [Seat] {
        &mut self.seats
    }

    pub(super) fn get(&self, name: Slot) -> Option<&Seat> {
        self.position(name).ok().map(|index| &self.seats[index])
    }

    pub(super) fn get_mut(&mut self, name: Slot) -> Option<&mut Seat> {
        self.position(name).ok().map(|index| &mut self.seats[index])
    }

    /// Adds a seat whose client is away. `slots` must be free, and not empty.
    pub(super) fn add(&mut self, now: Time, slots: SlotSet, holder: Option<Holder>) -> Slot {
        let name = slots.first().unwrap_or_default();
        let (Ok(index) | Err(index)) = self.position(name);
        self.seats.insert(
            index,
            Seat { name, slots, holder, player: None, ready: false, last_active: now },
        );
        name
    }

    pub(super) fn remove(&mut self, name: Slot) -> Option<Seat> {
        self.position(name).ok().map(|index| self.seats.remove(index))
    }

    /// The slots of the seats that `filter` picks.
    pub(super) fn slots(&self, filter: impl Fn(&Seat) -> bool) -> SlotSet {
        self.seats
            .iter()
            .filter(|seat| filter(seat))
            .fold(SlotSet::EMPTY, |all, seat| all | seat.slots)
    }

    /// The names of the seats that `filter` picks.
    pub(super) fn names(&self, filter: impl Fn(&Seat) -> bool) -> SlotSet {
        self.seats.iter().filter(|seat| filter(seat)).map(|seat| seat.name).collect()
    }

    pub(super) fn connections(&self) -> impl Iterator<Item = ConnectionId> + Clone {
        self.seats.iter().filter_map(Seat::connection)
    }

    /// The first frame that no seat has an input for.
    pub(super) fn leading_end(&self, history: &History) -> Frame {
        self.seats.iter().map(|seat| seat.track(history).end()).max().unwrap_or_default()
    }

    fn position(&self, name: Slot) -> Result<usize, usize> {
        self.seats.binary_search_by_key(&name, |seat| seat.name)
    }
}
