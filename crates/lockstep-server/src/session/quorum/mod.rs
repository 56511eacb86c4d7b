//! Keeps a session that can move from having two results.
//!
//! A relay that opens a session *leads* it. One that has it brought by its players is a *candidate*,
//! until a majority has promised itself to a new epoch. A leader keeps the roll true to the roster. It goes
//! on while it hears half of the seats, and reports a result only once no majority can form elsewhere.
//! With fewer, it asks the standby, which has either taken over or promises not to.
//!
//! `candidate.rs` and `leader.rs` have the two roles, and `notices.rs` tells the members.

mod candidate;
mod leader;
mod notices;

use std::time::Duration;

use candidate::Candidate;
use leader::Leader;
use lockstep_core::Time;
use lockstep_proto::limits::{LINK_SILENCE, RETURN_WINDOW};
use lockstep_proto::session::SeatId;
use lockstep_proto::{MatchId, Refusal, RefusalReason};
use notices::Notices;
use rand_chacha::rand_core::Rng;

use super::seats::Roster;
use crate::config::millis;
use crate::context::Context;
use crate::member::Member;
use crate::moves::{Answer, Epoch, Pledge, Roll, Seats, Series, Term, TermNumber, ToPeer};
use crate::outbox::Links;
use crate::refusals::{not_brought_back, recovering};

/// How often the standby is asked while too few seats are here.
const ASK_INTERVAL: Duration = Duration::from_millis(100);
/// A question that has had no answer for this long was lost with its link.
const ANSWER_TIME: Duration = Duration::from_secs(1);
/// The players who are here look for the others once too few have been here for this long.
const URGE_AFTER: Duration = Duration::from_secs(1);
/// The others get this many times `recovery_wait_ms` to take the session over, before it is kept.
const WAITS_TO_KEEP: u32 = 2;
/// A lobby waits this long at most for a handover, or for its players' votes, and then starts where it is.
const MAX_START_WAIT: Duration = Duration::from_secs(5);
/// When the seats' time is up, the standby gets this long to answer.
const LAST_CHANCE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
enum Role {
    Candidate(Candidate),
    Leader(Leader),
}

#[derive(Debug, Clone)]
pub(super) struct Quorum {
    /// A leader's own term, or the latest that a candidate has been shown.
    term: Term,
    role: Role,
    notices: Notices,
    /// The seats that have left, or have reported an outcome, here. They take no other result elsewhere.
    finished: Seats,
    /// Since when too few seats have been here.
    short_since: Option<Time>,
    /// What it reads before this time may have waited in the socket, while the players moved on.
    doubts_until: Time,
    next_ask: Time,
    /// Until when it is handed over although the relay does not drain.
    wanted_until: Time,
    /// Since when its members have been told to go to the standby.
    leaving_since: Option<Time>,
    /// Since when the start has waited for a player to get its vote.
    unvoted_since: Option<Time>,
}

/// What a session knows that its quorum goes by.
#[derive(Debug, Clone, Copy)]
pub(super) struct Situation<'a> {
    pub(super) roster: &'a Roster,
    pub(super) seat_hold: Duration,
    /// The match has ended, and the session waits for a rematch.
    pub(super) has_result: bool,
    /// A player who is here could bring all of it to another relay.
    pub(super) is_held: bool,
}

/// Whether those who knock can be let in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reception {
    /// The session is here, and goes on.
    Open,
    /// With them, this relay would have enough seats.
    AsStandby,
    AsHome,
    Shut,
}

impl Reception {
    /// That of a relay which would have to take the session over, with these `seats`.
    pub(crate) fn of_takeover(cx: &Context, pledge: &Pledge, seats: &Seats) -> Self {
        let term = &pledge.term;
        // A session that is pinned may have players who show no pledge.
        if !(pledge.is_holder || term.is_pinned())
            || !term.has_majority(|it| seats.contains(&it))
            || !cx.moves.memory.may_take_over(pledge, cx.boot)
        {
            Self::Shut
        } else if term.standby() == Some(cx.boot) {
            Self::AsStandby
        } else {
            Self::AsHome
        }
    }
}

impl Quorum {
    /// That of a session which has not been able to move so far.
    pub(super) fn found(cx: &mut Context, id: MatchId) -> Self {
        let (series, order) = (Series(cx.rng.next_u64()), TermNumber::default());
        let term = Term { series, order, id, leader: cx.boot, roll: Roll::default(), former: None };
        Self::new(term, Role::Leader(Leader::default()))
    }

