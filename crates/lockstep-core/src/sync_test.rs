//! Finds non-determinism offline, by running every frame several ways that must agree.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::fmt;

use crate::{Frame, Simulation, SlotInput, StateError};

/// Which way of running a frame gave another state.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DivergenceCause {
    /// Loading a saved state and running the same inputs again.
    #[error("after a rollback")]
    Rollback,
    /// Reading the serialized state into a fresh game, and running the same inputs there.
    #[error("in a fresh game restored from a snapshot")]
    Snapshot,
    /// The game could not read the state that it had written.
    #[error("because {0}")]
    Unreadable(StateError),
}

/// The first frame that gave another state when it was run again.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("frame {frame} gives another state {cause}")]
#[non_exhaustive]
pub struct Divergence {
    /// The frame whose result differs.
    pub frame: Frame,
    /// How it was run the second time.
    pub cause: DivergenceCause,
    /// The serialized state after the first run.
    pub expected: Vec<u8>,
    /// The serialized state after the second.
    pub actual: Vec<u8>,
}

struct Run<Saved> {
    frame: Frame,
    before: Saved,
    inputs: Vec<SlotInput>,
    after: Vec<u8>,
}

/// Forces a rollback and a snapshot on every frame of a [`Simulation`].
pub struct SyncTest<Saved> {
    frame: Frame,
    rollback_frames: usize,
    recent: VecDeque<Run<Saved>>,
}

impl<Saved> SyncTest<Saved> {
    /// A test that rolls back `rollback_frames` on every frame. With 0 it never saves or loads.
    #[must_use]
    pub fn new(rollback_frames: usize) -> Self {
        Self { frame: Frame::ZERO, rollback_frames, recent: VecDeque::new() }
    }

    /// Runs the next frame on `game`, then again after a rollback, and on `fresh`, a new instance
    /// that is given a snapshot first.
    ///
    /// # Errors
    /// With the first frame on which the runs disagree.
    pub fn check<S>(
        &mut self,
        game: &mut S,
        fresh: &mut S,
        inputs: &[SlotInput],
    ) -> Result<(), Divergence>
    where
        S: Simulation<Saved = Saved>,
    {
        let frame = self.frame;
        self.frame += 1;
        let snapshot = state_of(game);
        let [before, copy] = [(); 2].map(|()| (self.rollback_frames > 0).then(|| game.save(None)));
        game.advance(frame, inputs);
        let after = state_of(game);

        if let Some(before) = before {
            if self.recent.len() == self.rollback_frames {
                self.recent.pop_front();
            }
            self.recent.push_back(Run {
                frame,
                before,
                inputs: inputs.into(),
                after: after.clone(),
            });
            // Roll back by one frame first, and only then by the full depth. That way, a field that
            // is not saved is blamed on the frame that changed it, and not on the oldest frame run
            // again.
            for from in [self.recent.len() - 1, 0] {
                game.load(&self.recent[from].before);
                for run in self.recent.range(from..) {
                    game.advance(run.frame, &run.inputs);
                    compare(run.frame, DivergenceCause::Rollback, &run.after, game)?;
                }
            }
        }
        // An engine that saves sparsely runs frames on its saved copies.
        if let Some(mut copy) = copy
            && game.swap(&mut copy)
        {
            game.advance(frame, inputs);
            let outcome = compare(frame, DivergenceCause::Rollback, &after, game);
            game.swap(&mut copy);
            outcome?;
        }

        if let Err(error) = fresh.read_state(&snapshot) {
            let cause = DivergenceCause::Unreadable(error);
            return Err(Divergence { frame, cause, expected: snapshot, actual: Vec::new() });
        }
        fresh.advance(frame, inputs);
        compare(frame, DivergenceCause::Snapshot, &after, fresh)
    }
}

impl<Saved> fmt::Debug for SyncTest<Saved> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SyncTest").field("frame", &self.frame).finish_non_exhaustive()
    }
}

fn state_of(game: &impl Simulation) -> Vec<u8> {
    let mut state = Vec::new();
    game.write_state(&mut state);
    state
}

fn compare(
    frame: Frame,
    cause: DivergenceCause,
    expected: &[u8],
    game: &impl Simulation,
) -> Result<(), Divergence> {
    let actual = state_of(game);
    if actual == expected {
        Ok(())
    } else {
        Err(Divergence { frame, cause, expected: expected.into(), actual })
    }
}
