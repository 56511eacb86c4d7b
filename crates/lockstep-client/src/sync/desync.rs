//! Tells the game of a desync, and keeps its state at that frame until the other side's has come.

use std::collections::VecDeque;

use lockstep_core::{Frame, Slot, SlotSet};
use lockstep_proto::limits::MAX_REPORTED_DESYNCS;

use crate::event::Events;
use crate::{DesyncReport, Event};

#[derive(Debug)]
pub(crate) struct Desyncs {
    slots: SlotSet,
    /// The latest desync that the client was part of: its frame, and whether it was to blame.
    own: Option<(Frame, bool)>,
    /// The states at desyncs, newest first. They outlive the engine's copies, which a resync drops.
    states: VecDeque<(Frame, Vec<u8>)>,
}

impl Desyncs {
    pub(crate) fn new(slots: SlotSet) -> Self {
        Self { slots, own: None, states: VecDeque::new() }
    }

    /// The relay has announced a desync at `frame`, where the game had `state`.
    pub(crate) fn handle_desync(
        &mut self,
        events: &mut Events,
        frame: Frame,
        blamed: SlotSet,
        state: Option<&[u8]>,
    ) {
        let is_blamed = !(blamed & self.slots).is_empty();
        if is_blamed || blamed.is_empty() {
            // The relay repeats a client's own desync on every new link.
            if self.own == Some((frame, is_blamed)) {
                return;
            }
            self.own = Some((frame, is_blamed));
        }
        if let Some(state) = state.filter(|_| self.state_at(frame).is_none()) {
            self.states.truncate(MAX_REPORTED_DESYNCS - 1);
            self.states.push_front((frame, state.into()));
        }
        events.push(Event::Desync { frame, blamed });
    }

    pub(crate) fn state_at(&self, frame: Frame) -> Option<&[u8]> {
        self.states.iter().find(|(at, _)| *at == frame).map(|(_, state)| state.as_slice())
    }

    /// The other side's state at a desync has arrived, so the game gets both.
    pub(crate) fn handle_their_state(
        &self,
        events: &mut Events,
        frame: Frame,
        slot: Option<Slot>,
        theirs: Vec<u8>,
    ) {
        if let Some(ours) = self.state_at(frame) {
            let report = DesyncReport { frame, slot, ours: ours.into(), theirs };
            events.push(Event::DesyncReport { report });
        }
    }
}
