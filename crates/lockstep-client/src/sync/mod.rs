//! Keeps the game's state the same as everyone's: notices when it is not, and replaces it.

mod checksums;
mod desync;
mod offer;
mod resync;

pub(crate) use checksums::Checksums;
pub(crate) use desync::Desyncs;
pub(crate) use offer::send_offer;
pub(crate) use resync::Resync;
