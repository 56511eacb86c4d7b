//! The messages between a client and a relay, and between two players.
//!
//! A message never changes once released. A later release adds one under a new ID, which earlier
//! ones skip, and sends it beside the old message where both must be understood.

mod direct;
mod features;
mod field;
mod parcel;
mod to_client;
mod to_relay;

use alloc::vec::Vec;

pub use direct::{PathId, PathSecret, ToPlayer};
pub use features::{FeatureSets, Features};
pub(crate) use field::{Field, messages};
pub use field::{List, Rest, Secret};
pub use parcel::{Parcel, compress, decompress};
use serde::{Deserialize, Serialize};
pub use to_client::{Standing, ToClient};
pub use to_relay::{ClientId, Need, Report, ToRelay, Wishes};

use crate::{DecodeError, codec};

/// The version of the protocol. Peers of different versions refuse each other.
pub const PROTOCOL_VERSION: u16 = 1;

/// Appends any serde value, in the encoding that messages use.
pub fn encode<T: Serialize>(value: &T, out: &mut Vec<u8>) {
    codec::put(value, out);
}

/// [`encode`] into a buffer of its own.
#[must_use]
pub fn to_vec<T: Serialize>(value: &T) -> Vec<u8> {
    let mut out = Vec::new();
    encode(value, &mut out);
    out
}

/// Decodes a value from [`encode`] that is the whole of `bytes`.
///
/// # Errors
/// If the bytes are not a `T`.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, DecodeError> {
    codec::whole(bytes)
}
