//! The list of a session's seats and spectators, which every other part reads.
//!
//! A seat is one client's slots, and is named by the lowest of them.

use std::collections::BTreeMap;

use lockstep_core::{Frame, Slot, SlotSet, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::history::{History, Track};
use lockstep_proto::wire::{ClientId, Report};

use super::hold::Hold;
use crate::member::Member;
use crate::token::SeatId;

/// Who may take a seat back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Holder {
    pub(crate) id: SeatId,
    /// None for a seat from a board, until its client has come.
    pub(crate) client: Option<ClientId>,
}

/// Numbers the connections that a session's seats have had. Unlike a connection's ID, a number is
/// never used again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Visit(u64);

/// A seat's client, while it is connected.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Player {
    pub(crate) seat: Slot,
    pub(crate) connection: ConnectionId,
    /// The input delay that it last said it uses.
    pub(crate) delay_frames: u32,
    /// What it last said of its machine.
    pub(crate) report: Report,
    pub(super) visit: Visit,
}

#[derive(Debug)]
pub(crate) struct Seat {
    pub(crate) name: Slot,
    pub(crate) slots: SlotSet,
    /// None after a restart, until the holder shows a token.
    pub(crate) holder: Option<Holder>,
    /// None while the client is away.
    pub(crate) player: Option<Player>,
    pub(crate) readiness: Readiness,
    pub(crate) part: Part,
    pub(super) hold: Hold,
}

/// A seat's part in the match.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    /// A newcomer is catching up, and its slots are still vacant.
    Waiting,
    /// The match needs its input.
    Playing,
    /// Its game has ended.
    Done,
}

/// What a seat's game has said about loading the match.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readiness {
    Unknown,
    /// It may be too busy to keep its link.
    Loading,
    Ready,
}

impl Seat {
    pub(crate) fn id(&self) -> Option<SeatId> {
        self.holder.map(|holder| holder.id)
    }

    pub(crate) fn hold(&self) -> &Hold {
        &self.hold
    }

    pub(crate) fn is_loading(&self) -> bool {
        self.readiness == Readiness::Loading
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.readiness == Readiness::Ready
    }

    pub(crate) fn connection(&self) -> Option<ConnectionId> {
        self.player.map(|player| player.connection)
    }

    /// The track of its lowest slot. The others keep step with it.
    pub(crate) fn track<'a>(&self, history: &'a History) -> &'a Track {
        history.track(self.name)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Roster {
    /// The seats that have not been released, in order.
    seats: Vec<Seat>,
    spectators: Vec<ConnectionId>,
    /// Whom the join ticket of each slot's latest holder named. It outlasts the seat.
    identities: BTreeMap<Slot, String>,
    last_visit: Visit,
}

impl Roster {
    pub(crate) fn seats(&self) -> &[Seat] {
        &self.seats
    }

    /// The seats whose input the match needs.
    pub(crate) fn playing(&self) -> impl Iterator<Item = &Seat> + Clone {
        self.seats.iter().filter(|seat| seat.part == Part::Playing)
    }

    pub(crate) fn seat_with_id(&self, id: SeatId) -> Option<&Seat> {
        self.seats.iter().find(|seat| seat.id() == Some(id))
    }

    pub(crate) fn owner_of(&self, slot: Slot) -> Option<&Seat> {
        self.seat(slot).or_else(|| self.seats.iter().find(|seat| seat.slots.contains(slot)))
    }

    pub(crate) fn seat(&self, name: Slot) -> Option<&Seat> {
        self.position(name).ok().map(|index| &self.seats[index])
    }

    pub(crate) fn player(&self, seat: Slot) -> Option<&Player> {
        self.seat(seat)?.player.as_ref()
    }

    pub(crate) fn players(&self) -> impl Iterator<Item = &Player> + Clone {
        self.seats.iter().filter_map(|seat| seat.player.as_ref())
    }

    /// The players whose games have not ended.
    pub(crate) fn unfinished_players(&self) -> impl Iterator<Item = &Player> + Clone {
        self.seats
            .iter()
            .filter(|seat| seat.part != Part::Done)
            .filter_map(|seat| seat.player.as_ref())
    }

    pub(crate) fn player_connections(&self) -> impl Iterator<Item = ConnectionId> + Clone {
        self.seats.iter().filter_map(Seat::connection)
    }

    pub(crate) fn spectators(&self) -> impl ExactSizeIterator<Item = ConnectionId> + Clone {
        self.spectators.iter().copied()
    }

    /// The connections of the players, and then of the spectators.
    pub(crate) fn connections(&self) -> impl Iterator<Item = ConnectionId> + Clone {
        self.player_connections().chain(self.spectators())
    }

