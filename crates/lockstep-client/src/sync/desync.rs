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

/// What frames are being run again for.
enum Task<G: Game> {
    Trace(Rerun<G>),
    FirstState(Rerun<G>),
}

/// One desync. What it holds outlives the engine's states, which a resync drops.
struct Case<G: Game> {
    frame: Frame,
    state: Vec<u8>,
    lead: Option<Lead<G>>,
    task: Option<Task<G>>,
    /// The checksums that the relay was sent.
    trace: Vec<Checksum>,
    /// The first state that differs, once the relay has named its frame and it has been made.
    first: Option<(Frame, Vec<u8>)>,
    /// The frame of a state that the relay waits for.
    owed: Option<Frame>,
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
        let (task, trace, first, owed, evidence) = (None, Vec::new(), None, None, None);
        self.cases.push_front(Case { frame, state, lead, task, trace, first, owed, evidence });
    }

    /// The state that the game had at the desync at `frame`.
    pub(crate) fn state_at(&self, frame: Frame) -> Option<&[u8]> {
        self.cases.iter().find(|case| case.frame == frame).map(|case| case.state.as_slice())
    }

    /// Takes the relay's request for a trace, and returns whether one will come.
    pub(crate) fn promise_trace(&mut self, frame: Frame) -> bool {
        let Some(case) = self.cases.iter_mut().find(|case| case.frame == frame) else {
            return false;
        };
        let lead = case.lead.as_ref().filter(|lead| lead.start.is_some());
        case.task = lead.map(|lead| Task::Trace(Rerun::new(lead, frame, true)));
        case.task.is_some()
    }

    /// Takes the relay's request for a state before a desync, and returns whether it will come.
    pub(crate) fn promise_state(&mut self, frame: Frame) -> bool {
        let Some(case) = self.cases.iter_mut().find(|case| case.traced(frame).is_some()) else {
            return false;
        };
        case.aim_at(frame);
        case.owed = Some(frame);
        true
    }

    /// The relay no longer waits for a state that it has asked for.
    pub(crate) fn forget_promised_state(&mut self) {
        for case in &mut self.cases {
            case.owed = None;
        }
    }

    pub(crate) fn take_evidence(&mut self, evidence: Evidence) {
        let Some(case) = self.cases.iter_mut().find(|it| it.frame == evidence.checksum_frame)
        else {
            return;
        };
        if case.traced(evidence.frame).is_some() {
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
            let is_repeated = case.traced(frame).is_none_or(|it| it == Checksum::of(&ours));
            let finding =
                if is_repeated { finding } else { DesyncFinding::Unrepeated { slots: self.slots } };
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
    /// The checksum that the trace has for `frame`, if that lies between the lead and the desync.
    fn traced(&self, frame: Frame) -> Option<Checksum> {
        let lead = self.lead.as_ref().filter(|lead| lead.frame < frame && frame < self.frame)?;
        self.trace.get(frame.since(lead.frame) as usize).copied()
    }

    /// Has the state at a traced `frame` made, unless it is there or on its way.
    fn aim_at(&mut self, frame: Frame) {
        let is_on_its_way = matches!(&self.task, Some(Task::FirstState(it)) if it.until == frame);
        if !is_on_its_way && self.state_at(frame).is_none() {
            self.task =
                self.lead.as_ref().map(|lead| Task::FirstState(Rerun::new(lead, frame, false)));
        }
    }

    fn state_at(&self, frame: Frame) -> Option<&[u8]> {
        match &self.first {
            Some((first, state)) if *first == frame => Some(state),
            _ => (frame == self.frame).then_some(&self.state),
        }
    }

    fn has_work(&self) -> bool {
        self.task.is_some() || self.owed.is_some()
    }

    fn work(&mut self, loan: &mut Loan<'_, G>) -> Option<Answer<'_>> {
        if let Some(Task::Trace(rerun) | Task::FirstState(rerun)) = &mut self.task {
            let outcome = rerun.run(self.lead.as_ref()?, loan);
            match (self.task.take_if(|_| !matches!(outcome, Ok(false)))?, outcome) {
                (Task::Trace(rerun), outcome) => {
                    self.trace = outcome.ok().and(rerun.trace).unwrap_or_default();
                    return Some(Answer::Trace(self.frame, self.trace.clone()));
                }
                (Task::FirstState(rerun), outcome) => {
                    self.first = outcome.ok().map(|_| (rerun.until, rerun.state))
                }
            }
        }
        self.owed.take().map(|frame| Answer::State(frame, self.state_at(frame)))
    }
}
