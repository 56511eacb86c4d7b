//! A game's state as bytes.

use alloc::vec::Vec;

use lockstep_core::StateError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Comparison, Difference, diff};
use crate::codec;

/// A state as bytes, for checksums and snapshots. Every type with `Serialize` and `Deserialize` has
/// this already; implement it for one that has not, such as an ECS world. To keep field names in
/// desync reports, pass [`State::differences`] and [`State::compare`] on to a serde copy of the
/// state.
pub trait State {
    /// Appends the whole state to `out`. Equal states must give equal bytes on every machine.
    fn write_state(&self, out: &mut Vec<u8>);

    /// Replaces the state by one from [`State::write_state`].
    ///
    /// # Errors
    /// If the bytes are not a state of this game.
    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError>;

    /// [`State::read_state`], with a call of `keep` on the new state and the old one if it has both.
    #[doc(hidden)]
    fn replace_state(
        &mut self,
        bytes: &[u8],
        keep: fn(&mut Self, &mut Self),
    ) -> Result<(), StateError> {
        let _ = keep;
        self.read_state(bytes)
    }

    /// Up to 32 places where two written states differ. The default gives the offset of the first
    /// byte that differs. A serde state gives its values: all of them in order, or if there are more,
    /// the largest differences of each field in turn.
    #[must_use]
    fn differences(left: &[u8], right: &[u8]) -> Vec<Difference> {
        diff::first_byte(left, right).into_iter().collect()
    }

    /// A report of how two written states differ, for a person to read. The default lists
    /// [`State::differences`]; a serde state first sums them up by field.
    #[must_use]
    fn compare(left: &[u8], right: &[u8]) -> Comparison {
        Comparison::of_list(&Self::differences(left, right))
    }
}

impl<T: Serialize + DeserializeOwned> State for T {
    fn write_state(&self, out: &mut Vec<u8>) {
        codec::put(self, out);
    }

    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        self.replace_state(bytes, |_, _| {})
    }

    fn replace_state(
        &mut self,
        bytes: &[u8],
        keep: fn(&mut Self, &mut Self),
    ) -> Result<(), StateError> {
        let mut new = codec::whole_state(bytes).map_err(StateError::new)?;
        keep(&mut new, self);
        *self = new;
        Ok(())
    }

    fn differences(left: &[u8], right: &[u8]) -> Vec<Difference> {
        diff::differences::<T>(left, right)
    }

    fn compare(left: &[u8], right: &[u8]) -> Comparison {
        diff::compare::<T>(left, right)
    }
}
