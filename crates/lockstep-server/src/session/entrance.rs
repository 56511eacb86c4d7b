//! Lets members into a session: newcomers, players who return, and spectators.

use lockstep_core::{Checksum, Slot, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::limits::max_player_data_bytes;
use lockstep_proto::session::{Board, Entry, SaveOffer, SeatId};
use lockstep_proto::wire::{ClientId, ToRelay};
use lockstep_proto::{Policy, Refusal, RefusalReason};

use super::phase::Phase;
use super::seats::{Claim, Part};
use super::{Position, Session, checksums};
use crate::context::Context;
use crate::member::Member;
use crate::moves::Epoch;
use crate::refusals::{draining, everyone_left, kicked, not_allowed, recovering, seated_already};
use crate::report::RelayEvent;
use crate::seal_key::SealKey;
use crate::token::Claims;

/// What a client has said of itself before its request. The default is what silence means.
#[derive(Debug, Default)]
pub(crate) struct Introduction<'a> {
    pub(crate) data: &'a [u8],
    pub(crate) slot: Option<Slot>,
    /// The checksum of the save's state that it holds.
    pub(crate) holds: Option<Checksum>,
    pub(crate) policy: Policy,
    pub(crate) save: Option<SaveOffer>,
    pub(crate) saved_slots: Vec<(Slot, Checksum)>,
    /// The last board that it has had, if the seal is good.
    pub(crate) board: Option<Board>,
}

impl<'a> Introduction<'a> {
    pub(crate) fn decode(message: &'a [u8], key: &SealKey) -> Self {
        let Ok(Some(ToRelay::Introduction {
            data,
            slot,
            holds,
            policy,
            save,
            saved_slots,
            sealed,
        })) = ToRelay::decode(message)
        else {
            return Self::default();
        };
        Self {
            data,
            slot,
            holds,
            policy,
            save,
            saved_slots: saved_slots.iter().collect(),
            board: key.open(sealed.0),
        }
    }
}

/// A client that asks for a new seat.
#[derive(Debug)]
pub(crate) struct Joiner<'a> {
    pub(crate) connection: ConnectionId,
    pub(crate) client: ClientId,
    /// Whom its join ticket named.
    pub(crate) identity: Option<String>,
    pub(crate) slots: usize,
    pub(crate) introduction: Introduction<'a>,
}

/// A client that asks for the seat of a token.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Returner {
    pub(crate) connection: ConnectionId,
    pub(crate) client: ClientId,
    /// It has not held that seat before.
    pub(crate) takes_over: bool,
    pub(crate) holds: Option<Checksum>,
    pub(crate) position: Position,
    /// The epoch that its history is from, in a session that can move.
    pub(crate) epoch: Option<Epoch>,
}

impl Session {
    pub(crate) fn join(&mut self, cx: &mut Context, joiner: Joiner<'_>) -> Result<(), Refusal> {
        let (connection, holds) = (joiner.connection, joiner.introduction.holds);
        // A seat in a copy that has lost would be lost with it.
        if self.is_candidate() || (matches!(self.phase, Phase::Playing(_)) && !self.is_sure()) {
            return Err(recovering());
        }
        if let Some(claim) = self.seating.claim_own(joiner.client) {
            return self.seat(cx, connection, claim, holds, Position::START, None).map(drop);
        }
        self.check_joiner(cx, &joiner)?;
        let is_running = match self.phase {
            Phase::Lobby(_) => false,
            Phase::Playing(_) if self.current.info().policy().drop_in => true,
            Phase::Restoring(_) => return Err(recovering()),
            _ => return Err(Refusal::new(RefusalReason::SessionFull, "the match has started")),
        };
        // The standby may be calling the others in, and would not wait for this one.
        if is_running && cx.is_draining && self.could_move(cx) {
            return Err(draining());
        }
        let Joiner {
            client,
            identity,
            slots,
            introduction: Introduction { data, slot: wish, .. },
            ..
        } = joiner;
        let open = self.current.in_play().publisher.open_slots();
        let rank = |slot| {
            open.contains(slot).then(|| self.life.as_ref().map(|it| it.rank(data, wish, slot)))
        };
        let claim = self.seating.claim_free(slots, client, identity, rank)?;
        let identity = self.pseudonym(cx, claim.identity.as_deref());
        let entry = Entry { identity, ..Entry::new(claim.id(), claim.slots, data.into()) };
        let seat = self.seat(cx, connection, claim, holds, Position::START, Some(entry))?;
        if is_running {
            self.current.vote().pardon(seat);
        }
        Ok(())
    }

