//! The client's end of the transfer lane: answers the relay's requests, and reports progress.

use std::time::Duration;

use lockstep_core::{Frame, Time};
use lockstep_link::Progress;
use lockstep_proto::Rules;
use lockstep_proto::history::History;
use lockstep_proto::wire::{Parcel, Rest, ToRelay, compress};

use super::Context;
use crate::{Error, Event};

/// Room for a parcel of history, beyond the largest snapshot.
const HISTORY_PARCEL_BYTES: usize = 64 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// The relay does not say when it has turned to another donor. It only stops answering.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub(super) struct Transfers {
    download: Option<Progress>,
    next_event: Time,
    upload: Option<(Progress, Time)>,
}

impl Transfers {
    /// The parcel that has just arrived.
    pub(super) fn poll(&mut self, cx: &mut Context) -> Result<Option<Vec<u8>>, Error> {
        let Some(link) = cx.uplink.link_mut() else { return Ok(None) };
        match (link.sending(), self.upload) {
            (Some(progress), Some((known, since))) if progress == known => {
                if cx.now >= since + UPLOAD_TIMEOUT {
                    link.cancel_transfer();
                }
            }
            (progress, _) => self.upload = progress.map(|progress| (progress, cx.now)),
        }

        let download = link.receiving();
        if download != self.download && cx.now >= self.next_event {
            (self.download, self.next_event) = (download, cx.now + PROGRESS_INTERVAL);
            if let Some(Progress { done_bytes, total_bytes, .. }) = download {
                cx.events.push(Event::TransferProgress { done_bytes, total_bytes });
            }
        }
        let parcel = link.take_transfer().transpose().map_err(Error::protocol)?;
        if let Some(total_bytes) = parcel.as_ref().map(Vec::len) {
            cx.events.push(Event::TransferProgress { done_bytes: total_bytes, total_bytes });
        }
        Ok(parcel)
    }

    pub(super) fn send_state(
        &mut self,
        cx: &mut Context,
        rules: &Rules,
        frame: Frame,
        state: Option<&[u8]>,
    ) {
        let state = state.filter(|state| state.len() <= rules.max_snapshot_bytes as usize);
        self.send(
            cx,
            rules,
            state.map(|state| Parcel::State { frame, state: Rest(&compress(state)) }.to_vec()),
        );
    }

    pub(super) fn send_history(
        &mut self,
        cx: &mut Context,
        rules: &Rules,
        history: &History,
        from: Frame,
        until: Frame,
    ) {
        let is_held = history.start() < until && until <= history.complete();
        self.send(
            cx,
            rules,
            is_held
                .then(|| Parcel::History { excerpt: Rest(&history.excerpt(from, until)) }.to_vec()),
        );
    }

    fn send(&mut self, cx: &mut Context, rules: &Rules, parcel: Option<Vec<u8>>) {
        self.upload = None;
        match (parcel, cx.uplink.link_mut()) {
            (Some(parcel), Some(link)) => {
                link.start_transfer(&parcel, rules.snapshot_chunk_bytes as usize)
            }
            _ => cx.uplink.tell(&ToRelay::Decline),
        }
    }
}

/// The size of the largest parcel that a relay with these rules may send.
pub(super) fn max_parcel_bytes(rules: &Rules) -> usize {
    (rules.max_snapshot_bytes as usize).saturating_add(HISTORY_PARCEL_BYTES)
}