    /// That of a session which a player has brought.
    pub(super) fn brought(cx: &Context, pledge: &Pledge) -> Self {
        let role = Role::Candidate(Candidate::new(cx.now));
        let mut quorum = Self { short_since: Some(cx.now), ..Self::new(pledge.term.clone(), role) };
        quorum.gather(cx, pledge);
        quorum
    }

    fn new(term: Term, role: Role) -> Self {
        let (notices, finished) = (Notices::default(), Seats::new());
        Self {
            term,
            role,
            notices,
            finished,
            short_since: None,
            doubts_until: Time::ZERO,
            next_ask: Time::ZERO,
            wanted_until: Time::ZERO,
            leaving_since: None,
            unvoted_since: None,
        }
    }

    /// That of the session's next match, which needs the same seats' word.
    pub(super) fn for_rematch(&self, id: MatchId, roster: &Roster) -> Self {
        let mut next = self.clone();
        next.finished.retain(|&seat| roster.seat_with_id(seat).is_none());
        (next.term.id, next.unvoted_since) = (id, None);
        next.forget_members();
        if let Role::Leader(leader) = &mut next.role {
            leader.would_end = false;
            next.announce();
        }
        next
    }

    pub(super) fn term(&self) -> &Term {
        &self.term
    }

    pub(super) fn is_leader(&self) -> bool {
        matches!(self.role, Role::Leader(_))
    }

    /// Whether the session may go on: start, substitute, release seats and put frames on record.
    pub(super) fn may_go_on(&self) -> bool {
        self.short_since.is_none()
    }

    /// Whether it is a candidate that has been brought the session, and has long waited for a majority.
    pub(super) fn is_slow_takeover(&self, now: Time) -> bool {
        let has_waited = self.short_since.is_some_and(|since| now >= since + RETURN_WINDOW / 2);
        !self.is_leader() && !self.lacks_holder() && has_waited
    }

    /// Whether a player may be brought up to date. It must get no frames that a move could leave behind.
    pub(super) fn may_serve(&self, seat: Option<SeatId>) -> bool {
        self.may_go_on() && seat.is_none_or(|seat| self.term.counts(seat))
    }

    /// Whether a lobby may start its match. While it is being handed over, only some players would hear of that.
    /// And while a player has no vote, the others could take the lobby away from under its match.
    pub(super) fn may_start(&mut self, now: Time, roster: &Roster) -> bool {
        let mut connected = roster.seats().iter().filter(|seat| seat.connection().is_some());
        let has_votes = connected.all(|seat| self.may_serve(seat.id()));
        self.unvoted_since = self.unvoted_since.or(Some(now)).filter(|_| !has_votes);
        let waits = [self.leaving_since, self.unvoted_since];
        waits.into_iter().flatten().all(|since| now >= since + MAX_START_WAIT)
    }

    /// Whether the match may end now. If not, the session is pinned first.
    pub(super) fn ask_to_end(&mut self) -> bool {
        let Role::Leader(leader) = &mut self.role else { return false };
        leader.would_end = !self.term.has_half(|seat| self.finished.contains(&seat));
        !leader.would_end
    }

    /// The seats that a takeover waits for.
    pub(super) fn awaited<'a>(&'a self, cx: &'a Context) -> Option<&'a Seats> {
        let all = Some(&self.term.roll.seats).filter(|_| !self.term.roll.is_pinned());
        cx.moves.memory.call(self.term.series).map(|call| &call.seats).or(all)
    }

    /// Takes the pledge of a player who has come back. Returns false if it has promised itself to a later
    /// epoch than the leader's, which must then make way.
    pub(super) fn consider(&mut self, cx: &Context, pledge: &Pledge) -> bool {
        match &self.role {
            _ if pledge.term.series != self.term.series => true,
            Role::Leader(_) => pledge.epoch <= self.term.order.epoch,
            Role::Candidate(_) => {
                self.gather(cx, pledge);
                true
            }
        }
    }

    pub(super) fn welcome(&mut self, links: &impl Links, roster: &Roster, member: Member) {
        self.notices.welcome(links, roster, member);
    }

    pub(super) fn forget(&mut self, member: Member) {
        self.notices.forget(member.connection);
    }

