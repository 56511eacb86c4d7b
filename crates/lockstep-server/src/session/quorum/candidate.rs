//! Takes a session over: waits for a majority, has it promise itself to a new epoch, and then leads.
//!
//! Nobody is asked for a promise before a majority is here. So a player who comes alone can go back to its
//! relay, and has not disturbed it.

use std::collections::BTreeMap;
use std::time::Duration;

use lockstep_core::Time;
use lockstep_proto::session::SeatId;
use rand_chacha::rand_core::Rng;

use super::leader::Leader;
use super::{Quorum, Reception, Role};
use crate::context::Context;
use crate::moves::{Epoch, Pledge, Seats, Term, TermNumber};
use crate::session::seats::Roster;

/// A pinned term may be an old one, so the standby gets this long to say that it has the session.
const STANDBY_TIME: Duration = Duration::from_millis(500);
const DESERTED_AFTER: Duration = Duration::from_secs(2);

#[derive(Debug, Clone)]
pub(super) struct Candidate {
    since: Time,
    /// The holder of the latest term has had it from this address.
    is_home: bool,
    pub(super) has_holder: bool,
    /// The term that each seat has shown.
    shown: BTreeMap<SeatId, TermNumber>,
    /// When a player was last connected.
    attended_at: Time,
    /// The latest epoch that any player has promised itself to.
    latest: Epoch,
    /// The epoch that the players have been asked to promise themselves to.
    asked: Option<Epoch>,
}

impl Candidate {
    pub(super) fn new(now: Time) -> Self {
        Self {
            since: now,
            shown: BTreeMap::new(),
            attended_at: now,
            is_home: false,
            has_holder: false,
            latest: Epoch::default(),
            asked: None,
        }
    }

    /// Whether its players have all gone elsewhere, and no other is on its way.
    pub(super) fn is_deserted(&mut self, now: Time, roster: &Roster) -> bool {
        if roster.players().next().is_some() {
            self.attended_at = now;
        }
        now >= self.attended_at + DESERTED_AFTER
    }

    /// What it would take the session over on.
    pub(super) fn claim(&self, term: &Term) -> Pledge {
        Pledge {
            is_home: self.is_home,
            is_holder: self.has_holder,
            ..Pledge::new(SeatId(0), term.clone())
        }
    }
}

impl Quorum {
    /// Takes a player's pledge. A player who has been called in has made its promise already.
    pub(super) fn gather(&mut self, cx: &Context, pledge: &Pledge) {
        let Role::Candidate(candidate) = &mut self.role else { return };
        if (pledge.term.order, pledge.is_home) > (self.term.order, candidate.is_home) {
            (self.term, candidate.is_home) = (pledge.term.clone(), pledge.is_home);
        }
        let order = self.term.order;
        candidate.shown.insert(pledge.seat, pledge.term.order);
        self.term.settle(|seat| candidate.shown.get(&seat) == Some(&order));
        candidate.has_holder |= pledge.is_holder;
        candidate.latest = candidate.latest.max(pledge.epoch);
        candidate.asked.take_if(|asked| *asked < pledge.epoch);
        let called = cx.moves.memory.call(self.term.series).map(|call| call.epoch);
        if candidate.asked.is_none() && called == Some(candidate.latest) {
            candidate.asked = called;
            self.notices.begin_round(candidate.latest);
        }
        if candidate.asked == Some(pledge.epoch) {
            self.notices.note_promise(pledge.seat);
        }
    }

    /// Takes a candidate's next step, if it has the seats for that.
    pub(super) fn stand(&mut self, cx: &mut Context, present: &Seats) {
        let Role::Candidate(candidate) = &mut self.role else { return };
        if Reception::of_takeover(cx, &candidate.claim(&self.term), present) == Reception::Shut {
            return;
        }
        let (is_home, since) = (candidate.is_home, candidate.since);
        let epoch = *candidate.asked.get_or_insert_with(|| {
            let epoch = candidate.latest.next(cx.rng.next_u32());
            candidate.latest = epoch;
            self.notices.begin_round(epoch);
            epoch
        });
        let awaits_standby =
            self.term.is_pinned() && cx.moves.standby.is_set() && cx.now < since + STANDBY_TIME;
        if awaits_standby || !self.term.has_majority(|seat| self.has_agreed(seat)) {
            return;
        }
        // Until the players hear of this relay's standby, they would go back to where they came from.
        if !is_home && self.term.leader != cx.boot {
            self.term.rename_standby(self.term.leader);
            cx.stats.sessions_moved_in += 1;
        }
        (self.term.order, self.term.leader) = (TermNumber { epoch, serial: 0 }, cx.boot);
        self.role = Role::Leader(Leader::default());
        self.announce();
        cx.moves.memory.note_takeover(&self.term);
    }
}
