//! Where a session is in its life, and what moves it on: a lobby or a wait for offers, then play,
//! and then a while for the last spectators.

use std::time::Duration;

use lockstep_core::{Anchor, Frame, SlotSet, Time};
use lockstep_proto::Refusal;
use lockstep_proto::wire::ToClient;

use super::current_match::Match;
use super::lobby::{Lobby, Verdict};
use super::play::Play;
use super::restore::{self, Offer, Offers};
use super::seats::{Seat, Seating};
use crate::config::millis;
use crate::context::Context;
use crate::member::Member;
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
        /// When a spectator was last seen catching up.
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
    pub(super) fn advance(&mut self, cx: &mut Context, seating: &mut Seating, current: &mut Match) {
        *self = match self {
            Self::Lobby(lobby) => match lobby.poll(cx.now, &mut cx.connections, seating.roster()) {
                Verdict::Wait => return,
                Verdict::Release(names) => {
                    seating.note_late_loaders(names & seating.roster().names(Seat::is_loading));
                    seating.expel(cx, names, seat_released);
                    return;
                }
                Verdict::Abandon(refusal) => close(cx, seating, &refusal),
                Verdict::Start => start(cx, seating, current),
            },
            Self::Restoring(offers) => match offers.poll(cx.now) {
                restore::Verdict::Wait => return,
                restore::Verdict::TakeUp(offers) => take_up(cx, seating, current, offers),
                restore::Verdict::Unheld { dismissed, is_hopeful } => {
                    seating.expel(cx, dismissed, not_brought_back);
                    if is_hopeful && seating.roster().players().next().is_some() {
                        return;
                    }
                    // Whoever is left may hold the match, and will ask again.
                    close(cx, seating, &recovering())
                }
            },
            Self::Playing(_) if current.history().is_over() => finish(cx, seating, current),
            Self::Over { since, served_at } => {
                let until = *since + millis(cx.config.session.spectator_delay_ms) + LINGER;
                let mut spectators = seating.roster().spectators();
                if cx.now < until + MAX_CATCH_UP
                    && spectators.clone().any(|it| current.transfers().is_making_progress(it))
                {
                    *served_at = cx.now;
                }
                if cx.now < until.max(*served_at + LINGER) && spectators.next().is_some() {
                    return;
                }
                close(cx, seating, &everyone_left())
            }
            Self::Playing(_) | Self::Closed => return,
        };
    }

    /// The work that needs no exact time: tokens, the spectators' stream, tuning, timeouts and the
    /// record.
    pub(super) fn tick(&mut self, cx: &mut Context, seating: &mut Seating, current: &mut Match) {
        seating.renew_tokens(cx, current.info(), self.boot(cx));
        current.broadcast(cx.now, &mut cx.connections, seating.roster());

        let Self::Playing(play) = self else { return };
        play.tick(cx.now, &mut cx.connections, seating.roster(), current.in_play());
        seating.announce_away(&mut cx.connections);
        current.vote().close_overdue(cx.now, seating.roster());
        let is_downloading = |connection| current.transfers().is_making_progress(connection);
        let (rules, history) = (current.rules(), current.history());
        let expired = seating.expired(cx.now, &cx.connections, rules, history, is_downloading);
        for (seat, refusal) in expired {
            expel(cx, seating, current, seat.into(), || refusal.clone());
        }
        current.keep_history(cx);
    }
}

pub(super) fn close(cx: &mut Context, seating: &Seating, refusal: &Refusal) -> Phase {
    seating.dismiss_all(cx, refusal);
    Phase::Closed
}

fn start(cx: &mut Context, seating: &mut Seating, current: &mut Match) -> Phase {
    cx.stats.matches_started += 1;
    let at = cx.now + millis(cx.config.session.start_delay_ms);
    let phase = play(cx, seating, current, Anchor { frame: Frame::ZERO, at }, at);
    let loading = seating.roster().names(|seat| !seat.is_ready());
    seating.note_late_loaders(loading);
    expel(cx, seating, current, loading, load_timeout);
    seating.close_lobby();
    phase
}

/// Goes on with a match from before a restart, if the offers hold one.
fn take_up(
    cx: &mut Context,
    seating: &mut Seating,
    current: &mut Match,
    offers: Vec<Offer>,
) -> Phase {
    let Some(splice) = restore::splice(offers).filter(|it| !it.history.is_over()) else {
        return close(cx, seating, &everyone_left());
    };
    cx.stats.matches_recovered += 1;
    current.restore(cx, splice);
    seating.expire_tokens();
    let start = Anchor { frame: current.history().complete(), at: cx.now };
    let phase = play(cx, seating, current, start, cx.now + restore::RESPITE);

    // A seat is not kept if it was gone before the restart, or its player left during the wait.
    let is_gone = |slot| current.history().track(slot).is_gone();
    let gone = seating.roster().names(|seat| seat.slots.iter().any(is_gone));
    let left = seating.hold_free_slots(cx.now);
    expel(cx, seating, current, gone | left, seat_released);
    phase
}

fn play(
    cx: &mut Context,
    seating: &Seating,
    current: &Match,
    start: Anchor,
    respite_until: Time,
) -> Phase {
    let (info, recovered) = (current.info(), current.restored_from().is_some());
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
    let play = Play::new(cx, current, start, respite_until);
    for connection in seating.roster().connections() {
        play.greet(&mut cx.connections, connection, current.directives());
    }
    Phase::Playing(Box::new(play))
}

fn finish(cx: &mut Context, seating: &Seating, current: &mut Match) -> Phase {
    current.finish(cx, seating.roster());
    let (id, frames) = (current.info().id, current.history().complete());
    tracing::info!(%id, %frames, "match ended");
    cx.stats.matches_ended += 1;
    cx.events.emit(|| RelayEvent::MatchEnded { id });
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