    pub(super) fn forget_members(&mut self) {
        self.notices.forget_members();
    }

    pub(super) fn note_finished(&mut self, seat: SeatId) {
        self.finished.insert(seat);
    }

    /// The standby has said that it would like the session.
    pub(super) fn note_wanted(&mut self, now: Time) {
        self.wanted_until = now + LINK_SILENCE;
    }

    pub(super) fn note_receipt(&mut self, seat: SeatId, number: u32) {
        self.notices.note_receipt(seat, number);
    }

    /// What those who knock can expect. The seats that are here are added to theirs.
    pub(super) fn reception(
        &self,
        cx: &Context,
        roster: &Roster,
        pledge: &Pledge,
        seats: &mut Seats,
    ) -> Reception {
        seats.extend(self.present(cx, roster));
        match &self.role {
            _ if pledge.term.series != self.term.series => Reception::Open,
            Role::Leader(_) if self.may_go_on() => Reception::Open,
            Role::Leader(_) if pledge.epoch <= self.term.order.epoch => {
                let is_enough = self.term.has_half(|seat| seats.contains(&seat));
                match is_enough {
                    // They have missed the move here, so no other relay is waiting for them.
                    true if pledge.epoch < self.term.order.epoch => Reception::Open,
                    true => Reception::AsHome,
                    false => Reception::Shut,
                }
            }
            Role::Candidate(candidate) if self.term.order >= pledge.term.order => {
                let is_holder = candidate.has_holder || pledge.is_holder;
                Reception::of_takeover(
                    cx,
                    &Pledge { is_holder, ..candidate.claim(&self.term) },
                    seats,
                )
            }
            Role::Candidate(Candidate { has_holder: true, .. }) => {
                Reception::of_takeover(cx, &Pledge { is_holder: true, ..pledge.clone() }, seats)
            }
            _ => Reception::of_takeover(cx, pledge, seats),
        }
    }

    /// Whether it is a candidate with all the seats that it needs.
    pub(super) fn is_taking_over(&self, cx: &Context, roster: &Roster) -> bool {
        let Role::Candidate(candidate) = &self.role else { return false };
        let present = self.present(cx, roster);
        Reception::of_takeover(cx, &candidate.claim(&self.term), &present) != Reception::Shut
    }

    /// Takes the standby's answer about `order`. Returns the epoch in which it has taken over, if it has.
    pub(super) fn hear_standby(
        &mut self,
        cx: &mut Context,
        order: TermNumber,
        answer: Answer,
    ) -> Option<Epoch> {
        self.next_ask = cx.now + ASK_INTERVAL;
        match answer {
            Answer::Taken(epoch) if epoch > self.term.order.epoch => return Some(epoch),
            Answer::Kept if order == self.term.order && self.can_be_kept(cx) => {
                tracing::info!(id = %self.term.id, "most players are gone, but not to the standby");
                (self.term.roll, self.term.former) = (Roll::default(), None);
                if self.is_leader() {
                    self.announce();
                }
            }
            _ => {}
        }
        None
    }

