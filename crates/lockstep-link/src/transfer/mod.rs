//! The transfer lane: one large message at a time in each direction, in chunks, on laminar's
//! reliable-ordered channel.
//!
//! laminar orders the chunks and writes the acknowledgements. It has no resend timer, so the sender
//! adds one. Each transfer has a laminar connection of its own, which is dropped when the transfer
//! ends. laminar's stream ID tells the transfers apart, and each one's data starts with its length.

mod receiver;
mod sender;

pub(crate) use receiver::Incoming;
pub(crate) use sender::Sender;

/// The largest chunk. laminar would fragment a larger one, and it reassembles fragments wrongly.
pub const MAX_CHUNK_BYTES: usize = 1024;
/// The smallest chunk.
pub const MIN_CHUNK_BYTES: usize = 64;
/// The most chunks on their way at once, which is what one acknowledgement covers.
const WINDOW_CHUNKS: u16 = 32;
const LENGTH_BYTES: usize = 4;

/// How far a transfer has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes that have arrived.
    pub done_bytes: usize,
    /// All its bytes.
    pub total_bytes: usize,
}

/// The peer began a transfer larger than allowed. None of it was kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a transfer is larger than allowed")]
#[non_exhaustive]
pub struct TransferTooLarge;

/// The `N` bytes at `offset` of a laminar header, whose numbers are big-endian.
fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}
