//! Gets a joiner, or any member who is behind, a state or the history that it lacks.
//!
//! It gets a snapshot if it has no state yet, if that saves it enough time, or if the history no
//! longer goes back far enough. Then it gets parcels of history for as long as they bring it closer,
//! and the last stretch on the live lane, where the stream carries on from it.
//!
//! A member asks again after each parcel, so nothing piles up for one that is slow. After a snapshot
//! it asks for inputs only, so it is never sent a second one.

use std::collections::BTreeMap;
use std::time::Duration;

use lockstep_core::Frame;
use lockstep_link::{ConnectionId, MAX_MESSAGE_BYTES};
use lockstep_proto::Refusal;
use lockstep_proto::wire::Need;

use super::order::Delivered;
use super::supply::{Snapshots, Supply};
use crate::member::Member;

/// A member that has a state of its own gets a snapshot only if that skips more than this.
const MIN_SNAPSHOT_GAIN: Duration = Duration::from_secs(5);
/// An excerpt of up to this many inputs over all slots, or of up to a second, needs no parcel first.
const MAX_LIVE_INPUTS: u32 = 1024;
/// A larger excerpt goes on the live lane only if a parcel would not leave a smaller one.
const SMALL_EXCERPT_BYTES: usize = 32 << 10;

/// What a member asks for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Request {
    /// The first frame to send.
    pub(crate) from: Frame,
    /// It holds the frames before this. That is `from`, unless it is sent some again after a restart,
    /// to compare with its own.
    pub(crate) holds_until: Frame,
    pub(crate) need: Need,
    /// It has followed the match on this connection, so if it starts over, its state has gone wrong.
    pub(crate) has_followed: bool,
}

/// What is to be done for a member.
#[derive(Debug)]
pub(super) enum Next {
    /// Order a snapshot. The member asks again once it has arrived.
    Snapshot {
        at_least: Frame,
    },
    /// Send it a parcel of the history from this frame on, after which it also asks again.
    History(Frame),
    /// Put it on the live stream, after this excerpt.
    Live(Vec<u8>),
    Refuse(Refusal),
}

#[derive(Debug, Clone, Copy)]
enum Stage {
    Asked {
        need: Need,
        has_followed: bool,
    },
    /// Only inputs will do: the member has had its snapshot, or there was none to be had.
    NeedsInputs,
    /// A snapshot has been ordered, or a parcel queued. The member speaks next.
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
    /// The parcel that its request follows. Only then is a long gap measured, since that takes as much
    /// work as a parcel.
    delivered: Option<Delivered>,
}

#[derive(Debug, Default)]
pub(super) struct CatchUp {
    followers: BTreeMap<ConnectionId, Follower>,
}

impl CatchUp {
    pub(super) fn is_empty(&self) -> bool {
        self.followers.is_empty()
    }

    pub(super) fn contains(&self, connection: ConnectionId) -> bool {
        self.followers.contains_key(&connection)
    }

    /// Whether the member has asked, and the relay has yet to decide what to send.
    pub(super) fn owes_answer(&self, connection: ConnectionId) -> bool {
        self.followers.get(&connection).is_some_and(|it| !matches!(it.stage, Stage::Served))
    }

    pub(super) fn oldest_wanted(&self) -> Option<Frame> {
        self.followers.values().map(|follower| follower.from).min()
    }

    pub(super) fn request(&mut self, member: Member, request: Request) {
        let Request { from, holds_until, need, has_followed } = request;
        match self.followers.get_mut(&member.connection) {
            Some(follower) if need == Need::Inputs => {
                (follower.from, follower.stage) = (from, Stage::NeedsInputs);
            }
            earlier => {
                let stage = Stage::Asked { need, has_followed: has_followed || earlier.is_some() };
                let follower = Follower { member, from, holds_until, stage, delivered: None };
                self.followers.insert(member.connection, follower);
            }
        }
    }

    pub(super) fn rewind(&mut self, earlier: impl Fn(Member, Frame) -> Frame) {
        for follower in self.followers.values_mut() {
            follower.from = earlier(follower.member, follower.from);
        }
    }

    /// What was to be sent to `member` cannot be had, so it gets the inputs that there are, or a refusal.
    pub(super) fn fall_back(&mut self, member: Member) {
        if let Some(follower) = self.followers.get_mut(&member.connection) {
            follower.stage = Stage::NeedsInputs;
        }
    }

    pub(super) fn note_delivered(&mut self, member: Member, parcel: Delivered) {
        if let Some(follower) = self.followers.get_mut(&member.connection) {
            follower.delivered = Some(parcel);
        }
    }

    pub(super) fn forget(&mut self, member: Member) {
        self.followers.remove(&member.connection);
    }

    /// Returns what is to be done for each member, unless it `must_wait`.
    pub(super) fn poll(
        &mut self,
        supply: &Supply<'_>,
        must_wait: impl Fn(Member) -> bool,
    ) -> Vec<(Member, Next)> {
        let mut steps = Vec::new();
        self.followers.retain(|_, follower| {
            if matches!(follower.stage, Stage::Served) || must_wait(follower.member) {
                return true;
            }
            let Some(next) = follower.serve(supply) else { return true };
            follower.stage = Stage::Served;
            let is_done = matches!(next, Next::Live(_) | Next::Refuse(_));
            steps.push((follower.member, next));
            !is_done
        });
        steps
    }
}

