//! What the session of one match hands to that of the next: its charter, its board, its quorum, and its members
//! one by one.

use lockstep_core::Checksum;
use lockstep_link::ConnectionId;
use lockstep_proto::session::{Board, SeatId, Stage};
use lockstep_proto::wire::ClientId;
use lockstep_proto::{MatchId, MatchInfo, Refusal};

use super::phase::Phase;
use super::quorum::Quorum;
use super::{Joiner, Position, Session};
use crate::context::Context;
use crate::member::Member;
use crate::outbox::TransferLanes;
use crate::token::Charter;

/// What a member's message calls for in the session's next match.
#[derive(Debug, Clone, Copy)]
pub(crate) enum ForRematch {
    /// Open its lobby, as this member has asked.
    Open(Member),
    /// Take the member there.
    Enter(Member),
    /// Do not hold this seat there.
    Leave(SeatId),
}

/// A member on its way from one match of a session to the next.
#[derive(Debug)]
pub(crate) struct Traveller {
    connection: ConnectionId,
    /// None for a spectator.
    seat: Option<(SeatId, ClientId)>,
    identity: Option<String>,
    holds: Option<Checksum>,
}

/// What the next match of a session takes over from the last.
#[derive(Debug)]
pub(crate) struct Inheritance(Option<Box<Quorum>>);

impl Session {
    pub(crate) fn is_rematch(&self) -> bool {
        self.board().is_some_and(|board| board.is_rematch)
    }

    /// Whether its match has ended, and a player is there who may call for the next.
    pub(crate) fn awaits_rematch(&self) -> bool {
        matches!(self.phase, Phase::Over { .. })
            && self.life.as_ref().is_some_and(|life| life.awaits_rematch())
            && !self.seating.roster().seats().is_empty()
    }

    pub(super) fn is_succeeded(&self) -> bool {
        matches!(self.phase, Phase::Over { .. })
            && self.board().is_some_and(|board| board.stage == Stage::Succeeded)
    }

    /// Checks that a newcomer who has come between two matches would have a place in the next.
    pub(crate) fn check_place_for(&self, cx: &Context, joiner: &Joiner<'_>) -> Result<(), Refusal> {
        if self.seating.claim_own(joiner.client).is_some() {
            return Ok(());
        }
        self.check_joiner(cx, joiner)?;
        self.seating.check_room(self.seating.free_slots().len(), joiner.slots)
    }

    /// What the next match is opened with.
    pub(crate) fn charter_rematch(&mut self, cx: &Context) -> Option<(Charter, Board)> {
        let life = self.life.as_mut()?;
        life.update(cx, self.seating.roster());
        let (id, terms) = (cx.seal_key.next_match(life.board.id), self.seating.terms());
        let info = MatchInfo::new(
            id,
            self.current.rules().clone(),
            cx.seal_key.seed_of(id),
            life.board.settings.clone(),
        );
        let board = life.board.for_rematch(&info);
        let (key, game_version) = (terms.key.clone(), terms.game_version.clone());
        Some((Charter { info, key, game_version, features: terms.features }, board))
    }

    pub(crate) fn bequeath(&self, next: MatchId) -> Inheritance {
        let roster = self.seating.roster();
        Inheritance(self.quorum.as_ref().map(|it| Box::new(it.for_rematch(next, roster))))
    }

    pub(crate) fn inheriting(self, Inheritance(quorum): Inheritance) -> Self {
        Self { quorum, ..self }
    }

    /// The next match has been opened, so the members are told to go there.
    pub(crate) fn mark_succeeded(&mut self, cx: &mut Context) {
        if let Some(life) = &mut self.life {
            life.board.stage = Stage::Succeeded;
        }
        self.publish_board(cx);
    }

    /// Takes a member out, and keeps its connection for the next match.
    pub(crate) fn see_off(&mut self, cx: &mut Context, member: Member) -> Option<Traveller> {
        let (connection, roster) = (member.connection, self.seating.roster());
        let holder = match member.seat {
            Some(name) => Some(roster.seat(name)?.holder?),
            None => None,
        };
        let traveller = Traveller {
            connection,
            seat: holder.and_then(|it| Some((it.id, it.client?))),
            identity: member.seat.and_then(|name| roster.identities().get(&name).cloned()),
            holds: self.life.as_ref()?.held_by(connection),
        };
        self.forget(member);
        cx.connections.cancel_download(connection);
        cx.connections.end_upload(connection);
        if let Some(seat) = self.seating.see_out(cx.now, member) {
            self.release(seat);
        }
        Some(traveller)
    }

    /// Takes in a member of the session's last match.
    pub(crate) fn receive(
        &mut self,
        cx: &mut Context,
        traveller: Traveller,
    ) -> Result<(), Refusal> {
        let Traveller { connection, seat, identity, holds } = traveller;
        let Some((id, client)) = seat else {
            return self.spectate(
                cx,
                connection,
                holds,
                Position { may_predate_restart: true, ..Position::START },
            );
        };
        let claim = self.claim_on_board(cx.now, id, identity, client, false)?;
        self.seat(cx, connection, claim, holds, Position::START, None).map(drop)
    }

    /// The player of `seat` has left the last match, so its place in this lobby is not held.
    pub(crate) fn give_up(&mut self, seat: SeatId) {
        let held = self.seating.roster().seat_with_id(seat).filter(|it| it.player.is_none());
        if let Some(name) = held.map(|seat| seat.name).filter(|_| self.is_lobby()) {
            self.release(name);
        }
    }
}
