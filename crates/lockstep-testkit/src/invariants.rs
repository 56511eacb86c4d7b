//! Compares what each peer did with the truth about its match.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use lockstep_client::{Event, Frame, Slot, SlotSet};

use crate::PeerId;
use crate::oracle::Truth;
use crate::peer::Record;

/// Something happened that never should.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// A peer confirmed another state than the oracle's, without having been corrupted or cut off
    /// by a crash, or without being told. Most often the game is not deterministic.
    #[error("{peer} confirmed a state at frame {frame} that is not the match's")]
    #[non_exhaustive]
    Diverged {
        /// The peer.
        peer: PeerId,
        /// The first such frame.
        frame: Frame,
    },
    /// A desync was announced without cause, or the wrong player was blamed.
    #[error("a desync at frame {frame} blamed {blamed:?}, although they had not diverged")]
    #[non_exhaustive]
    FalseDesync {
        /// The checksum's frame.
        frame: Frame,
        /// Who was blamed; nobody if it was undecided.
        blamed: SlotSet,
    },
    /// What the relay had published changed, or has a hole.
    #[error("the relay's history was rewritten: {0}")]
    HistoryChanged(String),
    /// A command was lost, repeated or run out of order.
    #[error("slot {slot} sent {sent} commands and {ran} ran, not each once and in order")]
    #[non_exhaustive]
    Commands {
        /// The sender.
        slot: Slot,
        /// How many its clients took.
        sent: usize,
        /// How many ran.
        ran: usize,
    },
    /// Peers saw a leave or a run-ahead change on different frames.
    #[error("{peer} disagrees with the others about frame {frame}")]
    #[non_exhaustive]
    Disagreement {
        /// The peer.
        peer: PeerId,
        /// Where it saw the change.
        frame: Frame,
    },
    /// The network had healed, and a peer still did not run at full speed.
    #[error("{peer} is stuck: {state}")]
    #[non_exhaustive]
    Stuck {
        /// The peer.
        peer: PeerId,
        /// What it was doing.
        state: String,
    },
}

/// The same as `Display`, because a test shows this one.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One process that took part in a match.
#[derive(Debug)]
pub(crate) struct Witness<'a> {
    pub(crate) id: PeerId,
    pub(crate) slots: SlotSet,
    pub(crate) record: &'a Record,
    pub(crate) is_active: bool,
    /// It may have held frames that died with the relay, since it was not back in time to offer them.
    pub(crate) missed_recovery: bool,
    /// It ended while trusting its own stamps, so it may have confirmed frames from here on with stamps that never arrived.
    pub(crate) unheard_from: Option<Frame>,
}

impl Witness<'_> {
    fn events(&self) -> impl Iterator<Item = &Event> {
        self.record.events.iter().map(|(_, event)| event)
    }

    fn has_adopted_snapshot(&self) -> bool {
        self.events().any(|event| matches!(event, Event::ResumedFromSnapshot { .. }))
    }

    fn was_required_to_resync(&self) -> bool {
        self.events().any(|event| matches!(event, Event::ResyncRequired { .. }))
    }

    /// Whether, after `since`, it learned that its state had left the match, or got a new one.
    fn was_told(&self, since: Duration, at: Frame) -> bool {
        let mut is_told = false;
        for (time, event) in &self.record.events {
            match *event {
                Event::ResyncRequired { .. } => is_told = true,
                Event::Desync { blamed, .. }
                    if blamed.is_empty() || !(blamed & self.slots).is_empty() =>
                {
                    is_told = true
                }
                Event::ResumedFromSnapshot { frame, .. }
                    if *time > since || (*time == since && frame >= at) =>
                {
                    return true;
                }
                Event::ResumedFromSnapshot { .. } | Event::ResumedFromStart if *time <= since => {
                    is_told = false
                }
                _ => {}
            }
        }
        is_told
    }
}

