//! Excuses for an error, or for a wait in a lobby. `Sim::finish` accepts none of them by itself.

use std::time::Duration;

use lockstep_client::{Error, Event, Frame, Phase, RefusalReason, Slot};

use super::{
    LOBBY_HOLD, RETURN_WINDOW, SILENCE, SOURCE_WAIT, USUAL_RESYNCS, VOTING_TIME, has_died,
    has_offered, moves, throughout, won_the_vote_wrongly,
};
use crate::check::{Ending, Witness, seats};

pub(crate) fn for_error(error: &Error, it: &Ending<'_>) -> Option<&'static str> {
    use RefusalReason::{
        HistoryUnavailable, LobbyTimeout, MatchOver, NoSuchSession, Recovering, SeatReleased,
        SessionFull, TooManyConnections, TooManySpectators, TooSlow,
    };

    let is_refusal = |reason| matches!(error, Error::Refused(refusal) if refusal.reason == reason);
    let lacks_history = is_refusal(HistoryUnavailable);
    let is_not_back = is_refusal(MatchOver)
        || is_refusal(RefusalReason::Moved)
        || (is_refusal(Recovering) && it.has_roster());
    let finds_no_match = is_refusal(MatchOver) || (is_refusal(NoSuchSession) && it.has_roster());
    let has_lost_its_place = [SeatReleased, MatchOver, SessionFull].into_iter().any(is_refusal);
    if is_refusal(NoSuchSession) && came_while_there_was_no_session(it) {
        Some("the relay had no session while it asked for one")
    } else if is_refusal(MatchOver) && its_lobby_emptied(it) {
        Some("its lobby lost every player")
    } else if is_not_back && its_match_died_with_the_relay(it) {
        Some("a crash left no process that held its match")
    } else if is_not_back && its_lobby_died_with_the_relay(it) {
        Some("a crash left no process that held its lobby")
    } else if finds_no_match && its_match_had_ended(it) {
        Some("every player had left its match, or had lost its seat")
    } else if is_refusal(SeatReleased) && its_seat_ran_out(it) {
        Some("its own fault lasted as long as a seat is held")
    } else if has_lost_its_place && its_lobby_seat_ran_out(it) {
        Some("its own fault lasted as long as a lobby holds a seat")
    } else if is_refusal(SeatReleased) && joined_a_lobby_that_was_coming_back(it) {
        Some("it took a slot in a lobby that its own players were still bringing back")
    } else if is_refusal(TooManySpectators) && came_to_a_full_audience(it) {
        Some("the session had all the spectators that it may have")
    } else if is_refusal(TooManyConnections) && came_to_a_full_relay(it) {
        Some("the relay had all the connections that it may have")
    } else if is_refusal(TooSlow) && it.witness.record.had_no_room {
        Some("its path had no room for the match's stream")
    } else if matches!(error, Error::Unreachable) && was_cut_off_throughout(it) {
        Some("it was cut off from the relay for as long as it tries to reach it")
    } else if lacks_history && it.witness.starts_from_save && its_lobby_emptied(it) {
        Some("its lobby lost every player before one had handed over the save")
    } else if lacks_history && is_past_the_history_limit(it) && had_no_snapshot(it) {
        Some("it needed frames past the history limit, and there was no snapshot")
    } else if lacks_history && needs_frames_lost_in_a_crash(it) && had_no_snapshot(it) {
        Some("it needed frames that a crash had lost, and there was no snapshot")
    } else if matches!(error, Error::ResyncFailed) && watched_corrupted_players(it) {
        Some("it watched players who agreed on a corrupted state")
    } else if is_refusal(LobbyTimeout) {
        lobby_cannot_fill(it)
    } else {
        moves::for_error(error, it)
    }
}

/// A player is in a lobby that too few are left to fill, and waits there until the lobby times out.
pub(crate) fn for_waiting(it: &Ending<'_>) -> Option<&'static str> {
    lobby_cannot_fill(it).filter(|_| it.witness.record.phase == Phase::Lobby)
}

fn lobby_cannot_fill(it: &Ending<'_>) -> Option<&'static str> {
    let record = it.witness.record;
    let others = it.fellows().filter(|other| other.is_active && !other.has_started());
    let taken: usize = others.map(|other| other.slots.len()).sum();
    let joined_again = it.witness.joined_at().filter(|_| it.witness.joins() > 1);
    let has_ended = |other: &Witness<'_>| {
        let (record, is_other_player) =
            (other.record, !other.is_spectator && other.id != it.witness.id);
        is_other_player && (record.has_failed || record.leave.is_some())
    };
    if !it.witness.has_started() && moves::has_missed_its_lobby(it) {
        Some("its lobby's players have never met, since some had moved when the others came")
    } else if it.witness.has_started() || taken >= it.config.session.players_per_session.into() {
        None
    } else if joined_again.is_some_and(|at| it.host.down.overlaps(record.entered_at, at)) {
        Some("a crash lost its match before it had heard of the start")
    } else {
        it.fellows().any(has_ended).then_some("a player whom its lobby needs has left or failed")
    }
}

/// A spectator asked before the players, after the match or after a crash. One that had been let in
/// before must have asked for as long as players may take to return.
fn came_while_there_was_no_session(it: &Ending<'_>) -> bool {
    let record = it.witness.record;
    match it.witness.joins() {
        0 => record.met_no_session,
        _ => record.met_session_at + RETURN_WINDOW <= record.last_call,
    }
}

/// A lobby closes when its last player is gone, and turns its spectators away.
fn its_lobby_emptied(it: &Ending<'_>) -> bool {
    let record = it.witness.record;
    let mut players = it.fellows().filter(|other| {
        let may_have_shared_it =
            it.witness.match_id.is_none_or(|id| other.match_id == Some(id)) || other.joins() > 1;
        !other.is_spectator
            && (!it.host.has_standby
                || it.witness.match_id.is_none_or(|id| other.visited.contains(&id)))
            && (may_have_shared_it || !it.has_roster())
            && other.record.first_join().is_some_and(|at| at <= record.last_call)
    });
    it.witness.is_spectator
        && it.case.is_none()
        && players.all(|player| {
            let has_left = player.record.leave.is_some_and(|leave| leave.at <= record.last_call);
            (has_left && (it.has_roster() || it.host.has_standby))
                || player.record.was_kicked_by_server
                || player.was_hit(record.entered_at, record.last_call)
        })
}

/// The relay crashed, and this peer had no history to offer. Every player who had one was gone, or was
/// kept away for as long as the relay waits.
fn its_match_died_with_the_relay(it: &Ending<'_>) -> bool {
    let until = it.witness.record.last_call;
    let versions = it.case.iter().flat_map(|case| &case.transcript.versions);
    let ran_since = versions.map(|version| version.started_at).rfind(|&time| time <= until);
    // Newcomers may have started another match under the key since.
    let own = it
        .case
        .map(|case| case.transcript.info.id)
        .or(it.witness.match_id)
        .filter(|_| it.has_roster());
    let mut holders = it.fellows().filter(|other| {
        !other.is_spectator
            && other.has_started()
            && own.is_none_or(|id| other.match_id == Some(id))
    });
    (it.witness.is_spectator || !it.witness.has_started())
        && it.host.down.overlaps(ran_since.unwrap_or(it.witness.record.entered_at), until)
        && holders.all(|holder| could_not_return(it, holder))
}

/// This process has only a token, and that cannot bring back a lobby with a roster.
fn its_lobby_died_with_the_relay(it: &Ending<'_>) -> bool {
    let is_predecessor =
        |other: &&Witness<'_>| other.first_holder == it.witness.first_holder && other.joins() > 0;
    let Some(last) = it.all.iter().rfind(is_predecessor) else { return false };
    let mut holders =
        it.fellows().filter(|other| !other.is_spectator && other.match_id == last.match_id);
    it.has_roster()
        && it.witness.joins() == 0
        && !last.has_started()
        && last.joined_at().is_some_and(|at| it.host.down.overlaps(at, it.witness.record.last_call))
        && holders.all(|holder| could_not_return(it, holder))
}

fn could_not_return(it: &Ending<'_>, player: &Witness<'_>) -> bool {
    let until = it.witness.record.last_call;
    !player.was_there(until)
        || throughout(until.saturating_sub(RETURN_WINDOW), until, |from, until| {
            player.was_hit(from, until)
                || player.record.cut_off.overlaps(from, until)
                || it.host.was_out(from, until)
        })
}

/// Whether those seats were lost rightly is checked apart.
fn its_match_had_ended(it: &Ending<'_>) -> bool {
    it.case.is_some_and(|case| {
        let ended_at = case.transcript.ended_at;
        ended_at.is_some_and(|time| time <= it.witness.record.last_call)
    })
}

/// The match has a seat that was released, which is this peer's if it knew its slots. No seat was
/// released without cause.
fn its_seat_ran_out(it: &Ending<'_>) -> bool {
    it.case.is_some_and(|case| {
        let mut slots = Slot::all(case.rules().players())
            .filter(|&slot| it.witness.slots.is_empty() || it.witness.slots.contains(slot));
        slots.any(|slot| case.truths.iter().any(|truth| !truth.slot(slot).gone.is_empty()))
            && seats::check(case).is_ok()
    })
}

/// Since it was last let into its lobby, or since the match before that has ended, it was cut off for as
/// long as a seat is held there.
fn its_lobby_seat_ran_out(it: &Ending<'_>) -> bool {
    let record = it.witness.record;
    let is_welcome = |event: &Event| matches!(event, Event::Joined { .. } | Event::Reconnected);
    let since = match it.witness.has_started() {
        true => it.case.and_then(|case| case.transcript.ended_at),
        false => Some(
            record.events.iter().rfind(|it| is_welcome(&it.1)).map_or(record.entered_at, |it| it.0),
        ),
    };
    let since = since.filter(|_| it.has_roster());
    let starts = std::iter::successors(since, |time| Some(*time + SILENCE));
    starts.take_while(|&start| start + LOBBY_HOLD <= record.last_call).any(|start| {
        throughout(start, start + LOBBY_HOLD, |from, until| record.cut_off.overlaps(from, until))
    })
}

/// A restarted relay goes by a later board than the first, if one comes in time.
fn joined_a_lobby_that_was_coming_back(it: &Ending<'_>) -> bool {
    let (record, Some(joined_at)) = (it.witness.record, it.witness.record.first_join()) else {
        return false;
    };
    let came_back_later = |other: &Witness<'_>| {
        let is_from_before =
            other.record.first_join().is_some_and(|at| it.host.down.overlaps(at, joined_at));
        let is_return = |(at, event): &(Duration, Event)| {
            *event == Event::Reconnected && *at + SILENCE >= joined_at
        };
        other.has_roster
            && !other.is_spectator
            && is_from_before
            && other.record.events.iter().any(is_return)
    };
    !it.witness.has_started()
        && record.last_call <= joined_at + RETURN_WINDOW
        && it.fellows().any(came_back_later)
}

fn came_to_a_full_audience(it: &Ending<'_>) -> bool {
    let others = it.fellows().filter(|other| other.is_spectator);
    let limit = it.config.session.max_spectators_per_session;
    had_no_place(it) && connections_of(others, it) >= limit
}

fn came_to_a_full_relay(it: &Ending<'_>) -> bool {
    had_no_place(it) && connections_of(it.all.iter(), it) >= it.config.limits.max_connections
}

/// It was a newcomer, or a spectator whose link had ended. Only a player's place is held.
fn had_no_place(it: &Ending<'_>) -> bool {
    let (record, mut events) = (it.witness.record, it.witness.record.events.iter());
    let timeout = Duration::from_millis(it.config.limits.link_timeout_ms.into());
    let lost_link = |&(at, _): &(Duration, Event)| {
        let from = at.saturating_sub(timeout);
        record.troubles.overlaps(from, at) || it.host.was_out(from, at)
    };
    it.witness.joins() == 0
        || (it.witness.is_spectator
            && events.rfind(|it| it.1 == Event::Reconnecting).is_some_and(lost_link))
}

/// How many connections the relay can have had to `peers` when it refused this one. A link counts until
/// it times out, also beside a newer one of the same peer. For a spectator, so does a held seat.
fn connections_of<'a>(peers: impl Iterator<Item = &'a Witness<'a>>, it: &Ending<'_>) -> u32 {
    let record = it.witness.record;
    let timeout = Duration::from_millis(it.config.limits.link_timeout_ms.into());
    let (from, until) = (record.entered_at.saturating_sub(timeout), record.last_call);
    let peers = peers.filter(|peer| {
        let is_held = it.witness.is_spectator && !peer.is_spectator && has_died(peer);
        peer.record.entered_at <= until
            && (peer.is_active || is_held || peer.record.last_call >= from)
    });
    let links = |peer: &Witness<'_>| {
        let may_have_two =
            peer.record.troubles.overlaps(from, until) || it.host.was_out(from, until);
        u32::from(peer.id != it.witness.id) + u32::from(may_have_two)
    };
    peers.map(links).sum()
}

