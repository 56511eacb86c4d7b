//! The saved states that a rollback can return to. While any frame is unconfirmed, the oldest is at or
//! before the first such frame.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use crate::{Frame, Simulation};

const ALWAYS_ONE: &str = "an unconfirmed frame ran on a guess, so a state before it was saved";

pub(super) struct Saves<Saved> {
    interval_frames: u32,
    /// Oldest first.
    states: VecDeque<(Frame, Saved)>,
    /// Old states, whose memory the next can take over.
    spare: Vec<Saved>,
}

impl<Saved> Saves<Saved> {
    pub(super) fn new(max_prediction_frames: u32) -> Self {
        let most = max_prediction_frames as usize + 1;
        let (states, spare) = (VecDeque::with_capacity(most), Vec::with_capacity(most));
        Self { interval_frames: 1, states, spare }
    }

    pub(super) fn set_interval(&mut self, frames: u32) {
        self.interval_frames = frames.max(1);
    }

    /// Whether some frames that run on a guess are not saved.
    pub(super) fn is_sparse(&self) -> bool {
        self.interval_frames > 1
    }

    /// Whether the state at `frame` must be saved before that frame runs on a guess.
    pub(super) fn is_due(&self, frame: Frame) -> bool {
        self.states.back().is_none_or(|(last, _)| frame.since(*last) >= self.interval_frames)
    }

    pub(super) fn save(&mut self, frame: Frame, game: &impl Simulation<Saved = Saved>) {
        let saved = game.save(self.spare.pop());
        self.put(frame, saved);
    }

    /// Adds a state that is newer than the others.
    pub(super) fn put(&mut self, frame: Frame, saved: Saved) {
        self.states.push_back((frame, saved));
    }

    /// Forgets the states after the unconfirmed `frame`, and takes the newest that is left.
    pub(super) fn take_last_until(&mut self, frame: Frame) -> (Frame, Saved) {
        while let Some((_, saved)) = self.states.pop_back_if(|(at, _)| *at > frame) {
            self.spare.push(saved);
        }
        self.states.pop_back().expect(ALWAYS_ONE)
    }

    /// The state from which the first unconfirmed frame can be reached.
    pub(super) fn oldest(&self) -> (Frame, &Saved) {
        self.states.front().map(|(frame, saved)| (*frame, saved)).expect(ALWAYS_ONE)
    }

    /// Forgets the states that no rollback can need, with the game at `frame`. Returns the first frame
    /// that may still be run.
    pub(super) fn confirm(&mut self, confirmed: Frame, frame: Frame) -> Frame {
        if confirmed == frame && self.is_due(frame) {
            self.clear();
        }
        while self.states.get(1).is_some_and(|(next, _)| *next <= confirmed) {
            self.spare.extend(self.states.pop_front().map(|(_, saved)| saved));
        }
        self.states.front().map_or(confirmed, |(oldest, _)| *oldest)
    }

    pub(super) fn clear(&mut self) {
        self.spare.extend(self.states.drain(..).map(|(_, saved)| saved));
    }
}
