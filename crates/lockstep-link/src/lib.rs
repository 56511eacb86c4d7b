#![doc = include_str!("../README.md")]

mod carrier;
mod cipher;
mod datagram_size;
mod delivery;
mod direct;
mod extension;
mod framing;
mod handshake;
mod keys;
mod lifetime;
mod link;
mod live;
mod packet;
mod path;
mod probe;
mod transfer;

pub use carrier::Carrier;
pub use datagram_size::MIN_DATAGRAM_BYTES;
#[doc(hidden)]
pub use direct::DirectLink;
#[doc(hidden)]
pub use framing::NO_ADDRESS;
#[doc(hidden)]
pub use handshake::HandshakeId;
pub use handshake::{ConnectError, Connector, Listener};
pub use keys::{InvalidKey, PublicKey, SecretKey};
pub use lifetime::CloseReason;
#[doc(hidden)]
pub use link::KEEP_ALIVE;
pub use link::{Link, LinkStats};
pub use live::{MAX_MESSAGE_BYTES, MessageTooLarge};
pub use packet::{ConnectionId, MAX_DATAGRAM_BYTES};
pub use probe::ClockSample;
#[doc(hidden)]
pub use probe::PROBE_INTERVAL;
pub use transfer::{MAX_CHUNK_BYTES, MIN_CHUNK_BYTES, Progress, TransferTooLarge};
