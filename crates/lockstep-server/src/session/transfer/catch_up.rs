//! Gets a joiner, or any member who is behind, a state or the history that it lacks.
//!
//! It gets a snapshot if it has no state yet, if that saves it enough time, or if the history no
//! longer goes back far enough. Then it gets parcels of history, and the last stretch on the live
//! lane, where the stream carries on from it.
//!
//! A member asks again after each parcel, so nothing piles up for one that is slow. After a snapshot
//! it asks for inputs only, so it is never sent a second one.

use std::time::Duration;

use lockstep_core::Frame;
use lockstep_link::ConnectionId;
use lockstep_proto::history::History;
use lockstep_proto::wire::{Need, Parcel, Rest};
use lockstep_proto::{Refusal, RefusalReason, Rules};

use crate::member::Member;

/// A member that has a state of its own gets a snapshot only if that skips more than this.
const MIN_SNAPSHOT_GAIN: Duration = Duration::from_secs(5);
/// An excerpt of up to this many inputs over all slots, or of up to a second, goes on the live lane.
const MAX_LIVE_INPUTS: u32 = 1024;
/// Large commands could make an excerpt of over a second overflow the member's backlog.
const MAX_LIVE_BYTES: usize = 32 << 10;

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
    pub(crate) snapshots: Snapshots,
    /// The first frame that spectators may not see yet.
    pub(crate) spectator_frontier: Frame,
    /// Older history is still on its way, after a restart.
    pub(crate) is_backfilling: bool,
    /// How far back a member may ask for inputs; 0 for no limit.
    pub(crate) history_limit_frames: u32,
}

impl Supply<'_> {
    /// Whether a member that lacks the frames from `from` on can be served, now or soon.
    pub(crate) fn check(&self, from: Frame) -> Result<(), Refusal> {
        let is_coming = self.is_backfilling || self.snapshots == Snapshots::Soon;
        let start = self.window_start();
        if from >= start || self.snapshot_after(from).is_some() || is_coming {
            return Ok(());
        }
        let detail = format_args!("frame {from} is needed, and the history starts at {start}");
        Err(Refusal::new(RefusalReason::HistoryUnavailable, detail))
    }

    fn window_start(&self) -> Frame {
        match self.history_limit_frames {
            0 => self.history.start(),
            limit => self.history.start().max(self.history.complete() - limit),
        }
    }

    /// The frame of a snapshot that is newer than `from`, and whether it is doubtful.
    fn snapshot_after(&self, from: Frame) -> Option<(Frame, bool)> {
        let Snapshots::At { frame, is_doubtful } = self.snapshots else { return None };
        (frame > from.max(self.history.start())).then_some((frame, is_doubtful))
    }

    /// The first frame that `member` may not see.
    fn limit_for(&self, member: Member) -> Frame {
        if member.seat.is_some() { Frame::MAX } else { self.spectator_frontier }
    }
}

/// What is to be done for a member.
#[derive(Debug)]
pub(super) enum Next {
    /// Order a snapshot. The member asks again once it has arrived.
    Snapshot {
        at_least: Frame,
    },
    /// Put it on the live stream, after this excerpt.
    Live(Vec<u8>),
    Refuse(Refusal),
}

/// Makes a parcel and sends it, if it can leave now. Returns whether it could.
pub(super) type TrySend<'a> = dyn FnMut(ConnectionId, &dyn Fn() -> Vec<u8>) -> bool + 'a;

#[derive(Debug, Clone, Copy)]
enum Stage {
    Asked(Need),
    /// Only inputs will do: the member has had its snapshot, or there was none to be had.
    NeedsInputs,
    /// A snapshot has been ordered, or a parcel has been sent. The member speaks next.
    Served,
}

/// A player or a spectator who is catching up.
#[derive(Debug)]
struct Follower {
    member: Member,
    from: Frame,
    /// A spectator has these frames already, so its stream must not begin before them.
    holds_until: Frame,
    stage: Stage,
}

#[derive(Debug, Default)]
pub(super) struct CatchUp {
    followers: Vec<Follower>,
}

impl CatchUp {
    pub(super) fn is_empty(&self) -> bool {
        self.followers.is_empty()
    }

    pub(super) fn oldest_wanted(&self) -> Option<Frame> {
        self.followers.iter().map(|follower| follower.from).min()
    }