/// Every confirmed state is the oracle's, unless there is a cause and the peer has been told.
pub(crate) fn check_states(
    truth: &Truth,
    witnesses: &[Witness<'_>],
    is_settled: bool,
) -> Result<(), Violation> {
    let anyone_corrupted = witnesses.iter().any(|it| it.record.is_corrupted);
    let mut violations = Vec::new();
    for witness in witnesses {
        // A snapshot passes a corruption on, if the corrupted have come to be the majority.

        let is_corrupted =
            witness.record.is_corrupted || (anyone_corrupted && witness.has_adopted_snapshot());
        let has_cause = is_corrupted || witness.missed_recovery || witness.was_required_to_resync();
        let heard = witness
            .record
            .states
            .iter()
            .filter(|(_, frame, _)| witness.unheard_from.is_none_or(|from| *frame <= from));
        let wrong = heard.filter(|(_, frame, checksum)| {
            truth
                .states
                .get(frame.0 as usize)
                .copied()
                .flatten()
                .is_some_and(|right| right != *checksum)
        });
        let (first, last) = (wrong.clone().next(), wrong.clone().next_back());
        let (Some(&(_, frame, _)), Some(&(last_time, last_frame, _))) = (first, last) else {
            continue;
        };
        // Only sound players can contradict a corrupted peer.
        let has_judges = witnesses.iter().any(|it| {
            it.is_active
                && !it.slots.is_empty()
                && it.id != witness.id
                && !it.record.is_corrupted
                && !it.has_adopted_snapshot()
        });
        let is_alone = witnesses.iter().all(|it| it.id == witness.id || !it.record.is_corrupted);
        let is_lasting = witness.record.states.last().is_some_and(|(time, ..)| *time == last_time);
        let must_know = is_settled
            && witness.is_active
            && (!is_corrupted
                || (has_judges && is_alone && is_lasting && witness.record.is_corrupted));
        if !has_cause || (must_know && !witness.was_told(last_time, last_frame)) {
            violations.push((frame, witness.id));
        }
    }
    violations
        .into_iter()
        .min()
        .map_or(Ok(()), |(frame, peer)| Err(Violation::Diverged { peer, frame }))
}

/// A desync needs a peer that has diverged. With only one such, nobody else is blamed.
pub(crate) fn check_desyncs(truth: &Truth, witnesses: &[Witness<'_>]) -> Result<(), Violation> {
    for event in witnesses.iter().flat_map(Witness::events) {
        let &Event::Desync { frame, blamed, .. } = event else { continue };
        let Some(&Some(right)) = truth.states.get(frame.0 as usize) else { continue };
        let is_wrong = |it: &&Witness<'_>| {
            it.record.states.iter().any(|&(_, at, checksum)| at == frame && checksum != right)
        };
        let wrong: Vec<_> =
            witnesses.iter().filter(is_wrong).filter(|it| !it.slots.is_empty()).collect();
        if wrong.is_empty() || matches!(wrong[..], [only] if !(blamed - only.slots).is_empty()) {
            return Err(Violation::FalseDesync { frame, blamed });
        }
    }
    Ok(())
}

/// A slot's commands ran once each, in order. Those that a process had not got out when it ended are
/// lost with it; once the match has settled, no others are missing.
pub(crate) fn check_commands(
    truth: &Truth,
    witnesses: &[Witness<'_>],
    is_settled: bool,
) -> Result<(), Violation> {
    for (slot, ran) in Slot::all(truth.commands.len()).zip(&truth.commands) {
        let senders = witnesses.iter().filter(|it| it.slots.contains(slot));
        let sent_by = |it: &'_ Witness<'_>| -> Vec<Vec<u8>> {
            it.record
                .commands
                .iter()
                .filter(|(from, _)| *from == slot)
                .map(|(_, bytes)| bytes.clone())
                .collect()
        };
        let sent: usize = senders.clone().map(|it| sent_by(it).len()).sum();
        let violation = Violation::Commands { slot, sent, ran: ran.len() };

        let mut rest = &ran[..];
        let (whole, partial): (Vec<_>, Vec<_>) =
            senders.partition(|it| is_settled && it.is_active && !it.missed_recovery);
        for sender in whole {
            rest = rest.strip_suffix(&sent_by(sender)[..]).ok_or_else(|| violation.clone())?;
        }
        for sender in partial {
            for command in sent_by(sender) {
                match rest.split_first() {
                    Some((next, tail)) if *next == command => rest = tail,
                    // It may have been on a frame that died with the relay.
                    _ if sender.missed_recovery => {}
                    _ => break,
                }
            }
        }
        if !rest.is_empty() {
            return Err(violation);
        }
    }
    Ok(())
}

/// Leaves and run-ahead changes happen on one frame for all.
pub(crate) fn check_agreement(
    truth: &Truth,
    witnesses: &[Witness<'_>],
    has_crashed: bool,
) -> Result<(), Violation> {
    let mut run_aheads = BTreeMap::<Frame, Vec<u32>>::new();
    for witness in witnesses.iter().filter(|it| !it.missed_recovery) {
        let has_skipped = witness.has_adopted_snapshot();
        let mut own = BTreeMap::<Frame, Vec<u32>>::new();
        for event in witness.events() {
            match *event {
                Event::SeatReleased { slot, frame, .. }
                    if (frame.0 as usize) + 1 < truth.states.len() =>
                {
                    if !truth.gone[slot.index()]
                        .is_some_and(|gone| gone == frame || (has_skipped && gone < frame))
                    {
                        return Err(Violation::Disagreement { peer: witness.id, frame });
                    }
                }
                Event::RunAheadChanged { frame, run_ahead_frames, .. } => {
                    own.entry(frame).or_default().push(run_ahead_frames)
                }
                _ => {}
            }
        }
        // A command that reached nobody before a crash is replaced by another for its frame.
        for (frame, values) in own.into_iter().filter(|_| !has_crashed) {
            let known = run_aheads.entry(frame).or_insert_with(|| values.clone());
            if !values.iter().any(|value| known.contains(value))
                && witness.is_active
                && known.len() == values.len()
            {
                return Err(Violation::Disagreement { peer: witness.id, frame });
            }
        }
    }
    Ok(())
}
