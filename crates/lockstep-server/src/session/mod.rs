//! One session, from its lobby to its last spectator. This file only takes members and their
//! messages to the parts, each of which owns its own state.

mod advice;
mod arbiter;
mod archive;
mod audience;
mod broker;
mod catch_up;
mod clock;
mod courier;
mod feed;
mod inlet;
mod lobby;
mod members;
mod phase;
mod play;
mod recovery;
mod room;
mod roster;
mod router;
mod standings;
mod substitution;
mod throttle;
mod transfer;
mod vote;

use std::time::Duration;

pub(crate) use arbiter::RefereeNews;
use lobby::Lobby;
use lockstep_core::{Frame, Slot, SlotSet, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::history::History;
use lockstep_proto::wire::{ClientId, Need, ToRelay};
use lockstep_proto::{Refusal, RefusalReason};
use phase::Phase;
use rand_chacha::rand_core::Rng;
use recovery::{Offer, Recovery};
use room::Room;
use roster::Holder;

use crate::config::millis;
use crate::connections::{Member, SessionId, Upload};
use crate::context::Context;
use crate::token::{Charter, Claims, SeatId};
use crate::{RelayEvent, SessionPhase, SessionSummary};

/// Timeouts, tuning and the spectators' stream run at this interval.
const TICK: Duration = Duration::from_millis(50);

/// What a new member needs to be brought up to date.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Request {
    pub(crate) from: Frame,
    pub(crate) need: Need,
    /// Its earlier frames may have come from the relay before a restart.
    pub(crate) may_predate_restart: bool,
}

#[derive(Debug)]
pub(crate) struct Session {
    id: SessionId,
    phase: Phase,
    room: Room,
    next_tick: Time,
}

pub(crate) fn malformed(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalReason::Malformed, cause)
}

/// It may turn out to be a match or only a lobby, so a newcomer cannot be answered yet.
fn recovering() -> Refusal {
    Refusal::new(
        RefusalReason::Recovering,
        "the relay has restarted, and waits for the session's players",
    )
}

impl Session {
    pub(crate) fn new(cx: &Context, id: SessionId, charter: Charter) -> Self {
        Self {
            id,
            phase: Phase::Lobby(Lobby::new(cx)),
            room: Room::new(charter),
            next_tick: cx.now,
        }
    }

    /// A session from before a restart, which waits for its players.
    pub(crate) fn recovering(cx: &Context, id: SessionId, charter: Charter) -> Self {
        let mut session = Self::new(cx, id, charter);
        session.phase =
            Phase::Recovering(Recovery::new(cx.now, millis(cx.config.session.recovery_wait_ms)));
        session.room.members.hold_unclaimed(cx, session.room.all_slots());
        session
    }

    pub(crate) fn charter(&self) -> &Charter {
        &self.room.charter
    }

    pub(crate) fn history(&self) -> &History {
        self.room.feed.history()
    }

    pub(crate) fn is_filling(&self) -> bool {
        matches!(&self.phase, Phase::Lobby(lobby) if lobby.is_filling())
    }

