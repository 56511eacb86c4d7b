//! Tells the game of a desync, and keeps what its report will need. On the relay's request, it runs the
//! frames before the desync again: first for their checksums, and then for the first state that differs.

use std::collections::VecDeque;

use lockstep_core::{Checksum, Frame, Slot, SlotSet};
use lockstep_proto::Game;
use lockstep_proto::limits::MAX_REPORTED_DESYNCS;

use super::rerun::{Lead, Loan, Rerun};
use crate::event::Events;
use crate::{DesyncFinding, DesyncReport, Event};

/// The other side's state.
#[derive(Debug)]
pub(crate) struct Evidence {
    pub(crate) checksum_frame: Frame,
    pub(crate) frame: Frame,
    pub(crate) finding: DesyncFinding,
    pub(crate) slot: Option<Slot>,
    pub(crate) state: Vec<u8>,
}

/// What the relay has asked for.
pub(crate) enum Answer<'a> {
    /// It is empty if the frames could not be run.
    Trace(Frame, Vec<Checksum>),
    State(Frame, Option<&'a [u8]>),
}

/// One desync. What it holds outlives the engine's states, which a resync drops.
struct Case<G: Game> {
    frame: Frame,
    state: Vec<u8>,
    lead: Option<Lead<G>>,
    /// The first frame that differs, once the relay has named it; and the state there, once it has been made.
    first: Option<(Frame, Option<Vec<u8>>)>,
    rerun: Option<Rerun<G>>,
    owes_trace: bool,
    owes_state: bool,
    evidence: Option<Evidence>,
}

pub(crate) struct Desyncs<G: Game> {
    slots: SlotSet,
    /// The latest desync that the client was part of: its frame, and whether it was to blame.
    own: Option<(Frame, bool)>,
    /// Newest first.
    cases: VecDeque<Case<G>>,
}

impl<G: Game> Desyncs<G> {
    pub(crate) fn new(slots: SlotSet) -> Self {
        Self { slots, own: None, cases: VecDeque::new() }
    }

    /// Tells the game of a desync at `frame`, and returns true, unless it knows already.
    pub(crate) fn announce(&mut self, events: &mut Events, frame: Frame, blamed: SlotSet) -> bool {
        let is_blamed = !(blamed & self.slots).is_empty();
        if is_blamed || blamed.is_empty() {
            // The relay repeats a client's own desync on every new link.
            if self.own == Some((frame, is_blamed)) {
                return false;
            }
            self.own = Some((frame, is_blamed));
        }
        events.push(Event::Desync { frame, blamed });
        true
    }

    /// Whether the client's latest desync blamed nobody.
    pub(crate) fn was_undecided(&self) -> bool {
        matches!(self.own, Some((_, false)))
    }

    pub(crate) fn has_case(&self, frame: Frame) -> bool {
        self.cases.iter().any(|case| case.frame == frame)
    }

    /// Keeps the game's `state` at a desync, and what led there.
    pub(crate) fn open_case(&mut self, frame: Frame, state: Vec<u8>, lead: Option<Lead<G>>) {
        self.cases.truncate(MAX_REPORTED_DESYNCS - 1);
        let (first, rerun, evidence) = (None, None, None);
        self.cases.push_front(Case {
            frame,
            state,
            lead,
            first,
            rerun,
            owes_trace: false,
            owes_state: false,
            evidence,
        });
    }

    /// The state that the game had at the desync at `frame`.
    pub(crate) fn state_at(&self, frame: Frame) -> Option<&[u8]> {
        self.cases.iter().find(|case| case.frame == frame).map(|case| case.state.as_slice())
    }

    /// Takes the relay's request for a trace, and returns whether one will come.
    pub(crate) fn promise_trace(&mut self, frame: Frame) -> bool {
        let case = self.cases.iter_mut().find(|case| case.frame == frame && case.lead.is_some());
        case.map(|case| case.owes_trace = true).is_some()
    }

