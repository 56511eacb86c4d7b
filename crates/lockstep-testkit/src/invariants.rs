//! Compares what each peer did with the truth about its match.

use std::time::Duration;

use lockstep_client::{Checkpoint, Event, Frame, Game, Slot, SlotSet};
use lockstep_proto::history::{History, JoinError};
use lockstep_proto::replay::Replay;

use crate::oracle::{Recovery, Transcript, Truth};
use crate::peer::Record;
use crate::{Peer, PeerId, Violation};

/// A player who is alone in a match can be this far past a change before it hears of it.
const SETTLING_FRAMES: u32 = 128;

/// Checks one match. `live` is the history that the relay holds of it now.
pub(crate) fn check<'a, G: Game + 'a>(
    transcript: &Transcript,
    game: G,
    live: Option<&History>,
    peers: impl Iterator<Item = (PeerId, &'a Peer<G>)>,
    is_settled: bool,
) -> Result<(), Violation> {
    let members = peers.filter(|(_, peer)| {
        peer.client.match_info().is_some_and(|info| info.id == transcript.info.id)
    });
    let mut witnesses: Vec<_> =
        members.map(|(id, peer)| Witness::new(id, peer, transcript)).collect();
    // Frames that only a player who came back late had acknowledged die with the relay.
    let may_lose_frames = witnesses.iter().any(|it| it.missed_recovery);
    witnesses
        .iter_mut()
        .filter(|it| it.slots.is_empty())
        .for_each(|it| it.missed_recovery = may_lose_frames);

    let changed = |error: JoinError| Violation::HistoryChanged(error.to_string());
    if let (Some(error), false) = (transcript.rewritten, may_lose_frames) {
        return Err(changed(error));
    }
    let truth = match transcript.truth(game, live) {
        Ok(truth) if transcript.rewritten != Some(JoinError::Gap) => truth,
        // There is no whole history to judge by: it is lost, or the relay is still fetching it.
        _ if may_lose_frames => return Ok(()),
        Err(JoinError::Gap) if !is_settled && !transcript.recoveries.is_empty() => return Ok(()),
        other => other.map_err(changed)?,
    };
    check_states(&truth, &witnesses, is_settled)?;
    check_desyncs(&truth, &witnesses)?;
    check_commands(&truth, &witnesses, is_settled)?;
    check_leaves(&truth, &witnesses)?;
    check_run_ahead(&witnesses)?;
    check_replay(&truth, &witnesses, transcript)
}

/// One process that took part in a match.
#[derive(Debug)]
struct Witness<'a> {
    id: PeerId,
    slots: SlotSet,
    frame: Frame,
    record: &'a Record,
    is_active: bool,
    /// It was there before the match started.
    is_founder: bool,
    /// It may have held frames that died with the relay, since it was not back in time to offer them.
    missed_recovery: bool,
    /// It trusts its own stamps in a session that substitutes, so it can confirm a frame before it
    /// hears of an override.
    may_be_overridden: bool,
    /// It ended while trusting its own stamps, so it may have confirmed frames from here on with
    /// stamps that never arrived.
    unheard_from: Option<Frame>,
}

impl<'a> Witness<'a> {
    fn new<G: Game>(id: PeerId, peer: &'a Peer<G>, transcript: &Transcript) -> Self {
        let (slots, events) = (peer.client.slots(), peer.events());
        let joined = events.iter().rev().find(|(_, event)| matches!(event, Event::Joined { .. }));
        let joined_at = joined.map_or(Duration::MAX, |(time, _)| *time);
        // A seat's offer may have come from an earlier or a later process, so it must have been greeted itself.
        let missed = |it: &Recovery| {
            let is_greeting = |(time, event): &(Duration, Event)| {
                (it.restart..=it.taken_up).contains(time) && *event == Event::TokenIssued
            };
            joined_at < it.restart
                && !((slots - it.slots).is_empty() && events.iter().any(is_greeting))
        };
        let trusts_stamps =
            !slots.is_empty() && !peer.client.monitor().server_authoritative_local_input;
        Self {
            id,
            slots,
            frame: peer.client.frame(),
            record: &peer.record,
            is_active: peer.is_active(),
            is_founder: joined_at <= transcript.started_at,
            missed_recovery: !slots.is_empty() && transcript.recoveries.iter().any(missed),
            may_be_overridden: trusts_stamps && transcript.info.rules.substitutes(),
            unheard_from: (trusts_stamps && !peer.is_active()).then_some(peer.record.published),
        }
    }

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
fn check_states(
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
        let has_cause = is_corrupted
            || witness.missed_recovery
            || witness.may_be_overridden
            || witness.was_required_to_resync();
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
fn check_desyncs(truth: &Truth, witnesses: &[Witness<'_>]) -> Result<(), Violation> {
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
fn check_commands(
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

/// A player is gone from one frame on, for all.
fn check_leaves(truth: &Truth, witnesses: &[Witness<'_>]) -> Result<(), Violation> {
    for witness in witnesses.iter().filter(|it| !it.missed_recovery) {
        for event in witness.events() {
            let &Event::SeatReleased { slot, frame, .. } = event else { continue };
            let is_known = (frame.0 as usize) + 1 < truth.states.len();
            let is_right = |gone| gone == frame || (gone < frame && witness.has_adopted_snapshot());
            if is_known && !truth.gone[slot.index()].is_some_and(is_right) {
                return Err(Violation::Disagreement { peer: witness.id, frame });
            }
        }
    }
    Ok(())
}

/// Those who were connected throughout saw the same run-ahead changes, on the same frames.
fn check_run_ahead(witnesses: &[Witness<'_>]) -> Result<(), Violation> {
    let changes = |it: &Witness<'_>, until: Frame| -> Vec<(Frame, u32)> {
        let change = |event: &Event| match *event {
            Event::RunAheadChanged { frame, run_ahead_frames, .. } if frame < until => {
                Some((frame, run_ahead_frames))
            }
            _ => None,
        };
        it.events().filter_map(change).collect()
    };
    let steady = witnesses
        .iter()
        .filter(|it| it.is_founder && it.events().all(|event| *event != Event::Reconnecting));
    let Some(furthest) = steady.clone().max_by_key(|it| it.frame) else { return Ok(()) };
    // One that has ended may have run its last frames without hearing from the relay.
    for witness in steady.filter(|it| it.is_active && furthest.is_active) {
        let until = witness
            .record
            .states
            .last()
            .map_or(Frame::ZERO, |&(_, frame, _)| frame.min(witness.record.published))
            - SETTLING_FRAMES;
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

/// The replay can be read, and holds no checksum but the match's, unless players had another.
fn check_replay(
    truth: &Truth,
    witnesses: &[Witness<'_>],
    transcript: &Transcript,
) -> Result<(), Violation> {
    if transcript.rewritten.is_some() {
        return Ok(());
    }
    let replay =
        Replay::parse(&transcript.replay).map_err(|error| Violation::Replay(error.to_string()))?;
    for &Checkpoint { frame, checksum } in replay.checkpoints() {
        let is_wrong =
            truth.states.get(frame.0 as usize).copied().flatten().is_some_and(|it| it != checksum);
        let was_held = |it: &Witness<'_>| {
            it.record.states.iter().any(|&(_, at, held)| (at, held) == (frame, checksum))
        };
        if is_wrong && !witnesses.iter().any(was_held) {
            return Err(Violation::Replay(format!("nobody had its checksum of frame {frame}")));
        }
    }
    Ok(())
}