    /// A member is to be sent the frames from `from` on. It holds those before `holds_until`, which is
    /// the same frame unless it is sent some again after a restart, to compare with its own.
    pub(super) fn request(&mut self, member: Member, from: Frame, holds_until: Frame, need: Need) {
        match self.follower_mut(member) {
            Some(follower) if need == Need::Inputs => {
                (follower.from, follower.stage) = (from, Stage::NeedsInputs);
            }
            _ => {
                self.forget(member);
                let stage = Stage::Asked(need);
                self.followers.push(Follower { member, from, holds_until, stage });
            }
        }
    }

    pub(super) fn rewind(&mut self, earlier: impl Fn(Member, Frame) -> Frame) {
        for follower in &mut self.followers {
            follower.from = earlier(follower.member, follower.from);
        }
    }

    /// The snapshot that was ordered for `member` cannot be had.
    pub(super) fn do_without_snapshot(&mut self, member: Member) {
        if let Some(follower) = self.follower_mut(member) {
            follower.stage = Stage::NeedsInputs;
        }
    }

    pub(super) fn forget(&mut self, member: Member) {
        self.followers.retain(|follower| follower.member != member);
    }

    /// Sends the parcels of history that are due, and returns what else is to be done.
    pub(super) fn poll(
        &mut self,
        supply: &Supply<'_>,
        send: &mut TrySend<'_>,
    ) -> Vec<(Member, Next)> {
        let mut steps = Vec::new();
        self.followers.retain_mut(|follower| {
            let next = follower.serve(supply, send);
            let is_done = matches!(next, Some(Next::Live(_) | Next::Refuse(_)));
            steps.extend(next.map(|next| (follower.member, next)));
            !is_done
        });
        steps
    }

    fn follower_mut(&mut self, member: Member) -> Option<&mut Follower> {
        self.followers.iter_mut().find(|follower| follower.member == member)
    }
}

impl Follower {
    fn serve(&mut self, supply: &Supply<'_>, send: &mut TrySend<'_>) -> Option<Next> {
        let need = match self.stage {
            Stage::Asked(need) => need,
            Stage::NeedsInputs => return self.send_inputs(supply, send),
            Stage::Served => return None,
        };
        if need == Need::Quickest && self.from == Frame::ZERO && supply.snapshots == Snapshots::Soon
        {
            return None;
        }
        if self.needs_snapshot(supply, need) {
            self.stage = Stage::Served;
            // It must be newer than what the member has, and the history must have the frame before it.
            let at_least = self.from.max(supply.history.start()) + 1;
            return Some(Next::Snapshot { at_least });
        }
        if self.from < supply.window_start() {
            return supply.check(self.from).err().map(Next::Refuse);
        }
        self.stage = Stage::NeedsInputs;
        self.send_inputs(supply, send)
    }

    /// Whether there is a snapshot, and it is either the only way or, if the member allows, quicker.
    fn needs_snapshot(&self, supply: &Supply<'_>, need: Need) -> bool {
        let Some((frame, is_doubtful)) = supply.snapshot_after(self.from) else { return false };
        let gain = frame.min(supply.limit_for(self.member)).since(self.from);
        let gains_enough = gain > supply.rules.sim_rate_hz.frames_in(MIN_SNAPSHOT_GAIN);
        let is_quicker = self.from == Frame::ZERO || (gains_enough && !is_doubtful);
        self.from < supply.window_start() || (need == Need::Quickest && is_quicker)
    }

    fn send_inputs(&mut self, supply: &Supply<'_>, send: &mut TrySend<'_>) -> Option<Next> {
        let (history, rules, until) = (supply.history, supply.rules, supply.limit_for(self.member));
        if self.from < history.start() {
            let inputs_alone = Supply { snapshots: Snapshots::None, ..*supply };
            return inputs_alone.check(self.from).err().map(Next::Refuse);
        }
        // A spectator's stream starts at the frontier. So it waits until that has passed the frames
        // which it holds already, and has reached those which the relay holds.
        let held_end = self.holds_until.min(history.complete());
        if until < held_end || until < history.start() {
            return None;
        }
        let complete = history.complete().min(until);
        // A batch says what changed, so the member must have the frame before the first.
        let from = self.from.min(complete) - 1;
        let is_recent = complete.since(from) <= rules.sim_rate_hz.hz();
        if is_recent || complete.since(from) <= MAX_LIVE_INPUTS / rules.players() as u32 {
            let excerpt = history.excerpt(from, until);
            if is_recent || excerpt.len() <= MAX_LIVE_BYTES {
                return Some(Next::Live(excerpt));
            }
        }
        let parcel =
            || Parcel::History { excerpt: Rest(&history.excerpt(from, complete)) }.to_vec();
        if send(self.member.connection, &parcel) {
            self.stage = Stage::Served;
        }
        None
    }
}
