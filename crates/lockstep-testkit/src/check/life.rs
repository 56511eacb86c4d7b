//! Everyone sees a match's arrivals, pauses and end on the frames that they really have, and the relay
//! reports the outcome that the game has, once.

use std::time::Duration;

use lockstep_client::{Event, Frame, MarkerKind};

use super::{Case, Witness, excuses};
use crate::Violation;

pub(super) fn check(case: &Case<'_>) -> Result<(), Violation> {
    for witness in &case.witnesses {
        let wrong = witness
            .record
            .events
            .iter()
            .find_map(|(time, event)| wrong_frame(case, witness, *time, event));
        // A player whom a restart has missed may have played past a pause that the others brought back.
        let was_left_out = case.restarts().any(|it| !(witness.slots - it.restored_from).is_empty());
        if let Some(frame) = wrong.or(witness.record.ran_past_pause.filter(|_| !was_left_out)) {
            return Err(Violation::Disagreement { peer: witness.id, frame });
        }
    }
    check_one_result(case)?;
    check_outcome(case)
}

fn check_one_result(case: &Case<'_>) -> Result<(), Violation> {
    let mut pairs = case.transcript.results.windows(2);
    if pairs.all(|it| excuses::could_not_know_of_the_result(case, &it[0], &it[1])) {
        return Ok(());
    }
    Err(Violation::TwoResults { id: case.transcript.info.id })
}

/// The frame of an event, if the match had no such thing there by `time`.
fn wrong_frame(
    case: &Case<'_>,
    witness: &Witness<'_>,
    time: Duration,
    event: &Event,
) -> Option<Frame> {
    let mut truths = case.truths_by(time);
    let mut markers = case.transcript.markers.iter().map(|(_, marker)| marker);
    let (frame, is_right) = match *event {
        Event::PlayerJoined { slot, frame, ref data, .. } => {
            (frame, truths.any(|it| it.slot(slot).arrivals.contains(&(frame, data.clone()))))
        }
        Event::Paused { frame, by, .. } => (
            frame,
            markers.any(|it| {
                it.frame == frame
                    && matches!(it.kind, MarkerKind::Paused { by: asker, .. } if asker == by)
            }),
        ),
        Event::MatchEnded { frame, ref outcome, .. } => {
            let is_right =
                truths.any(|it| it.is_over && (it.end(), &it.outcome) == (frame, outcome));
            (frame, is_right || witness.record.is_corrupted())
        }
        _ => return None,
    };
    (!is_right).then_some(frame)
}

/// Unless the test has corrupted a player's game, nobody disputes the outcome.
fn check_outcome(case: &Case<'_>) -> Result<(), Violation> {
    let Some(reported) = &case.transcript.outcome else { return Ok(()) };
    let is_right = case
        .truths
        .iter()
        .any(|it| (it.end(), it.outcome.as_ref()) == (reported.frame, Some(&reported.bytes)));
    if (is_right && reported.disputed.is_empty())
        || case.players().any(|it| it.record.is_corrupted())
    {
        return Ok(());
    }
    Err(Violation::WrongOutcome { frame: reported.frame })
}
