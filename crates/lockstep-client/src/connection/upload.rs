//! Sends the parcel that the relay has asked for: a state for another member, or after a restart a
//! part of the history.

use lockstep_core::{Frame, Time};
use lockstep_link::{Link, Progress};
use lockstep_proto::Rules;
use lockstep_proto::history::History;
use lockstep_proto::limits::TRANSFER_TIMEOUT;
use lockstep_proto::wire::{Parcel, Rest, ToRelay, compress};

use super::uplink::Uplink;

#[derive(Debug, Default)]
pub(crate) struct Upload {
    /// How far the running upload has got, and since when.
    progress: Option<(Progress, Time)>,
}

impl Upload {
    /// Uploads the state at `frame`, or declines if the client does not hold it.
    pub(crate) fn send_state(
        &mut self,
        uplink: &mut Uplink,
        rules: &Rules,
        frame: Frame,
        state: Option<&[u8]>,
    ) {
        let state = state.filter(|state| state.len() <= rules.max_snapshot_bytes as usize);
        let parcel = state.map(|it| Parcel::State { frame, state: Rest(&compress(it)) }.to_vec());
        self.send(uplink, rules, parcel);
    }

    /// Uploads the state of the save that the match starts from, or declines.
    pub(crate) fn send_origin(&mut self, uplink: &mut Uplink, rules: &Rules, state: Option<&[u8]>) {
        self.send(
            uplink,
            rules,
            state.map(|it| Parcel::Origin { state: Rest(&compress(it)) }.to_vec()),
        );
    }

    /// Uploads the frames from `from` up to `until`, or declines if the client holds none of them.
    pub(crate) fn send_history(
        &mut self,
        uplink: &mut Uplink,
        rules: &Rules,
        history: &History,
        from: Frame,
        until: Frame,
    ) {
        let is_held = history.start() < until && until <= history.complete();
        let parcel = || Parcel::History { excerpt: Rest(&history.excerpt(from, until)) }.to_vec();
        self.send(uplink, rules, is_held.then(parcel));
    }

    /// Gives a stuck upload up. The relay does not say when it has turned to another donor. It only
    /// stops acknowledging.
    pub(crate) fn watch(&mut self, now: Time, link: &mut Link) {
        match (link.sending(), self.progress) {
            (Some(progress), Some((known, since))) if progress == known => {
                if now >= since + TRANSFER_TIMEOUT {
                    link.cancel_transfer();
                }
            }
            (progress, _) => self.progress = progress.map(|progress| (progress, now)),
        }
    }

    fn send(&mut self, uplink: &mut Uplink, rules: &Rules, parcel: Option<Vec<u8>>) {
        self.progress = None;
        match (parcel, uplink.link_mut()) {
            (Some(parcel), Some(link)) => {
                link.start_transfer(&parcel, rules.snapshot_chunk_bytes as usize)
            }
            _ => uplink.tell(&ToRelay::Decline),
        }
    }
}