    /// Does what is due.
    ///
    /// # Errors
    /// Once too few seats have been here for too long, with what their players are to be told.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context,
        situation: Situation<'_>,
    ) -> Result<(), Refusal> {
        if let Role::Candidate(candidate) = &mut self.role
            && candidate.is_deserted(cx.now, situation.roster)
        {
            return Err(recovering());
        }
        self.finished
            .retain(|&seat| self.term.lists(seat) || situation.roster.seat_with_id(seat).is_some());
        let present = self.present(cx, situation.roster);
        self.stand(cx, &present);
        let is_here = |seat| {
            self.finished.contains(&seat)
                || (cx.now >= self.doubts_until && present.contains(&seat))
        };
        let has_enough = self.is_leader() && self.term.has_half(is_here);
        self.short_since = if has_enough { None } else { self.short_since.or(Some(cx.now)) };
        self.lead(cx, situation.roster, &present);

        let short_for = self.short_since.map(|since| cx.now.since(since));
        let limit = situation.seat_hold.max(RETURN_WINDOW);
        if let Some(short_for) = short_for {
            self.ask_standby(cx, situation, short_for, limit);
        }
        let would_leave = cx.is_draining || cx.now < self.wanted_until;
        let is_leaving = would_leave
            && situation.is_held
            && self.is_leader()
            && self.can_hand_over(cx, situation.roster);
        self.leaving_since =
            self.leaving_since.or(is_leaving.then_some(cx.now)).filter(|_| would_leave);
        let is_urged = is_leaving || short_for.is_some_and(|it| it >= URGE_AFTER);
        let is_leader = self.is_leader();
        self.notices.send(cx, situation.roster, &self.term, (is_leader, is_urged));
        match short_for {
            Some(time) if self.lacks_holder() && time >= RETURN_WINDOW => Err(not_brought_back()),
            Some(time) if time >= limit + LAST_CHANCE => {
                let cause =
                    "most players are gone, and the standby cannot say that they are not there";
                tracing::warn!(id = %self.term.id, "a match has no result here: {cause}");
                let detail =
                    "most players are out of reach, and may have played on at another relay";
                Err(Refusal::new(RefusalReason::NoMajority, detail))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn point_onward(&self, cx: &mut Context, roster: &Roster) {
        self.notices.point_onward(cx, roster);
    }

    /// The relay has not run for `duration`, which is not held against those who are away.
    pub(super) fn postpone(&mut self, now: Time, duration: Duration) {
        self.short_since = self.short_since.map(|since| now.min(since + duration));
        if duration >= LINK_SILENCE {
            self.doubts_until = now + LINK_SILENCE;
        }
    }

    /// Whether the standby would take the session, and every member can follow it there.
    pub(super) fn could_move(&self, cx: &Context, roster: &Roster) -> bool {
        cx.moves.standby.contact().is_some_and(|contact| {
            contact.has_room && self.notices.can_everyone_follow(roster, contact)
        })
    }

    fn can_hand_over(&self, cx: &Context, roster: &Roster) -> bool {
        self.could_move(cx, roster)
            && self.term.standby() == cx.moves.standby.contact().map(|it| it.boot)
    }

    /// Whether the standby's word is all that it takes: no other relay can have the session.
    fn can_be_kept(&self, cx: &Context) -> bool {
        cx.moves.standby.contact().is_some_and(|contact| self.term.names_only(contact.boot))
    }

    fn ask_standby(
        &mut self,
        cx: &mut Context,
        Situation { roster, has_result, .. }: Situation<'_>,
        short_for: Duration,
        limit: Duration,
    ) {
        if cx.now < self.next_ask || cx.moves.standby.contact().is_none() {
            return;
        }
        self.next_ask = cx.now + ANSWER_TIME;
        // While nobody here is held up, the players may as well keep their way out.
        let is_pressing = short_for >= limit
            || roster.seats().is_empty()
            || heard(cx, roster).next().is_some()
            || matches!(&self.role, Role::Leader(leader) if leader.would_end);
        let wait = millis(cx.config.session.recovery_wait_ms) * WAITS_TO_KEEP;
        let would_keep =
            is_pressing && !self.lacks_holder() && short_for >= wait && self.can_be_kept(cx);
        let Term { series, id, order, .. } = self.term;
        cx.moves
            .standby
            .send(&ToPeer::Ask { series, id, order, would_keep, has_result }, &cx.seal_key);
    }

    /// Whether it is a candidate to which no player has brought anything.
    fn lacks_holder(&self) -> bool {
        matches!(self.role, Role::Candidate(Candidate { has_holder: false, .. }))
            && !self.term.is_pinned()
    }

    /// Has the leader's term, which has changed, sent to every player.
    fn announce(&mut self) {
        self.term.order.serial += 1;
        self.notices.begin_round(self.term.order.epoch);
    }

    /// The seats that count for this relay now.
    fn present(&self, cx: &Context, roster: &Roster) -> Seats {
        heard(cx, roster).chain(self.finished.iter().copied()).collect()
    }

    /// Whether a seat has what was last announced, or will never need it.
    fn has_agreed(&self, seat: SeatId) -> bool {
        self.notices.has_receipt(seat) || self.finished.contains(&seat)
    }
}

/// The seats whose players have lately been heard, and hear the relay. One who does not is knocking at the standby.
fn heard<'a>(cx: &'a Context, roster: &'a Roster) -> impl Iterator<Item = SeatId> + 'a {
    roster.seats().iter().filter_map(|seat| {
        let connection = seat.connection()?;
        seat.id().filter(|_| cx.connections.is_in_touch(connection, cx.now))
    })
}
