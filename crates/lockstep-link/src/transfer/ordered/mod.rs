//! A transfer as release 0.1.0 knows it: its length and then its bytes, in chunks, on laminar's
//! reliable-ordered channel.
//!
//! laminar orders the chunks and writes the acknowledgements. It has no resend timer, so the sender
//! adds one. Each transfer has a laminar connection of its own, which is dropped when the transfer
//! ends. laminar's stream ID is the transfer's ID.

mod receiver;
mod sender;

pub(super) use receiver::{Receiver, transfer_of};
pub(super) use sender::Sender;

use crate::cipher::TAG_BYTES;
use crate::framing::CHUNK_HEADER_BYTES;
use crate::packet::HEADER_BYTES;

/// What a datagram holds besides a chunk.
pub(super) const CHUNK_OVERHEAD_BYTES: usize = HEADER_BYTES + CHUNK_HEADER_BYTES + TAG_BYTES;
/// The most chunks on their way at once, which is what one acknowledgement covers.
const WINDOW_CHUNKS: u16 = 32;
const LENGTH_BYTES: usize = 4;
