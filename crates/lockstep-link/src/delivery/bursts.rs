//! Finds the runs of lost datagrams. Loss that comes in runs varies more by chance than its share suggests.

use super::Sent;

/// Longer runs are outages or overflows.
pub(crate) const MAX_BURST_DATAGRAMS: usize = 6;

#[derive(Debug, Default)]
pub(crate) struct Bursts {
    /// The bytes that had been sent up to the latest lost datagram.
    lost_until: u64,
}

impl Bursts {
    /// Notes that `sent` was lost, and returns whether it starts a new run.
    pub(crate) fn note_lost(&mut self, sent: &Sent) -> bool {
        let follows = self.lost_until + sent.bytes as u64 == sent.total_bytes;
        self.lost_until = sent.total_bytes;
        !follows
    }
}
