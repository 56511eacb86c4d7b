//! A game's state as bytes.

use alloc::vec::Vec;

use lockstep_core::StateError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Difference, diff};
use crate::codec;

/// A state as bytes, for checksums and snapshots. Every type with `Serialize` and `Deserialize` has
/// this already; implement it for one that has not, such as an ECS world. To keep field names in
/// desync reports, pass all three methods on to a serde copy of the state.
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

    /// Where two written states differ, up to the first 32 places. The default gives the offset of
    /// the first byte that differs; a serde state gives its fields.
    #[must_use]
    fn differences(left: &[u8], right: &[u8]) -> Vec<Difference> {
        diff::first_byte(left, right).into_iter().collect()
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
        let fields = diff::fields::<T>(left, right).filter(|fields| !fields.is_empty());
        fields.unwrap_or_else(|| diff::first_byte(left, right).into_iter().collect())
    }
}
