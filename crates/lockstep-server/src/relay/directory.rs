//! The table of sessions: finds them by key or match, runs those that are due, and frees them.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use lockstep_core::Time;
use lockstep_proto::limits::RETURN_WINDOW;
use lockstep_proto::session::Board;
use lockstep_proto::{MatchId, Refusal, RefusalReason};
use slab::Slab;

use super::ended::{Ended, LostSeats};
use super::rematch;
use crate::context::Context;
use crate::member::SessionId;
use crate::refusals::{draining, recovering};
use crate::session::{Dropped, Session};
use crate::timers::Timers;
use crate::token::Charter;

/// How long a drain lets a lobby try to move.
const MOVE_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Directory {
    sessions: Slab<Session>,
    /// Oldest first. A key has several while ended matches linger, and after a restart.
    by_key: HashMap<String, Vec<SessionId>>,
    by_match: HashMap<MatchId, SessionId>,
    ended: Ended,
    /// The matches from before a restart that the host has not asked about.
    returning: HashSet<MatchId>,
    /// Until when matches from before a restart are expected back. None until one is asked for.
    returns_until: Option<Time>,
    is_crowded: bool,
    /// When a drain closes the lobbies that have not moved to the standby.
    close_lobbies_at: Option<Time>,
    /// The matches that were dropped in a drain, without a result.
    handed_over: HashSet<MatchId>,
    /// The lobbies that a drain has closed.
    drained: HashSet<MatchId>,
    /// Until when a drain waits for a match that has failed to move.
    drains_until: Time,
    timers: Timers,
}

impl Directory {
    pub(super) fn len(&self) -> usize {
        self.sessions.len()
    }

