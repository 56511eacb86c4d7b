//! Gives the relay what it asks for: a state for another member, and after a restart the history.

use lockstep_core::{Frame, Time};
use lockstep_link::{Link, Progress};
use lockstep_proto::history::History;
use lockstep_proto::limits::TRANSFER_TIMEOUT;
use lockstep_proto::wire::{List, Parcel, Rest, ToRelay, compress};
use lockstep_proto::{DirectiveLog, Rules};

use crate::connection::Uplink;

/// How much of the history's end is offered. If that is too large, the short tail is.
const TAIL_FRAMES: u32 = 256;
const SHORT_TAIL_FRAMES: u32 = 16;
const MAX_TAIL_BYTES: usize = 32 << 10;

#[derive(Debug)]
pub(crate) struct Upload {
    chunk_bytes: usize,
    max_state_bytes: usize,
    /// How far the running upload has got, and since when.
    progress: Option<(Progress, Time)>,
}

impl Upload {
    pub(crate) fn new(rules: &Rules) -> Self {
        Self {
            chunk_bytes: rules.snapshot_chunk_bytes as usize,
            max_state_bytes: rules.max_snapshot_bytes as usize,
            progress: None,
        }
    }

    /// Uploads the state at `frame`, or declines if the client does not hold it.
    pub(crate) fn send_state(&mut self, uplink: &mut Uplink, frame: Frame, state: Option<&[u8]>) {
        let state = state.filter(|state| state.len() <= self.max_state_bytes);
        let parcel = state.map(|it| Parcel::State { frame, state: Rest(&compress(it)) }.to_vec());
        self.send(uplink, parcel);
    }

    /// Uploads the frames from `from` up to `until`, or declines if the client holds none of them.
    pub(crate) fn send_history(
        &mut self,
        uplink: &mut Uplink,
        history: &History,
        from: Frame,
        until: Frame,
    ) {
        let is_held = history.start() < until && until <= history.complete();
        let parcel = || Parcel::History { excerpt: Rest(&history.excerpt(from, until)) }.to_vec();
        self.send(uplink, is_held.then(parcel));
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

    fn send(&mut self, uplink: &mut Uplink, parcel: Option<Vec<u8>>) {
        self.progress = None;
        match (parcel, uplink.link_mut()) {
            (Some(parcel), Some(link)) => link.start_transfer(&parcel, self.chunk_bytes),
            _ => uplink.tell(&ToRelay::Decline),
        }
    }
}

/// Tells a restarted relay what this client holds of a match, and whether that has `started`.
pub(crate) fn send_offer(
    uplink: &mut Uplink,
    started: bool,
    history: &History,
    directives: &DirectiveLog,
) {
    let last = |frames| history.excerpt(history.complete() - frames, Frame::MAX);
    let mut tail = last(TAIL_FRAMES);
    if tail.len() > MAX_TAIL_BYTES {
        tail = last(SHORT_TAIL_FRAMES);
    }
    let mut buffer = Vec::new();
    let run_ahead = List::new(directives.run_ahead_commands(), &mut buffer);
    uplink.tell(&ToRelay::Offer { started, oldest: history.start(), run_ahead, tail: Rest(&tail) });
}
