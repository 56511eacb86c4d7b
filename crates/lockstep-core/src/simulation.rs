//! What the engine needs from a game, in bytes.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use crate::{Frame, Slot, SlotInput};

/// A deterministic simulation over byte inputs: equal states and inputs give equal next states.
///
/// Most games implement the typed `Game` trait of lockstep-client instead, which builds on this.
pub trait Simulation {
    /// A copy of the state that a rollback returns to.
    type Saved;

    /// Runs `frame`. `inputs` has one entry per slot.
    fn advance(&mut self, frame: Frame, inputs: &[SlotInput]);

    /// Copies the state. `reuse` is an old copy, whose memory the new one may take over.
    fn save(&self, reuse: Option<Self::Saved>) -> Self::Saved;

    /// Returns to a state from [`Simulation::save`].
    fn load(&mut self, saved: &Self::Saved);

    /// Appends the whole state to `out`, for checksums and snapshots. Equal states must give
    /// equal bytes on every machine.
    fn write_state(&self, out: &mut Vec<u8>);

    /// Replaces the state by one from [`Simulation::write_state`].
    ///
    /// # Errors
    /// If the bytes are not a state of this game.
    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError>;

    /// Turns `held`, a slot's input on one frame, into a guess for the next. Only
    /// [`Prediction::Game`](crate::Prediction::Game) calls this. The default repeats it.
    fn predict(&self, slot: Slot, held: &mut Vec<u8>) {
        let _ = (slot, held);
    }

    /// Whether the match has ended in this state. The engine runs no frame from such a state, though
    /// a rollback can undo it. By default a match never ends.
    fn is_over(&self) -> bool {
        false
    }

    /// Runs `frame` exactly as it has run before, only to get past it.
    #[doc(hidden)]
    fn replay(&mut self, frame: Frame, inputs: &[SlotInput]) {
        self.advance(frame, inputs);
    }

    /// Exchanges the state with `saved` if that takes no copy, and returns whether it did.
    #[doc(hidden)]
    fn swap(&mut self, saved: &mut Self::Saved) -> bool {
        let _ = saved;
        false
    }

    /// The bytes of `saved`, if it is a state as [`Simulation::write_state`] gives it.
    #[doc(hidden)]
    fn as_bytes<'a>(&self, saved: &'a Self::Saved) -> Option<&'a [u8]> {
        let _ = saved;
        None
    }
}

/// How a frame was just run. This differs between peers, so use it only for things such as sound
/// and particles. For that reason it comes with a read-only reference to the game.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pass {
    /// The frame that was run.
    pub frame: Frame,
    /// Some input was a guess, so a rollback may undo the frame.
    pub predicted: bool,
    /// The frame had been run before, and a rollback undid it.
    pub resimulated: bool,
}

/// Bytes could not be read as a game's state.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the state cannot be read: {0}")]
pub struct StateError(String);

impl StateError {
    /// An error with this cause.
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}
