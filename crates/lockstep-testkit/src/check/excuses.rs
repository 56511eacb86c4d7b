//! Every excuse that the checker accepts. Each is for one peer, needs a fault that really hit that
//! peer, and covers only the frames or the time that this fault can account for.
//!
//! A run that fails has found a fault in the product or in the game. Never widen an excuse to pass.

use std::time::Duration;

use lockstep_client::{Error, Event, Frame, Phase, RefusalReason, Slot};
use lockstep_core::run_ahead::MAX_RUN_AHEAD_FRAMES;

use super::commands::Loss;
use super::seats::{self, RETURN_TIME};
use super::states::Divergence;
use super::{Case, Ending, Witness};
use crate::host::HostLog;
use crate::record::Command;
use crate::transcript::Version;

// The checker has its own copy of these figures, so that a change to the product cannot widen an excuse.

/// A client counts a link as lost after this much silence.
const SILENCE: Duration = Duration::from_millis(500);
/// While nothing is wrong, a command is published within this time plus the longest input delay.
const COMMAND_TIME: Duration = Duration::from_secs(1);
/// A client that leaves with commands waits this long for a link.
const LEAVE_WAIT: Duration = Duration::from_secs(2);
/// A vote on a checksum waits this long for players who are away.
const VOTING_TIME: Duration = Duration::from_secs(2);
/// A restarted relay waits this long for a player who holds a match that it is asked for.
pub(crate) const RETURN_WINDOW: Duration = Duration::from_secs(15);
/// With substitution, a joiner waits this long for a player who is away with the frames that it needs.
const SOURCE_WAIT: Duration = Duration::from_secs(10);
/// The lobby of a session with a roster holds a seat this long.
pub(crate) const LOBBY_HOLD: Duration = Duration::from_secs(15);
/// The default of `Options::max_resyncs`.
const USUAL_RESYNCS: usize = 3;

// Excuses for a state that is not the match's.

/// The test changed this peer's state. That shows in the very next state, and a resync ends it.
/// A change outside the serialized state can show at any later time, and outlasts a resync.
pub(super) fn was_corrupted(it: &Divergence<'_>) -> bool {
    let frames = it.last_right..it.first_wrong.frame;
    it.stretch.corrupted_at.iter().any(|frame| frames.contains(frame))
        || it.witness.record.flawed_from.is_some_and(|stretch| stretch <= it.index)
}

/// The vote went to a wrong state, and this peer was sent that very state. The player who had it
/// needs an excuse of its own.
pub(super) fn adopted_a_wrong_snapshot(case: &Case<'_>, it: &Divergence<'_>) -> bool {
    it.stretch.snapshot == Some(it.last_right) && won_the_vote_wrongly(case, it.last_right)
}

/// The relay crashed, and its successor did not get back frames that this peer had confirmed before.
/// A player must have been kept from offering them. A spectator cannot offer any, and is the only one to
/// get the last frames of a match that has lost all its players.
pub(super) fn missed_a_restart(case: &Case<'_>, it: &Divergence<'_>) -> bool {
    let (frame, checksum) = (it.first_wrong.frame, it.first_wrong.checksum);
    case.restarts().zip(&case.truths).any(|(restart, before)| {
        let was_right = before.state(frame) == Some(checksum);
        let could_not_offer = match it.witness.is_spectator {
            true => {
                holder_missed_the_restart(case, restart, frame)
                    || (case.has_roster()
                        && before.outcome.is_none()
                        && it.witness.saw_the_end_at().is_some_and(|at| at <= restart.booted_at))
            }
            false => was_kept_from(case.host, restart, it.witness),
        };
        frame > restart.kept_until && was_right && could_not_offer
    })
}

// The excuse for a history that has changed.

/// A restart lost frames up to `until` that a player had received. A player who was still getting
/// datagrams once those were published was kept from offering them. One who did offer, and had
/// confirmed them, still has no excuse for its state.
pub(super) fn holder_missed_the_restart(case: &Case<'_>, restart: &Version, until: Frame) -> bool {
    case.players().any(|it| {
        let heard_at = it.record.heard.last_by(restart.booted_at.min(it.record.last_call));
        let may_hold = heard_at.is_some_and(|time| case.transcript.furthest_at(time) >= until);
        may_hold && was_kept_from(case.host, restart, it)
    })
}

