//! A session's life: a lobby or a recovery, then the match, then its last spectators.

use std::time::Duration;

use lockstep_core::{Anchor, Frame, Time};
use lockstep_proto::wire::ToClient;
use lockstep_proto::{Refusal, RefusalReason};

use super::archive::{Archive, Splice};
use super::feed::Feed;
use super::lobby::{Lobby, Verdict};
use super::play::Play;
use super::recovery::{Recovered, Recovery};
use super::room::Room;
use super::{RefereeNews, recovering};
use crate::config::millis;
use crate::connections::Member;
use crate::context::Context;
use crate::token::{BootId, Charter};
use crate::{MatchSetup, RelayEvent};

/// After a restart, players get this long to send what they had stamped before any is substituted.
const CALM_AFTER_RECOVERY: Duration = Duration::from_millis(500);
/// How long a finished match goes on feeding spectators, past the broadcast delay.
const LINGER: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) enum Phase {
    Lobby(Lobby),
    Recovering(Recovery),
    Running(Box<Play>),
    Over { since: Time },
    Closed,
}

impl Phase {
    /// Turns every member away.
    pub(super) fn abandoned(cx: &mut Context, room: &Room, refusal: &Refusal) -> Self {
        room.members
            .connections()
            .for_each(|member| cx.connections.refuse(cx.now, member, refusal.clone()));
        Self::Closed
    }

    /// The run of the relay that tokens name. Until a match has been taken up, its players' frames
    /// are still those of the earlier one.
    pub(super) fn boot(&self, cx: &Context) -> BootId {
        if matches!(self, Self::Recovering(_)) { BootId::EARLIER } else { cx.boot }
    }

    /// Tells a new member where the session stands.
    pub(super) fn greet(&self, cx: &mut Context, member: Member) {
        match *self {
            Self::Running(ref play) => play.greet(cx, member.connection),
            Self::Over { since: at } => {
                cx.connections.tell(
                    member.connection,
                    &ToClient::Clock { anchor: Anchor { frame: Frame::ZERO, at } },
                );
            }
            Self::Recovering(_) if member.seat.is_some() => {
                cx.connections.tell(member.connection, &ToClient::SendOffer)
            }
            _ => {}
        }
    }

    /// The phase that follows, if this one is over.
    pub(super) fn next(&mut self, cx: &mut Context, room: &mut Room) -> Option<Self> {
        let over = |why| Refusal::new(RefusalReason::MatchOver, why);
        match self {
            Self::Lobby(lobby) => match lobby.poll(cx, room.rules(), &room.members.roster) {
                Verdict::Wait => None,
                Verdict::Abandon(refusal) => Some(Self::abandoned(cx, room, &refusal)),
                Verdict::Start => Some(start(cx, room)),
            },
            Self::Recovering(recovery) if recovery.is_over(cx.now, room.all_slots()) => {
                if !recovery.has_offers() {
                    // The players may yet come, and their tokens will open the session again.
                    return Some(Self::abandoned(cx, room, &recovering()));
                }
                Some(match recovery.splice() {
                    Some(recovered) => take_up(cx, room, recovered),
                    None => Self::abandoned(
                        cx,
                        room,
                        &over("the relay restarted, and no player holds the match"),
                    ),
                })
            }
            Self::Running(_) if room.feed.history().is_over() => Some(finish(cx, room)),
            Self::Over { since } => {
                let until = *since + millis(cx.config.session.spectator_delay_ms) + LINGER;
                let is_done = cx.now >= until || room.members.audience.len() == 0;
                is_done.then(|| Self::abandoned(cx, room, &over("every player has left")))
            }
            _ => None,
        }
    }