    pub(crate) fn identities(&self) -> &BTreeMap<Slot, String> {
        &self.identities
    }

    /// The slots of every seat.
    pub(crate) fn taken(&self) -> SlotSet {
        self.slots(|_| true)
    }

    /// The slots of the seats that `filter` picks.
    pub(crate) fn slots(&self, filter: impl Fn(&Seat) -> bool) -> SlotSet {
        let picked = self.seats.iter().filter(|seat| filter(seat));
        picked.fold(SlotSet::EMPTY, |all, seat| all | seat.slots)
    }

    /// The names of the seats that `filter` picks.
    pub(crate) fn names(&self, filter: impl Fn(&Seat) -> bool) -> SlotSet {
        self.seats.iter().filter(|seat| filter(seat)).map(|seat| seat.name).collect()
    }

    /// The first frame that no playing seat has an input for.
    pub(crate) fn leading_end(&self, history: &History) -> Frame {
        self.playing().map(|seat| seat.track(history).end()).max().unwrap_or_default()
    }

    pub(crate) fn note_readiness(&mut self, seat: Slot, readiness: Readiness) {
        if let Some(seat) = self.seat_mut(seat) {
            seat.readiness = readiness;
        }
    }

    pub(crate) fn note_part(&mut self, seat: Slot, part: Part) {
        if let Some(seat) = self.seat_mut(seat) {
            seat.part = part;
        }
    }

    /// Notes something in a seat's hold. A spectator has none.
    pub(crate) fn note(&mut self, seat: Option<Slot>, note: impl FnOnce(&mut Hold)) {
        if let Some(seat) = seat.and_then(|seat| self.seat_mut(seat)) {
            note(&mut seat.hold);
        }
    }

    pub(crate) fn note_delay(&mut self, seat: Slot, frames: u32) {
        if let Some(Seat { player: Some(player), .. }) = self.seat_mut(seat) {
            player.delay_frames = frames;
        }
    }

    pub(crate) fn note_report(&mut self, seat: Slot, report: Report) {
        if let Some(Seat { player: Some(player), .. }) = self.seat_mut(seat) {
            player.report = report;
        }
    }

    /// Adds a seat whose client is away. `slots` must be free, and not empty.
    pub(super) fn add(&mut self, slots: SlotSet, holder: Option<Holder>, hold: Hold) -> Slot {
        let name = slots.first().unwrap_or_default();
        let (Ok(index) | Err(index)) = self.position(name);
        let seat = Seat {
            name,
            slots,
            holder,
            player: None,
            readiness: Readiness::Unknown,
            part: Part::Playing,
            hold,
        };
        self.seats.insert(index, seat);
        name
    }

    pub(super) fn remove(&mut self, name: Slot) -> Option<Seat> {
        self.position(name).ok().map(|index| self.seats.remove(index))
    }

    /// Notes who holds `slots`, and returns whether that was not known.
    pub(super) fn identify(&mut self, slots: SlotSet, identity: &str) -> bool {
        let is_new = slots
            .iter()
            .any(|slot| self.identities.get(&slot).is_none_or(|known| known != identity));
        self.identities.extend(slots.iter().map(|slot| (slot, identity.into())));
        is_new
    }

    /// Forgets who had the slots that are free now.
    pub(super) fn forget_former_holders(&mut self) {
        let taken = self.taken();
        self.identities.retain(|&slot, _| taken.contains(slot));
    }

    /// Adds a spectator, or gives a seat its player, who starts with `delay_frames`.
    pub(super) fn connect(&mut self, now: Time, member: Member, delay_frames: u32) {
        let Member { connection, seat: Some(name) } = member else {
            return self.spectators.push(member.connection);
        };
        self.last_visit.0 += 1;
        let (visit, report) = (self.last_visit, Report::default());
        if let Some(seat) = self.seat_mut(name) {
            seat.player = Some(Player { seat: name, connection, delay_frames, report, visit });
            seat.hold.note_attempt();
            seat.hold.restart(now);
        }
    }

    /// Forgets a connection. Returns the seat that it has left empty, if any.
    pub(super) fn disconnect(&mut self, now: Time, member: Member) -> Option<Slot> {
        self.spectators.retain(|&other| other != member.connection);
        let seat = self.seat_mut(member.seat?)?;
        // The seat may have gone to a newer connection already.
        seat.player.take_if(|player| player.connection == member.connection)?;
        seat.hold.restart(now);
        Some(seat.name)
    }

    fn seat_mut(&mut self, name: Slot) -> Option<&mut Seat> {
        self.position(name).ok().map(|index| &mut self.seats[index])
    }

    fn position(&self, name: Slot) -> Result<usize, usize> {
        self.seats.binary_search_by_key(&name, |seat| seat.name)
    }
}