// Excuses for a process's last commands. There is none for a gap, a repeat or a wrong order.

/// A process that is killed or fails takes along the commands that it had no time to get out.
pub(super) fn died_with_commands(case: &Case<'_>, loss: &Loss<'_>) -> bool {
    has_died(loss.sender) && had_no_time(case, loss)
}

/// So does one that leaves while it is cut off.
pub(super) fn left_cut_off_with_commands(case: &Case<'_>, loss: &Loss<'_>) -> bool {
    left_while_cut_off(case, loss.sender) && had_no_time(case, loss)
}

/// A command that is given just before the match's end has no frame left to run on.
pub(super) fn ended_with_commands(case: &Case<'_>, loss: &Loss<'_>) -> bool {
    case.truth().outcome.is_some() && had_no_time(case, loss)
}

/// A player may leave before it has heard that it has lost its seat. That loss is checked apart.
pub(super) fn lost_its_seat_with_commands(case: &Case<'_>, loss: &Loss<'_>) -> bool {
    let is_over = case.transcript.ended_at.is_some_and(|at| at <= loss.sender.record.last_call);
    let was_refused = loss.sender.events().any(|event| match event {
        Event::Refused { refusal, .. } => refusal.reason == RefusalReason::SeatReleased || is_over,
        _ => false,
    });
    ((was_refused && case.has_roster())
        || seats::was_kicked(case, loss.sender, loss.sender.record.last_call))
        && had_no_time(case, loss)
}

/// A leave waits one second for commands, and more were waiting than the session's limits allow in one.
pub(super) fn left_with_too_many_commands(case: &Case<'_>, loss: &Loss<'_>) -> bool {
    let Some(leave) = loss.sender.record.leave else { return false };
    let ran = case.truth().slot(loss.slot).commands.iter().filter(|it| it.0 >= leave.published);
    let waiting = ran.map(|it| it.1.len()).chain(loss.lost.iter().map(|it| it.bytes.len()));
    let limits = case.rules().commands;
    waiting.clone().count() > limits.per_second as usize
        || waiting.sum::<usize>() > limits.bytes_per_second as usize
}

/// The relay published the commands, and crashed before any other player had received them. The
/// leaver was no longer there to offer them.
pub(super) fn left_just_before_a_crash(case: &Case<'_>, loss: &Loss<'_>) -> bool {
    let Some(leave) = loss.sender.record.leave else { return false };
    case.restarts().zip(&case.truths).any(|(restart, before)| {
        let published = &before.slot(loss.slot).commands;
        let was_lost = |command: &&Command| {
            published.iter().any(|(frame, it)| *frame >= restart.kept_until && *it == command.bytes)
        };
        leave.at <= restart.started_at && loss.lost.iter().all(was_lost)
    })
}

// Excuses for an error, or for a wait in a lobby. `Sim::finish` accepts none of them by itself.