    /// The work that needs no exact time: timeouts, tuning, the record and the spectators' stream.
    pub(super) fn tick(&mut self, cx: &mut Context, room: &mut Room) {
        room.members.renew_tokens(cx, &room.charter, self.boot(cx));
        let delay = millis(cx.config.session.spectator_delay_ms);
        let played_out =
            if let Self::Over { since } = *self { cx.now.since(since) } else { Duration::ZERO };
        room.release_frames(cx, delay.saturating_sub(played_out));

        let Self::Running(play) = self else { return };
        let Room { charter, members, feed, arbiter, .. } = room;
        play.tick(cx, &charter.info.rules, &mut members.roster, feed, &members.audience);
        members.announce_away(cx, charter.info.rules.players());
        arbiter.tick(cx, &members.roster);
        let expired = members.expired(cx, charter, feed.history());
        room.expel(cx, expired, || {
            Refusal::new(
                RefusalReason::SeatReleased,
                "the player sent no input for as long as a seat is held",
            )
        });
        room.keep_history(cx);
    }
}

fn start(cx: &mut Context, room: &mut Room) -> Phase {
    let at = cx.now + millis(cx.config.session.start_delay_ms);
    cx.stats.matches_started += 1;
    let phase = run(
        cx,
        room,
        Play::new(cx, room.rules(), Anchor { frame: Frame::ZERO, at }, at, Vec::new()),
    );
    let loading = room.members.roster.names(|seat| !seat.ready);
    room.expel(cx, loading, || {
        Refusal::new(RefusalReason::LoadTimeout, "the game did not finish loading in time")
    });
    phase
}

fn take_up(cx: &mut Context, room: &mut Room, recovered: Recovered) -> Phase {
    let Recovered { history, run_ahead, backfill, conflicting, witnesses } = recovered;
    let (tail_start, complete) = (history.start(), history.complete());
    let is_conflicting =
        |member: Member| member.seat.is_some_and(|seat| conflicting.contains(seat));
    room.members
        .catch_up
        .rewind(|member| if is_conflicting(member) { tail_start + 1 } else { complete });
    let gone = room
        .members
        .roster
        .names(|seat| seat.slots.iter().any(|slot| history.track(slot).is_gone()));
    room.feed = Feed::new(history, room.rules());
    room.archive = Archive::recovered(Splice { at: cx.now, frame: complete, witnesses }, backfill);
    room.members.expire_tokens();

    cx.stats.matches_recovered += 1;
    let clock = Anchor { frame: complete, at: cx.now };
    let phase =
        run(cx, room, Play::new(cx, room.rules(), clock, cx.now + CALM_AFTER_RECOVERY, run_ahead));
    // Those who left during the wait have no seat, and are gone from here on.
    let left = room.all_slots() - room.members.roster.slots(|_| true);
    room.members.hold_unclaimed(cx, left);
    room.expel(cx, gone | left, || {
        Refusal::new(RefusalReason::SeatReleased, "the seat is no longer held")
    });
    phase
}

fn run(cx: &mut Context, room: &Room, play: Play) -> Phase {
    let Charter { info, key, game_version } = &room.charter;
    let (players, pacing, recovered) =
        (info.rules.players(), info.rules.pacing, room.archive.witnesses().is_some());
    tracing::info!(id = %info.id, players, %pacing, recovered, "match started");
    cx.emit(|| RelayEvent::MatchStarted {
        setup: MatchSetup {
            info: info.clone(),
            session_key: key.clone(),
            game_version: game_version.clone(),
            identities: room.members.identities.clone(),
            recovered,
        },
    });
    room.members.connections().for_each(|connection| play.greet(cx, connection));
    Phase::Running(Box::new(play))
}

fn finish(cx: &mut Context, room: &mut Room) -> Phase {
    let Room { charter: Charter { info, .. }, members, feed, arbiter, archive } = room;
    // No more votes will come, so the last ballots are counted as they are.
    arbiter.hear_referee(cx, &members.roster, RefereeNews::Following(false));
    arbiter.tick(cx, &members.roster);
    arbiter.poll(cx, info, members);
    let frames = feed.history().complete();
    archive.record_now(cx, info, feed.history(), frames);

    tracing::info!(id = %info.id, %frames, "match ended");
    cx.stats.matches_ended += 1;
    cx.emit(|| RelayEvent::MatchEnded { id: info.id });
    Phase::Over { since: cx.now }
}
