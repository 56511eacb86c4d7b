//! What both lanes need to move many datagrams: the sender's record of what is on its way, the
//! receiver's receipts and reassembly, a gauge of the path's queue, and a pacer.

mod bursts;
mod flight;
mod gauge;
mod pacer;
mod reassembly;
mod receipt;

use std::time::Duration;

pub(crate) use bursts::{Bursts, MAX_BURST_DATAGRAMS};
pub(crate) use flight::{Fate, Flight, Sample, Sent};
pub(crate) use gauge::Gauge;
pub(crate) use pacer::Pacer;
pub(crate) use reassembly::Reassembly;
pub(crate) use receipt::{Arrivals, Receipt};

/// What a lane is told when it may send a datagram.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Turn {
    pub(crate) now: lockstep_core::Time,
    /// The packet number that the datagram will have.
    pub(crate) number: u64,
    pub(crate) max_datagram_bytes: usize,
    /// A round trip that ordinary jitter seldom exceeds.
    pub(crate) round_trip: Duration,
}

/// Recovers an offset of which only the low 32 bits were sent: the nearest one to `near`.
pub(crate) fn nearest(truncated: u32, near: u64) -> u64 {
    near.saturating_add_signed(truncated.wrapping_sub(near as u32).cast_signed().into())
}
