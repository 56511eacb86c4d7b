//! Confirmed is final: such a frame has been published, and stays in the match and in its replay. And
//! no spectator has a frame before the broadcast delay has passed.

use super::Case;
use crate::Violation;

pub(super) fn check(case: &Case<'_>) -> Result<(), Violation> {
    // What a crash may lose is judged with the history.
    let reached = case.truths.iter().map(|truth| truth.end()).max().unwrap_or_default();
    for witness in &case.witnesses {
        let (peer, confirmed) = (witness.id, witness.confirmed_frame);
        let is_recorded = case.transcript.ended_at.is_none()
            || case.transcript.versions.len() > 1
            || confirmed <= case.transcript.latest().recorded_until;
        let is_in_own_replay = witness.record.replay_end.is_none_or(|end| confirmed <= end);
        let lost = (confirmed > reached || !is_recorded || !is_in_own_replay).then_some(confirmed);
        if let Some(frame) = witness.record.confirmed_early.or(lost) {
            return Err(Violation::NotFinal { peer, frame });
        }
        if let Some(frame) = witness.record.seen_early {
            return Err(Violation::SeenEarly { peer, frame });
        }
    }
    Ok(())
}
