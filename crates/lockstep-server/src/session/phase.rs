//! Where a session is in its life, and what moves it on: a lobby or a wait for offers, then play,
//! and then a while for the last spectators, or for a rematch.

use std::time::Duration;

use lockstep_core::{Anchor, Frame, SlotSet, Time};
use lockstep_proto::session::{Board, Stage};
use lockstep_proto::wire::ToClient;
use lockstep_proto::{Outcome, Refusal};

use super::current_match::Match;
use super::ending;
use super::life::Life;
use super::lobby::{Lobby, Verdict};
use super::pacing::Tempo;
use super::play::Play;
use super::quorum::Quorum;
use super::restore::{self, Offer, Offers};
use super::seats::{Part, Seat, Seating};
use crate::config::millis;
use crate::context::Context;
use crate::member::Member;
use crate::moves::ToPeer;
use crate::outbox::Outbox;
use crate::refusals::{everyone_left, load_timeout, not_brought_back, recovering, seat_released};
use crate::report::{MatchSetup, RelayEvent};
use crate::token::BootId;

/// How long a finished match goes on feeding spectators, past the broadcast delay.
const LINGER: Duration = Duration::from_secs(30);
/// Spectators who are still catching up keep it for at most this much longer.
const MAX_CATCH_UP: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(super) enum Phase {
    Lobby(Lobby),
    /// The relay has restarted, and waits for the match's players.
    Restoring(Offers),
    Playing(Box<Play>),
    Over {
        since: Time,
        /// When a member was last seen catching up, or waiting for a rematch.
        served_at: Time,
    },
    Closed,
}

impl Phase {
    /// The run of the relay that new tokens name. Until a match has been restored, its players'
    /// frames are still those of the earlier run.
    pub(super) fn boot(&self, cx: &Context) -> BootId {
        if matches!(self, Self::Restoring(_)) { BootId::EARLIER } else { cx.boot }
    }

    /// Tells a new member where the session stands.
    pub(super) fn greet(&self, out: &mut impl Outbox, current: &Match, member: Member) {
        let to = member.connection;
        match *self {
            Self::Playing(ref play) => play.greet(out, to, current.directives()),
            Self::Over { since: at, .. } => {
                out.tell(to, &ToClient::Clock { anchor: Anchor { frame: Frame::ZERO, at } });
            }
            Self::Restoring(_) if member.seat.is_some() => out.tell(to, &ToClient::SendOffer),
            _ => {}
        }
    }

    /// The relay has not run for `duration`, so whoever it is waiting for gets that much longer.
    pub(super) fn postpone(&mut self, now: Time, duration: Duration) {
        match self {
            Self::Lobby(lobby) => lobby.postpone(now, duration),
            Self::Restoring(offers) => offers.postpone(duration),
            _ => {}
        }
    }

