//! One session: a key, the members who have entered under it, and the match that they play.
//!
//! This file takes members' messages to the parts, `entrance` lets members in, `requests` does what
//! they ask of a board, `rematch` passes them to the next match, `restart` opens it again from what they
//! bring, and `moving` follows them to another relay. Each folder below is one job, and owns the state for it.
//! `phase`, `current_match` and `play` connect them.

mod attendance;
mod checksums;
mod current_match;
mod direct_paths;
mod ending;
mod entrance;
mod inputs;
mod life;
mod lobby;
mod moving;
mod pacing;
mod phase;
mod play;
mod quorum;
mod rematch;
mod requests;
mod restart;
mod restore;
mod seats;
mod transfer;

use std::time::Duration;

use current_match::Match;
pub(crate) use current_match::{Position, RefereeNews};
use direct_paths::DirectPaths;
pub(crate) use entrance::{Introduction, Joiner, Returner};
use life::Life;
use lobby::Lobby;
use lockstep_core::{Frame, Slot, Status, Time};
use lockstep_proto::history::History;
use lockstep_proto::limits::MAX_OUTCOME_BYTES;
use lockstep_proto::session::{Board, Request, Stage};
use lockstep_proto::wire::ToRelay;
use lockstep_proto::{Directive, MatchId, Pacing, Refusal};
pub(crate) use moving::{Age, Dropped};
use pacing::Tempo;
use phase::Phase;
use quorum::Quorum;
pub(crate) use quorum::Reception;
pub(crate) use rematch::ForRematch;
use restore::Offer;
pub(crate) use seats::Terms;
use seats::{Part, Readiness, Seat, Seating};

use crate::connections::Parting;
use crate::context::Context;
use crate::member::{Member, SessionId};
use crate::refusals::malformed;
use crate::report::{SessionPhase, SessionSummary};
use crate::token::{Charter, SeatId};

/// Timeouts, tuning and the spectators' stream run at this interval.
const TICK: Duration = Duration::from_millis(50);
/// A session that has not been polled for this long was on a relay that was stopped.
const MAX_POLL_GAP: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct Session {
    seating: Seating,
    current: Match,
    /// None in a session without a board.
    life: Option<Box<Life>>,
    /// None in a session that has never been able to move.
    quorum: Option<Box<Quorum>>,
    /// None until a player has asked for direct paths.
    direct_paths: Option<Box<DirectPaths>>,
    phase: Phase,
    /// None unless it has been given up without a result.
    dropped: Option<Dropped>,
    /// The operator has ended its match, which waits until it can no longer move.
    is_ordered_to_end: bool,
    /// The Unix time at which it was opened. This relay may have had an earlier copy of it.
    opened_ms: u64,
    /// It is from before a restart, and has had to wait for its players.
    has_awaited_offers: bool,
    next_tick: Time,
    polled_at: Time,
}

