//! Decides who gets which seat and for how long, and lets members in and out.

use std::time::Duration;

use lockstep_core::{Frame, Slot, SlotSet, Time};
use lockstep_link::{ConnectionId, MAX_MESSAGE_BYTES};
use lockstep_proto::history::History;
use lockstep_proto::limits::link_pace;
use lockstep_proto::session::Board;
use lockstep_proto::wire::{ClientId, ToClient};
use lockstep_proto::{MatchInfo, Refusal, RefusalReason, Rules};

use super::hold::{Census, Hold};
use super::roster::{Holder, Part, Readiness, Roster, Seat};
use super::tokens::{Terms, Tokens};
use crate::config::millis;
use crate::connections::Role;
use crate::context::Context;
use crate::member::{Member, SessionId};
use crate::outbox::{Links, Outbox};
use crate::refusals::{load_timeout, recovering, replaced, seat_released, seated_already};
use crate::token::{BootId, Claims, SeatId, Signer};

/// No session gives out seats faster than this.
const SEATS_PER_MS: u64 = 1024;

/// A client's right to some slots, which has been checked.
#[derive(Debug)]
pub(crate) struct Claim {
    pub(crate) slots: SlotSet,
    holder: Holder,
    /// Whom its join ticket named.
    pub(crate) identity: Option<String>,
}

impl Claim {
    pub(crate) fn id(&self) -> SeatId {
        self.holder.id
    }
}

#[derive(Debug)]
pub(crate) struct Seating {
    session: SessionId,
    terms: Terms,
    all_slots: SlotSet,
    roster: Roster,
    tokens: Tokens,
    /// Who was last announced to be away. None until the match runs.
    away: Option<SlotSet>,
    /// Since when no player has been connected. None while one is.
    deserted_since: Option<Time>,
    /// How many seats have been taken, and all the slots that they have had.
    seats_taken: u64,
    ever_taken: SlotSet,
    /// The latest seats that were lost for loading too long.
    late_loaders: Vec<SeatId>,
}

impl Seating {
    pub(crate) fn new(session: SessionId, terms: Terms, slots: usize) -> Self {
        let (all_slots, tokens) = (Slot::all(slots).collect(), Tokens::new(slots));
        Self {
            session,
            terms,
            all_slots,
            roster: Roster::default(),
            tokens,
            away: None,
            deserted_since: None,
            seats_taken: 0,
            ever_taken: SlotSet::EMPTY,
            late_loaders: Vec::new(),
        }
    }

    pub(crate) fn session(&self) -> SessionId {
        self.session
    }

    pub(crate) fn terms(&self) -> &Terms {
        &self.terms
    }

    pub(crate) fn roster(&self) -> &Roster {
        &self.roster
    }

    /// For noting what players say. Outside this folder, it cannot add or remove anyone.
    pub(crate) fn roster_mut(&mut self) -> &mut Roster {
        &mut self.roster
    }

    /// The seat that `client` has already. One whose welcome was lost with its link asks to join
    /// again, and must not take a second seat.
    pub(crate) fn claim_own(&self, client: ClientId) -> Option<Claim> {
        self.roster.seats().iter().find_map(|seat| {
            let holder = seat.holder.filter(|holder| holder.client == Some(client))?;
            Some(Claim { slots: seat.slots, holder, identity: None })
        })
    }

    /// One ticket gets one seat.
    pub(crate) fn check_unseated(&self, identity: Option<&String>) -> Result<(), Refusal> {
        let is_theirs = |seat: &Seat| self.roster.identities().get(&seat.name) == identity;
        if identity.is_some() && self.roster.seats().iter().any(is_theirs) {
            return Err(seated_already());
        }
        Ok(())
    }

    /// Checks that `free` slots are enough for a seat with `count`.
    pub(crate) fn check_room(&self, free: usize, count: usize) -> Result<(), Refusal> {
        if free >= count {
            return Ok(());
        }
        let detail = format_args!("{free} of its {} slots are free", self.all_slots.len());
        Err(Refusal::new(RefusalReason::SessionFull, detail))
    }

