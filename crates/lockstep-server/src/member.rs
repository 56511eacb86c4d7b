//! How the relay names a session, and a connection's place in one.

use lockstep_core::Slot;
use lockstep_link::ConnectionId;

/// A session's place in the relay's table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct SessionId(pub(crate) usize);

/// A player or a spectator, for as long as one connection lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Member {
    pub(crate) connection: ConnectionId,
    /// The lowest slot of a player's seat; none for a spectator.
    pub(crate) seat: Option<Slot>,
}
