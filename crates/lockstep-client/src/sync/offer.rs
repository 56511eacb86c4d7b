//! What a client tells a restarted relay, so that it can rebuild the match.

use lockstep_core::Frame;
use lockstep_proto::DirectiveLog;
use lockstep_proto::history::History;
use lockstep_proto::wire::{List, Rest, ToRelay};

use crate::connection::Uplink;

/// How much of the history's end is offered. If that is too large, the short tail is.
const TAIL_FRAMES: u32 = 256;
const SHORT_TAIL_FRAMES: u32 = 16;
const MAX_TAIL_BYTES: usize = 32 << 10;

/// Offers the end of the history, and says whether the client knows that the match has `started`.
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
