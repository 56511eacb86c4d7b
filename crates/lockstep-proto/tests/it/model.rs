//! A history as plain lists, and random ones to test with.

use std::ops::Range;

use lockstep_core::{CommandId, Frame, Slot, SlotInput, Status};
use lockstep_proto::history::History;
use proptest::prelude::*;

/// Each slot's inputs from frame 0.
#[derive(Debug, Clone)]
pub(crate) struct Model(pub(crate) Vec<Vec<SlotInput>>);

pub(crate) fn gone() -> SlotInput {
    SlotInput::new(Status::Gone, &[])
}

/// Stretches of one held input, the first frame of which may have commands.
fn track() -> impl Strategy<Value = Vec<SlotInput>> {
    let held = (prop::sample::select(vec![0, 1, 1, 4, 13, 14, 15, 300]), 0..2u8);
    let frames = prop_oneof![4 => 1..4usize, 2 => 30..70usize, 1 => 250..300usize];
    let commands = prop::collection::vec(prop::collection::vec(any::<u8>(), 0..3), 0..3);
    let stretch = (held, prop::bool::weighted(0.2), frames, commands);
    (prop::collection::vec(stretch, 0..30), prop::bool::weighted(0.4)).prop_map(
        |(parts, leaves)| {
            let (mut inputs, mut id) = (Vec::new(), CommandId(0));
            for ((len, byte), substituted, frames, commands) in parts {
                let status = if substituted { Status::Substituted } else { Status::Present };
                let first = inputs.len();
                inputs.resize(first + frames, SlotInput::new(status, &vec![byte; len]));
                for command in commands {
                    inputs[first].push_command(id, &command);
                    id = id + 1;
                }
            }
            inputs.extend(leaves.then(gone));
            inputs
        },
    )
}

pub(crate) fn model(slots: Range<usize>) -> impl Strategy<Value = Model> {
    prop::collection::vec(track(), slots).prop_map(Model)
}

impl Model {
    pub(crate) fn history(&self) -> History {
        let mut history = History::new(self.0.len());
        for (slot, inputs) in Slot::all(self.0.len()).zip(&self.0) {
            inputs.iter().for_each(|input| history.push(slot, input));
        }
        history
    }

    /// The model as it was before any slot passed `end`.
    pub(crate) fn before(&self, end: usize) -> Self {
        Self(self.0.iter().map(|inputs| inputs.iter().take(end).cloned().collect()).collect())
    }

    pub(crate) fn complete(&self) -> u32 {
        let open = self.0.iter().filter(|inputs| inputs.last() != Some(&gone()));
        open.map(Vec::len).min().or(self.0.iter().map(Vec::len).max()).unwrap() as u32
    }

    /// What a reader from `from` must see. It hears once of a slot that went earlier.
    pub(crate) fn since(&self, from: Frame) -> Vec<Vec<SlotInput>> {
        let rest = |inputs: &Vec<SlotInput>| {
            let last = inputs.len() - usize::from(inputs.last() == Some(&gone()));
            inputs[last.min(from.0 as usize)..].to_vec()
        };
        self.0.iter().map(rest).collect()
    }

    /// Checks everything that `history` shows, from `from` on.
    #[track_caller]
    pub(crate) fn assert_matches(&self, history: &History, from: Frame) {
        assert_eq!(history.complete().0, self.complete());
        assert!(read(history, from) == self.since(from), "the inputs from frame {from} differ");
        for (track, inputs) in history.tracks().iter().zip(&self.0) {
            let commands = inputs.iter().flat_map(SlotInput::commands).count();
            assert_eq!(track.next_command(), CommandId(commands as u32));
            assert_eq!(track.is_gone(), inputs.last() == Some(&gone()));
        }
    }
}

/// Each slot's inputs from `from` on, which must come on consecutive frames.
pub(crate) fn read(history: &History, from: Frame) -> Vec<Vec<SlotInput>> {
    let mut seen = vec![Vec::new(); history.tracks().len()];
    history.reader(from).read(history, Frame::MAX, |slot, frame, input| {
        assert_eq!(frame, from + seen[slot.index()].len() as u32);
        seen[slot.index()].push(input.clone());
    });
    seen
}