    /// A new seat with `count` free slots. Those of the lowest `rank` come first, and those without one
    /// cannot be had.
    pub(crate) fn claim_free<Rank: Ord>(
        &mut self,
        count: usize,
        client: ClientId,
        identity: Option<String>,
        rank: impl Fn(Slot) -> Option<Rank>,
    ) -> Result<Claim, Refusal> {
        let free = self.free_slots();
        let mut free: Vec<_> = free.iter().filter_map(|slot| Some((rank(slot)?, slot))).collect();
        free.sort_unstable();
        self.check_room(free.len(), count)?;
        self.seats_taken += 1;
        let holder = Holder { id: SeatId(self.seats_taken), client: Some(client) };
        let slots: SlotSet = free.iter().take(count).map(|&(_, slot)| slot).collect();
        // A board says who has each slot, so its tokens need not.
        if !self.terms.features.has_board() {
            self.tokens.successors.insert(slots & self.ever_taken, holder.id);
        }
        self.ever_taken = self.ever_taken | slots;
        Ok(Claim { slots, holder, identity })
    }

    /// Has the roster hold the seats of a board from before a restart or a rematch, and no others.
    /// Returns the names of the seats that it has dropped, whose players are to ask again.
    pub(crate) fn follow_board(&mut self, cx: &mut Context, board: &Board) -> SlotSet {
        let is_listed = |seat: &Seat| {
            board.seats.iter().any(|it| (Some(it.id), it.slots) == (seat.id(), seat.slots))
        };
        let dropped = self.roster.names(|seat| !is_listed(seat));
        self.expel(cx, dropped, recovering);
        for entry in &board.seats {
            if self.roster.seat_with_id(entry.id).is_none() {
                self.roster.add(
                    entry.slots,
                    Some(Holder { id: entry.id, client: None }),
                    Hold::new(cx.now),
                );
            }
        }
        // A crash may have lost the newest seats, so their numbers go by the calendar.
        let newest = board.seats.iter().map(|it| it.id.0).max().unwrap_or(0);
        self.seats_taken = newest.max(cx.unix_ms() * SEATS_PER_MS);
        dropped
    }

    /// Has two slots change owners. Returns the players who have to be welcomed to their new seats, each
    /// as it was and as it is now.
    pub(crate) fn swap(&mut self, first: Slot, second: Slot) -> Vec<[Member; 2]> {
        let both = SlotSet::from(first) | second.into();
        let names = self.roster.names(|seat| !(seat.slots & both).is_empty());
        let identity = |name| self.roster.identities().get(&name).cloned();
        let identities: Vec<_> = names.iter().map(identity).collect();
        let seats: Vec<_> = names.iter().filter_map(|name| self.roster.remove(name)).collect();
        let mut moved = Vec::new();
        for (seat, identity) in seats.into_iter().zip(identities) {
            let slots = (seat.slots - both) | (both - seat.slots);
            let name = self.roster.add(slots, seat.holder, seat.hold);
            self.roster.note_readiness(name, seat.readiness);
            if let Some(identity) = identity {
                self.roster.identify(slots, &identity);
            }
            if let Some(connection) = seat.connection() {
                moved.push([seat.name, name].map(|name| Member { connection, seat: Some(name) }));
            }
        }
        moved
    }

    /// Learns from a token which seats were given up before a restart. Turns out whoever has taken
    /// one of those back, and returns their names.
    pub(crate) fn unseat_quitters(&mut self, cx: &mut Context, token: &Claims) -> SlotSet {
        let successors = &mut self.tokens.successors;
        successors.merge(&token.successors);
        let quitters = self.roster.names(|seat| {
            seat.holder.is_some_and(|holder| successors.have_replaced(holder.id, seat.slots))
        });
        for slot in self.expel(cx, quitters, seat_released).iter() {
            self.roster.add(slot.into(), None, Hold::new(cx.now));
        }
        quitters
    }

    /// Notes that the seats `names` are about to be lost for loading too long. A player who is away
    /// is told so when it returns.
    pub(crate) fn note_late_loaders(&mut self, names: SlotSet) {
        let holders = names.iter().filter_map(|name| self.roster.seat(name)?.holder);
        self.late_loaders.extend(holders.map(|holder| holder.id));
        self.late_loaders.drain(..self.late_loaders.len().saturating_sub(self.all_slots.len()));
    }

    pub(crate) fn late_loaders(&self) -> &[SeatId] {
        &self.late_loaders
    }

