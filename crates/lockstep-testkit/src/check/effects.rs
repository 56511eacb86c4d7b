//! Each effect of the confirmed match is reported as confirmed exactly once, and no other is.

use std::collections::BTreeMap;

use lockstep_client::{Event, Frame};
use lockstep_proto::Note;

use super::{Case, Witness};
use crate::Violation;

pub(super) fn check(case: &Case<'_>) -> Result<(), Violation> {
    case.witnesses.iter().try_for_each(|witness| {
        let fault = witness.record.hearing.fault.or_else(|| compare(case, witness));
        fault.map_or(Ok(()), |(frame, fault)| {
            Err(Violation::Effect { peer: witness.id, frame, fault: fault.into() })
        })
    })
}

fn compare(case: &Case<'_>, witness: &Witness<'_>) -> Option<(Frame, &'static str)> {
    let hearing = &witness.record.hearing;
    let happened = case.truth().effects.iter().filter(|it| it.frame < hearing.settled_until);
    // How much more often each effect was reported than it happened.
    let mut surplus = BTreeMap::<_, i32>::new();
    let counted = hearing.confirmed.iter().map(|it| (it, 1)).chain(happened.map(|it| (it, -1)));
    for (Note { frame, bytes, .. }, count) in counted {
        *surplus.entry((*frame, bytes)).or_default() += count;
    }
    surplus.retain(|&(frame, _), count| *count > 0 || (*count < 0 && hearing.was_audible(frame)));
    if surplus.is_empty() {
        return None;
    }
    let ran_as_the_match = ran_as_the_match(case, witness);
    let ((frame, _), count) =
        surplus.into_iter().find(|((frame, _), _)| ran_as_the_match(*frame))?;
    Some((
        frame,
        if count > 0 {
            "was confirmed, and did not happen"
        } else {
            "happened, and was not confirmed"
        },
    ))
}

/// Says of a frame whether the peer first confirmed it as it is in the match. A game that has diverged has
/// effects of its own.
fn ran_as_the_match<'a>(case: &'a Case<'_>, witness: &Witness<'_>) -> impl Fn(Frame) -> bool + 'a {
    let mut is_right = BTreeMap::new();
    for state in witness.record.states() {
        is_right
            .entry(state.frame)
            .or_insert(!case.truth().contradicts(state.frame, state.checksum));
    }
    let was_told = witness.events().any(|event| matches!(event, Event::ResyncRequired { .. }));
    let may_have_diverged = was_told
        || case.restarts().next().is_some()
        || case.witnesses.iter().any(|it| it.record.is_corrupted());
    move |frame| {
        let is_known_right =
            |frame| is_right.get(&frame) == Some(&true) && case.truth().state(frame).is_some();
        !may_have_diverged || (is_known_right(frame) && is_known_right(frame + 1))
    }
}
