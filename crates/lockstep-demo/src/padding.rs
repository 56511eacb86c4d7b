//! Dead weight in the game's state, for trying out large snapshots.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use crate::dice::Dice;

/// The most padding that a session's settings can ask for.
pub const MAX_PADDING_BYTES: u32 = 64 << 20;

/// The session settings that pad the state with `bytes` that do not compress. Every member and every
/// replay has the settings, so they all pad alike.
#[must_use]
pub fn padding_settings(bytes: u32) -> Vec<u8> {
    bytes.to_le_bytes().into()
}

/// It never changes, so the copies that rollback makes share it.
#[derive(Clone, Default)]
pub(crate) struct Padding(Arc<[u8]>);

impl Padding {
    pub(crate) fn from_settings(settings: &[u8]) -> Self {
        let bytes =
            settings.first_chunk().copied().map_or(0, u32::from_le_bytes).min(MAX_PADDING_BYTES);
        let mut dice = Dice::default();
        let noise = core::iter::repeat_with(|| dice.roll().to_le_bytes()).flatten();
        Self(noise.take(bytes as usize).collect())
    }

    pub(crate) fn bytes(&self) -> u32 {
        self.0.len() as u32
    }
}

impl Serialize for Padding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Padding {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ByteBuf::deserialize(deserializer).map(|bytes| Self(bytes.into_vec().into()))
    }
}

impl fmt::Debug for Padding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}
