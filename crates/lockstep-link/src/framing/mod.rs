//! Frames packets as laminar does. Callers check a packet's type first, so that a framer gets only
//! the kinds of packet that a lane expects.

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
mod with_laminar;
#[cfg(any(test, all(target_family = "wasm", target_os = "unknown")))]
mod without_laminar;

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
pub(crate) use with_laminar::Framer;
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
pub(crate) use without_laminar::Framer;

pub(crate) const UNRELIABLE_HEADER_BYTES: usize = 5;
pub(crate) const CHUNK_HEADER_BYTES: usize = 16;
/// Stands in where an address must be given, but nothing is sent to it: for laminar, and for a link
/// whose transport knows the way.
pub const NO_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0));

/// Bytes 2 to 4 of a laminar header: the packet type, which is never a fragment here, then the
/// delivery and ordering guarantees.
pub(crate) const UNRELIABLE: [u8; 3] = [0, 0, 0];
pub(crate) const RELIABLE_UNORDERED: [u8; 3] = [0, 1, 0];
pub(crate) const RELIABLE_ORDERED: [u8; 3] = [0, 1, 2];

/// The kinds of packet that a link sends.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Shape {
    Unreliable,
    /// Reliable and unordered. It is sent for its header, which acknowledges chunks.
    Acknowledgement,
    /// Reliable, and ordered within its stream.
    Chunk {
        stream: u8,
    },
}

pub(crate) fn has_type(bytes: &[u8], expected: [u8; 3]) -> bool {
    bytes.get(2..5) == Some(&expected)
}

/// The `N` bytes at `offset` of a laminar header, whose numbers are big-endian.
pub(crate) fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

thread_local! {
    /// Unreliable packets keep no state per peer, so one framer serves a thread's links.
    static SHARED: RefCell<Framer> = RefCell::new(Framer::new());
}

/// Calls `output` with `payload` as an unreliable packet.
pub(crate) fn frame(payload: Vec<u8>, output: impl FnMut(&[u8])) {
    SHARED.with_borrow_mut(|framer| framer.send(Shape::Unreliable, payload, output));
}

/// Calls `output` with the payload of `bytes`, if they are an unreliable packet.
pub(crate) fn unframe(bytes: &[u8], output: impl FnMut(&[u8])) {
    if has_type(bytes, UNRELIABLE) {
        SHARED.with_borrow_mut(|framer| framer.receive(bytes, output));
    }
}
