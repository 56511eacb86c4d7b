//! One session: a key, the members who have entered under it, and the match that they play.
//!
//! This file takes members and their messages to the parts. Each folder below is one job, and owns
//! the state for it. `phase`, `current_match` and `play` connect them.

mod checksums;
mod current_match;
mod inputs;
mod lobby;
mod pacing;
mod phase;
mod play;
mod restore;
mod seats;
mod transfer;

use std::time::Duration;

use current_match::Match;
pub(crate) use current_match::{Position, RefereeNews};
use lobby::Lobby;
use lockstep_core::{Frame, Slot, SlotSet, Status, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::history::History;
use lockstep_proto::wire::{ClientId, Need, ToRelay};
use lockstep_proto::{Directive, MatchId, Refusal, RefusalReason};
use phase::Phase;
use restore::{Offer, Offers};
pub(crate) use seats::Terms;
use seats::{Claim, Readiness, Seat, Seating};

use crate::context::Context;
use crate::member::{Member, SessionId};
use crate::refusals::{everyone_left, malformed, recovering};
use crate::report::{RelayEvent, SessionPhase, SessionSummary};
use crate::token::{Charter, Claims, SeatId};

/// Timeouts, tuning and the spectators' stream run at this interval.
const TICK: Duration = Duration::from_millis(50);
/// A session that has not been polled for this long was on a relay that was stopped.
const MAX_POLL_GAP: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct Session {
    seating: Seating,
    current: Match,
    phase: Phase,
    next_tick: Time,
    polled_at: Time,
}

impl Session {
    /// A session that starts with a lobby.
    pub(crate) fn new(cx: &Context, id: SessionId, charter: Charter) -> Self {
        let Charter { info, key, game_version, features } = charter;
        let slots = info.rules.players();
        Self {
            seating: Seating::new(id, Terms { key, game_version, features }, slots),
            current: Match::new(&cx.config, info),
            phase: Phase::Lobby(Lobby::new(cx.now, &cx.config.session, slots)),
            next_tick: cx.now,
            polled_at: cx.now,
        }
    }

    /// A session from before a restart, which waits for its players. If none of them holds the match,
    /// it waits for one who does `until` this time.
    pub(crate) fn restoring(cx: &Context, id: SessionId, charter: Charter, until: Time) -> Self {
        let slots = charter.info.rules.players();
        let phase = Phase::Restoring(Offers::new(cx.now, &cx.config, slots, until));
        let mut session = Self { phase, ..Self::new(cx, id, charter) };
        session.seating.hold_free_slots(cx.now);
        session
    }

    pub(crate) fn terms(&self) -> &Terms {
        self.seating.terms()
    }

    pub(crate) fn match_id(&self) -> MatchId {
        self.current.info().id
    }

    pub(crate) fn history(&self) -> &History {
        self.current.history()
    }

    /// After a restart, the slots whose players offered their histories.
    pub(crate) fn restored_from(&self) -> Option<SlotSet> {
        self.current.restored_from()
    }

    pub(crate) fn is_filling(&self) -> bool {
        matches!(&self.phase, Phase::Lobby(lobby) if lobby.is_filling())
    }

    pub(crate) fn is_lobby(&self) -> bool {
        matches!(self.phase, Phase::Lobby(_))
    }

    /// Whether it is from before a restart, and nobody who holds its match came in the usual time.
    pub(crate) fn is_dormant(&self) -> bool {
        matches!(&self.phase, Phase::Restoring(offers) if offers.is_dormant())
    }

    /// The seats that were lost for loading too long.
    pub(crate) fn late_loaders(&self) -> &[SeatId] {
        self.seating.late_loaders()
    }

    /// How many seats wait for their players to return.
    pub(crate) fn held_seats(&self) -> usize {
        self.seating.roster().seats().iter().filter(|seat| seat.player.is_none()).count()
    }

    pub(crate) fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over { .. } | Phase::Closed) || self.history().is_over()
    }

    pub(crate) fn summary(&self) -> SessionSummary {
        let (rules, roster) = (self.current.rules(), self.seating.roster());
        SessionSummary {
            id: self.match_id(),
            phase: match self.phase {
                Phase::Lobby(_) => SessionPhase::Lobby,
                Phase::Restoring(_) => SessionPhase::Recovering,
                Phase::Playing(_) => SessionPhase::Running,
                Phase::Over { .. } | Phase::Closed => SessionPhase::Over,
            },
            pacing: rules.pacing,
            players: rules.players(),
            connected_players: roster.slots(|seat| seat.player.is_some()).len(),
            spectators: roster.spectators().len(),
            frame: self.history().complete(),
            history_bytes: self.history().size_bytes(),
        }
    }

    /// A client asks for a seat with so many `slots`.
    pub(crate) fn join(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        client: ClientId,
        identity: Option<String>,
        slots: usize,
    ) -> Result<(), Refusal> {
        let claim = match self.seating.claim_own(client) {
            Some(claim) => claim,
            None => {
                self.seating.check_unseated(identity.as_ref())?;
                self.check_in_lobby()?;
                self.seating.claim_free(slots, client, identity)?
            }
        };
        let position =
            Position { from: Frame::ZERO, need: Need::Quickest, may_predate_restart: false };
        self.seat(cx, connection, claim, position).map(drop)
    }

    /// A client asks for the seat of a token. One that `takes_over` has not held that seat before.
    pub(crate) fn resume(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        token: &Claims,
        client: ClientId,
        takes_over: bool,
        position: Position,
    ) -> Result<(), Refusal> {
        let quitters = self.seating.unseat_quitters(cx, token);
        for seat in quitters.iter() {
            self.current.vote().pardon(seat);
        }
        if let Phase::Restoring(offers) = &mut self.phase {
            offers.withdraw(quitters);
        }
        let claim = self.seating.claim_by_token(token, client, takes_over)?;
        let seat = self.seat(cx, connection, claim, position)?;
        if let Phase::Restoring(offers) = &mut self.phase {
            offers.note_return(seat, takes_over);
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

    /// A client asks to watch.
    pub(crate) fn spectate(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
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
        self.current.check_supply(cx, roster, position.from)?;
        self.welcome(cx, Member { connection, seat: None }, position);
        Ok(())
    }

    /// A datagram has come from `member`.
    pub(crate) fn hear(&mut self, now: Time, member: Member) {
        if let (Phase::Playing(play), Some(_)) = (&mut self.phase, member.seat) {
            play.hear_player(now);
        }
    }

    /// `member` has closed its link, so it is not merely too busy loading to keep it.
    pub(crate) fn hear_goodbye(&mut self, member: Member) {
        let roster = self.seating.roster_mut();
        if let Some(seat) = member.seat.filter(|&it| roster.seat(it).is_some_and(Seat::is_loading))
        {
            roster.note_readiness(seat, Readiness::Unknown);
        }
    }

    pub(crate) fn hear_referee(&mut self, now: Time, news: RefereeNews<'_>) {
        self.current.hear_referee(now, self.seating.roster(), news);
    }

    /// Takes a member's message. A refusal expels the member.
    pub(crate) fn handle(
        &mut self,
        cx: &mut Context,
        member: Member,
        message: ToRelay<'_>,
    ) -> Result<(), Refusal> {
        let (now, out) = (cx.now, &mut cx.connections);
        let (roster, current) = (self.seating.roster_mut(), &mut self.current);
        match (message, member.seat, &mut self.phase) {
            (ToRelay::Inputs { batch }, Some(seat), Phase::Playing(play)) => {
                if play.receive_inputs(now, out, roster, current.in_play(), seat, batch.0)? {
                    let is_in_time =
                        current.history().track(seat).last().status() == Status::Present;
                    roster.note(Some(seat), |hold| hold.note_input(now, is_in_time));
                }
            }
            (ToRelay::Seek { frame }, Some(seat), Phase::Playing(play)) => {
                play.seek(roster, current, seat, frame)?;
            }
            (ToRelay::Offer { started, oldest, run_ahead, tail }, Some(seat), phase) => {
                // The wait may have ended while the offer was on its way.
                let Phase::Restoring(offers) = phase else { return Ok(()) };
                let tail = History::from_excerpt(current.rules().players(), tail.0);
                offers.accept(
                    now,
                    Offer {
                        seat,
                        slots: roster.slots(|it| it.name == seat),
                        has_started: started,
                        oldest,
                        tail: tail.map_err(malformed)?,
                        directives: run_ahead.iter().map(Directive::RunAhead).collect(),
                    },
                );
            }
            (ToRelay::Checksum { checkpoint }, Some(seat), _) => {
                current.cast(now, roster, seat, checkpoint);
            }
            (ToRelay::Delay { frames }, Some(seat), _) => {
                roster.note_delay(seat, frames.min(current.rules().max_delay_frames()));
            }
            (ToRelay::Report { report }, Some(seat), _) => {
                roster.note_report(seat, report);
                roster.note(Some(seat), |hold| hold.note_running(now));
            }
            (ToRelay::CatchingUp { frame }, seat, _) => {
                roster
                    .note(seat, |hold| hold.note_catching_up(frame, current.history().complete()));
            }
            (ToRelay::Loading, Some(seat), _) => roster.note_readiness(seat, Readiness::Loading),
            (ToRelay::Ready, Some(seat), _) => roster.note_readiness(seat, Readiness::Ready),
            (ToRelay::Follow { from, need }, seat, _) => {
                roster.note(seat, |hold| hold.note_request(from));
                current.follow(roster, member, Position { from, need, may_predate_restart: false });
            }
            (ToRelay::Decline, ..) => out.decline_upload(member.connection),
            (ToRelay::Heal, seat, _) => {
                roster.note(seat, |hold| hold.note_attempt());
                current.heal(out, member);
            }
            (ToRelay::Healed, Some(seat), _) => current.vote().pardon(seat),
            (ToRelay::Healed, None, _) => {}
            (ToRelay::Leave, seat, phase) => {
                out.close(now, member.connection);
                if let Some(seat) = seat {
                    if let Phase::Playing(play) = phase {
                        play.take_leave(roster, current.in_play(), seat);
                    }
                    self.release(seat);
                }
            }
            _ => return Err(malformed("the message makes no sense at this point")),
        }
        Ok(())
    }

    /// A member's connection has ended. Its seat is held unless it was `expelled`, or a lobby has no
    /// reason to.
    pub(crate) fn handle_departure(&mut self, now: Time, member: Member, expelled: bool) {
        self.current.forget(member);
        let Some(seat) = self.seating.see_out(now, member) else { return };
        let is_held = match (&mut self.phase, self.seating.roster().seat(seat)) {
            (Phase::Lobby(lobby), Some(seat)) => lobby.hold(now, seat),
            _ => true,
        };
        if expelled || !is_held {
            self.release(seat);
        }
    }

    /// Turns every member away, and ends the session.
    pub(crate) fn abandon(&mut self, cx: &mut Context, refusal: &Refusal) {
        self.phase = phase::close(cx, &self.seating, refusal);
    }

    /// The match is known to have ended before a restart. If it is being played again, it ends as if
    /// everyone had left, so that the host is told.
    pub(crate) fn end(&mut self, cx: &mut Context) {
        if matches!(self.phase, Phase::Restoring(_)) {
            return self.abandon(cx, &everyone_left());
        }
        let all = self.seating.roster().names(|_| true);
        phase::expel(cx, &mut self.seating, &mut self.current, all, everyone_left);
    }

    /// Gives the host the frames that are waiting for the next interval.
    pub(crate) fn flush_events(&mut self, cx: &mut Context) {
        if matches!(self.phase, Phase::Playing(_)) {
            self.current.record_now(cx);
        }
    }

    /// Does what is due, and returns when to poll again. None once the session can be freed.
    /// The relay `is_crowded` while it turns handshakes away for their number.
    pub(crate) fn poll(&mut self, cx: &mut Context, is_crowded: bool) -> Option<Time> {
        let Self { seating, current, phase, next_tick, polled_at } = self;
        let gap = cx.now.since(*polled_at);
        *polled_at = cx.now;
        if gap > MAX_POLL_GAP {
            phase.postpone(cx.now, gap);
            seating.forgive(cx.now, gap);
        } else if let (Phase::Restoring(offers), true) = (&mut *phase, is_crowded) {
            offers.wait_for_crowd(gap);
        }
        phase.advance(cx, seating, current);
        match phase {
            Phase::Closed => return None,
            Phase::Restoring(_) => return Some(cx.now + TICK),
            _ => {}
        }
        if cx.now >= *next_tick {
            *next_tick = cx.now + TICK;
            phase.tick(cx, seating, current);
        }
        let mut deadline = *next_tick;
        if let Phase::Playing(play) = phase {
            deadline = deadline.min(play.poll(cx, seating.roster(), current.in_play()));
        }
        Some(deadline.min(current.poll(cx, seating.roster())))
    }

    fn check_in_lobby(&self) -> Result<(), Refusal> {
        match self.phase {
            Phase::Lobby(_) => Ok(()),
            Phase::Restoring(_) => Err(recovering()),
            _ => Err(Refusal::new(RefusalReason::SessionFull, "the match has started")),
        }
    }

    /// Gives a client the seat that it has a claim to, and returns the seat's name.
    fn seat(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        claim: Claim,
        position: Position,
    ) -> Result<Slot, Refusal> {
        self.current.check_supply(cx, self.seating.roster(), position.from)?;
        let is_new_client = !self.seating.is_held(&claim);
        let is_new_identity = self.seating.grant(cx, &claim);
        let Claim { slots, identity, .. } = claim;
        if matches!(self.phase, Phase::Playing(_)) {
            self.current.in_play().publisher.level(slots);
            if let Some(identity) = identity.filter(|_| is_new_identity) {
                cx.events.emit(|| RelayEvent::Identified { id: self.match_id(), slots, identity });
            }
            // The others see the old process leave, however quickly the new one has come.
            if is_new_client {
                self.seating.announce_away(&mut cx.connections);
            }
        }
        let seat = slots.first().unwrap_or_default();
        self.welcome(cx, Member { connection, seat: Some(seat) }, position);
        Ok(seat)
    }

    fn welcome(&mut self, cx: &mut Context, member: Member, position: Position) {
        self.seating.welcome(cx, self.current.info(), member);
        self.seating.renew_tokens(cx, self.current.info(), self.phase.boot(cx));
        self.phase.greet(&mut cx.connections, &self.current, member);
        self.current.follow(self.seating.roster(), member, position);
    }

    /// Gives a seat up for good. Before the match is played, that only frees its slots.
    fn release(&mut self, seat: Slot) {
        let slots = self.seating.release(seat);
        if matches!(self.phase, Phase::Playing(_)) {
            self.current.in_play().publisher.publish_gone(slots);
        }
    }
}
