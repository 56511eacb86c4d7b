//! Every confirmed state is the oracle's. A peer with an excuse for another must be told so.

use std::time::Duration;

use lockstep_client::{Event, Frame};

use super::{Case, Witness, excuses};
use crate::Violation;
use crate::record::{Confirmed, Stretch};

/// On a healed network, the vote on a checksum and the news of its result take less than this.
const VERDICT_TIME: Duration = Duration::from_secs(1);

/// Where a stretch of one peer's states left the match.
#[derive(Debug)]
pub(super) struct Divergence<'a> {
    pub(super) witness: &'a Witness<'a>,
    /// The stretch, and its index.
    pub(super) stretch: &'a Stretch,
    pub(super) index: usize,
    /// The latest frame on which the state is known to have been right, or the stretch began.
    pub(super) last_right: Frame,
    pub(super) first_wrong: Confirmed,
}

pub(super) fn check(case: &Case<'_>) -> Result<(), Violation> {
    let unexcused = divergences(case).filter(|it| !is_excused(case, it));
    match unexcused.map(|it| (it.first_wrong.frame, it.witness.id)).min() {
        Some((frame, peer)) => Err(Violation::Diverged { peer, frame }),
        None => Ok(()),
    }
}

fn divergences<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Divergence<'a>> {
    case.witnesses.iter().flat_map(move |witness| {
        witness.record.stretches.iter().enumerate().filter_map(move |(index, stretch)| {
            let states = stretch.states.iter();
            let wrong = states.clone().filter(|it| case.truth().contradicts(it.frame, it.checksum));
            let first_wrong = *wrong.min_by_key(|it| it.frame)?;
            let right = states.map(|it| it.frame).filter(|&frame| frame < first_wrong.frame);
            let last_right = right.max().or(stretch.snapshot).unwrap_or_default();
            Some(Divergence { witness, stretch, index, last_right, first_wrong })
        })
    })
}

fn is_excused(case: &Case<'_>, divergence: &Divergence<'_>) -> bool {
    let Divergence { witness, stretch, index, .. } = *divergence;
    let is_current = witness.is_active && index + 1 == witness.record.stretches.len();
    let must_know_since = case.settled_since.filter(|_| is_current);
    // The client sees for itself that it ran other inputs than the relay's.
    let ran_other_inputs = excuses::missed_a_restart(case, divergence);
    // Only a checksum shows that the same inputs gave another state.
    let had_another_state =
        excuses::was_corrupted(divergence) || excuses::adopted_a_wrong_snapshot(case, divergence);
    (ran_other_inputs || had_another_state)
        && must_know_since.is_none_or(|since| {
            was_told(witness, stretch, since)
                || (ran_other_inputs && case.has_roster() && witness.saw_the_end_at().is_some())
                || (had_another_state && !was_outvoted(case, witness, since))
        })
}

/// Whether the peer knows that its state is wrong. One that asked for a resync before the match
/// settled must have had its answer.
fn was_told(witness: &Witness<'_>, stretch: &Stretch, settled_since: Duration) -> bool {
    witness.record.events[stretch.first_event..].iter().any(|&(time, ref event)| {
        let may_wait = !witness.resyncs || time >= settled_since;
        match *event {
            Event::Desync { blamed, .. } => {
                (blamed.is_empty() && !witness.is_spectator)
                    || (!(blamed & witness.slots).is_empty() && may_wait)
            }
            Event::ResyncRequired { .. } => may_wait,
            Event::ResyncFailed => true,
            _ => false,
        }
    })
}

/// Whether the peer has had a wrong checksum since the match settled, and the players' checksums of
/// that frame must have shown it.
fn was_outvoted(case: &Case<'_>, witness: &Witness<'_>, settled_since: Duration) -> bool {
    let interval = case.rules().checksum_interval_frames;
    let is_due = |it: &&Confirmed| {
        it.frame.0.is_multiple_of(interval)
            && (settled_since..case.now - VERDICT_TIME).contains(&it.at)
    };
    witness.record.stretch().states.iter().filter(is_due).any(|own| {
        let voters = case.players().filter(|it| it.is_active);
        let votes: Vec<_> = voters
            .filter_map(|it| it.record.states().rfind(|it| it.frame == own.frame))
            .map(|vote| vote.checksum)
            .collect();
        let majority = votes
            .iter()
            .find(|&vote| votes.iter().filter(|&it| it == vote).count() * 2 > votes.len());
        // An even split is announced to the players. A spectator then has nothing to compare with.
        case.truth().contradicts(own.frame, own.checksum)
            && majority.map_or(!witness.is_spectator, |&it| it != own.checksum)
    })
}
