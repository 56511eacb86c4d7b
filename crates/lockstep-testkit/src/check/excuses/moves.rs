//! Excuses that only a simulation with two relays has.

use std::time::Duration;

use lockstep_client::{Error, Event, RefusalReason};

use super::errors::was_cut_off_throughout;
use super::{RETURN_WINDOW, SILENCE, has_offered, throughout};
use crate::check::{Case, Ending, Witness};

/// A drain lets a lobby try to move for this long.
const MOVE_TIME: Duration = Duration::from_secs(10);
/// Within this time of a fault, the players have gathered at one relay if they can.
const GATHERING_TIME: Duration = Duration::from_secs(5);

pub(super) fn for_error(error: &Error, it: &Ending<'_>) -> Option<&'static str> {
    use RefusalReason::{
        Draining, MatchOver, Moved, NoMajority, NoSuchSession, Recovering, SeatReleased,
    };

    let Error::Refused(refusal) = error else { return None };
    match refusal.reason {
        _ if !it.host.has_standby => None,
        Draining if its_lobby_could_not_move(it) => {
            Some("its relay drained before it was in, or while its lobby could not move")
        }
        Moved | Recovering if was_cut_off_throughout(it) => {
            Some("it was cut off from the relay that its match had moved to")
        }
        NoSuchSession if its_lobby_had_moved_out_of_reach(it) => {
            Some("it was cut off from the relay that its lobby had moved to")
        }
        NoMajority if its_side_was_too_small(it) => Some(
            "half of the players were away for as long as a seat is held, and so was the standby",
        ),
        MatchOver | Moved if started_without_most_players(it) => {
            Some("most players had moved on from its lobby before they heard of the start")
        }
        SeatReleased if joined_a_lobby_that_had_been_left(it) => {
            Some("it took a slot in a lobby whose players had lost that relay")
        }
        _ => None,
    }
}

/// A newcomer knows only the address that it was given. So does a player of a lobby without a roster, who was
/// cut off while the others opened that anew.
pub(super) fn has_missed_its_lobby(it: &Ending<'_>) -> bool {
    let players = || it.fellows().filter(|other| !other.is_spectator && other.joins() > 0);
    let came_to_another = |late: &Witness<'_>| {
        players().any(|early| {
            early.record.first_join() < late.record.first_join()
                && late.visited.first().is_some_and(|id| !early.visited.contains(id))
        })
    };
    let was_left_behind = |player: &Witness<'_>| {
        let mut moves = players().flat_map(|other| moves_of(other));
        !it.has_roster() && moves.any(|at| player.record.cut_off.overlaps(at, at + GATHERING_TIME))
    };
    it.fellows().any(has_moved) && players().any(|it| came_to_another(it) || was_left_behind(it))
}

/// The holder has dropped in at a relay that the others had just lost, so they took the match on without it.
pub(crate) fn dropped_into_a_losing_copy(case: &Case<'_>, holder: &Witness<'_>) -> bool {
    let started_at = case.transcript.versions[0].started_at;
    let Some(came_at) = holder.record.first_join().filter(|&at| at > started_at) else {
        return false;
    };
    case.host.has_standby
        && case.restarts().any(|restart| {
            let had_lost_it = |other: &Witness<'_>| {
                has_offered(restart, other)
                    && was_away(other, came_at.saturating_sub(SILENCE * 2), came_at)
            };
            !has_offered(restart, holder) && case.players().any(had_lost_it)
        })
}

fn its_lobby_could_not_move(it: &Ending<'_>) -> bool {
    let until = it.witness.record.last_call;
    let from = until.saturating_sub(MOVE_TIME + GATHERING_TIME);
    let was_hit = |player: &Witness<'_>| !player.is_spectator && was_away(player, from, until);
    it.host.draining.overlaps(from, until)
        && (it.witness.joins() == 0
            || it.host.apart.overlaps(from, until)
            || it.fellows().any(was_hit))
}

fn its_lobby_had_moved_out_of_reach(it: &Ending<'_>) -> bool {
    let (record, until) = (it.witness.record, it.witness.record.last_call);
    let is_cut_off = |from, until| record.cut_off.overlaps(from, until);
    it.fellows().any(has_moved)
        && throughout(until.saturating_sub(RETURN_WINDOW), until, is_cut_off)
}

fn its_side_was_too_small(it: &Ending<'_>) -> bool {
    let until = it.witness.record.last_call;
    let hold = Duration::from_millis(it.config.session.seat_hold_ms.into()).max(RETURN_WINDOW);
    let Some(from) = until.checked_sub(hold) else { return false };
    let players = it.fellows().filter(|other| !other.is_spectator && other.has_met(it.witness));
    let (away, here): (Vec<&Witness<'_>>, Vec<_>) = players.partition(|other| {
        throughout(from, until, |from, until| {
            was_away(other, from, until) || it.witness.record.cut_off.overlaps(from, until)
        })
    });
    // Half is enough to go on, but not to take a match up again.
    let was_lost =
        it.host.down.overlaps(it.witness.record.entered_at, until) || it.fellows().any(has_moved);
    it.host.apart.overlaps(from.saturating_sub(hold), until)
        && away.len() + usize::from(was_lost) > here.len()
}

fn started_without_most_players(it: &Ending<'_>) -> bool {
    let Some(case) = it.case.filter(|_| it.witness.has_started()) else { return false };
    let (id, start) = (case.transcript.info.id, case.transcript.versions[0].started_at);
    let since_start = start.saturating_sub(GATHERING_TIME)..=it.witness.record.last_call;
    it.fellows().filter(|other| !other.is_spectator && other.visited.contains(&id)).any(|other| {
        let mut events = other.record.events.iter().filter(|_| other.match_id == Some(id));
        let started_at = events.find(|it| it.1 == Event::Started).map(|it| it.0);
        let was_hit = was_away(other, start.saturating_sub(SILENCE), start + SILENCE)
            || it.host.was_out(start, start + SILENCE);
        was_hit
            && moves_of(other)
                .any(|at| since_start.contains(&at) && started_at.is_none_or(|it| at < it))
    })
}

fn joined_a_lobby_that_had_been_left(it: &Ending<'_>) -> bool {
    let Some(came_at) = it.witness.record.first_join() else { return false };
    let had_lost_it = |other: &Witness<'_>| {
        let from = came_at.saturating_sub(SILENCE * 2);
        let mut earlier = other.record.events.iter().rev().filter(|it| it.0 <= came_at);
        let was_elsewhere = earlier.find_map(|(_, event)| match event {
            Event::RelayChanged { address, .. } => {
                Some(*address != it.witness.first_site.address().to_string())
            }
            _ => None,
        });
        !other.is_spectator
            && (was_elsewhere == Some(true) || (has_moved(other) && was_away(other, from, came_at)))
    };
    !it.witness.has_started() && it.fellows().any(had_lost_it)
}

/// When a peer has followed its session to another relay.
fn moves_of<'a>(peer: &Witness<'a>) -> impl Iterator<Item = Duration> + use<'a> {
    let events = peer.record.events.iter();
    events.filter(|it| matches!(it.1, Event::RelayChanged { .. })).map(|it| it.0)
}

fn has_moved(peer: &Witness<'_>) -> bool {
    moves_of(peer).next().is_some()
}

fn was_away(player: &Witness<'_>, from: Duration, until: Duration) -> bool {
    let record = player.record;
    let has_died = !player.is_active && record.last_call + SILENCE < until;
    has_died || record.cut_off.overlaps(from, until) || record.troubles.overlaps(from, until)
}
