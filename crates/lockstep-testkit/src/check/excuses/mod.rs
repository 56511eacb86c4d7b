//! Every excuse that the checker accepts. Each is for one peer, needs a fault that really hit that
//! peer, and covers only the frames or the time that this fault can account for.
//!
//! A run that fails has found a fault in the product or in the game. Never widen an excuse to pass.

mod errors;
mod moves;

use std::time::Duration;

pub(crate) use errors::{for_error, for_waiting};
use lockstep_client::{Event, Frame, Phase, RefusalReason};
use lockstep_core::run_ahead::MAX_RUN_AHEAD_FRAMES;
pub(super) use moves::dropped_into_a_losing_copy;

use super::commands::Loss;
use super::seats::{self, RETURN_TIME};
use super::states::Divergence;
use super::{Case, Witness};
use crate::host::HostLog;
use crate::record::Command;
use crate::transcript::{Report, Version};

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
                        && it
                            .witness
                            .saw_the_end_at()
                            .is_some_and(|at| at <= restart.replaces_from))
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
        let heard_at = it.record.heard.last_by(restart.replaces_from.min(it.record.last_call));
        let may_hold = heard_at.is_some_and(|time| case.transcript.furthest_at(time) >= until);
        may_hold && was_kept_from(case.host, restart, it)
    })
}

// The excuse for a second result.

/// A relay has restarted, and had no standby to tell it of its first result. Or the first could tell neither
/// its standby nor the players, who have waited for a rematch and have reported the same outcome again.
pub(super) fn could_not_know_of_the_result(
    case: &Case<'_>,
    first: &Report,
    second: &Report,
) -> bool {
    let is_restart = first.site == second.site && first.process != second.process;
    let ending = |it: &Report| it.outcome.as_ref().map(|it| (it.frame, it.bytes.clone()));
    let is_repeat = case.transcript.info.policy().rematch && ending(first) == ending(second);
    let was_alone = !case.host.has_standby
        || case.host.alone[first.site as usize]
            .overlaps(first.at.saturating_sub(SILENCE * 4), second.at);
    was_alone && (is_restart || is_repeat)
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
    let is_release = |(at, event): &(Duration, Event)| {
        matches!(*event, Event::SeatReleased { slot, .. } if slot == loss.slot)
            && loss.sender.record.cut_off.overlaps(*at, *at)
    };
    let had_lost_it = case.witnesses.iter().any(|it| it.record.events.iter().any(is_release));
    (((was_refused || had_lost_it) && case.has_roster())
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
        let from = from.saturating_sub(SILENCE).min(record.heard.last_by(from).unwrap_or(from));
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
