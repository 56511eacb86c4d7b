//! Sends each member what it lacks: its pledge, the standby's address, and whether to knock there.

use std::collections::{BTreeMap, HashMap};

use lockstep_link::ConnectionId;
use lockstep_proto::session::SeatId;
use lockstep_proto::wire::{Rest, Secret, ToClient};

use crate::context::Context;
use crate::member::Member;
use crate::moves::{Contact, Epoch, Pledge, Reach, Seats, Term};
use crate::outbox::{Links, Outbox};
use crate::session::seats::{Roster, Seat};

/// What a member has been told on its link.
#[derive(Debug, Clone)]
struct Told {
    reach: Reach,
    round: u32,
    standby: Option<String>,
    is_urged: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Notices {
    /// Counts the pledges and promises that the players have been sent, and is 0 before the first.
    round: u32,
    epoch: Epoch,
    receipts: Seats,
    /// The seats that have a pledge of any round.
    pledged: Seats,
    members: HashMap<ConnectionId, Told>,
    /// It outlasts a seat's link.
    reaches: BTreeMap<SeatId, Reach>,
}

impl Notices {
    /// Has every player sent a leader's term, or asked to promise itself to a candidate's `epoch`.
    pub(super) fn begin_round(&mut self, epoch: Epoch) {
        (self.round, self.epoch) = (self.round + 1, epoch);
        self.receipts.clear();
    }

    pub(super) fn note_receipt(&mut self, seat: SeatId, round: u32) {
        self.pledged.insert(seat);
        if round == self.round {
            self.receipts.insert(seat);
        }
    }

    pub(super) fn note_promise(&mut self, seat: SeatId) {
        self.receipts.insert(seat);
    }

    pub(super) fn has_pledge(&self, seat: SeatId) -> bool {
        self.pledged.contains(&seat)
    }

    pub(super) fn has_receipt(&self, seat: SeatId) -> bool {
        self.receipts.contains(&seat)
    }

    pub(super) fn welcome(&mut self, links: &impl Links, roster: &Roster, member: Member) {
        let id = member.connection;
        let reach = Reach::of(links, id);
        self.members.entry(id).or_insert(Told { reach, round: 0, standby: None, is_urged: false });
        self.pledged.retain(|&seat| roster.seat_with_id(seat).is_some());
        self.reaches.retain(|&seat, _| roster.seat_with_id(seat).is_some());
        self.reaches.extend(seat_id(roster, member).map(|seat| (seat, reach)));
    }

    pub(super) fn forget(&mut self, connection: ConnectionId) {
        self.members.remove(&connection);
    }

    pub(super) fn forget_members(&mut self) {
        self.members.clear();
    }

    pub(super) fn can_players_follow(&self, roster: &Roster, contact: &Contact) -> bool {
        let mut reaches = roster.seats().iter().filter_map(|seat| self.reaches.get(&seat.id()?));
        reaches.all(|reach| reach.address(contact).is_some())
    }

    pub(super) fn can_everyone_follow(&self, roster: &Roster, contact: &Contact) -> bool {
        self.can_players_follow(roster, contact)
            && self.members.values().all(|told| told.reach.address(contact).is_some())
    }

    /// Tells every member where the standby is, which has the session now.
    pub(super) fn point_onward(&self, cx: &mut Context, roster: &Roster) {
        let Some(contact) = cx.moves.standby.last_contact() else { return };
        for to in roster.connections() {
            if let Some(address) =
                self.members.get(&to).and_then(|told| told.reach.address(contact))
            {
                cx.connections.tell(to, &ToClient::Standby { address });
            }
        }
    }

    pub(super) fn send(
        &mut self,
        cx: &mut Context,
        roster: &Roster,
        term: &Term,
        (is_own, is_urged): (bool, bool),
    ) {
        let contact = cx.moves.standby.last_contact();
        let contact =
            contact.filter(|it| term.standby() == Some(it.boot) && term.names_only(it.boot));
        let players = roster.seats().iter().filter_map(|it| Some((it.connection()?, it.id())));
        for (to, seat) in players.chain(roster.spectators().map(|to| (to, None))) {
            let Some(told) = self.members.get_mut(&to).filter(|it| it.reach != Reach::None) else {
                continue;
            };
            if let Some(seat) = seat.filter(|_| told.round != self.round) {
                told.round = self.round;
                let (number, epoch, key) = (self.round, self.epoch, &cx.seal_key);
                if is_own {
                    let sealed = Pledge::new(seat, term.clone()).seal(key);
                    cx.connections.tell(to, &ToClient::Pledge { number, sealed: Secret(&sealed) });
                } else {
                    let sealed = epoch.promise(term.series, key);
                    cx.connections.tell(to, &ToClient::Promise { number, sealed: Rest(&sealed) });
                }
            }
            // While the standby changes, the client keeps the one that it has.
            let standby = contact.and_then(|it| told.reach.address(it));
            let standby = standby.or(term.is_pinned().then_some("")).filter(|_| is_own);
            if let Some(address) = standby.filter(|&it| told.standby.as_deref() != Some(it)) {
                told.standby = Some(address.into());
                cx.connections.tell(to, &ToClient::Standby { address });
            }
            if std::mem::replace(&mut told.is_urged, is_urged) != is_urged {
                cx.connections.tell(to, &ToClient::Urge { is_urged });
            }
        }
    }
}

fn seat_id(roster: &Roster, member: Member) -> Option<SeatId> {
    roster.seat(member.seat?).and_then(Seat::id)
}