    /// Moves on to the next phase, if this one is over.
    pub(super) fn advance(
        &mut self,
        cx: &mut Context,
        seating: &mut Seating,
        current: &mut Match,
        life: Option<&mut Life>,
        quorum: Option<&mut Quorum>,
    ) {
        let holds = |test: fn(&Quorum) -> bool| quorum.as_deref().is_none_or(test);
        let (is_leader, is_sure) = (holds(Quorum::is_leader), holds(Quorum::may_go_on));
        let (board, lacks_save) =
            (life.as_ref().map(|it| &it.board), life.as_ref().is_some_and(|it| it.lacks_save()));
        *self = match self {
            Self::Restoring(offers) if !is_leader => return offers.note_minority(cx.now),
            Self::Lobby(_) | Self::Restoring(_) if !is_sure => return,
            Self::Lobby(lobby) => {
                match lobby.poll(cx.now, &mut cx.connections, seating.roster(), board, lacks_save) {
                    Verdict::Wait => return,
                    Verdict::Release(names) => {
                        seating.note_late_loaders(names & seating.roster().names(Seat::is_loading));
                        seating.expel(cx, names, seat_released);
                        return;
                    }
                    Verdict::Abandon(refusal) => close(cx, seating, &refusal),
                    Verdict::Start
                        if quorum.is_some_and(|it| !it.may_start(cx.now, seating.roster())) =>
                    {
                        return;
                    }
                    Verdict::Start => start(cx, seating, current, life),
                }
            }
            Self::Restoring(offers) => {
                match offers.poll(cx.now, awaited(cx, seating, quorum.as_deref())) {
                    restore::Verdict::Wait => return,
                    restore::Verdict::TakeUp(offers) => take_up(cx, seating, current, life, offers),
                    restore::Verdict::Unheld { dismissed, is_hopeful } => {
                        seating.expel(cx, dismissed, not_brought_back);
                        if is_hopeful && seating.roster().players().next().is_some() {
                            return;
                        }
                        // Nobody has been told that the match is over, so it has not ended here.
                        if let Some(quorum) = quorum.filter(|_| dismissed.is_empty()) {
                            cx.moves.memory.note_departure(quorum.term().series, current.info().id);
                        }
                        // Whoever is left may hold the match, and will ask again.
                        close(cx, seating, &recovering())
                    }
                }
            }
            Self::Playing(play) => {
                let Some(verdict) = play.poll_end(cx.now, seating.roster(), current.history())
                else {
                    return;
                };
                if let Some(quorum) = quorum {
                    let may_end = quorum.ask_to_end();
                    if !may_end {
                        return;
                    }
                    let id = current.info().id;
                    cx.moves.standby.send(&ToPeer::Ended { id }, &cx.seal_key);
                }
                finish(cx, seating, current, life, verdict)
            }
            Self::Over { since, served_at } => {
                let (config, roster) = (&cx.config.session, seating.roster());
                let delay = millis(config.spectator_delay_ms);
                let until = *since + delay + LINGER;
                let is_served = |it| current.transfers().is_making_progress(it);
                if cx.now < until + MAX_CATCH_UP && roster.connections().any(is_served) {
                    *served_at = cx.now.max(*served_at);
                }
                // Spectators hear the call for a rematch only after the delay.
                if life.as_ref().is_some_and(|it| it.awaits_rematch() && !cx.is_draining)
                    && cx.now < *since + millis(config.lobby_timeout_ms)
                    && roster.players().next().is_some()
                {
                    *served_at = cx.now + delay;
                }
                // Those of the match before may still be on their way here.
                let has_members = roster.spectators().len() + roster.seats().len() > 0
                    || (life.is_some_and(|it| it.board.is_rematch) && cx.now < *since + delay);
                if cx.now < until.max(*served_at + LINGER) && has_members {
                    return;
                }
                close(cx, seating, &everyone_left())
            }
            Self::Closed => return,
        };
    }

    /// The work that needs no exact time: tokens, the spectators' stream, tuning, timeouts and the
    /// record. No seat runs out and nothing is recorded, unless this copy of the match `is_sure` to go on.
    pub(super) fn tick(
        &mut self,
        cx: &mut Context,
        seating: &mut Seating,
        current: &mut Match,
        life: Option<&mut Life>,
        is_sure: bool,
    ) {
        let paused_at = Tempo::of(life.as_ref().map(|it| &it.board)).paused_at;
        seating.renew_tokens(cx, current.info(), self.boot(cx));
        current.broadcast(cx.now, &mut cx.connections, seating.roster(), paused_at, is_sure);

        if let Self::Lobby(lobby) = self {
            lobby.tick(cx.now, &mut cx.connections, seating.roster());
        }
        let Self::Playing(play) = self else { return };
        play.tick(cx.now, &mut cx.connections, seating.roster(), current.in_play());
        seating.announce_away(&mut cx.connections);
        current.vote().close_overdue(cx.now, seating.roster());
        if paused_at.is_some() {
            seating.forgive(cx.now, Duration::MAX);
        }
        let is_downloading = |connection| {
            current.transfers().is_making_progress(connection)
                || life.as_ref().is_some_and(|it| it.is_serving(connection))
        };
        let due = play.frames_due(cx.now, current.rules());
        seating.settle_holds(cx.now, &cx.connections, current.history(), due, is_downloading);
        if !is_sure {
            return;
        }
        for (seat, refusal) in seating.expired(cx.now, current.rules()) {
            expel(cx, seating, current, seat.into(), || refusal.clone());
        }
        // The record starts with the state of the match's save.
        let lacks_save = life.is_some_and(|life| {
            life.record_origin(cx, current.info());
            life.lacks_save()
        });
        current.keep_history(cx, !lacks_save);
    }
}

