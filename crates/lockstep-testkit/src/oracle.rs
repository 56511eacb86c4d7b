//! The truth about a match, found without the engine: a plain loop feeds what the relay published to
//! a fresh game.

use std::sync::Mutex;

use lockstep_client::{Checksum, Frame, Game, MatchInfo, Slot};
use lockstep_core::{Simulation, SlotInput, Status};
use lockstep_proto::history::History;
use lockstep_proto::{Adapter, Hooks, Note, restore_game};

use crate::record::MAX_HASHED_STATE_BYTES;

/// The match as it must have gone.
#[derive(Debug)]
pub(crate) struct Truth {
    first_frame: Frame,
    /// By frame, from the first. Where the state is large, only checksum frames have one.
    states: Vec<Option<Checksum>>,
    pub(crate) effects: Vec<Note>,
    /// By slot.
    pub(crate) slots: Vec<SlotTruth>,
    /// Whether every player has left, or the game has an outcome.
    pub(crate) is_over: bool,
    pub(crate) outcome: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SlotTruth {
    /// In the order that they were published, each with its frame.
    pub(crate) commands: Vec<(Frame, Vec<u8>)>,
    /// The first frame of each stretch in which nobody plays the slot.
    pub(crate) gone: Vec<Frame>,
    /// The frames on which newcomers have dropped in, each with its data.
    pub(crate) arrivals: Vec<(Frame, Vec<u8>)>,
}

impl Truth {
    /// Runs `history` on `game`. It must begin where the match does, which may be at the state `origin`.
    pub(crate) fn of<G: Game>(
        mut game: G,
        info: &MatchInfo,
        origin: Option<&[u8]>,
        history: &History,
    ) -> Self {
        let (players, interval) = (info.rules.players(), info.rules.checksum_interval_frames);
        let (mut states, mut slots) = (vec![None], vec![SlotTruth::default(); players]);
        let first_frame = info.first_frame();
        let (mut reader, mut row) =
            (history.reader(first_frame), vec![SlotInput::default(); players]);
        let (mut adapter, mut state) = (Adapter::default(), Vec::new());
        let effects = Mutex::new(Vec::new());
        let note = |note| effects.lock().expect("no push panics").push(note);
        let hooks = Hooks { stopwatch: None, notes: Some(&note) };

        game.start(info);
        if let Some(origin) = origin.filter(|it| restore_game(&mut game, it).is_ok()) {
            state.extend(origin);
            game.start_from_save(info);
        }
        for frame in first_frame.until(history.complete()) {
            if game.outcome().is_some() {
                break;
            }
            reader.read(history, frame + 1, |slot, _, input| row[slot.index()].clone_from(input));
            adapter.wrap_with(&mut game, hooks).advance(frame, &row);
            let is_hashed =
                state.len() <= MAX_HASHED_STATE_BYTES || (frame.0 + 1).is_multiple_of(interval);
            states.push(is_hashed.then(|| {
                state.clear();
                game.write_state(&mut state);
                Checksum::of(&state)
            }));
        }
        // Some slots are published further than the last frame that can be run.
        let mut was_gone = vec![false; players];
        history.reader(first_frame).read(history, history.end(), |slot, frame, input| {
            let (was_gone, slot) = (&mut was_gone[slot.index()], &mut slots[slot.index()]);
            slot.commands.extend(input.commands().map(|(_, bytes)| (frame, bytes.to_vec())));
            slot.arrivals.extend(input.arrival_data().map(|data| (frame, data.to_vec())));
            let is_gone = input.status() == Status::Gone;
            if !std::mem::replace(was_gone, is_gone) && is_gone {
                slot.gone.push(frame);
            }
        });
        let outcome = game.outcome();
        Self {
            first_frame,
            states,
            effects: effects.into_inner().expect("no push panics"),
            slots,
            is_over: history.is_over() || outcome.is_some(),
            outcome,
        }
    }

    /// The frame of the last state.
    pub(crate) fn end(&self) -> Frame {
        self.first_frame + (self.states.len() as u32 - 1)
    }

    pub(crate) fn slot(&self, slot: Slot) -> &SlotTruth {
        &self.slots[slot.index()]
    }

    pub(crate) fn state(&self, frame: Frame) -> Option<Checksum> {
        self.states.get(frame.0.checked_sub(self.first_frame.0)? as usize).copied().flatten()
    }

    /// Whether the state at `frame` is known, and has another checksum.
    pub(crate) fn contradicts(&self, frame: Frame, checksum: Checksum) -> bool {
        self.state(frame).is_some_and(|right| right != checksum)
    }
}
