//! What a match has to bring a member up to date with: its history, and perhaps a snapshot.

use std::sync::Arc;

use lockstep_core::Frame;
use lockstep_proto::history::History;
use lockstep_proto::wire::{Parcel, Rest};
use lockstep_proto::{Refusal, RefusalReason, Rules};

use crate::member::Member;

/// Whether a snapshot could be had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Snapshots {
    None,
    /// The relay has just restarted, and the votes that make one possible are on their way.
    Soon,
    /// The newest agreed state is at `frame`. It is doubtful if fewer than half of the seats have
    /// vouched for it, and then must not replace a member's own state, which may yet outvote it.
    At {
        frame: Frame,
        is_doubtful: bool,
    },
}

/// What there is to serve a member from.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Supply<'a> {
    pub(crate) history: &'a History,
    pub(crate) rules: &'a Rules,
    /// A member that lacks the frames from here on has no state of its own.
    pub(crate) first_frame: Frame,
    pub(crate) snapshots: Snapshots,
    /// The first frame that spectators may not see yet.
    pub(crate) spectator_frontier: Frame,
    /// Older history is still on its way, after a restart.
    pub(crate) is_backfilling: bool,
    /// How far back a member may ask for inputs; 0 for no limit.
    pub(crate) history_limit_frames: u32,
    /// The most that may wait on a member's live lane.
    pub(crate) max_backlog_bytes: usize,
}

impl Supply<'_> {
    /// Whether a member that lacks the frames from `from` on can be served, now or soon.
    pub(crate) fn check(&self, from: Frame) -> Result<(), Refusal> {
        let is_coming = self.is_backfilling || self.snapshots == Snapshots::Soon;
        let (from, start) = (from.max(self.first_frame), self.window_start());
        if from >= start || self.snapshot_after(from).is_some() || is_coming {
            return Ok(());
        }
        let detail = format_args!("frame {from} is needed, and the history starts at {start}");
        Err(Refusal::new(RefusalReason::HistoryUnavailable, detail))
    }

    /// The oldest frame that a member may ask for.
    pub(super) fn window_start(&self) -> Frame {
        match self.history_limit_frames {
            0 => self.history.start(),
            limit => self.history.start().max(self.history.complete() - limit),
        }
    }

    /// The frame of a snapshot that is newer than `from`, and whether it is doubtful.
    pub(super) fn snapshot_after(&self, from: Frame) -> Option<(Frame, bool)> {
        let Snapshots::At { frame, is_doubtful } = self.snapshots else { return None };
        (frame > from.max(self.history.start())).then_some((frame, is_doubtful))
    }

    /// The first frame that `member` may not see.
    pub(super) fn limit_for(&self, member: Member) -> Frame {
        if member.seat.is_some() { Frame::MAX } else { self.spectator_frontier }
    }

    /// The end of the complete frames that `member` may see.
    pub(super) fn end_for(&self, member: Member) -> Frame {
        self.history.complete().min(self.limit_for(member))
    }

    /// A parcel of history for a member who lacks the frames from `from` on. None if those are gone.
    pub(super) fn parcel(&self, member: Member, from: Frame) -> Option<Arc<[u8]>> {
        (from >= self.history.start()).then(|| {
            // A batch says what changed, so the member must have the frame before the first.
            let excerpt = self.history.excerpt(from - 1, self.end_for(member));
            Parcel::History { excerpt: Rest(&excerpt) }.to_vec().into()
        })
    }
}
