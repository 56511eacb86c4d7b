//! Connects a session to its quorum: opens one when the session can move, and drops the session when it
//! has.

use lockstep_core::Time;
use lockstep_proto::{Refusal, RefusalReason};

use super::Session;
use super::phase::Phase;
use super::quorum::{Quorum, Reception, Situation};
use crate::config::millis;
use crate::context::Context;
use crate::member::Member;
use crate::moves::{Answer, Epoch, OpenLobby, Pledge, Seats, Series, Term, TermNumber};
use crate::refusals::{moved, recovering};
use crate::report::RelayEvent;

/// How what a player brings compares with what the session has been brought so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Age {
    /// It is from an earlier epoch, so it may be of a copy of the match that has lost.
    Earlier,
    Same,
    Later,
}

/// How a session has been given up without a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dropped {
    /// Its players have been told to ask again.
    ForNow,
    ForGood,
}

impl Session {
    pub(crate) fn dropped(&self) -> Option<Dropped> {
        self.dropped
    }

    pub(crate) fn term(&self) -> Option<&Term> {
        self.quorum.as_deref().map(Quorum::term)
    }

    /// Whether this is the copy that goes on, as far as the relay can tell.
    pub(crate) fn is_sure(&self) -> bool {
        self.quorum.as_deref().is_none_or(Quorum::may_go_on) && !matches!(self.phase, Phase::Closed)
    }

    /// Whether it waits for a majority of its players, before this relay may run it.
    pub(crate) fn is_candidate(&self) -> bool {
        self.quorum.as_ref().is_some_and(|quorum| !quorum.is_leader())
    }

    pub(crate) fn is_slow_takeover(&self, now: Time) -> bool {
        self.quorum.as_ref().is_some_and(|it| it.is_slow_takeover(now))
    }

    pub(crate) fn is_taking_over(&self, cx: &Context) -> bool {
        self.quorum.as_ref().is_some_and(|it| it.is_taking_over(cx, self.seating.roster()))
    }

    /// Whether it is about to move to the standby, if the relay drains.
    pub(crate) fn could_move(&self, cx: &Context) -> bool {
        self.quorum.as_ref().is_some_and(|it| it.could_move(cx, self.seating.roster()))
    }

    /// A player has joined who had followed a session here from another relay.
    pub(crate) fn note_stray(&mut self) {
        if let Phase::Lobby(lobby) = &mut self.phase {
            lobby.has_stray = true;
        }
    }

    pub(crate) fn has_stray(&self) -> bool {
        matches!(&self.phase, Phase::Lobby(lobby) if lobby.has_stray)
    }

    /// None unless it is a lobby that waits for more players and has no board, and so nothing to lose by
    /// joining another.
    pub(crate) fn open_lobby(&self, cx: &Context) -> Option<OpenLobby> {
        (self.is_filling() && self.life.is_none()).then(|| {
            let (terms, info) = (self.terms(), self.current.info());
            let kind = (&terms.key, &terms.game_version, &info.rules, &info.settings);
            let free_slots = self.seating.free_slots().len();
            let taken_slots = info.rules.players() - free_slots;
            OpenLobby { kind: cx.seal_key.fingerprint(&kind), taken_slots, free_slots }
        })
    }

    /// The rest of its players are at the standby, so it is handed over.
    pub(crate) fn follow_strays(&mut self, now: Time) {
        if let Some(quorum) = &mut self.quorum {
            quorum.note_wanted(now);
        }
    }

    /// What those who knock can expect. The seats that are here are added to theirs.
    pub(crate) fn reception(&self, cx: &Context, pledge: &Pledge, seats: &mut Seats) -> Reception {
        match self.quorum.as_deref() {
            _ if matches!(self.phase, Phase::Closed) => Reception::Shut,
            Some(quorum) if self.has_future() => {
                quorum.reception(cx, self.seating.roster(), pledge, seats)
            }
            _ => Reception::Open,
        }
    }

    /// Takes the pledge of a player who has come back.
    ///
    /// # Errors
    /// If the player has promised itself to a later epoch. The session is then dropped, and its players
    /// bring it back wherever most of them meet.
    pub(crate) fn take_pledge(
        &mut self,
        cx: &mut Context,
        pledge: &Pledge,
    ) -> Result<Age, Refusal> {
        let is_undecided = self.is_undecided();
        let (has_future, epoch) = (self.has_future(), pledge.term.order.epoch);
        let Some(quorum) = &mut self.quorum else {
            self.quorum = is_undecided.then(|| Box::new(Quorum::brought(cx, pledge)));
            self.greet_quorum(cx);
            return Ok(Age::Same);
        };
        let known = quorum.term().order.epoch;
        if !quorum.consider(cx, pledge) && has_future {
            self.drop_copy(cx, &recovering());
            return Err(recovering());
        }
        Ok(match epoch.cmp(&known) {
            std::cmp::Ordering::Less => Age::Earlier,
            std::cmp::Ordering::Greater if !quorum.is_leader() => Age::Later,
            _ => Age::Same,
        })
    }