impl Session {
    /// A session that starts with a lobby, in which the seats of any `board` are held.
    pub(crate) fn new(
        cx: &mut Context,
        id: SessionId,
        charter: Charter,
        board: Option<Board>,
    ) -> Self {
        let Charter { mut info, key, game_version, features } = charter;
        let slots = info.rules.players();
        let mut seating = Seating::new(id, Terms { key, game_version, features }, slots);
        if let Some(board) = &board {
            board.describe(&mut info);
            seating.follow_board(cx, board);
        }
        Self {
            seating,
            phase: Phase::Lobby(Lobby::new(cx.now, &cx.config.session, slots, board.is_some())),
            life: board.map(|board| Box::new(Life::new(cx, &info.rules, board))),
            current: Match::new(&cx.config, info),
            quorum: None,
            direct_paths: None,
            dropped: None,
            is_ordered_to_end: false,
            opened_ms: cx.unix_ms(),
            has_awaited_offers: false,
            next_tick: cx.now,
            polled_at: cx.now,
        }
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

    pub(crate) fn is_filling(&self) -> bool {
        matches!(&self.phase, Phase::Lobby(lobby) if lobby.is_filling())
    }

    pub(crate) fn is_lobby(&self) -> bool {
        matches!(self.phase, Phase::Lobby(_))
    }

    /// Whether it is a lobby whose last player has gone.
    pub(crate) fn is_empty_lobby(&self) -> bool {
        self.is_lobby() && self.seating.roster().seats().is_empty()
    }

    /// The seats that were lost for loading too long.
    pub(crate) fn late_loaders(&self) -> &[SeatId] {
        self.seating.late_loaders()
    }

    pub(crate) fn kicked(&self) -> impl Iterator<Item = SeatId> {
        self.board().into_iter().flat_map(|board| &board.kicks).map(|kick| kick.seat)
    }

    /// How many seats wait for their players to return.
    pub(crate) fn held_seats(&self) -> usize {
        self.seating.roster().seats().iter().filter(|seat| seat.player.is_none()).count()
    }

    pub(crate) fn is_over(&self) -> bool {
        match self.phase {
            Phase::Over { .. } => !self.awaits_rematch(),
            Phase::Closed => true,
            _ => self.seating.roster().seats().is_empty() && self.history().is_over(),
        }
    }

    pub(crate) fn summary(&self) -> SessionSummary {
        let (rules, roster) = (self.current.rules(), self.seating.roster());
        SessionSummary {
            id: self.match_id(),
            phase: match self.phase {
                Phase::Lobby(_) => SessionPhase::Lobby,
                Phase::Restoring(_) => SessionPhase::Recovering,
                Phase::Playing(_) if !self.is_over() => SessionPhase::Running,
                _ => SessionPhase::Over,
            },
            pacing: rules.pacing,
            players: rules.players(),
            connected_players: roster.slots(|seat| seat.player.is_some()).len(),
            spectators: roster.spectators().len(),
            frame: self.history().complete(),
            history_bytes: self.history().size_bytes(),
        }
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

    /// Takes a member's message. A refusal expels the member. Returns what is to be done in the
    /// session's next match.
    pub(crate) fn handle(
        &mut self,
        cx: &mut Context,
        member: Member,
        message: ToRelay<'_>,
    ) -> Result<Option<ForRematch>, Refusal> {
        let has_board = self.life.is_some();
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
            // They were on their way when the match ended.
            (ToRelay::Inputs { .. } | ToRelay::Seek { .. }, Some(_), Phase::Over { .. }) => {}
            (ToRelay::Outcome { frame, outcome }, Some(seat), _) => {
                self.take_outcome(seat, frame, outcome.0)?;
                self.publish_board(cx);
            }
            (ToRelay::Request { request }, ..) if has_board => {
                let request = Request::decode(request.0).map_err(malformed)?;
                return Ok(request.and_then(|request| self.handle_request(cx, member, &request)));
            }
            (ToRelay::Offer { started, oldest, run_ahead, tail }, Some(seat), phase) => {
                // The wait may have ended while the offer was on its way.
                let Phase::Restoring(offers) = phase else { return Ok(None) };
                let tail = History::from_excerpt(current.rules().players(), tail.0);
                offers.accept(
                    now,
                    Offer {
                        seat,
                        slots: roster.slots(|it| it.name == seat),
                        has_started: started,
                        epoch: offers.epoch_of(seat),
                        oldest,
                        tail: tail.map_err(malformed)?,
                        directives: run_ahead.iter().map(Directive::RunAhead).collect(),
                    },
                );
            }
            (ToRelay::Checksum { checkpoint }, Some(seat), phase) => {
                if let (Phase::Playing(play), Some(seat)) = (phase, roster.seat(seat)) {
                    play.ending.note_checksum(seat.slots, checkpoint.frame);
                }
                let board = self.life.as_ref().map(|life| &life.board);
                current.vote().set_host(
                    roster.names(|it| board.is_some_and(|board| board.is_host(it.name))).first(),
                );
                current.cast(now, roster, seat, checkpoint);
            }
            (ToRelay::Trace { frame, checksums }, Some(_), _) => {
                current.hear_trace(member, frame, checksums)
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
            // With a board, readiness is for certain settings, and is a request.
            (ToRelay::Loading | ToRelay::Ready, Some(_), _) if has_board => {}
            (ToRelay::Loading, Some(seat), _) => roster.note_readiness(seat, Readiness::Loading),
            (ToRelay::Ready, Some(seat), _) => roster.note_readiness(seat, Readiness::Ready),
            (ToRelay::Follow { from, need }, seat, _) => {
                roster.note(seat, |hold| hold.note_request(from));
                current.follow(roster, member, Position { from, need, may_predate_restart: false });
            }
            (ToRelay::Receipt { number }, Some(seat), _) => {
                if let Some((quorum, id)) =
                    self.quorum.as_mut().zip(roster.seat(seat).and_then(Seat::id))
                {
                    quorum.note_receipt(id, number);
                    self.poll_quorum(cx);
                }
            }
            (ToRelay::OfferPaths { addresses }, Some(seat), phase) => {
                let is_allowed = cx.config.session.direct_paths
                    && current.rules().pacing == Pacing::Rollback
                    && !matches!(phase, Phase::Lobby(_));
                if let Some(seat) = roster.seat(seat).filter(|_| is_allowed) {
                    self.direct_paths.get_or_insert_default().take_offer(seat, addresses);
                }
            }
            (ToRelay::RetryPath { slot, path }, Some(seat), _) => {
                if let Some(it) = &mut self.direct_paths {
                    it.retry(seat, slot, path);
                }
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
                    let id = roster.seat(seat).and_then(Seat::id);
                    self.note_finished(id);
                    self.release(seat);
                    // The last player is no majority of the old roll, so it gets the new one with the news of the leave.
                    if self.seating.roster().seats().len() == 1 {
                        self.hasten_quorum(now);
                    }
                    let is_succeeded = self.board().is_some_and(|it| it.stage == Stage::Succeeded);
                    return Ok(id.filter(|_| is_succeeded).map(ForRematch::Leave));
                }
            }
            _ => return Err(malformed("the message makes no sense at this point")),
        }
        Ok(None)
    }

    /// A player's game has ended, so its slots have no more input from it.
    fn take_outcome(&mut self, name: Slot, frame: Frame, outcome: &[u8]) -> Result<(), Refusal> {
        if outcome.len() > MAX_OUTCOME_BYTES {
            return Err(malformed(format_args!(
                "an outcome has at most {MAX_OUTCOME_BYTES} bytes"
            )));
        }
        let is_possible =
            (self.current.info().first_frame()..=self.history().complete()).contains(&frame);
        let seat = self.seating.roster().seat(name).filter(|_| is_possible);
        if let (Phase::Playing(play), Some(seat)) = (&mut self.phase, seat) {
            play.ending.report(seat, frame, outcome);
            self.current.in_play().publisher.publish_gone(seat.slots);
            self.note_finished(seat.id());
            self.seating.roster_mut().note_part(name, Part::Done);
        }
        Ok(())
    }

    fn note_finished(&mut self, seat: Option<SeatId>) {
        if let Some((quorum, seat)) = self.quorum.as_mut().zip(seat) {
            quorum.note_finished(seat);
        }
    }

    /// A member's connection has ended. Its seat is held unless it was expelled, or a lobby has no
    /// reason to.
    pub(crate) fn handle_departure(&mut self, now: Time, member: Member, parting: Parting) {
        if let (Parting::ClientEnds, Some(seat), Phase::Playing(play)) =
            (parting, member.seat, &mut self.phase)
        {
            play.take_leave(self.seating.roster(), self.current.in_play(), seat);
        }
        self.forget(member);
        let Some(seat) = self.seating.see_out(now, member) else { return };
        self.hasten_quorum(now);
        let is_held = match (&mut self.phase, self.seating.roster().seat(seat)) {
            (Phase::Lobby(lobby), Some(seat)) => lobby.hold(now, seat),
            _ => true,
        };
        if parting == Parting::Expelled || !is_held {
            self.release(seat);
        }
    }

    /// Turns every member away, and ends the session.
    pub(crate) fn abandon(&mut self, cx: &mut Context, refusal: &Refusal) {
        self.phase = phase::close(cx, &self.seating, refusal);
    }

    /// Gives the host the frames that are waiting for the next interval.
    pub(crate) fn flush_events(&mut self, cx: &mut Context) {
        if matches!(self.phase, Phase::Playing(_)) && self.is_sure() {
            self.current.record_now(cx);
        }
    }

    /// Does what is due, and returns when to poll again. None once the session can be freed.
    /// The relay `is_crowded` while it turns handshakes away for their number.
    pub(crate) fn poll(&mut self, cx: &mut Context, is_crowded: bool) -> Option<Time> {
        let gap = cx.now.since(std::mem::replace(&mut self.polled_at, cx.now));
        if gap > MAX_POLL_GAP {
            self.phase.postpone(cx.now, gap);
            self.seating.forgive(cx.now, gap);
            if let Some(quorum) = &mut self.quorum {
                quorum.postpone(cx.now, gap);
            }
        } else if let (Phase::Restoring(offers), true) = (&mut self.phase, is_crowded) {
            offers.wait_for_crowd(gap);
        }
        if cx.now >= self.next_tick {
            self.poll_quorum(cx);
        }
        if self.is_ordered_to_end {
            self.carry_out_end(cx);
        }
        if let Some(direct_paths) = &mut self.direct_paths {
            direct_paths.poll(cx.now, &mut cx.connections, &mut cx.rng, self.seating.roster());
        }
        let is_sure = self.is_sure();
        let Self { seating, current, phase, life, quorum, next_tick, .. } = self;
        phase.advance(cx, seating, current, life.as_deref_mut(), quorum.as_deref_mut());
        match phase {
            Phase::Closed => return None,
            Phase::Restoring(_) => return Some(cx.now + TICK),
            _ => {}
        }
        let is_tick = cx.now >= *next_tick;
        if is_tick {
            *next_tick = cx.now + TICK;
            phase.tick(cx, seating, current, life.as_deref_mut(), is_sure);
        }
        if let Some(life) = life {
            life.poll_origin(cx, seating.roster(), current);
            if is_tick {
                life.tick(cx, seating.roster(), current);
            }
            // The players must hear that a seat has gone before they get the frame on which it has.
            if is_tick || life.is_behind(seating.roster()) {
                self.publish_board(cx);
            }
        }
        let (roster, mut deadline) = (self.seating.roster(), self.next_tick);
        if let Phase::Playing(play) = &mut self.phase {
            if !is_sure {
                play.suspend_substitution(cx.now);
            }
            deadline = deadline.min(play.poll(cx, roster, self.current.in_play()));
        }
        let quorum = self.quorum.as_deref().filter(|_| matches!(self.phase, Phase::Playing(_)));
        let may_serve = |member: Member| match (quorum, member.seat.and_then(|it| roster.seat(it)))
        {
            (Some(quorum), Some(seat)) => quorum.may_serve(seat.id()),
            _ => true,
        };
        Some(deadline.min(self.current.poll(cx, roster, &may_serve)))
    }

    fn board(&self) -> Option<&Board> {
        self.life.as_ref().map(|life| &life.board)
    }

    /// Brings the board up to date, has the match follow it, and sends it if it has changed.
    fn publish_board(&mut self, cx: &mut Context) {
        let (Some(life), roster) = (&mut self.life, self.seating.roster()) else { return };
        life.board.expire_pause(cx.unix_ms());
        life.update(cx, roster);
        if let Phase::Playing(play) = &mut self.phase {
            play.follow_tempo(cx, roster, self.current.rules(), Tempo::of(Some(&life.board)));
        }
        life.publish(cx, roster);
    }

    /// Drops all that was meant for a member who has gone.
    fn forget(&mut self, member: Member) {
        self.current.forget(member);
        if let Some(quorum) = &mut self.quorum {
            quorum.forget(member);
        }
        if let Some(life) = &mut self.life {
            life.forget(member.connection);
        }
    }

    fn expel_all(&mut self, cx: &mut Context, refusal: impl Fn() -> Refusal) {
        let all = self.seating.roster().names(|_| true);
        phase::expel(cx, &mut self.seating, &mut self.current, all, refusal);
    }

    /// Gives a seat up for good. Before the match is played, that only frees its slots.
    fn release(&mut self, seat: Slot) {
        let slots = self.seating.release(seat);
        if matches!(self.phase, Phase::Playing(_)) {
            self.current.in_play().publisher.publish_gone(slots);
        }
    }
}