impl Follower {
    fn serve(&mut self, supply: &Supply<'_>) -> Option<Next> {
        let Stage::Asked { need, has_followed } = self.stage else {
            return self.send_inputs(supply);
        };
        let own = self.holds_until;
        let is_coming = supply.snapshots == Snapshots::Soon && supply.history.complete() > own;
        if need == Need::Quickest && own == supply.first_frame && is_coming {
            return None;
        }
        if let Some(newest) = self.snapshot_to_send(supply, need) {
            // It must be newer than what the member has, and the history must have the frame before it.
            let usable = own.max(supply.history.start()) + 1;
            // From a state before the difference, it would only run into that difference again.
            let seen = newest.min(supply.limit_for(self.member));
            return Some(Next::Snapshot {
                at_least: if has_followed { usable.max(seen) } else { usable },
            });
        }
        if own < supply.window_start() && !self.is_at_the_frontier(supply) {
            return supply.check(own).err().map(Next::Refuse);
        }
        self.stage = Stage::NeedsInputs;
        self.send_inputs(supply)
    }

    /// The newest snapshot's frame, if one is either the only way or, if the member allows, quicker.
    fn snapshot_to_send(&self, supply: &Supply<'_>, need: Need) -> Option<Frame> {
        let own = self.holds_until;
        let (frame, is_doubtful) = supply.snapshot_after(own)?;
        let gain = frame.min(supply.limit_for(self.member)).since(own);
        let gains_enough = gain > supply.rules.sim_rate_hz.frames_in(MIN_SNAPSHOT_GAIN);
        let is_quicker = own == supply.first_frame || (gains_enough && !is_doubtful);
        let is_only_way = own < supply.window_start() && !self.is_at_the_frontier(supply);
        (is_only_way || (need == Need::Quickest && is_quicker)).then_some(frame)
    }

    /// Whether this is a spectator who has all that the broadcast delay has released.
    fn is_at_the_frontier(&self, supply: &Supply<'_>) -> bool {
        self.holds_until >= supply.limit_for(self.member).max(supply.history.start() + 1)
    }

    fn send_inputs(&mut self, supply: &Supply<'_>) -> Option<Next> {
        let (history, until) = (supply.history, supply.limit_for(self.member));
        if self.from < history.start() && self.holds_until > history.start() {
            // Only frames that it would have compared with its own are gone.
            self.from = history.start() + 1;
        }
        if self.from < history.start() {
            let inputs_alone = Supply { snapshots: Snapshots::None, ..*supply };
            return inputs_alone.check(self.from).err().map(Next::Refuse);
        }
        // A spectator's stream starts at the frontier. So it waits until that has passed the frames
        // which it holds already, and the first of those which the relay holds.
        let is_before_history = until <= history.start() && history.start() > supply.first_frame;
        if until < self.holds_until.min(history.complete()) || is_before_history {
            return None;
        }
        let from = self.from.min(supply.end_for(self.member));
        Some(self.last_stretch(supply, from).map_or(Next::History(from), Next::Live))
    }

    /// The excerpt that takes the member from `from` to the live stream, if it is time for that.
    fn last_stretch(&mut self, supply: &Supply<'_>, from: Frame) -> Option<Vec<u8>> {
        let (history, rules, delivered) = (supply.history, supply.rules, self.delivered.take());
        // A batch says what changed, so the member must have the frame before the first.
        let (from, until) = (from - 1, supply.limit_for(self.member));
        let frames = supply.end_for(self.member).since(from);
        let is_recent = frames <= rules.sim_rate_hz.hz();
        let is_short = is_recent || frames <= MAX_LIVE_INPUTS / rules.players() as u32;
        let is_one_excerpt = history.end().min(until).since(from) <= history.max_excerpt_frames();
        if !is_one_excerpt || (!is_short && delivered.is_none()) {
            return None;
        }
        let excerpt = history.excerpt(from, until);
        let last_parcel = match delivered {
            Some(Delivered::History { bytes }) => Some(bytes),
            _ => None,
        };
        let has_stopped_gaining = last_parcel.is_some_and(|bytes| excerpt.len() > bytes / 2);
        // The stream queues behind the excerpt, and needs room in the backlog too. The excerpt may take more
        // on a link that has kept up, since under loss the wait for a parcel's last pieces never lets the gap close.
        let has_kept_up = last_parcel.is_some_and(|bytes| excerpt.len() <= bytes);
        let room = supply.max_backlog_bytes.min(MAX_MESSAGE_BYTES);
        let fits = excerpt.len() <= if has_kept_up { room / 4 * 3 } else { room / 2 };
        let is_time = is_recent || has_stopped_gaining || excerpt.len() <= SMALL_EXCERPT_BYTES;
        (is_time && fits).then_some(excerpt)
    }
}
