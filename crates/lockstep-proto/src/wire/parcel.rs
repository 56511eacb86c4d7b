//! What travels on the transfer lane.

use alloc::vec::Vec;

use lockstep_core::{Checkpoint, Frame, Slot, SlotSet};

use super::{Rest, messages};
use crate::DecodeError;

messages! {
    /// A large message, in either direction. States are [`compress`]ed.
    pub enum Parcel<'a> {
        /// Part of the history: for a client that is catching up, or for a restarted relay.
        1 => History {
            /// An excerpt, as the protocol describes it.
            excerpt: Rest<'a>,
        },
        /// To the relay: the state that it asked for.
        2 => State {
            /// The state's frame.
            frame: Frame,
            /// The state.
            state: Rest<'a>,
        },
        /// To a client: an agreed state to go on from.
        3 => Snapshot {
            /// The state's frame, and the checksum that the players agreed on.
            checkpoint: Checkpoint,
            /// The state.
            state: Rest<'a>,
        },
        /// To a client: the state of the other side of a desync.
        4 => Evidence {
            /// The state's frame.
            frame: Frame,
            /// Whose state it is; none for the referee's.
            slot: Option<Slot>,
            /// The state.
            state: Rest<'a>,
        },
        /// The state of the save that the match starts from, in either direction.
        5 => Origin {
            /// The state.
            state: Rest<'a>,
        },
        /// To a client, in place of [`Parcel::Evidence`]: the same, after both sides have sent a trace.
        6 => Traced {
            /// The desync's frame.
            frame: Frame,
            /// The first frame at which the traces differ, which is then the state's; none if one of them did
            /// not end as its match did.
            first: Option<Frame>,
            /// The seats whose traces did not.
            unrepeated: SlotSet,
            /// Whose state it is; none for the referee's.
            slot: Option<Slot>,
            /// The state.
            state: Rest<'a>,
        },
    }
}

/// No LZ4 block grows by more than this when it is decompressed.
const MAX_COMPRESSION_RATIO: usize = 255;

/// Compresses a state: its length in four bytes, then an LZ4 block.
#[must_use]
pub fn compress(state: &[u8]) -> Vec<u8> {
    lz4_flex::compress_prepend_size(state)
}

/// Undoes [`compress`].
///
/// # Errors
/// If the bytes are damaged, or hold more than `max_bytes`.
pub fn decompress(bytes: &[u8], max_bytes: usize) -> Result<Vec<u8>, DecodeError> {
    let (len, block) = lz4_flex::block::uncompressed_size(bytes).map_err(DecodeError::new)?;
    if len > max_bytes.min(block.len().saturating_mul(MAX_COMPRESSION_RATIO)) {
        return Err(DecodeError::new(format_args!("a state of {len} bytes is too large")));
    }
    lz4_flex::decompress(block, len).map_err(DecodeError::new)
}
