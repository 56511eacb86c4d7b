//! Keeps the game's state the same as everyone's: notices when it is not, and replaces it.

mod checksums;
mod desync;
mod offer;
mod report;
mod rerun;
mod resync;

pub(crate) use checksums::Checksums;
pub(crate) use desync::{Answer, Desyncs, Evidence};
pub(crate) use offer::send_offer;
pub use report::{DesyncFinding, DesyncReport, DesyncReportError};
pub(crate) use rerun::{Lead, Loan, Stash};
pub(crate) use resync::Resync;
