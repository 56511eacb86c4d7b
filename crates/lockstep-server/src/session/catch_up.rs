//! Brings members up to date: with a snapshot if that is quicker, then with parcels of history, and
//! with the last stretch on the live lane, where the stream carries on from it.
//!
//! A member asks again after each parcel, so nothing piles up for one that is slow.

use std::time::Duration;

use lockstep_core::Frame;
use lockstep_proto::history::History;
use lockstep_proto::wire::{Need, Parcel, Rest};
use lockstep_proto::{Refusal, RefusalReason, Rules};

use super::broker::{Broker, Order, Snapshot};
use super::courier::Courier;
use crate::connections::Member;
use crate::context::Context;

/// A member that has a state gets a snapshot only if it is further behind than this.
const SNAPSHOT_SAVES: Duration = Duration::from_secs(5);
/// An excerpt of up to this many inputs over all slots, or of up to a second, goes on the live lane.
const MAX_LIVE_INPUTS: u32 = 1024;
/// Large commands could make an excerpt of over a second overflow the member's backlog.
const MAX_LIVE_BYTES: usize = 32 << 10;

/// What there is to serve a member from.
#[derive(Debug, Clone, Copy)]
pub(super) struct Supply<'a> {
    pub(super) history: &'a History,
    pub(super) rules: &'a Rules,
    /// The first frame that spectators may not see yet.
    pub(super) spectator_frontier: Frame,
    /// The frame of the newest state that could be fetched.
    pub(super) snapshot: Option<Frame>,
    /// That state has too few witnesses to replace a member's own, which may yet outvote it.
    pub(super) snapshot_is_doubtful: bool,
    /// The relay has just restarted, and the votes that make a snapshot possible are on their way.
    pub(super) expects_snapshot: bool,
    /// Older history is still on its way, after a restart.
    pub(super) is_backfilling: bool,
    pub(super) history_limit_frames: u32,
}

impl Supply<'_> {
    /// Whether a member that lacks the frames from `from` on can be served, now or soon.
    pub(super) fn check(&self, from: Frame) -> Result<(), Refusal> {
        let is_coming = self.is_backfilling || self.expects_snapshot;
        if self.has_inputs(from) || self.snapshot_after(from).is_some() || is_coming {
            return Ok(());
        }
        let detail = format_args!(
            "frame {from} is needed, and the history starts at {}",
            self.window_start()
        );
        Err(Refusal::new(RefusalReason::HistoryUnavailable, detail))
    }

    fn window_start(&self) -> Frame {
        match self.history_limit_frames {
            0 => self.history.start(),
            limit => self.history.start().max(self.history.complete() - limit),
        }
    }

    fn has_inputs(&self, from: Frame) -> bool {
        from >= self.window_start()
    }

    fn snapshot_after(&self, from: Frame) -> Option<Frame> {
        self.snapshot.filter(|&frame| frame > from.max(self.history.start()))
    }
}

#[derive(Debug)]
enum Stage {
    Asked(Need),
    AwaitingSnapshot,
    /// A spectator's snapshot waits here until the broadcast delay has reached it.
    HasSnapshot(Snapshot),
    /// Only inputs will do: the member has had its snapshot, or there was none to be had.
    NeedsInputs,
    ParcelSent,
}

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
    pub(super) fn is_idle(&self) -> bool {
        self.followers.is_empty()
    }

    /// The oldest frame that a member still needs.
    pub(super) fn pinned(&self) -> Option<Frame> {
        self.followers.iter().map(|follower| follower.from - 1).min()
    }

    /// A member that holds the frames before `holds_until` asks for those from `from` on.
    pub(super) fn request(&mut self, member: Member, from: Frame, holds_until: Frame, need: Need) {
        let under_way =
            self.followers.iter_mut().find(|it| it.member == member && need == Need::Inputs);
        match under_way {
            Some(follower) => (follower.from, follower.stage) = (from, Stage::NeedsInputs),
            None => {
                self.forget(member);
                self.followers.push(Follower {
                    member,
                    from,
                    holds_until,
                    stage: Stage::Asked(need),
                });
            }
        }
    }

    /// Sends members frames that they hold already, so that they notice if theirs differ.
    pub(super) fn rewind(&mut self, to: impl Fn(Member) -> Frame) {
        self.followers
            .iter_mut()
            .for_each(|follower| follower.from = follower.from.min(to(follower.member)));
    }

    pub(super) fn forget(&mut self, member: Member) {
        self.followers.retain(|follower| follower.member != member);
    }

    /// Takes the outcome of a member's order. Returns false if the member was not waiting for one.
    pub(super) fn settle(&mut self, member: Member, snapshot: Option<&Snapshot>) -> bool {
        let waiting = self
            .followers
            .iter_mut()
            .find(|it| it.member == member && matches!(it.stage, Stage::AwaitingSnapshot));
        waiting
            .map(|it| it.stage = snapshot.cloned().map_or(Stage::NeedsInputs, Stage::HasSnapshot))
            .is_some()
    }

    /// Serves every follower that can be, and returns those that are ready for the live stream, each
    /// with the excerpt that leads up to it.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context,
        supply: Supply<'_>,
        broker: &mut Broker,
        courier: &mut Courier,
    ) -> Vec<(Member, Vec<u8>)> {
        let mut ready = Vec::new();
        self.followers.retain_mut(|follower| match follower.serve(cx, supply, broker, courier) {
            Ok(None) => true,
            Ok(Some(excerpt)) => {
                ready.push((follower.member, excerpt));
                false
            }
            Err(refusal) => {
                cx.connections.refuse(cx.now, follower.member.connection, refusal);
                false
            }
        });
        ready
    }
}