    pub(crate) fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over { .. } | Phase::Closed) || self.history().is_over()
    }

    /// After a restart, the slots whose histories the match was rebuilt from.
    pub(crate) fn restored_from(&self) -> Option<SlotSet> {
        self.room.archive.witnesses()
    }

    pub(crate) fn summary(&self) -> SessionSummary {
        SessionSummary {
            id: self.room.charter.info.id,
            phase: match self.phase {
                Phase::Lobby(_) => SessionPhase::Lobby,
                Phase::Recovering(_) => SessionPhase::Recovering,
                Phase::Running(_) => SessionPhase::Running,
                Phase::Over { .. } | Phase::Closed => SessionPhase::Over,
            },
            pacing: self.room.rules().pacing,
            players: self.room.rules().players(),
            connected_players: self.room.members.roster.slots(|seat| seat.player.is_some()).len(),
            spectators: self.room.members.audience.len(),
            frame: self.history().complete(),
            history_bytes: self.history().size_bytes(),
        }
    }

    pub(crate) fn join(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        client: ClientId,
        identity: Option<String>,
        players: usize,
    ) -> Result<(), Refusal> {
        let roster = &self.room.members.roster;
        // A client whose welcome was lost with its link asks again, and must not take a second seat.
        let own = roster
            .seats()
            .iter()
            .find_map(|seat| Some((seat.slots, seat.holder.filter(|it| it.client == client)?)));
        let (slots, holder) = match (own, &self.phase) {
            (Some(own), _) => own,
            (None, _) if identity.as_ref().is_some_and(|it| self.room.members.is_seated(it)) => {
                return Err(Refusal::new(
                    RefusalReason::BadTicket,
                    "the ticket's holder has a seat in this session already",
                ));
            }
            (None, Phase::Lobby(_)) => (
                lobby::free_slots(self.room.rules(), roster, players)?,
                Holder { id: SeatId(cx.rng.next_u64()), client },
            ),
            (None, Phase::Recovering(_)) => return Err(recovering()),
            (None, _) => {
                return Err(Refusal::new(RefusalReason::SessionFull, "the match has started"));
            }
        };
        let request =
            Request { from: Frame::ZERO, need: Need::Quickest, may_predate_restart: false };
        self.seat(cx, connection, slots, holder, identity.filter(|_| own.is_none()), request)
    }

    pub(crate) fn resume(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        claims: &Claims,
        client: ClientId,
        takes_over: bool,
        request: Request,
    ) -> Result<(), Refusal> {
        let name = self.room.members.find_claimed(claims, client, takes_over)?;
        self.seat(
            cx,
            connection,
            claims.slots,
            Holder { id: claims.seat, client },
            claims.identity.clone(),
            request,
        )?;
        if takes_over {
            self.room.arbiter.pardon(name);
        } else {
            self.room.arbiter.remind(cx, &self.room.members.roster, name);
        }
        cx.stats.reconnects += 1;
        Ok(())
    }

    pub(crate) fn spectate(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        request: Request,
    ) -> Result<(), Refusal> {
        if matches!(self.phase, Phase::Recovering(_)) && !request.may_predate_restart {
            return Err(recovering());
        }
        let limit = cx.config.session.max_spectators_per_session;
        if self.room.members.audience.len() >= limit as usize {
            return Err(Refusal::new(
                RefusalReason::TooManySpectators,
                format_args!("the limit is {limit}"),
            ));
        }
        self.room.check_supply(cx, request.from)?;
        self.welcome(cx, Member { connection, seat: None }, request);
        Ok(())
    }

    /// A datagram has come from `member`.
    pub(crate) fn hear(&mut self, now: Time, member: Member) {
        if let (Phase::Running(play), Some(_)) = (&mut self.phase, member.seat) {
            play.hear_player(now, self.room.rules());
        }
    }

    pub(crate) fn hear_referee(&mut self, cx: &mut Context, news: RefereeNews<'_>) {
        self.room.arbiter.hear_referee(cx, &self.room.members.roster, news);
    }

    /// Takes a member's message. A refusal expels the member.
    pub(crate) fn handle(
        &mut self,
        cx: &mut Context,
        member: Member,
        message: ToRelay<'_>,
    ) -> Result<(), Refusal> {
        let Room { charter: Charter { info, .. }, members, feed, arbiter, .. } = &mut self.room;
        match (message, member.seat, &mut self.phase) {
            (ToRelay::Inputs { batch }, Some(seat), Phase::Running(play)) => {
                play.receive_inputs(cx, &info.rules, &mut members.roster, feed, seat, batch.0)?;
            }
            (ToRelay::Seek { frame }, Some(_), Phase::Running(_)) => {
                members
                    .player_mut(member)
                    .map_or(Ok(()), |player| player.inlet.seek(frame, feed))?;
            }
            (ToRelay::Checksum { checkpoint }, Some(seat), _) => {
                arbiter.cast(cx, info, &members.roster, feed.history(), seat, checkpoint);
            }
            (ToRelay::Delay { frames }, Some(_), _) => {
                let frames = frames.min(info.rules.max_frames_ahead / 2);
                members.player_mut(member).into_iter().for_each(|it| it.delay_frames = frames)
            }
            (ToRelay::Report { report }, Some(_), _) => {
                members.player_mut(member).into_iter().for_each(|it| it.report = report)
            }
            (ToRelay::Ready, Some(seat), _) => {
                members.roster.get_mut(seat).into_iter().for_each(|it| it.ready = true)
            }
            (
                ToRelay::Offer { started, oldest, run_ahead, tail },
                Some(seat),
                Phase::Recovering(recovery),
            ) => {
                let tail =
                    History::from_excerpt(info.rules.players(), tail.0).map_err(malformed)?;
                let slots = members.roster.slots(|it| it.name == seat);
                recovery.accept(Offer {
                    seat,
                    slots,
                    started,
                    oldest,
                    run_ahead: run_ahead.iter().collect(),
                    tail,
                });
            }
            // The wait ended while it was on its way.
            (ToRelay::Offer { .. }, Some(_), _) => {}
            (ToRelay::Decline, _, _) => {
                let asked = cx
                    .connections
                    .get_mut(member.connection)
                    .filter(|it| it.upload == Upload::Asked);
                asked.into_iter().for_each(|it| it.upload = Upload::Declined);
            }
            (ToRelay::Follow { from, need }, _, _) => {
                members.unsubscribe(member);
                members.catch_up.request(member, from, from, need);
            }
            (ToRelay::Heal, _, _) => arbiter.heal(cx, info, member),
            (ToRelay::Healed, seat, _) => seat.into_iter().for_each(|seat| arbiter.pardon(seat)),
            (ToRelay::Leave, seat, _) => {
                cx.connections.close(cx.now, member.connection);
                seat.into_iter().for_each(|seat| self.release(seat));
            }
            _ => return Err(malformed("the message makes no sense at this point")),
        }
        Ok(())
    }

    pub(crate) fn handle_departure(&mut self, cx: &mut Context, member: Member, expelled: bool) {
        self.room.arbiter.broker.cancel(member);
        let emptied = self.room.members.see_out(cx, member);
        if let Some(seat) = emptied.filter(|_| expelled || matches!(self.phase, Phase::Lobby(_))) {
            self.release(seat);
        }
    }

    /// Turns every member away, and ends the session.
    pub(crate) fn abandon(&mut self, cx: &mut Context, refusal: &Refusal) {
        self.phase = Phase::abandoned(cx, &self.room, refusal);
    }

    pub(crate) fn flush_events(&mut self, cx: &mut Context) {
        if matches!(self.phase, Phase::Running(_)) {
            self.room.archive.record_now(
                cx,
                &self.room.charter.info,
                self.room.feed.history(),
                self.room.feed.acknowledged(),
            );
        }
    }

    /// Does what is due, and returns when to poll again. None once the session can be freed.
    pub(crate) fn poll(&mut self, cx: &mut Context) -> Option<Time> {
        if let Some(next) = self.phase.next(cx, &mut self.room) {
            self.phase = next;
        }
        match self.phase {
            Phase::Closed => return None,
            Phase::Recovering(_) => return Some(cx.now + TICK),
            _ => {}
        }
        if cx.now >= self.next_tick {
            self.next_tick = cx.now + TICK;
            self.phase.tick(cx, &mut self.room);
        }
        let Room { charter, members, feed, .. } = &mut self.room;
        let mut deadline = self.next_tick;
        if let Phase::Running(play) = &mut self.phase {
            deadline = deadline.min(play.poll(cx, &charter.info.rules, &members.roster, feed));
        }
        deadline = deadline.min(feed.poll(cx, &mut members.roster, &charter.info.rules));
        self.room.poll_transfers(cx);
        Some(deadline)
    }

    fn seat(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        slots: SlotSet,
        holder: Holder,
        identity: Option<String>,
        request: Request,
    ) -> Result<(), Refusal> {
        self.room.check_supply(cx, request.from)?;
        let is_running = matches!(self.phase, Phase::Running(_));
        let is_new_client =
            self.room.members.roster.slots(|seat| seat.holder == Some(holder)).is_empty();
        self.room.members.hand_over(cx, slots, holder, &mut self.room.feed);
        if let Some(identity) = identity
            && self.room.members.identify(slots, &identity)
            && is_running
        {
            cx.emit(|| RelayEvent::Identified { id: self.room.charter.info.id, slots, identity });
        }
        if is_running && is_new_client {
            self.room.members.announce_away(cx, self.room.rules().players());
        }
        self.welcome(cx, Member { connection, seat: slots.first() }, request);
        Ok(())
    }

    fn welcome(&mut self, cx: &mut Context, member: Member, request: Request) {
        self.room.members.welcome(cx, self.id, &self.room.charter, member);
        self.room.members.renew_tokens(cx, &self.room.charter, self.phase.boot(cx));
        self.phase.greet(cx, member);
        let from = if request.may_predate_restart {
            self.room.archive.overlap_from(request.from)
        } else {
            request.from
        };
        self.room.members.catch_up.request(member, from, request.from, request.need);
    }

    /// Gives a seat up for good. Before the match runs, that only frees its slots.
    fn release(&mut self, name: Slot) {
        match self.phase {
            Phase::Running(_) => self.room.release(name),
            _ => _ = self.room.members.roster.remove(name),
        }
    }
}