/// At every moment of its last try, its path was cut, its process did not run or the relay was out.
pub(super) fn was_cut_off_throughout(it: &Ending<'_>) -> bool {
    let record = it.witness.record;
    record.last_call >= record.entered_at + it.witness.timeout
        && throughout(record.last_call - it.witness.timeout, record.last_call, |from, until| {
            record.cut_off.overlaps(from, until) || it.host.was_out(from, until)
        })
}

fn is_past_the_history_limit(it: &Ending<'_>) -> bool {
    let limit = it.config.session.history_limit_frames;
    limit > 0 && it.witness.needed_frame() < it.witness.record.failed_at_frame - limit
}

/// The restarted relay did not get the frames back, and no player who had them could send them.
fn needs_frames_lost_in_a_crash(it: &Ending<'_>) -> bool {
    let (needed, until) = (it.witness.needed_frame(), it.witness.record.last_call);
    let was_away = |player: &Witness<'_>| {
        throughout(until.saturating_sub(SOURCE_WAIT), until, |from, until| {
            player.record.cut_off.overlaps(from, until)
        })
    };
    it.case.is_some_and(|case| {
        let mut restarts = case.restarts().filter(|restart| restart.started_at <= until);
        restarts.any(|restart| {
            let could_send = |player: &Witness<'_>| {
                player.joined_at().is_some_and(|time| time < restart.booted_at)
                    && !player.has_adopted_snapshot()
                    && player.confirmed_by(restart.started_at) >= restart.restored_back_to
                    && has_offered(restart, player)
                    && (player.is_active || player.record.last_call > until)
                    && !(case.rules().substitutes() && was_away(player))
            };
            // A holder who was away may have brought the frames back since.
            let came_late = needed < restart.kept_until && case.players().any(was_away);
            (needed < restart.restored_back_to || came_late) && !case.players().any(could_send)
        })
    })
}

