//! The table of sessions: finds them by key or match, runs those that are due, and frees them.

use std::collections::{HashMap, VecDeque};

use lockstep_core::Time;
use lockstep_proto::{MatchId, Refusal, RefusalReason};
use slab::Slab;

use crate::context::Context;
use crate::member::SessionId;
use crate::session::Session;
use crate::timers::Timers;
use crate::token::Charter;

/// How many ended matches from before a restart are remembered, so that no token revives one.
const MAX_REMEMBERED: usize = 16_384;

#[derive(Default)]
pub(super) struct Directory {
    sessions: Slab<Session>,
    by_key: HashMap<String, SessionId>,
    /// Recovered sessions whose key another one had taken. They get it once that one is freed.
    keyless: Vec<SessionId>,
    by_match: HashMap<MatchId, SessionId>,
    recovered_and_ended: VecDeque<MatchId>,
    timers: Timers,
    draining: bool,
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

    pub(super) fn find_key(&self, key: &str) -> Option<SessionId> {
        self.by_key.get(key).copied().filter(|&id| !self.get(id).is_over())
    }

    pub(super) fn has_ended(&self, id: MatchId) -> bool {
        self.recovered_and_ended.contains(&id)
    }

    pub(super) fn get(&self, id: SessionId) -> &Session {
        &self.sessions[id.0]
    }

    /// The session, which will be polled soon since it may be about to change.
    pub(super) fn get_mut(&mut self, id: SessionId) -> &mut Session {
        self.timers.wake(id.0);
        &mut self.sessions[id.0]
    }

    /// Adds the session that `build` makes, if there is room for one.
    pub(super) fn open(
        &mut self,
        cx: &mut Context,
        charter: Charter,

        build: fn(&Context, SessionId, Charter) -> Session,
    ) -> Result<SessionId, Refusal> {
        let limit = cx.config.limits.max_sessions;
        if self.draining {
            return Err(draining());
        }
        if self.sessions.len() >= limit as usize {
            return Err(Refusal::new(
                RefusalReason::TooManySessions,
                format_args!("the relay hosts {limit} sessions"),
            ));
        }
        let id = SessionId(self.sessions.vacant_key());
        self.by_match.insert(charter.info.id, id);

        if self.find_key(&charter.key).is_none() {
            self.by_key.insert(charter.key.clone(), id);
        } else {
            self.keyless.push(id);
        }
        self.sessions.insert(build(cx, id, charter));
        self.timers.wake(id.0);
        Ok(id)
    }

    pub(super) fn drain(&mut self, cx: &mut Context) {
        self.draining = true;
        for (key, session) in &mut self.sessions {
            if session.is_filling() {
                session.abandon(cx, &draining());
                self.timers.wake(key);
            }
        }
    }

    pub(super) fn deadline(&self) -> Time {
        self.timers.deadline()
    }

    pub(super) fn poll(&mut self, cx: &mut Context) {
        loop {
            // A departure must reach its session before that is freed and its place is reused.
            self.deliver_departures(cx);
            let Some(key) = self.timers.next_ready(cx.now) else { return };
            let Some(session) = self.sessions.get_mut(key) else { continue };
            match session.poll(cx) {
                Some(deadline) => self.timers.wake_by(key, deadline),
                None => {
                    self.deliver_departures(cx);
                    self.free(SessionId(key));
                }
            }
        }
    }

    fn deliver_departures(&mut self, cx: &mut Context) {
        while let Some(departure) = cx.connections.next_departure() {
            self.get_mut(departure.session).handle_departure(
                cx.now,
                departure.member,
                departure.expelled,
            );
        }
    }

    fn free(&mut self, id: SessionId) {
        let session = self.sessions.remove(id.0);
        let key = &session.terms().key;
        self.by_match.remove(&session.match_id());
        self.keyless.retain(|&other| other != id);
        if self.by_key.get(key) == Some(&id) {
            match self.keyless.iter().position(|&other| self.get(other).terms().key == *key) {
                Some(heir) => self.by_key.insert(key.clone(), self.keyless.remove(heir)),
                None => self.by_key.remove(key),
            };
        }
        if session.restored_from().is_some() {
            if self.recovered_and_ended.len() == MAX_REMEMBERED {
                self.recovered_and_ended.pop_front();
            }
            self.recovered_and_ended.push_back(session.match_id());
        }
    }
}

fn draining() -> Refusal {
    Refusal::new(RefusalReason::Draining, "the relay is shutting down")
}