    /// Takes the relay's request for a state before a desync, and returns whether it will come.
    pub(crate) fn promise_state(&mut self, frame: Frame) -> bool {
        let Some(case) = self.cases.iter_mut().find(|case| case.leads_through(frame)) else {
            return false;
        };
        case.aim_at(frame);
        case.owes_state = true;
        true
    }

    /// The relay no longer waits for a state that it has asked for.
    pub(crate) fn forget_promised_state(&mut self) {
        for case in &mut self.cases {
            case.owes_state = false;
        }
    }

    pub(crate) fn take_evidence(&mut self, evidence: Evidence) {
        let Some(case) = self.cases.iter_mut().find(|it| it.frame == evidence.checksum_frame)
        else {
            return;
        };
        if case.leads_through(evidence.frame) {
            case.aim_at(evidence.frame);
        } else if evidence.frame != case.frame {
            return;
        }
        case.evidence = Some(evidence);
    }

    /// Gives the game each report for which both states are there. `clip` makes the replay of a lead up to
    /// a frame.
    pub(crate) fn report(
        &mut self,
        events: &mut Events,
        clip: impl Fn(&Lead<G>, Frame) -> Vec<u8>,
    ) {
        for case in &mut self.cases {
            let ours = case.evidence.as_ref().and_then(|it| case.state_at(it.frame)).map(Vec::from);
            let Some(ours) = ours else { continue };
            let Some(Evidence { checksum_frame, frame, finding, slot, state: theirs }) =
                case.evidence.take()
            else {
                continue;
            };
            let replay = case.lead.as_ref().map(|lead| clip(lead, case.frame)).unwrap_or_default();
            let report =
                DesyncReport { frame, checksum_frame, finding, slot, ours, theirs, replay };
            events.push(Event::DesyncReport { report });
        }
    }

    pub(crate) fn has_work(&self) -> bool {
        self.cases.iter().any(Case::has_work)
    }

    /// Does some of the work for the oldest case that has any.
    pub(crate) fn work(&mut self, loan: &mut Loan<'_, G>) -> Option<Answer<'_>> {
        self.cases.iter_mut().rfind(|case| case.has_work())?.work(loan)
    }
}

impl<G: Game> Case<G> {
    /// Whether `frame` lies between the lead and the desync.
    fn leads_through(&self, frame: Frame) -> bool {
        self.lead.as_ref().is_some_and(|lead| lead.frame < frame && frame < self.frame)
    }

    fn aim_at(&mut self, frame: Frame) {
        if self.first.as_ref().is_none_or(|(first, _)| *first != frame) {
            (self.first, self.rerun) = (Some((frame, None)), None);
        }
    }

    fn state_at(&self, frame: Frame) -> Option<&[u8]> {
        match &self.first {
            Some((first, state)) if *first == frame => state.as_deref(),
            _ => (frame == self.frame).then_some(&self.state),
        }
    }

    fn has_work(&self) -> bool {
        self.owes_trace || self.owes_state || matches!(self.first, Some((_, None)))
    }

    fn work(&mut self, loan: &mut Loan<'_, G>) -> Option<Answer<'_>> {
        let lead = self.lead.as_ref()?;
        let until = if self.owes_trace { self.frame } else { self.first.as_ref()?.0 };
        if self.owes_trace || self.state_at(until).is_none() {
            let rerun = self.rerun.get_or_insert_with(|| Rerun::new(lead, until, self.owes_trace));
            let outcome = rerun.run(lead, loan);
            let rerun = self.rerun.take_if(|_| !matches!(outcome, Ok(false)))?;
            let done = outcome.ok().map(|_| rerun);
            if std::mem::take(&mut self.owes_trace) {
                return Some(Answer::Trace(
                    until,
                    done.and_then(|it| it.trace).unwrap_or_default(),
                ));
            }
            self.first = done.map(|it| (until, Some(it.state)));
        }
        std::mem::take(&mut self.owes_state).then(|| Answer::State(until, self.state_at(until)))
    }
}