    pub(crate) fn resume(
        &mut self,
        cx: &mut Context,
        token: &Claims,
        returner: Returner,
    ) -> Result<(), Refusal> {
        let Returner { connection, client, takes_over, holds, position, epoch } = returner;
        let claim = if self.life.is_some() {
            self.claim_on_board(cx.now, token.seat, token.identity.clone(), client, takes_over)?
        } else {
            let quitters = self.seating.unseat_quitters(cx, token);
            for seat in quitters.iter() {
                self.current.vote().pardon(seat);
            }
            if let Phase::Restoring(offers) = &mut self.phase {
                offers.withdraw(quitters);
            }
            self.seating.claim_by_token(token, client, takes_over)?
        };
        let seat = self.seat(cx, connection, claim, holds, position, None)?;
        if let Phase::Restoring(offers) = &mut self.phase {
            offers.note_return(cx.now, seat, takes_over, epoch);
        }
        // A new process has a new state. The same one is still part of any desync that it was in.
        if takes_over {
            self.current.vote().pardon(seat);
        } else {
            checksums::remind(
                &mut cx.connections,
                self.seating.roster(),
                self.current.vote(),
                seat,
            );
        }
        cx.stats.reconnects += 1;
        Ok(())
    }

    /// A client asks to watch. It `holds` the state of the save with that checksum.
    pub(crate) fn spectate(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        holds: Option<Checksum>,
        position: Position,
    ) -> Result<(), Refusal> {
        if matches!(self.phase, Phase::Restoring(_)) && !position.may_predate_restart {
            return Err(recovering());
        }
        let (roster, limit) = (self.seating.roster(), cx.config.session.max_spectators_per_session);
        if roster.spectators().len() >= limit as usize {
            let detail = format_args!("the limit is {limit}");
            return Err(Refusal::new(RefusalReason::TooManySpectators, detail));
        }
        self.check_open()?;
        self.current.check_supply(cx, roster, position.from)?;
        self.welcome(cx, Member { connection, seat: None }, holds, position);
        Ok(())
    }

    /// Tells a member what the session is and where it stands, and has it brought up to date.
    pub(super) fn welcome(
        &mut self,
        cx: &mut Context,
        member: Member,
        holds: Option<Checksum>,
        position: Position,
    ) {
        self.seating.welcome(cx, self.current.info(), member);
        self.seating.renew_tokens(cx, self.current.info(), self.phase.boot(cx));
        if let Some(quorum) = &mut self.quorum {
            quorum.welcome(&cx.connections, self.seating.roster(), member);
        }
        self.hasten_quorum(cx.now);
        // Until a match has been taken up again, a later board may yet come back.
        let has_final_board = !matches!(self.phase, Phase::Restoring(_));
        if let Some(life) = self.life.as_mut().filter(|_| has_final_board) {
            life.update(cx, self.seating.roster());
            life.greet(cx, member);
        }
        self.phase.greet(&mut cx.connections, &self.current, member);
        // This can move the clock, which the member must not hear of before its first board.
        if has_final_board {
            self.publish_board(cx);
        }
        if !self.life.as_mut().is_some_and(|life| life.admit(cx.now, member, holds, position)) {
            self.current.follow(self.seating.roster(), member, position);
        }
    }