pub(crate) fn for_error(error: &Error, it: &Ending<'_>) -> Option<&'static str> {
    use RefusalReason::{
        HistoryUnavailable, LobbyTimeout, MatchOver, NoSuchSession, Recovering, SeatReleased,
        SessionFull, TooManyConnections, TooManySpectators, TooSlow,
    };

    let is_refusal = |reason| matches!(error, Error::Refused(refusal) if refusal.reason == reason);
    let lacks_history = is_refusal(HistoryUnavailable);
    let is_not_back = is_refusal(MatchOver) || (is_refusal(Recovering) && it.has_roster());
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
        None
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
    if it.witness.has_started() || taken >= it.config.session.players_per_session.into() {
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
            && (may_have_shared_it || !it.has_roster())
            && other.record.first_join().is_some_and(|at| at <= record.last_call)
    });
    it.witness.is_spectator
        && it.case.is_none()
        && players.all(|player| {
            let has_left = player.record.leave.is_some_and(|leave| leave.at <= record.last_call);
            (has_left && it.has_roster())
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
fn was_cut_off_throughout(it: &Ending<'_>) -> bool {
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

// What several excuses share.

/// Whether a fault hit in every part of a span that is long enough for a return.
fn throughout(
    from: Duration,
    until: Duration,
    has_hit: impl Fn(Duration, Duration) -> bool,
) -> bool {
    let ends = std::iter::successors(Some(from + RETURN_TIME), |time| Some(*time + SILENCE));
    ends.take_while(|&end| end <= until).all(|end| has_hit(end - RETURN_TIME, end))
}

/// Whether the process was killed, or ended with an error, which is judged on its own.
fn has_died(witness: &Witness<'_>) -> bool {
    !witness.is_active && (witness.record.phase != Phase::Ended || witness.record.has_failed)
}

/// Whether the peer was cut off while it left: so that the relay never heard of the leave, or in one
/// direction for as long as a leave waits.
fn left_while_cut_off(case: &Case<'_>, witness: &Witness<'_>) -> bool {
    let record = witness.record;
    record.leave.is_some_and(|leave| {
        // A client may go on reconnecting for a while after the fault that made it start. It starts
        // after a silence, which begins only once the datagrams that were on their way have arrived.
        let lost_relay = record.events.iter().rfind(|(_, event)| *event == Event::Reconnecting);
        let lost_relay = lost_relay.filter(|_| leave.phase == Phase::Reconnecting);
        let from = lost_relay.map_or(leave.at, |(time, _)| time.saturating_sub(SILENCE));
        let from = from.saturating_sub(SILENCE);
        let until = record.last_call;
        let is_cut_at = |time| record.cut_off.overlaps(time, time);
        let stayed_cut = is_cut_at(leave.at) && is_cut_at(leave.at + LEAVE_WAIT);
        (record.troubles.overlaps(from, until) || case.host.was_out(from, until))
            && (!record.is_released || stayed_cut)
    })
}

/// Whether the process was never free of faults for long enough to get the lost commands out. One that
/// it did get out counts only if a crash lost it after the process had ended.
fn had_no_time(case: &Case<'_>, loss: &Loss<'_>) -> bool {
    let record = loss.sender.record;
    let frame_lost_later = |command: &Command| {
        let restarts = case.restarts().zip(&case.truths);
        let mut later = restarts.filter(|(restart, _)| record.last_call <= restart.started_at);
        later.find_map(|(restart, before)| {
            let mut published = before.slot(loss.slot).commands.iter();
            published.find(|it| it.0 >= restart.kept_until && it.1 == command.bytes).map(|it| it.0)
        })
    };
    let got_out: Vec<Frame> = loss.lost.iter().map_while(|it| frame_lost_later(it)).collect();
    let Some(waiting) = loss.lost.get(got_out.len()) else { return true };

    // A command cannot leave before it is given, nor before the one in front of it.
    let ran = case.truth().slot(loss.slot).commands.iter().map(|(frame, _)| *frame);
    let in_front = ran.filter(|&frame| frame < record.published).chain(got_out);
    let free_from = in_front.fold(waiting.published, Frame::max);
    let allowed = case.rules().sim_rate_hz.frames_in(COMMAND_TIME) + MAX_RUN_AHEAD_FRAMES;
    record.calm.iter().all(|calm| calm.end.since(calm.start.max(free_from)) <= allowed)
}

/// Whether a player from before a restart made no offer, and a fault hit it during the relay's wait.
fn was_kept_from(host: &HostLog, restart: &Version, player: &Witness<'_>) -> bool {
    let (from, until) = (restart.booted_at, restart.started_at);
    let has_left = player.record.leave.is_some_and(|leave| leave.at <= until);
    player.joined_at().is_some_and(|time| time <= until)
        && !has_offered(restart, player)
        && (has_left || player.was_hit(from, until) || host.paused.overlaps(from, until))
}

/// The seat's offer may have come from another process, so this one must have been let in itself.
fn has_offered(restart: &Version, player: &Witness<'_>) -> bool {
    let wait = restart.booted_at..=restart.started_at;
    let mut events = player.record.events.iter();
    (player.slots - restart.restored_from).is_empty()
        && events.any(|(time, event)| wait.contains(time) && *event == Event::TokenIssued)
}

/// Whether the relay agreed on a checksum at `frame` that is not the match's, and that a player had.
fn won_the_vote_wrongly(case: &Case<'_>, frame: Frame) -> bool {
    let agreed = case.transcript.versions.iter().flat_map(|version| &version.agreed);
    agreed.filter(|it| it.frame == frame).any(|it| {
        case.truth().contradicts(frame, it.checksum)
            && case.players().any(|player| player.has_held(frame, it.checksum))
    })
}
