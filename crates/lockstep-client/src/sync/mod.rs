//! Keeps the game's state the same as everyone's: notices when it is not, replaces it, and moves
//! states to and from the relay.

mod checksums;
mod desync;
mod download;
mod resync;
mod upload;

pub(crate) use checksums::Checksums;
pub(crate) use desync::Desyncs;
pub(crate) use download::{Download, unpack_state};
pub(crate) use resync::Resync;
pub(crate) use upload::{Upload, send_offer};