    fn pseudonym(&self, cx: &Context, identity: Option<&str>) -> Option<u64> {
        identity.map(|it| cx.seal_key.pseudonym(&self.terms().key, it))
    }

    /// A session that has just been closed is freed at its next poll, and can take nobody until then.
    fn check_open(&self) -> Result<(), Refusal> {
        match self.phase {
            Phase::Closed if self.dropped.is_some() => Err(recovering()),
            Phase::Closed => Err(everyone_left()),
            _ => Ok(()),
        }
    }

    pub(super) fn check_joiner(&self, cx: &Context, joiner: &Joiner<'_>) -> Result<(), Refusal> {
        self.seating.check_unseated(joiner.identity.as_ref())?;
        // A rematch leaves its session's save behind, and is still what a latecomer with that save has come for.
        let is_fresh = !self.current.info().starts_from_save() && !self.is_rematch();
        if is_fresh && joiner.introduction.save.is_some() {
            return Err(not_allowed(format_args!(
                "another player has opened this session without a save; whoever has the save must join first"
            )));
        }
        let Some(board) = self.board() else { return Ok(()) };
        if let identity @ Some(_) = self.pseudonym(cx, joiner.identity.as_deref()) {
            if board.kicks.iter().any(|kick| kick.identity == identity) {
                return Err(kicked());
            }
            // The roster does not know the holders of seats that are held after a restart or a rematch.
            if board.seats.iter().any(|it| {
                it.identity == identity && self.seating.roster().seat_with_id(it.id).is_some()
            }) {
                return Err(seated_already());
            }
        }
        let (bytes, limit) =
            (joiner.introduction.data.len(), max_player_data_bytes(self.current.rules().players()));
        if bytes > limit {
            return Err(not_allowed(format_args!(
                "the player data has {bytes} bytes, and the limit is {limit}"
            )));
        }
        Ok(())
    }

    pub(super) fn claim_on_board(
        &self,
        now: Time,
        id: SeatId,
        identity: Option<String>,
        client: ClientId,
        takes_over: bool,
    ) -> Result<Claim, Refusal> {
        if self.life.as_ref().is_some_and(|life| life.has_kicked(id)) {
            return Err(kicked());
        }
        let may_get_later_board = match &self.phase {
            Phase::Lobby(lobby) => lobby.awaits_returns(now),
            phase => matches!(phase, Phase::Restoring(_)),
        };
        if may_get_later_board && self.seating.roster().seat_with_id(id).is_none() {
            return Err(recovering());
        }
        self.seating.claim_by_id(id, identity, client, takes_over)
    }

    /// Gives a client the seat that it has a claim to, and returns the seat's name. A new seat has an
    /// `entry` for the board.
    pub(super) fn seat(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        claim: Claim,
        holds: Option<Checksum>,
        position: Position,
        entry: Option<Entry>,
    ) -> Result<Slot, Refusal> {
        self.check_open()?;
        self.current.check_supply(cx, self.seating.roster(), position.from)?;
        let is_new_client = !self.seating.is_seated(&claim);
        let is_new_identity = self.seating.grant(cx, &claim);
        let Claim { slots, identity, .. } = claim;
        let seat = slots.first().unwrap_or_default();
        if matches!(self.phase, Phase::Playing(_)) {
            if entry.is_some() {
                self.seating.roster_mut().note_part(seat, Part::Waiting);
            } else if self.life.is_none() {
                self.current.in_play().publisher.level(slots);
            }
            if let Some(identity) = identity.filter(|_| is_new_identity) {
                cx.events.emit(|| RelayEvent::Identified { id: self.match_id(), slots, identity });
            }
            // The others see the old process leave, however quickly the new one has come.
            if is_new_client {
                self.seating.announce_away(&mut cx.connections);
            }
        }
        if let Some(life) = &mut self.life {
            life.board.seats.extend(entry);
        }
        self.welcome(cx, Member { connection, seat: Some(seat) }, holds, position);
        Ok(seat)
    }
}