    /// The seat that a token names. Only a client that `takes_over` can get it from another.
    pub(crate) fn claim_by_token(
        &self,
        token: &Claims,
        client: ClientId,
        takes_over: bool,
    ) -> Result<Claim, Refusal> {
        if self.late_loaders.contains(&token.seat) {
            return Err(load_timeout());
        }
        if self.tokens.successors.have_replaced(token.seat, token.slots) {
            return Err(seat_released());
        }
        let seat = token.slots.first().and_then(|name| self.roster.seat(name));
        let unclaimed = self.roster.slots(|seat| seat.holder.is_none());
        match seat.ok_or_else(seat_released)?.holder {
            Some(holder) if holder.id != token.seat => return Err(seat_released()),
            Some(holder) if holder.client != Some(client) && !takes_over => return Err(replaced()),
            None if !(token.slots - unclaimed).is_empty() => return Err(seat_released()),
            _ => {}
        }
        let holder = Holder { id: token.seat, client: Some(client) };
        Ok(Claim { slots: token.slots, holder, identity: token.identity.clone() })
    }

    /// The seat `id` in a session with a board, where a seat may have other slots than its token names.
    pub(crate) fn claim_by_id(
        &self,
        id: SeatId,
        identity: Option<String>,
        client: ClientId,
        takes_over: bool,
    ) -> Result<Claim, Refusal> {
        let Some(seat) = self.roster.seat_with_id(id) else {
            return Err(if self.late_loaders.contains(&id) {
                load_timeout()
            } else {
                seat_released()
            });
        };
        if seat.holder.and_then(|it| it.client).is_some_and(|it| it != client) && !takes_over {
            return Err(replaced());
        }
        Ok(Claim { slots: seat.slots, holder: Holder { id, client: Some(client) }, identity })
    }

    /// Whether the claim is to a seat that the same client holds now.
    pub(crate) fn is_seated(&self, claim: &Claim) -> bool {
        self.roster.seats().iter().any(|seat| seat.holder == Some(claim.holder))
    }

    /// Gives the claimed slots one seat, and closes any connection that they had. Returns whether the
    /// claim has brought an identity that was not known.
    pub(crate) fn grant(&mut self, cx: &mut Context, claim: &Claim) -> bool {
        let (mut readiness, mut part, mut hold) =
            (Readiness::Unknown, Part::Playing, Hold::new(cx.now));
        for seat in claim.slots.iter().filter_map(|slot| self.roster.remove(slot)) {
            if seat.holder.is_some_and(|holder| holder.id == claim.holder.id) {
                (readiness, part, hold) = (seat.readiness, seat.part, seat.hold);
            }
            match seat.connection() {
                Some(old) if seat.holder == Some(claim.holder) => cx.connections.close(cx.now, old),
                Some(old) => cx.connections.refuse(cx.now, old, replaced()),
                None => {}
            }
        }
        let name = self.roster.add(claim.slots, Some(claim.holder), hold);
        self.roster.note_readiness(name, readiness);
        self.roster.note_part(name, part);
        claim.identity.as_ref().is_some_and(|identity| self.roster.identify(claim.slots, identity))
    }

    /// Holds each free slot as a seat of its own, for whoever shows a token for it after a restart.
    /// Returns those slots.
    pub(crate) fn hold_free_slots(&mut self, now: Time) -> SlotSet {
        let free = self.free_slots();
        for slot in free.iter() {
            self.roster.add(slot.into(), None, Hold::new(now));
        }
        free
    }

    /// Makes a visitor a member. A player's seat must have been granted.
    pub(crate) fn welcome(&mut self, cx: &mut Context, info: &MatchInfo, member: Member) {
        let Some(connection) = cx.connections.get_mut(member.connection) else { return };
        connection.role = Role::Member(self.session, member);
        if member.seat.is_some() {
            self.deserted_since = None;
            connection.link.set_max_message_bytes(MAX_MESSAGE_BYTES);
            connection.link.set_pace(link_pace(info.rules.sim_rate_hz, 0));
        }
        self.roster.connect(cx.now, member, info.rules.first_delay_frames());

        let slots = self.roster.slots(|seat| Some(seat.name) == member.seat);
        cx.connections.tell(member.connection, &ToClient::Welcome { info: info.clone(), slots });
        if let Some(away) = self.away {
            cx.connections.tell(member.connection, &ToClient::Away { slots: away - slots });
        }
    }

    /// Forgets a connection that has ended. Returns the seat that it has left empty, if any.
    pub(crate) fn see_out(&mut self, now: Time, member: Member) -> Option<Slot> {
        let seat = self.roster.disconnect(now, member)?;
        if self.roster.players().next().is_none() {
            self.deserted_since = Some(now);
        }
        Some(seat)
    }