/// The names of the seats that a takeover waits for. None if that is not known, or one has yet to come.
fn awaited(cx: &Context, seating: &Seating, quorum: Option<&Quorum>) -> Option<SlotSet> {
    let name = |&id| seating.roster().seat_with_id(id).map(|seat| seat.name);
    quorum?.awaited(cx)?.iter().map(name).collect()
}

pub(super) fn close(cx: &mut Context, seating: &Seating, refusal: &Refusal) -> Phase {
    seating.dismiss_all(cx, refusal);
    Phase::Closed
}

fn start(
    cx: &mut Context,
    seating: &mut Seating,
    current: &mut Match,
    mut life: Option<&mut Life>,
) -> Phase {
    cx.stats.matches_started += 1;
    // The time in the lobby counts against nobody.
    seating.forgive(cx.now, Duration::MAX);
    let loading = seating.roster().names(|seat| !seat.is_ready());
    seating.note_late_loaders(loading);
    let frame = current.info().first_frame();
    if let Some(life) = &mut life {
        // The game is told who plays, so it never hears of those who are not ready.
        seating.expel(cx, loading, load_timeout);
        seating.forget_former_holders();
        life.update(cx, seating.roster());
        life.board.start(frame);
        current.describe(&life.board);
    }
    let at = cx.now
        + millis(current.info().policy().countdown_ms.unwrap_or(cx.config.session.start_delay_ms));
    let phase = play(cx, seating, current, life, Anchor { frame, at }, at);
    seating.expel(cx, loading, load_timeout);
    current.in_play().publisher.publish_gone(seating.free_slots());
    seating.close_lobby();
    phase
}

/// Goes on with a match from before a restart, if the offers hold one.
fn take_up(
    cx: &mut Context,
    seating: &mut Seating,
    current: &mut Match,
    life: Option<&mut Life>,
    offers: Vec<Offer>,
) -> Phase {
    let Some(splice) = restore::splice(offers).filter(|it| life.is_some() || !it.history.is_over())
    else {
        return close(cx, seating, &everyone_left());
    };
    current.restore(cx, splice);
    seating.expire_tokens();
    let (start, respite_until) =
        (Anchor { frame: current.history().complete(), at: cx.now }, cx.now + restore::RESPITE);
    if let Some(life) = life {
        fit_seats_to_history(seating, current, &mut life.board);
        if life.board.stage.has_ended() {
            return reopen_ended(cx, seating, current, life);
        }
        cx.stats.matches_recovered += 1;
        return play(cx, seating, current, Some(life), start, respite_until);
    }
    cx.stats.matches_recovered += 1;
    let phase = play(cx, seating, current, None, start, respite_until);

    // A seat is not kept if it was gone before the restart, or its player left during the wait.
    let is_gone = |slot| current.history().track(slot).is_gone();
    let gone = seating.roster().names(|seat| seat.slots.iter().any(is_gone));
    let left = seating.hold_free_slots(cx.now);
    expel(cx, seating, current, gone | left, seat_released);
    phase
}

/// A board is sent before the inputs that follow from it, so the crash may have lost those.
fn fit_seats_to_history(seating: &mut Seating, current: &mut Match, board: &mut Board) {
    let (mut unplayed, publisher) = (seating.free_slots(), current.in_play().publisher);
    for entry in &mut board.seats {
        let Some(name) = seating.roster().seat_with_id(entry.id).map(|seat| seat.name) else {
            continue;
        };
        let track = publisher.history().track(name);
        entry.plays_from.take_if(|from| track.end() < *from || track.last().is_vacant());
        let part = match entry.plays_from {
            _ if entry.has_finished || track.is_gone() => Part::Done,
            None => Part::Waiting,
            Some(_) => Part::Playing,
        };
        seating.roster_mut().note_part(name, part);
        if part != Part::Playing {
            unplayed = unplayed | entry.slots;
        }
    }
    publisher.publish_gone(unplayed);
}

