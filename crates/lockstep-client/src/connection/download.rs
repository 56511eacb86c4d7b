//! Takes the relay's parcels off the transfer lane, and tells the game how each is getting on.

use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{Link, Progress};
use lockstep_proto::Rules;
use lockstep_proto::wire::{Rest, decompress};

use crate::event::Events;
use crate::{Error, Event};

/// Room for a parcel of history, beyond the largest snapshot.
const HISTORY_PARCEL_BYTES: usize = 64 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(crate) struct Download {
    /// What the game was last told.
    progress: Option<Progress>,
    next_event: Time,
}

impl Download {
    /// Lets a relay with these rules send parcels on `link`.
    pub(crate) fn allow(link: &mut Link, rules: &Rules) {
        let max_bytes = (rules.max_snapshot_bytes as usize).saturating_add(HISTORY_PARCEL_BYTES);
        link.allow_transfers(Some(max_bytes));
    }

    /// The parcel that has just arrived.
    pub(crate) fn poll(
        &mut self,
        now: Time,
        link: &mut Link,
        events: &mut Events,
    ) -> Result<Option<Vec<u8>>, Error> {
        let progress = link.receiving();
        if progress != self.progress && now >= self.next_event {
            (self.progress, self.next_event) = (progress, now + PROGRESS_INTERVAL);
            if let Some(Progress { done_bytes, total_bytes, .. }) = progress {
                events.push(Event::TransferProgress { done_bytes, total_bytes });
            }
        }
        let parcel = link.take_transfer().transpose().map_err(Error::protocol)?;
        if let Some(total_bytes) = parcel.as_ref().map(Vec::len) {
            events.push(Event::TransferProgress { done_bytes: total_bytes, total_bytes });
        }
        Ok(parcel)
    }
}

/// The state in a parcel.
pub(crate) fn unpack_state(compressed: Rest<'_>, rules: &Rules) -> Result<Vec<u8>, Error> {
    decompress(compressed.0, rules.max_snapshot_bytes as usize).map_err(Error::protocol)
}
