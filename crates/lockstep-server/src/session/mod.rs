//! One session, from its lobby to its last spectator. This file only connects the parts and moves
//! between phases; each part owns its own state.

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
mod play;
mod recovery;
mod roster;
mod router;
mod standings;
mod substitution;
mod transfer;
mod vote;

use std::time::Duration;

use arbiter::Arbiter;
pub(crate) use arbiter::RefereeNews;
use archive::Archive;
use catch_up::Supply;
use feed::Feed;
use lobby::{Lobby, Verdict};
use lockstep_core::{Anchor, Frame, Slot, SlotInput, SlotSet, Status, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::history::History;
use lockstep_proto::wire::{ClientId, Need, ToClient, ToRelay};
use lockstep_proto::{Refusal, RefusalReason};
use members::Members;
use play::Play;
use rand_chacha::rand_core::Rng;
use recovery::{Offer, Recovered, Recovery};
use roster::Holder;
pub(crate) use roster::Identity;

use crate::config::millis;
use crate::connections::{Member, SessionId, Upload};
use crate::context::Context;
use crate::token::{Charter, Claims, SeatId};
use crate::{RelayEvent, SessionPhase, SessionSummary};

/// Timeouts, tuning and the spectators' stream run at this interval.
const TICK: Duration = Duration::from_millis(50);
/// After a restart, players get this long to send what they had stamped before any is substituted.
const CALM_AFTER_RECOVERY: Duration = Duration::from_secs(1);
/// How long a finished match goes on feeding spectators, past the broadcast delay.
const LINGER: Duration = Duration::from_secs(30);

#[derive(Debug)]
enum Phase {
    Lobby(Lobby),
    Recovering(Recovery),
    Running(Box<Play>),
    Over { since: Time },
    Closed,
}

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
    charter: Charter,
    phase: Phase,
    members: Members,
    feed: Feed,
    arbiter: Arbiter,
    archive: Archive,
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
        let rules = &charter.info.rules;
        Self {
            id,
            phase: Phase::Lobby(Lobby::new(cx)),
            members: Members::default(),
            feed: Feed::new(History::new(rules.players()), rules),
            arbiter: Arbiter::default(),
            archive: Archive::default(),
            next_tick: cx.now,
            charter,
        }
    }

    /// A session from before a restart, which waits for its players.
    pub(crate) fn recovering(cx: &Context, id: SessionId, charter: Charter) -> Self {
        let mut session = Self::new(cx, id, charter);
        session.phase =
            Phase::Recovering(Recovery::new(cx.now + millis(cx.config.session.recovery_wait_ms)));
        session
            .members
            .hold_unclaimed(cx, Slot::all(session.charter.info.rules.players()).collect());
        session
    }

    pub(crate) fn charter(&self) -> &Charter {
        &self.charter
    }

    pub(crate) fn history(&self) -> &History {
        self.feed.history()
    }

    pub(crate) fn is_filling(&self) -> bool {
        matches!(&self.phase, Phase::Lobby(lobby) if lobby.is_filling())
    }

    pub(crate) fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over { .. } | Phase::Closed) || self.history().is_over()
    }

    pub(crate) fn was_recovered(&self) -> bool {
        self.archive.was_recovered()
    }

    pub(crate) fn summary(&self) -> SessionSummary {
        SessionSummary {
            id: self.charter.info.id,
            phase: match self.phase {
                Phase::Lobby(_) => SessionPhase::Lobby,
                Phase::Recovering(_) => SessionPhase::Recovering,
                Phase::Running(_) => SessionPhase::Running,
                Phase::Over { .. } | Phase::Closed => SessionPhase::Over,
            },
            pacing: self.charter.info.rules.pacing,
            players: self.charter.info.rules.players(),
            connected_players: self.members.roster.slots(|seat| seat.player.is_some()).len(),
            spectators: self.members.audience.len(),
            frame: self.history().complete(),
            history_bytes: self.history().size_bytes(),
        }
    }

    pub(crate) fn join(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        client: ClientId,
        identity: Option<Identity>,
        players: usize,
    ) -> Result<(), Refusal> {
        let roster = &self.members.roster;
        // A client whose welcome was lost with its link asks again, and must not take a second seat.
        let own = roster
            .seats()
            .iter()
            .find_map(|seat| Some((seat.slots, seat.holder.filter(|it| it.client == client)?)));
        let (slots, holder) = match (own, &self.phase) {
            (Some(own), _) => own,
            (None, _) if identity.is_some_and(|identity| roster.has_identity(identity)) => {
                return Err(Refusal::new(
                    RefusalReason::BadTicket,
                    "the ticket's holder has a seat in this session already",
                ));
            }
            (None, Phase::Lobby(_)) => (
                lobby::free_slots(&self.charter.info.rules, roster, players)?,
                Holder { id: SeatId(cx.rng.next_u64()), client, identity },
            ),
            (None, Phase::Recovering(_)) => return Err(recovering()),
            (None, _) => {
                return Err(Refusal::new(RefusalReason::SessionFull, "the match has started"));
            }
        };
        let request =
            Request { from: Frame::ZERO, need: Need::Quickest, may_predate_restart: false };
        self.seat(cx, connection, slots, holder, request)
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
        let name = self.members.find_claimed(claims, client, takes_over)?;
        let identity = self.members.roster.get(name).and_then(|seat| seat.holder?.identity);
        self.seat(
            cx,
            connection,
            claims.slots,
            Holder { id: claims.seat, client, identity },
            request,
        )?;
        if takes_over {
            self.arbiter.pardon(name);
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
        if self.members.audience.len() >= limit as usize {
            return Err(Refusal::new(
                RefusalReason::TooManySpectators,
                format_args!("the limit is {limit}"),
            ));
        }
        self.check_supply(cx, request.from)?;
        self.welcome(cx, Member { connection, seat: None }, request);
        Ok(())
    }

    /// A datagram has come from `member`.
    pub(crate) fn hear(&mut self, now: Time, member: Member) {
        if let (Phase::Running(play), Some(_)) = (&mut self.phase, member.seat) {
            play.hear_player(now, &self.charter.info.rules);
        }
    }

    pub(crate) fn hear_referee(&mut self, cx: &mut Context, news: RefereeNews<'_>) {
        self.arbiter.hear_referee(cx, &self.members.roster, news);
    }

    /// Takes a member's message. A refusal expels the member.
    pub(crate) fn handle(
        &mut self,
        cx: &mut Context,
        member: Member,
        message: ToRelay<'_>,
    ) -> Result<(), Refusal> {
        let (info, members) = (&self.charter.info, &mut self.members);
        match (message, member.seat, &mut self.phase) {
            (ToRelay::Inputs { batch }, Some(seat), Phase::Running(play)) => {
                play.receive_inputs(
                    cx,
                    &info.rules,
                    &mut members.roster,
                    &mut self.feed,
                    seat,
                    batch.0,
                )?;
            }
            (ToRelay::Seek { frame }, Some(_), Phase::Running(_)) => {
                members
                    .player_mut(member)
                    .map_or(Ok(()), |player| player.inlet.seek(frame, &self.feed))?;
            }
            (ToRelay::Checksum { checkpoint }, Some(seat), _) => {
                self.arbiter.cast(cx, info, &members.roster, self.feed.history(), seat, checkpoint);
            }
            (ToRelay::Delay { frames }, Some(_), _) => {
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
            (ToRelay::Heal, _, _) => self.arbiter.heal(cx, info, member),
            (ToRelay::Healed, seat, _) => {
                seat.into_iter().for_each(|seat| self.arbiter.pardon(seat))
            }
            (ToRelay::Leave, seat, _) => {
                cx.connections.close(cx.now, member.connection);
                seat.into_iter().for_each(|seat| self.release(seat));
            }
            _ => return Err(malformed("the message makes no sense at this point")),
        }
        Ok(())
    }

    pub(crate) fn handle_departure(&mut self, cx: &mut Context, member: Member, expelled: bool) {
        self.arbiter.broker.cancel(member);
        let emptied = self.members.see_out(cx, member);
        if let Some(seat) = emptied.filter(|_| expelled || matches!(self.phase, Phase::Lobby(_))) {
            self.release(seat);
        }
    }

    /// Turns every member away, and ends the session.
    pub(crate) fn abandon(&mut self, cx: &mut Context, refusal: &Refusal) {
        self.members
            .connections()
            .for_each(|connection| cx.connections.refuse(cx.now, connection, refusal.clone()));
        self.phase = Phase::Closed;
    }

    pub(crate) fn flush_record(&mut self, cx: &mut Context) {
        if matches!(self.phase, Phase::Running(_)) {
            self.archive.record_now(
                cx,
                &self.charter.info,
                self.feed.history(),
                self.feed.acknowledged(),
            );
        }
    }

    /// Does what is due, and returns when to poll again. None once the session can be freed.
    pub(crate) fn poll(&mut self, cx: &mut Context) -> Option<Time> {
        self.change_phase(cx);
        match self.phase {
            Phase::Closed => return None,
            Phase::Recovering(_) => return Some(cx.now + TICK),
            _ => {}
        }
        let mut deadline = Time::NEVER;
        if cx.now >= self.next_tick {
            self.next_tick = cx.now + TICK;
            self.tick(cx);
        }
        let (info, members) = (&self.charter.info, &mut self.members);
        if let Phase::Running(play) = &mut self.phase {
            deadline = play.substitute(cx, &info.rules, &members.roster, &mut self.feed);
        }
        deadline = deadline.min(self.feed.poll(cx, &mut members.roster, &info.rules));
        if self.archive.backfill(cx, &info.rules, &members.roster, self.feed.past_mut()) {
            members.audience.forget_place();
        }
        self.arbiter.poll(cx, info, members);
        self.serve_followers(cx);
        self.members.courier.poll(cx, &self.charter.info.rules);
        Some(deadline.min(self.next_tick))
    }

    fn seat(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        slots: SlotSet,
        holder: Holder,
        request: Request,
    ) -> Result<(), Refusal> {
        self.check_supply(cx, request.from)?;
        let is_running = matches!(self.phase, Phase::Running(_));
        let is_new_client =
            self.members.roster.slots(|seat| seat.holder == Some(holder)).is_empty();
        self.members.hand_over(cx, slots, holder, &mut self.feed);
        if is_running && is_new_client {
            self.members.announce_away(cx, self.charter.info.rules.players());
        }
        self.welcome(cx, Member { connection, seat: slots.first() }, request);
        Ok(())
    }

    fn welcome(&mut self, cx: &mut Context, member: Member, request: Request) {
        self.members.welcome(cx, self.id, &self.charter, member);
        match &self.phase {
            Phase::Running(play) => play.greet(cx, member.connection),
            Phase::Over { since } => {
                cx.connections.tell(
                    member.connection,
                    &ToClient::Clock { anchor: Anchor { frame: Frame::ZERO, at: *since } },
                );
            }
            Phase::Recovering(_) if member.seat.is_some() => {
                cx.connections.tell(member.connection, &ToClient::SendOffer)
            }
            _ => {}
        }
        let from = if request.may_predate_restart {
            self.archive.overlap_from(request.from)
        } else {
            request.from
        };
        self.members.catch_up.request(member, from, request.from, request.need);
    }

    /// Gives a seat up for good. In a running match its slots are gone from their next frame on.
    fn release(&mut self, name: Slot) {
        let Some(seat) = self.members.roster.remove(name) else { return };
        if matches!(self.phase, Phase::Running(_)) {
            seat.slots
                .iter()
                .for_each(|slot| self.feed.publish(slot, &SlotInput::new(Status::Gone, &[])));
        }
    }

    fn expel(&mut self, cx: &mut Context, names: SlotSet, reason: RefusalReason, detail: &str) {
        for name in names.iter() {
            if let Some(connection) =
                self.members.roster.get(name).and_then(|seat| seat.connection())
            {
                cx.connections.refuse(cx.now, connection, Refusal::new(reason, detail));
            }
            self.release(name);
        }
    }

    fn change_phase(&mut self, cx: &mut Context) {
        let rules = &self.charter.info.rules;
        match &mut self.phase {
            Phase::Lobby(lobby) => match lobby.poll(cx, rules, &self.members.roster) {
                Verdict::Wait => {}
                Verdict::Abandon(refusal) => self.abandon(cx, &refusal),
                Verdict::Start => {
                    let at = cx.now + millis(cx.config.session.start_delay_ms);
                    cx.stats.matches_started += 1;
                    self.start(
                        cx,
                        Play::new(cx, rules, Anchor { frame: Frame::ZERO, at }, at, Vec::new()),
                    );
                    let loading = self.members.roster.names(|seat| !seat.ready);
                    self.expel(
                        cx,
                        loading,
                        RefusalReason::LoadTimeout,
                        "the game did not finish loading in time",
                    );
                }
            },
            Phase::Recovering(recovery)
                if cx.now >= recovery.until || recovery.is_complete(rules.players()) =>
            {
                match recovery.splice() {
                    Some(recovered) => self.take_up(cx, recovered),
                    None => self.abandon(
                        cx,
                        &Refusal::new(
                            RefusalReason::MatchOver,
                            "the relay restarted, and no player holds the match",
                        ),
                    ),
                }
            }
            Phase::Running(_) if self.feed.history().is_over() => self.finish(cx),
            Phase::Over { since } => {
                let until = *since + millis(cx.config.session.spectator_delay_ms) + LINGER;
                if cx.now >= until || self.members.audience.len() == 0 {
                    self.abandon(
                        cx,
                        &Refusal::new(RefusalReason::MatchOver, "every player has left"),
                    );
                }
            }
            _ => {}
        }
    }

    fn start(&mut self, cx: &mut Context, play: Play) {
        let Charter { info, key, game_version } = &self.charter;
        tracing::info!(id = %info.id, players = info.rules.players(), pacing = %info.rules.pacing, recovered = self.was_recovered(), "match started");
        cx.emit(|| RelayEvent::MatchStarted {
            info: info.clone(),
            key: key.clone(),
            game_version: game_version.clone(),
            recovered: self.was_recovered(),
        });
        self.members.connections().for_each(|connection| play.greet(cx, connection));
        self.phase = Phase::Running(Box::new(play));
    }

    fn take_up(&mut self, cx: &mut Context, recovered: Recovered) {
        let Recovered { history, run_ahead, backfill, conflicting } = recovered;
        let (rules, tail_start, complete) =
            (&self.charter.info.rules, history.start(), history.complete());
        let is_conflicting =
            |member: Member| member.seat.is_some_and(|seat| conflicting.contains(seat));
        self.members
            .catch_up
            .rewind(|member| if is_conflicting(member) { tail_start + 1 } else { complete });
        let gone = self
            .members
            .roster
            .names(|seat| seat.slots.iter().any(|slot| history.track(slot).is_gone()));
        let left: SlotSet =
            Slot::all(rules.players()).collect::<SlotSet>() - self.members.roster.slots(|_| true);
        self.feed = Feed::new(history, rules);
        self.archive = Archive::recovered(complete, backfill);

        cx.stats.matches_recovered += 1;
        let clock = Anchor { frame: complete, at: cx.now };
        self.start(cx, Play::new(cx, rules, clock, cx.now + CALM_AFTER_RECOVERY, run_ahead));
        // Those who left during the wait are gone from here on.
        self.members.hold_unclaimed(cx, left);
        self.expel(cx, gone | left, RefusalReason::SeatReleased, "the seat is no longer held");
    }

    fn finish(&mut self, cx: &mut Context) {
        let (info, history) = (&self.charter.info, self.feed.history());
        self.arbiter.hear_referee(cx, &self.members.roster, RefereeNews::Following(false));
        self.arbiter.tick(cx, &self.members.roster);
        self.arbiter.poll(cx, info, &mut self.members);
        self.archive.record_now(cx, info, history, history.complete());
        tracing::info!(id = %info.id, frames = history.complete().0, "match ended");
        cx.stats.matches_ended += 1;
        cx.emit(|| RelayEvent::MatchEnded { id: info.id });
        self.phase = Phase::Over { since: cx.now };
    }

    fn tick(&mut self, cx: &mut Context) {
        let (info, members) = (&self.charter.info, &mut self.members);
        members.renew_tokens(cx, &self.charter);
        self.feed.collect_receipts(cx, &mut members.roster);

        let mut delay = millis(cx.config.session.spectator_delay_ms);
        if let Phase::Over { since } = self.phase {
            delay = delay.saturating_sub(cx.now.since(since));
        }
        let released = self.feed.acknowledged() - info.rules.sim_rate_hz.frames_covering(delay);
        members.audience.advance(cx, self.feed.history(), released);

        let Phase::Running(play) = &mut self.phase else { return };
        play.tick(cx, &info.rules, &mut members.roster, &mut self.feed, &members.audience);
        members.announce_away(cx, info.rules.players());
        self.arbiter.tick(cx, &members.roster);
        self.archive.record(cx, info, self.feed.history(), self.feed.acknowledged());
        let wanted = members
            .catch_up
            .pinned()
            .into_iter()
            .chain(self.arbiter.broker.pinned().map(|frame| frame - 1))
            .min();
        self.archive.trim(
            cx,
            &info.rules,
            self.feed.past_mut(),
            wanted.unwrap_or(Frame::MAX),
            members.audience.frontier(),
        );

        let expired = members.expired(cx, &self.charter, self.feed.history());
        self.expel(
            cx,
            expired,
            RefusalReason::SeatReleased,
            "the player sent no input for as long as a seat is held",
        );
    }

    fn check_supply(&self, cx: &Context, from: Frame) -> Result<(), Refusal> {
        supply(
            cx,
            &self.charter,
            &self.feed,
            &self.arbiter,
            &self.archive,
            self.members.audience.frontier(),
        )
        .check(from)
    }

    fn serve_followers(&mut self, cx: &mut Context) {
        let members = &mut self.members;
        if members.catch_up.is_idle() {
            return;
        }
        let supply = supply(
            cx,
            &self.charter,
            &self.feed,
            &self.arbiter,
            &self.archive,
            members.audience.frontier(),
        );
        for (member, excerpt) in
            members.catch_up.poll(cx, supply, &mut self.arbiter.broker, &mut members.courier)
        {
            match member.seat {
                Some(seat) => self.feed.subscribe(cx, &mut members.roster, seat, &excerpt),
                None => members.audience.subscribe(cx, member.connection, &excerpt),
            }
        }
    }
}

fn supply<'a>(
    cx: &Context,
    charter: &'a Charter,
    feed: &'a Feed,
    arbiter: &Arbiter,
    archive: &Archive,
    spectator_frontier: Frame,
) -> Supply<'a> {
    Supply {
        history: feed.history(),
        rules: &charter.info.rules,
        spectator_frontier,
        snapshot: arbiter.snapshot_frame(&charter.info),
        is_backfilling: archive.is_backfilling(),
        history_limit_frames: cx.config.session.history_limit_frames,
    }
}