    pub(crate) fn hear_standby(
        &mut self,
        cx: &mut Context,
        series: Series,
        order: TermNumber,
        answer: Answer,
    ) {
        let quorum = self.quorum.as_mut().filter(|it| it.term().series == series);
        match quorum.and_then(|it| it.hear_standby(cx, order, answer)) {
            Some(epoch) => self.yield_to(cx, epoch),
            None => self.poll_quorum(cx),
        }
    }

    /// Another relay has taken the session over in `epoch`.
    pub(crate) fn yield_to(&mut self, cx: &mut Context, epoch: Epoch) {
        let Some(&Term { series, id, .. }) = self.term().filter(|_| self.has_future()) else {
            return;
        };
        if !self.is_candidate() {
            tracing::info!(%id, "the match has moved to another relay");
            cx.stats.sessions_moved_out += 1;
        }
        cx.moves.memory.raise_floor(series, id, TermNumber { epoch, serial: 0 });
        self.point_onward(cx);
        self.drop_copy(cx, &moved());
    }

    /// Another relay has seen the match to its end.
    pub(crate) fn yield_to_result(&mut self, cx: &mut Context) {
        if self.quorum.is_some() && matches!(self.phase, Phase::Playing(_)) {
            self.point_onward(cx);
            self.drop_copy(cx, &moved());
        }
    }

    /// Does what is due for a session that can move, or could.
    pub(super) fn poll_quorum(&mut self, cx: &mut Context) {
        if self.quorum.is_none() && !self.is_undecided() && cx.moves.standby.contact().is_some() {
            self.quorum = Some(Box::new(Quorum::found(cx, self.match_id())));
            self.greet_quorum(cx);
        }
        let has_future = self.has_future();
        let has_result = self.board().is_some_and(|board| board.stage.has_ended());
        let is_held = self.is_held();
        let Some(quorum) = &mut self.quorum else { return };
        let (id, roster) = (quorum.term().id, self.seating.roster());
        if !has_future {
            // Its last members follow the rematch, if that has gone.
            if self.is_succeeded()
                && cx.moves.memory.has_taken(cx.seal_key.next_match(id)) == Some(false)
                && self.term().is_some_and(|term| cx.moves.memory.is_outdated(term))
            {
                self.point_onward(cx);
                self.abandon(cx, &moved());
            }
            return;
        }
        let seat_hold = millis(self.current.rules().seat_hold_ms);
        if let Err(refusal) = quorum.poll(cx, Situation { roster, seat_hold, has_result, is_held })
        {
            self.drop_copy(cx, &refusal);
        }
    }

    /// Has the quorum polled before anything else happens, since a member has come or gone.
    pub(super) fn hasten_quorum(&mut self, now: Time) {
        if self.quorum.is_some() {
            self.next_tick = now;
        }
    }

    /// Has a new quorum know the members who are here already.
    fn greet_quorum(&mut self, cx: &Context) {
        let (Some(quorum), roster) = (&mut self.quorum, self.seating.roster()) else { return };
        let players = roster.players().map(|it| (it.connection, Some(it.seat)));
        for (connection, seat) in players.chain(roster.spectators().map(|it| (it, None))) {
            quorum.welcome(&cx.connections, roster, Member { connection, seat });
        }
    }

    /// A member who has only just come may not have been told of the standby.
    fn point_onward(&self, cx: &mut Context) {
        if let Some(quorum) = &self.quorum {
            quorum.point_onward(cx, self.seating.roster());
        }
    }

    /// Ends this copy of the session without a result.
    fn drop_copy(&mut self, cx: &mut Context, refusal: &Refusal) {
        let id = self.match_id();
        if let Some(quorum) = self.quorum.take() {
            cx.moves.memory.note_departure(quorum.term().series, id);
        }
        if matches!(self.phase, Phase::Playing(_)) {
            cx.events.emit(|| RelayEvent::MatchMoved { id });
        }
        let may_return = refusal.reason == RefusalReason::Recovering;
        self.dropped = Some(if may_return { Dropped::ForNow } else { Dropped::ForGood });
        self.abandon(cx, refusal);
    }

    /// Whether a player has caught up with the match, if one is being played.
    fn is_held(&self) -> bool {
        let is_behind = |connection| self.current.transfers().is_behind(connection);
        !matches!(self.phase, Phase::Playing(_))
            || !self.seating.roster().player_connections().all(is_behind)
    }

    /// Whether a result can still come of it, in this match or in a rematch that has yet to be called.
    fn has_future(&self) -> bool {
        match self.phase {
            Phase::Over { .. } => self.awaits_rematch(),
            Phase::Closed => false,
            _ => true,
        }
    }
}