/// The session has no snapshots, or its players were split evenly, or none of them had been in the
/// match with a right state for long enough to have a checksum agreed.
fn had_no_snapshot(it: &Ending<'_>) -> bool {
    let Some(case) = it.case else { return false };
    let (rules, until) = (case.rules(), it.witness.record.last_call);
    let interval = rules.sim_rate_hz.duration_of(rules.checksum_interval_frames);
    let from = until.saturating_sub(interval + VOTING_TIME);
    let could_give = |player: &Witness<'_>| {
        let mut recent = player.record.states().filter(|it| (from..=until).contains(&it.at));
        player.record.entered_at < from
            && (player.is_active || player.record.last_call > until)
            && !seats::was_kicked(case, player, until)
            && !player.record.absences.overlaps(from, until)
            && !player.record.cut_off.overlaps(from, until)
            && !recent.any(|it| case.truth().contradicts(it.frame, it.checksum))
    };
    // A split is over once a later checksum has been agreed.
    let settled_by = it.witness.record.failed_at_frame - rules.sim_rate_hz.frames_in(VOTING_TIME);
    let stands = |split: Frame| {
        let mut agreed = case.transcript.latest().agreed.iter();
        !agreed.any(|agreed| split < agreed.frame && agreed.frame <= settled_by)
    };
    let mut others = case.players().filter(|player| player.id != it.witness.id);
    !rules.snapshot_late_join
        || others.clone().any(|player| player.known_split(until).is_some_and(stands))
        || !others.any(could_give)
}

/// A spectator used up its resyncs, because running the inputs cannot give a corrupted state that
/// the players agree on. A snapshot would, so it must not have been sent one from before the corruption.
fn watched_corrupted_players(it: &Ending<'_>) -> bool {
    it.case.is_some_and(|case| {
        let (mut required, mut was_stale) = (None, false);
        for event in it.witness.events() {
            match *event {
                Event::ResyncRequired { frame, .. } => {
                    required = Some(frame).filter(|&frame| won_the_vote_wrongly(case, frame))
                }
                Event::ResumedFromSnapshot { frame, .. } => was_stale |= required > Some(frame),
                _ => {}
            }
        }
        let has_tried = it.witness.record.stretches.len() > USUAL_RESYNCS;
        it.witness.is_spectator && has_tried && required.is_some() && !was_stale
    })
}