    /// Gives a seat up for good, and returns its slots.
    pub(crate) fn release(&mut self, name: Slot) -> SlotSet {
        self.roster.remove(name).map_or(SlotSet::EMPTY, |seat| seat.slots)
    }

    /// Releases the seats `names`, tells their players why, and returns their slots.
    pub(crate) fn expel(
        &mut self,
        cx: &mut Context,
        names: SlotSet,
        refusal: impl Fn() -> Refusal,
    ) -> SlotSet {
        let mut slots = SlotSet::EMPTY;
        for name in names.iter() {
            if let Some(player) = self.roster.player(name) {
                cx.connections.refuse(cx.now, player.connection, refusal());
            }
            slots = slots | self.release(name);
        }
        slots
    }

    /// Turns every member away.
    pub(crate) fn dismiss_all(&self, cx: &mut Context, refusal: &Refusal) {
        for connection in self.roster.connections() {
            cx.connections.refuse(cx.now, connection, refusal.clone());
        }
    }

    /// Tells everyone which slots have no connection, if that has changed.
    pub(crate) fn announce_away(&mut self, out: &mut impl Outbox) {
        let slots = self.all_slots - self.roster.slots(|seat| seat.player.is_some());
        if self.away != Some(slots) {
            self.away = Some(slots);
            out.announce(self.roster.connections(), &ToClient::Away { slots });
        }
    }

    /// The relay has not run for `duration`, up to `now`. That time counts against nobody.
    pub(crate) fn forgive(&mut self, now: Time, duration: Duration) {
        for name in self.roster.names(|_| true).iter() {
            self.roster.note(Some(name), |hold| hold.forgive(now));
        }
        self.deserted_since = self.deserted_since.map(|since| now.min(since + duration));
    }

    /// Counts the time against the seats that are missed. `is_served` says whether a player waits for the relay.
    pub(crate) fn settle_holds(
        &mut self,
        now: Time,
        links: &impl Links,
        history: &History,
        due: Option<Frame>,
        is_served: impl Fn(ConnectionId) -> bool,
    ) {
        let census = Census::new(now, links, &self.roster, history, due);
        let absence_of = |seat: &Seat| {
            (seat.name, census.absence_of(seat, || seat.connection().is_some_and(&is_served)))
        };
        for (name, absence) in Vec::from_iter(self.roster.seats().iter().map(absence_of)) {
            self.roster.note(Some(name), |hold| hold.settle(now, absence));
        }
    }

    /// The seats that the others have missed for as long as a seat is held. All seats, once no player
    /// has been connected for that long.
    pub(crate) fn expired(&mut self, now: Time, rules: &Rules) -> Vec<(Slot, Refusal)> {
        let limit = millis(rules.seat_hold_ms);
        if self.roster.players().next().is_none()
            && now.since(*self.deserted_since.get_or_insert(now)) >= limit
        {
            return self.roster.seats().iter().map(|seat| (seat.name, seat_released())).collect();
        }
        let verdict =
            |seat: &Seat| Some((seat.name, seat.hold.verdict(limit, seat.player.is_some())?));
        self.roster.seats().iter().filter_map(verdict).collect()
    }

    /// Sends the tokens that are due. They say that their holder's frames come from the run `boot`.
    pub(crate) fn renew_tokens(&mut self, cx: &mut Context, info: &MatchInfo, boot: BootId) {
        let lifetime_ms = cx.config.limits.token_lifetime_ms;
        let signer = Signer { key: &cx.token_key, boot, unix_ms: cx.unix_ms(), lifetime_ms };
        self.tokens.renew(cx.now, &mut cx.connections, &signer, &self.roster, &self.terms, info);
    }

    /// The seats are final. If any has changed hands, every token is renewed to say so.
    pub(crate) fn close_lobby(&mut self) {
        if !self.tokens.successors.is_empty() {
            self.expire_tokens();
        }
    }

    /// The slots that no seat has.
    pub(crate) fn free_slots(&self) -> SlotSet {
        self.all_slots - self.roster.taken()
    }

    /// The match starts without those who have left its lobby.
    pub(crate) fn forget_former_holders(&mut self) {
        self.roster.forget_former_holders();
    }

    /// Makes every token due for renewal.
    pub(crate) fn expire_tokens(&mut self) {
        self.tokens.expire_all();
    }
}
