//! What the relay put on record and told its members fits the match: the history, desyncs, leaves,
//! run-ahead changes and the replay.

use lockstep_client::{Checkpoint, Event, Frame};
use lockstep_proto::replay::Replay;

use super::{Case, Witness, excuses};
use crate::Violation;
use crate::oracle::Truth;

/// A player who is alone in a match can be this far past a change before it hears of it.
const SETTLING_FRAMES: u32 = 128;

/// No relay process changes what it has published, and a restart keeps what players had received.
pub(super) fn check_history(case: &Case<'_>) -> Result<(), Violation> {
    let versions = &case.transcript.versions;
    if let Some(error) = versions.iter().find_map(|version| version.contradiction) {
        return Err(Violation::HistoryChanged(error.to_string()));
    }
    for (before, restart) in versions.iter().zip(case.restarts()) {
        // When a player's connection ends, the relay also records frames that it only may have received.
        let (kept, recorded) =
            (restart.kept_until, before.recorded_until.min(before.received_until));
        if kept < recorded && !excuses::holder_missed_the_restart(case, restart, recorded) {
            let what = format!("a restart lost frames {kept} to {recorded}, which a player held");
            return Err(Violation::HistoryChanged(what));
        }
    }
    Ok(())
}

/// A desync needs a player that has diverged. If only one has, nobody else is blamed.
pub(super) fn check_desyncs(case: &Case<'_>) -> Result<(), Violation> {
    for (time, event) in case.witnesses.iter().flat_map(|it| &it.record.events) {
        let &Event::Desync { frame, blamed, .. } = event else { continue };
        let fits = |truth: &Truth| {
            let has_diverged = |it: &&Witness<'_>| {
                it.record
                    .states()
                    .any(|it| it.frame == frame && truth.contradicts(frame, it.checksum))
            };
            match case.players().filter(has_diverged).collect::<Vec<_>>()[..] {
                [] => false,
                [only] => (blamed - only.slots).is_empty(),
                _ => true,
            }
        };
        if !case.truths_by(*time).any(fits) {
            return Err(Violation::FalseDesync { frame, blamed });
        }
    }
    Ok(())
}

/// A player is gone from the same frame on, for everyone.
pub(super) fn check_leaves(case: &Case<'_>) -> Result<(), Violation> {
    for witness in &case.witnesses {
        for (time, event) in &witness.record.events {
            let &Event::SeatReleased { slot, frame, .. } = event else { continue };
            // One who joins through a later snapshot is given the frame before that snapshot.
            let is_before_snapshot = witness
                .record
                .stretches
                .iter()
                .any(|stretch| stretch.snapshot.is_some_and(|snapshot| frame < snapshot));
            // One who has seen an arrival that was then lost is given the first frame that it had wrong.
            let is_taken_back = witness.events().any(
                |it| matches!(it, Event::ResyncRequired { frame: lost, .. } if *lost == frame),
            );
            let is_right = |&gone: &Frame| {
                gone == frame || (gone < frame && (is_before_snapshot || is_taken_back))
            };
            if !case.truths_by(*time).any(|truth| truth.slot(slot).gone.iter().any(is_right)) {
                return Err(Violation::Disagreement { peer: witness.id, frame });
            }
        }
    }
    Ok(())
}

/// Those who were connected throughout saw the same run-ahead changes, on the same frames.
pub(super) fn check_run_ahead(case: &Case<'_>) -> Result<(), Violation> {
    let changes = |it: &Witness<'_>, until: Frame| -> Vec<(Frame, u32)> {
        let change = |event: &Event| match *event {
            Event::RunAheadChanged { frame, run_ahead_frames, .. } if frame < until => {
                Some((frame, run_ahead_frames))
            }
            _ => None,
        };
        it.events().filter_map(change).collect()
    };
    let started_at = case.transcript.versions[0].started_at;
    // One that has ended may have run its last frames without hearing from the relay.
    let steady = case.witnesses.iter().filter(|it| {
        it.is_active
            && it.joined_at().is_some_and(|time| time <= started_at)
            && it.events().all(|event| *event != Event::Reconnecting)
    });
    let Some(furthest) = steady.clone().max_by_key(|it| it.record.played_until) else {
        return Ok(());
    };
    for witness in steady {
        let until = witness.record.played_until.min(witness.record.published) - SETTLING_FRAMES;
        let (own, others) = (changes(witness, until), changes(furthest, until));
        let mut differing = own
            .iter()
            .filter(|it| !others.contains(it))
            .chain(others.iter().filter(|it| !own.contains(it)));
        if let Some(&(frame, _)) = differing.next() {
            return Err(Violation::Disagreement { peer: witness.id, frame });
        }
    }
    Ok(())
}

/// Each relay process's replay can be read, and each of its checksums is one that a player had.
pub(super) fn check_replay(case: &Case<'_>) -> Result<(), Violation> {
    for (version, truth) in case.truths.iter().enumerate() {
        let replay = Replay::parse(&case.transcript.replay_of(version))
            .map_err(|error| Violation::Replay(error.to_string()))?;
        for &Checkpoint { frame, checksum } in replay.checkpoints() {
            if truth.state(frame) != Some(checksum)
                && !case.players().any(|it| it.has_held(frame, checksum))
            {
                return Err(Violation::Replay(format!("nobody had its checksum of frame {frame}")));
            }
        }
    }
    Ok(())
}
