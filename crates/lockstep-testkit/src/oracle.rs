//! The truth about a match, found without the engine: a plain loop feeds what the relay published to
//! a fresh game.

use lockstep_client::{Checksum, Frame, Game, MatchInfo, Slot};
use lockstep_core::{Simulation, SlotInput, Status};
use lockstep_proto::Adapter;
use lockstep_proto::history::History;

use crate::record::MAX_HASHED_STATE_BYTES;

/// The match as it must have gone.
#[derive(Debug)]
pub(crate) struct Truth {
    /// By frame. Where the state is large, only checksum frames have one.
    states: Vec<Option<Checksum>>,
    /// By slot.
    pub(crate) slots: Vec<SlotTruth>,
    /// Whether every player has left.
    pub(crate) is_over: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SlotTruth {
    /// In the order that they were published, each with its frame.
    pub(crate) commands: Vec<(Frame, Vec<u8>)>,
    /// The first frame on which the player is gone.
    pub(crate) gone: Option<Frame>,
}

impl Truth {
    /// Runs `history`, which must start at frame 0, on `game`.
    pub(crate) fn of<G: Game>(mut game: G, info: &MatchInfo, history: &History) -> Self {
        let (players, interval) = (info.rules.players(), info.rules.checksum_interval_frames);
        let (mut states, mut slots) = (vec![None], vec![SlotTruth::default(); players]);
        let (mut reader, mut row) =
            (history.reader(Frame::ZERO), vec![SlotInput::default(); players]);
        let (mut adapter, mut state) = (Adapter::default(), Vec::new());

        game.start(info);
        for frame in Frame::ZERO.until(history.complete()) {
            reader.read(history, frame + 1, |slot, _, input| row[slot.index()].clone_from(input));
            adapter.wrap(&mut game).advance(frame, &row);
            let is_hashed =
                state.len() <= MAX_HASHED_STATE_BYTES || (frame.0 + 1).is_multiple_of(interval);
            states.push(is_hashed.then(|| {
                state.clear();
                game.write_state(&mut state);
                Checksum::of(&state)
            }));
        }
        // Some slots are published further than the last frame that can be run.
        history.reader(Frame::ZERO).read(history, history.end(), |slot, frame, input| {
            let slot = &mut slots[slot.index()];
            slot.commands.extend(input.commands().map(|(_, bytes)| (frame, bytes.to_vec())));
            if input.status() == Status::Gone {
                slot.gone.get_or_insert(frame);
            }
        });
        Self { states, slots, is_over: history.is_over() }
    }

    /// The frame of the last state.
    pub(crate) fn end(&self) -> Frame {
        Frame(self.states.len() as u32 - 1)
    }

    pub(crate) fn slot(&self, slot: Slot) -> &SlotTruth {
        &self.slots[slot.index()]
    }

    pub(crate) fn state(&self, frame: Frame) -> Option<Checksum> {
        self.states.get(frame.0 as usize).copied().flatten()
    }

    /// Whether the state at `frame` is known, and has another checksum.
    pub(crate) fn contradicts(&self, frame: Frame, checksum: Checksum) -> bool {
        self.state(frame).is_some_and(|right| right != checksum)
    }
}