/// The match had ended before the restart, and its members have yet to see that or to play again.
fn reopen_ended(
    cx: &mut Context,
    seating: &Seating,
    current: &mut Match,
    life: &mut Life,
) -> Phase {
    if life.board.outcome.as_ref().is_some_and(|(end, _)| current.history().complete() < *end) {
        // Nobody can be shown the end. Those who ask again are led to the next match.
        let is_succeeded = life.board.stage == Stage::Succeeded;
        return close(cx, seating, &if is_succeeded { recovering() } else { not_brought_back() });
    }
    let publisher = current.in_play().publisher;
    publisher.close(publisher.open_slots());
    life.update(cx, seating.roster());
    life.publish(cx, seating.roster());
    let anchor = Anchor { frame: Frame::ZERO, at: cx.now };
    cx.connections.announce(seating.roster().connections(), &ToClient::Clock { anchor });
    Phase::Over { since: cx.now, served_at: cx.now }
}

fn play(
    cx: &mut Context,
    seating: &Seating,
    current: &Match,
    mut life: Option<&mut Life>,
    start: Anchor,
    respite_until: Time,
) -> Phase {
    let was_reopened = life.as_ref().is_some_and(|life| life.was_reopened);
    let (info, recovered) = (current.info(), was_reopened || current.restored_from().is_some());
    let (players, pacing) = (info.rules.players(), info.rules.pacing);
    tracing::info!(id = %info.id, players, %pacing, recovered, "match started");
    cx.events.emit(|| RelayEvent::MatchStarted {
        setup: MatchSetup {
            info: info.clone(),
            session_key: seating.terms().key.clone(),
            game_version: seating.terms().game_version.clone(),
            identities: seating.roster().identities().clone(),
            recovered,
        },
    });
    if let Some(life) = &mut life {
        life.record_origin(cx, info);
        life.update(cx, seating.roster());
        life.publish(cx, seating.roster());
    }
    let play = Play::new(cx, current, start, Tempo::of(life.map(|it| &it.board)), respite_until);
    for connection in seating.roster().connections() {
        play.greet(&mut cx.connections, connection, current.directives());
    }
    Phase::Playing(Box::new(play))
}

fn finish(
    cx: &mut Context,
    seating: &Seating,
    current: &mut Match,
    life: Option<&mut Life>,
    ending::Verdict { outcome, is_majority }: ending::Verdict,
) -> Phase {
    if let Some(life) = life {
        life.record_origin(cx, current.info());
        (life.board.stage, life.board.pause) = (Stage::Over, None);
        life.board.outcome = outcome.clone().filter(|_| is_majority).map(|it| (it.frame, it.bytes));
        life.update(cx, seating.roster());
        life.publish(cx, seating.roster());
    }
    current.finish(cx, seating.roster());
    let (id, frames) = (current.info().id, current.history().complete());
    match &outcome {
        Some(Outcome { frame: frames, bytes, agreed, disputed, .. }) => {
            tracing::info!(%id, %frames, outcome = hex::encode(bytes), ?agreed, ?disputed, "match ended");
        }
        None => tracing::info!(%id, %frames, "match ended"),
    }
    cx.stats.matches_ended += 1;
    cx.events.emit(|| RelayEvent::MatchEnded { id, outcome });
    Phase::Over { since: cx.now, served_at: cx.now }
}

/// Takes the seats `names` out of a match that is being played.
pub(super) fn expel(
    cx: &mut Context,
    seating: &mut Seating,
    current: &mut Match,
    names: SlotSet,
    refusal: impl Fn() -> Refusal,
) {
    let slots = seating.expel(cx, names, refusal);
    current.in_play().publisher.publish_gone(slots);
}