    pub(super) fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.sessions.iter().map(|(_, session)| session)
    }

    pub(super) fn sessions_mut(&mut self) -> impl Iterator<Item = &mut Session> {
        self.sessions.iter_mut().map(|(_, session)| session)
    }

    pub(super) fn find(&self, id: MatchId) -> Option<SessionId> {
        self.by_match.get(&id).copied()
    }

    /// The session that a key opens. A lobby comes first, since it could not fill otherwise.
    pub(super) fn find_key(&self, key: &str) -> Option<SessionId> {
        self.active_under(key).min_by_key(|&id| !self.get(id).is_lobby())
    }

    /// Whether a match may still be brought back under a key that opens no session.
    pub(super) fn has_dormant(&self, key: &str) -> bool {
        self.by_key.get(key).into_iter().flatten().any(|&id| self.get(id).is_dormant())
    }

    pub(super) fn ended(&self) -> &Ended {
        &self.ended
    }

    /// Until when players are expected to bring matches back. The time runs from the first call, since
    /// the network may have come up later than the relay.
    fn returns_until(&mut self, now: Time) -> Time {
        *self.returns_until.get_or_insert(now + RETURN_WINDOW)
    }

    /// Whether a match that the relay does not have may still be brought back.
    pub(super) fn expects_returns(&mut self, now: Time) -> bool {
        now < self.returns_until(now) || self.is_crowded
    }

    pub(super) fn get(&self, id: SessionId) -> &Session {
        &self.sessions[id.0]
    }

    /// The session, which will be polled soon since it may be about to change.
    pub(super) fn get_mut(&mut self, id: SessionId) -> &mut Session {
        self.timers.wake(id.0);
        &mut self.sessions[id.0]
    }

    /// Whether a new session could be opened.
    pub(super) fn has_room(&self, cx: &Context) -> bool {
        let is_full = self.sessions.len() >= cx.config.limits.max_sessions as usize;
        !(is_full || cx.is_draining || cx.is_overloaded)
    }

    /// Checks that a session can be opened for the match `id`, while so many others are `coming`.
    pub(super) fn check_room(
        &self,
        cx: &Context,
        id: MatchId,
        coming: usize,
    ) -> Result<(), Refusal> {
        let limit = cx.config.limits.max_sessions;
        // A match that has failed to move may come back.
        if cx.is_draining && !self.handed_over.contains(&id) {
            return Err(draining());
        }
        if self.sessions.len() + coming >= limit as usize {
            return Err(Refusal::new(
                RefusalReason::TooManySessions,
                format_args!("the relay hosts {limit} sessions"),
            ));
        }
        Ok(())
    }

    /// Adds the session that `build` makes, if there is room for one.
    pub(super) fn open(
        &mut self,
        cx: &mut Context,
        charter: Charter,
        build: impl FnOnce(&mut Context, SessionId, Charter) -> Session,
    ) -> Result<SessionId, Refusal> {
        self.check_room(cx, charter.info.id, 0)?;
        let id = SessionId(self.sessions.vacant_key());
        self.by_match.insert(charter.info.id, id);
        self.by_key.entry(charter.key.clone()).or_default().push(id);
        self.sessions.insert(build(cx, id, charter));
        self.timers.wake(id.0);
        Ok(id)
    }

    /// Opens a session that continues no other. Only these are refused in an overload.
    pub(super) fn open_new(
        &mut self,
        cx: &mut Context,
        charter: Charter,
        board: Option<Board>,
    ) -> Result<SessionId, Refusal> {
        if cx.is_overloaded && !cx.is_draining {
            let detail = "the relay is too busy for another session; try again soon";
            return Err(Refusal::new(RefusalReason::TooManySessions, detail));
        }
        self.open(cx, charter, |cx, id, charter| Session::new(cx, id, charter, board))
    }

    /// Opens a session for a match from before a restart.
    pub(super) fn reopen(
        &mut self,
        cx: &mut Context,
        charter: Charter,
        board: Option<Board>,
    ) -> Result<SessionId, Refusal> {
        let (match_id, until) = (charter.info.id, self.returns_until(cx.now));
        let id = self.open(cx, charter, |cx, id, charter| {
            Session::reopened(cx, id, charter, board, until)
        })?;
        self.returning.insert(match_id);
        Ok(id)
    }

    #[cfg(feature = "tokio")]
    pub(super) fn take_returning(&mut self) -> HashSet<MatchId> {
        std::mem::take(&mut self.returning)
    }

    /// Refuses a match's tokens from now on, and its players if they are back already.
    pub(super) fn note_ended(&mut self, cx: &mut Context, id: MatchId) {
        self.ended.insert(id, LostSeats::default());
        if let Some(session) = self.find(id) {
            self.get_mut(session).end(cx);
        }
    }

    pub(super) fn drain(&mut self, cx: &mut Context) {
        cx.is_draining = true;
        self.close_lobbies_at = cx.moves.standby.contact().map(|_| cx.now + MOVE_TIME);
        self.close_lobbies(cx, Session::could_move);
    }

    /// Whether a drain has closed this lobby, which one who comes back to it is to be told.
    pub(super) fn has_drained(&self, id: MatchId) -> bool {
        self.drained.contains(&id)
    }

    pub(super) fn is_drained(&self, cx: &Context) -> bool {
        cx.is_draining && self.sessions.is_empty() && cx.now >= self.drains_until
    }

    fn close_lobbies(&mut self, cx: &mut Context, is_spared: impl Fn(&Session, &Context) -> bool) {
        for (key, session) in &mut self.sessions {
            if session.is_filling() && !is_spared(session, cx) {
                session.abandon(cx, &draining());
                self.drained.insert(session.match_id());
                self.timers.wake(key);
            }
        }
    }

    pub(super) fn deadline(&self) -> Time {
        self.timers.deadline().min(self.close_lobbies_at.unwrap_or(Time::NEVER))
    }

    pub(super) fn poll(&mut self, cx: &mut Context, is_crowded: bool) {
        self.is_crowded = is_crowded;
        if self.close_lobbies_at.take_if(|at| *at <= cx.now).is_some() {
            self.close_lobbies(cx, |session, _| !session.is_sure());
        }
        loop {
            // A departure must reach its session before that is freed and its place is reused.
            self.deliver_departures(cx);
            let Some(key) = self.timers.next_ready(cx.now) else { return };
            if !self.sessions.contains(key) {
                continue;
            }
            self.make_way(cx, SessionId(key));
            match self.sessions[key].poll(cx, is_crowded) {
                Some(deadline) => self.timers.wake_by(key, deadline),
                None => {
                    self.deliver_departures(cx);
                    self.free(cx, SessionId(key));
                }
            }
        }
    }

    /// After a restart a key can have several sessions. Sends the members of this one on, if they belong in another.
    fn make_way(&mut self, cx: &mut Context, id: SessionId) {
        let session = self.get(id);
        let has_other = |test: fn(&Session) -> bool| {
            self.active_under(&session.terms().key).any(|it| it != id && test(self.get(it)))
        };
        // A key has one match at a time, so one that nobody holds has ended if another has been brought back.
        if session.is_dormant() && has_other(|it| it.restored_from().is_some()) {
            self.sessions[id.0].end(cx);
        } else if session.may_be_left_behind()
            && rematch::find_after(cx, self, session.match_id()).is_some()
        {
            // Its players ask again, and their tokens then lead to the later match.
            self.sessions[id.0].abandon(cx, &recovering());
        } else if session.is_dormant() && has_other(Session::is_filling) {
            self.sessions[id.0].dismiss_lobby_players(cx);
        } else if session.is_empty_lobby() && has_other(|_| true) {
            // Its spectators ask for the key again.
            self.sessions[id.0].abandon(cx, &recovering());
        }
    }

    fn deliver_departures(&mut self, cx: &mut Context) {
        while let Some(departure) = cx.connections.next_departure() {
            self.get_mut(departure.session).handle_departure(
                cx.now,
                departure.member,
                departure.parting,
            );
        }
    }

    fn free(&mut self, cx: &Context, id: SessionId) {
        let session = self.sessions.remove(id.0);
        let key = &session.terms().key;
        self.by_match.remove(&session.match_id());
        self.returning.remove(&session.match_id());
        if let Some(ids) = self.by_key.get_mut(key) {
            ids.retain(|&other| other != id);
            if ids.is_empty() {
                self.by_key.remove(key);
            }
        }
        if let Some(dropped) = session.dropped() {
            if dropped == Dropped::ForNow && cx.is_draining {
                self.drains_until = cx.now + RETURN_WINDOW;
            }
            self.handed_over.extend(cx.is_draining.then(|| session.match_id()));
            return;
        }
        let lost =
            LostSeats { late: session.late_loaders().into(), kicked: session.kicked().collect() };
        // Any other match's tokens name this run, which is enough to refuse them. A rematch could be
        // opened again from the match before it. One that nobody has held may still be brought back.
        let is_notable = session.is_taken_up() || session.is_rematch() || !lost.is_empty();
        if is_notable && !session.is_unheld() {
            self.ended.insert(session.match_id(), lost);
        }
    }

    fn active_under(&self, key: &str) -> impl Iterator<Item = SessionId> {
        let ids = self.by_key.get(key).into_iter().flatten().copied();
        ids.filter(|&id| !self.get(id).is_over() && !self.get(id).is_dormant())
    }
}
