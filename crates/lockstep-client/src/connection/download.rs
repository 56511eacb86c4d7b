//! Takes the relay's parcels off the transfer lane and unpacks them. It tells the game how each is
//! getting on.

use std::time::Duration;

use lockstep_core::{Checkpoint, Time};
use lockstep_link::{Link, Progress};
use lockstep_proto::history::History;
use lockstep_proto::wire::{Parcel, Rest, decompress};
use lockstep_proto::{DecodeError, Rules};

use crate::event::Events;
use crate::sync::Evidence;
use crate::{DesyncFinding, Error, Event};

/// Room for a parcel of history, beyond the largest snapshot.
const HISTORY_PARCEL_BYTES: usize = 64 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// What a parcel held.
#[derive(Debug)]
pub(crate) enum Arrival {
    /// An agreed state, which goes to `sync/resync.rs`.
    Snapshot(Checkpoint, Vec<u8>),
    /// The next stretch of the history, for a client that is catching up.
    History(History),
    /// The state of the save that the match starts from.
    Origin(Vec<u8>),
    /// The other side's state at a desync.
    TheirState(Evidence),
}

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

    /// What has just arrived.
    pub(crate) fn poll(
        &mut self,
        now: Time,
        link: &mut Link,
        events: &mut Events,
        rules: &Rules,
    ) -> Result<Option<Arrival>, Error> {
        let progress = link.receiving();
        if progress != self.progress && now >= self.next_event {
            (self.progress, self.next_event) = (progress, now + PROGRESS_INTERVAL);
            if let Some(Progress { done_bytes, total_bytes, .. }) = progress {
                events.push(Event::TransferProgress { done_bytes, total_bytes });
            }
        }
        let Some(parcel) = link.take_transfer().transpose().map_err(Error::protocol)? else {
            return Ok(None);
        };
        let total_bytes = parcel.len();
        events.push(Event::TransferProgress { done_bytes: total_bytes, total_bytes });
        unpack(&parcel, rules).map_err(Error::protocol)
    }
}

/// None for a parcel that this release has no use for.
fn unpack(parcel: &[u8], rules: &Rules) -> Result<Option<Arrival>, DecodeError> {
    let inflate = |state: Rest<'_>| decompress(state.0, rules.max_snapshot_bytes as usize);
    Ok(Some(match Parcel::decode(parcel)? {
        Some(Parcel::Snapshot { checkpoint, state }) => {
            Arrival::Snapshot(checkpoint, inflate(state)?)
        }
        Some(Parcel::History { excerpt }) => {
            Arrival::History(History::from_excerpt(rules.players(), excerpt.0)?)
        }
        Some(Parcel::Evidence { frame, slot, state }) => {
            let (finding, state) = (DesyncFinding::Untraced, inflate(state)?);
            Arrival::TheirState(Evidence { checksum_frame: frame, frame, finding, slot, state })
        }
        Some(Parcel::Traced { frame, first, unrepeated: slots, slot, state }) => {
            Arrival::TheirState(Evidence {
                checksum_frame: frame,
                frame: first.unwrap_or(frame),
                finding: first.map_or(DesyncFinding::Unrepeated { slots }, |_| {
                    DesyncFinding::FirstDifference
                }),
                slot,
                state: inflate(state)?,
            })
        }
        Some(Parcel::Origin { state }) => Arrival::Origin(inflate(state)?),
        _ => return Ok(None),
    }))
}
