//! The transfer lane: one large message at a time in each direction. An ID tells them apart.
//!
//! A transfer travels in pieces, each with its offset, as fast as the path can carry them without a
//! queue. A peer without the [extension](crate::extension) gets [ordered] chunks instead.

mod incoming;
mod loss;
mod ordered;
mod outgoing;
mod pulse;
mod sender;
mod window;

pub(crate) use incoming::Incoming;
pub(crate) use outgoing::Outgoing;

/// The largest chunk. laminar would fragment a larger one, and it reassembles fragments wrongly.
pub const MAX_CHUNK_BYTES: usize = 1024;
/// The smallest chunk.
pub const MIN_CHUNK_BYTES: usize = 64;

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

/// How many bytes a transfer's pieces hold. An empty message travels as one zero, so that there is
/// something to acknowledge.
fn stream_bytes(message_bytes: usize) -> usize {
    message_bytes.max(1)
}
