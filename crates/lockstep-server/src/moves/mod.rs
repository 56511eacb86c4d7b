//! What a relay needs so that a match can move to another relay with the same key, and has one result
//! wherever it ends.
//!
//! The players decide. Each holds a [`Pledge`], which names the seats that have a say. One that has lost
//! its relay *knocks* at the standby, and `relay/porch/` calls it in once a majority knocks. The session's
//! part, which counts those who have stayed, is in `session/quorum/`.

mod guests;
mod line;
mod memory;
mod peers;
mod reach;
mod standby;
mod talk;
mod term;

#[cfg(feature = "tokio")]
pub(crate) use line::Line;
pub(crate) use memory::{Call, Memory};
pub(crate) use peers::Peers;
pub(crate) use reach::Reach;
pub use standby::Standby;
pub(crate) use standby::{Contact, Watch};
pub(crate) use talk::{Answer, FromPeer, OpenLobby, Status, ToPeer, WebPort};
pub(crate) use term::{Epoch, Pledge, Roll, Seats, Series, Term, TermNumber};

/// What the sessions of a relay share for that.
#[derive(Debug, Default)]
pub(crate) struct Moves {
    /// The relay's own standby.
    pub(crate) standby: Watch,
    /// The relays whose standby it is.
    pub(crate) peers: Peers,
    pub(crate) memory: Memory,
}
