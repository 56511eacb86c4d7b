//! Only a player's own fault costs its seat, and only once that has lasted as long as a seat is held.

use std::collections::BTreeSet;
use std::time::Duration;

use lockstep_client::{Event, Frame, MarkerKind, RefusalReason};

use super::{Case, Witness, excuses};
use crate::Violation;

/// A fault counts for this much longer, because its player needs some time to be back in play.
pub(super) const RETURN_TIME: Duration = Duration::from_secs(2);
/// A player has its seat up to this long before it hears so.
const WELCOME_TIME: Duration = Duration::from_millis(500);
const STEP: Duration = Duration::from_millis(50);

pub(super) fn check(case: &Case<'_>) -> Result<(), Violation> {
    let hold = Duration::from_millis(case.rules().seat_hold_ms.into());
    let seats: BTreeSet<_> = case.players().map(|it| it.first_holder).collect();
    for seat in seats {
        let holders: Vec<_> = case.players().filter(|it| it.first_holder == seat).collect();
        let Some((last, released_at)) = holders.last().zip(released_at(case, &holders)) else {
            continue;
        };
        // A process can give its seat up before it has heard that it is in.
        let unwelcomed =
            case.outsiders.iter().filter(|it| it.first_holder == seat && it.joins() == 0);
        if holders.iter().copied().chain(unwelcomed).any(|it| has_left(it, released_at))
            || has_failed_otherwise(last)
            || was_kicked(case, last, released_at)
            || excuses::dropped_into_a_losing_copy(case, holders[0])
        {
            continue;
        }
        // A relay may stop the seat's time while nobody waits, so it need not have run in one piece.
        let counted_at = holders.iter().map(|it| it.record.counted_at).max().unwrap_or_default();
        let from = counted_at.min(released_at.saturating_sub(hold * 2));
        let moments = std::iter::successors(Some(from), |time| Some(*time + STEP));
        let at_fault = moments
            .take_while(|&time| time <= released_at)
            .filter(|&time| !case.transcript.is_paused_at(time))
            .filter(|&time| holders.iter().all(|it| was_at_fault(case, it, time)));
        if STEP * at_fault.count() as u32 + RETURN_TIME < hold {
            return Err(Violation::Expelled { peer: last.id });
        }
    }
    Ok(())
}

/// When any member first heard that the seat of these processes was released from the running match.
fn released_at(case: &Case<'_>, holders: &[&Witness<'_>]) -> Option<Duration> {
    let has_roster = case.has_roster();
    // In a lobby with a roster, a seat may have had other slots.
    let first = holders.iter().find(|it| !has_roster || it.has_started())?;
    // Earlier players may have had its slots, and a member may hear of their going long after.
    let first_input = holders.iter().find_map(|it| it.record.first_input);
    let own_from = if has_roster { first_input.unwrap_or(Frame::MAX) } else { Frame::ZERO };
    let times = case.witnesses.iter().flat_map(|witness| {
        let is_news = move |event: &Event| match *event {
            Event::SeatReleased { slot, frame, .. } => {
                first.slots.contains(slot) && frame >= own_from
            }
            // After the end, what it loses is its seat in the next lobby.
            _ => {
                witness.first_holder == first.first_holder
                    && is_expulsion(event)
                    && witness.saw_the_end_at().is_none()
            }
        };
        witness.record.events.iter().filter(move |it| is_news(&it.1)).map(|it| it.0)
    });
    times.min()
}

/// Whether the relay has put a kick of the holder's slots on record since it came, and by `time`.
pub(super) fn was_kicked(case: &Case<'_>, holder: &Witness<'_>, time: Duration) -> bool {
    let holders = case.players().filter(|it| it.first_holder == holder.first_holder);
    let seated_at = holders.filter_map(|it| it.record.first_join()).min().unwrap_or_default();
    let from = seated_at.saturating_sub(WELCOME_TIME);
    let mut markers = case.transcript.markers.iter().filter(|it| (from..=time).contains(&it.0));
    holder.record.was_kicked_by_server
        || markers.any(
            |(_, it)| matches!(it.kind, MarkerKind::PlayerKicked { slots, .. } if slots == holder.slots),
        )
}

fn is_expulsion(event: &Event) -> bool {
    matches!(event, Event::Refused { refusal, .. } if refusal.reason == RefusalReason::SeatReleased)
}

fn has_left(holder: &Witness<'_>, time: Duration) -> bool {
    holder.record.leave.is_some_and(|leave| leave.at <= time)
}

/// Whether the process has ended with another error, which is judged on its own.
fn has_failed_otherwise(holder: &Witness<'_>) -> bool {
    holder.record.has_failed && !holder.events().any(is_expulsion)
}

/// Whether the process was not there to play, could not, or would not while another player waited.
fn was_at_fault(case: &Case<'_>, holder: &Witness<'_>, time: Duration) -> bool {
    let from = time.saturating_sub(RETURN_TIME);
    let is_waiting = |it: &Witness<'_>| it.was_there(time) && !it.record.idle.overlaps(time, time);
    !(holder.was_there(from.max(case.transcript.versions[0].started_at)) && holder.was_there(time))
        || holder.record.unfit.overlaps(from, time)
        // Fitness is graded only once a process is in its match.
        || (holder.record.first_join().is_none_or(|at| time < at) && holder.record.cut_off.overlaps(from, time))
        || (holder.record.idle.overlaps(from, time)
            && case.players().any(|other| other.id != holder.id && is_waiting(other)))
}