impl Follower {
    fn serve(
        &mut self,
        cx: &mut Context,
        supply: Supply<'_>,
        broker: &mut Broker,
        courier: &mut Courier,
    ) -> Result<Option<Vec<u8>>, Refusal> {
        let Supply { history, rules, .. } = supply;
        let until = if self.member.seat.is_some() { Frame::MAX } else { supply.spectator_frontier };
        match &self.stage {
            Stage::Asked(Need::Quickest) if self.from == Frame::ZERO && supply.expects_snapshot => {
            }
            Stage::Asked(need) => {
                let is_far = |frame: Frame| {
                    self.from == Frame::ZERO
                        || (frame > self.from + rules.sim_rate_hz.frames_in(SNAPSHOT_SAVES)
                            && !supply.snapshot_is_doubtful)
                };
                let is_better = |&frame: &Frame| {
                    !supply.has_inputs(self.from)
                        || (*need == Need::Quickest && is_far(frame.min(until)))
                };
                if supply.snapshot_after(self.from).filter(is_better).is_some() {
                    broker.order(Order {
                        member: self.member,
                        at_least: self.from.max(history.start()) + 1,
                    });
                    self.stage = Stage::AwaitingSnapshot;
                } else if supply.has_inputs(self.from) {
                    self.stage = Stage::NeedsInputs;
                    return self.serve(cx, supply, broker, courier);
                } else {
                    supply.check(self.from)?;
                }
            }
            Stage::HasSnapshot(snapshot) if snapshot.frame <= until => {
                courier.send(self.member.connection, snapshot.parcel.clone());
                cx.stats.snapshots += 1;
                (self.from, self.stage) = (snapshot.frame, Stage::ParcelSent);
            }
            Stage::NeedsInputs if self.from < history.start() => {
                Supply { snapshot: None, expects_snapshot: false, ..supply }.check(self.from)?
            }
            Stage::NeedsInputs
                if until >= self.holds_until.min(history.complete()).max(history.start()) =>
            {
                return Ok(self.send_inputs(cx, supply, until, courier));
            }
            _ => {}
        }
        Ok(None)
    }

    fn send_inputs(
        &mut self,
        cx: &mut Context,
        supply: Supply<'_>,
        until: Frame,
        courier: &mut Courier,
    ) -> Option<Vec<u8>> {
        let Supply { history, rules, .. } = supply;
        let complete = history.complete().min(until);
        // A batch says what changed, so the member must have the frame before the first.
        let from = self.from.min(complete) - 1;
        let is_recent = complete.since(from) <= rules.sim_rate_hz.hz();
        if is_recent || complete.since(from) <= MAX_LIVE_INPUTS / rules.players() as u32 {
            let excerpt = history.excerpt(from, until);
            if is_recent || excerpt.len() <= MAX_LIVE_BYTES {
                return Some(excerpt);
            }
        }
        let parcel =
            || Parcel::History { excerpt: Rest(&history.excerpt(from, complete)) }.to_vec();
        if courier.try_send(cx, self.member.connection, rules, parcel) {
            self.stage = Stage::ParcelSent;
        }
        None
    }
}
