//! One secure connection, as a state machine that never touches a socket.
//!
//! A [`Connector`] and a [`Listener`] shake hands, and each gets a [`Link`]. It carries small
//! ordered messages on its live lane, where every datagram repeats what is not yet acknowledged, and
//! large ones on its transfer lane. Every datagram is a laminar packet inside Noise encryption.

mod cipher;
mod framing;
mod handshake;
mod keys;
mod link;
mod live;
mod packet;
mod path;
mod probe;
mod transfer;

pub use handshake::{ConnectError, Connector, Listener};
pub use keys::{InvalidKey, PublicKey, ServerKey};
pub use link::{CloseReason, Link, LinkStats};
pub use live::{MAX_MESSAGE_BYTES, MessageTooLarge};
pub use packet::{ConnectionId, MAX_DATAGRAM_BYTES};
pub use probe::ClockSample;
pub use transfer::{MAX_CHUNK_BYTES, MIN_CHUNK_BYTES, Progress, TransferTooLarge};
