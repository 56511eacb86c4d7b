//! All that travels in parcels: states, and long stretches of history.
//!
//! A snapshot passes three stages. `catch_up` orders one for a member who needs it, `state_fetch`
//! gets it from a donor and checks it, and `queue` delivers it. [`Transfers::poll`] runs them in that
//! order, and hands each one's results to the next.

mod catch_up;
mod lane;
mod order;
mod queue;
mod state_fetch;

use catch_up::{CatchUp, Next};
pub(super) use catch_up::{Snapshots, Supply};
pub(super) use lane::{Upload, UploadLimits};
use lockstep_core::{Frame, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::wire::{Need, ToClient};
use lockstep_proto::{MatchInfo, Refusal};
use order::{Order, Purpose};
use queue::Queue;
use state_fetch::{Fetched, StateFetch};

use super::checksums::{Side, Vote};
use super::seats::Roster;
use crate::config::SessionConfig;
use crate::member::Member;
use crate::outbox::TransferLanes;
use crate::report::Events;

/// How a member's catching up has ended.
#[derive(Debug)]
pub(super) enum Ending {
    /// It can join the live stream, after this excerpt.
    Ready(Member, Vec<u8>),
    Refused(ConnectionId, Refusal),
}

/// What the stages read of the rest of the match.
pub(super) struct Sources<'a> {
    /// It is needed only while [`Transfers::is_anyone_behind`].
    pub(super) supply: Option<Supply<'a>>,
    pub(super) roster: &'a Roster,
    pub(super) vote: &'a Vote,
    pub(super) spectator_frontier: Frame,
}

#[derive(Debug)]
pub(super) struct Transfers {
    catch_up: CatchUp,
    fetch: StateFetch,
    queue: Queue,
}

impl Transfers {
    pub(super) fn new(config: &SessionConfig, info: &MatchInfo) -> Self {
        Self {
            catch_up: CatchUp::default(),
            fetch: StateFetch::new(config, info),
            queue: Queue::new(&info.rules),
        }
    }

    /// A member is to be sent the frames from `from` on, and no longer any snapshot that it was
    /// waiting for. See [`CatchUp::request`].
    pub(super) fn follow(&mut self, member: Member, from: Frame, holds_until: Frame, need: Need) {
        self.fetch.cancel(|order| order.member == member && order.purpose == Purpose::CatchUp);
        self.queue.cancel(member, Purpose::CatchUp);
        self.catch_up.request(member, from, holds_until, need);
    }

    /// Moves each waiting member's first frame back to what `earlier` makes of it.
    pub(super) fn rewind(&mut self, earlier: impl Fn(Member, Frame) -> Frame) {
        self.catch_up.rewind(earlier);
    }

    /// Orders an agreed state from `at_least` on, for a player whose own has diverged.
    pub(super) fn heal(&mut self, member: Member, at_least: Frame) {
        self.fetch.order(Order { member, purpose: Purpose::Heal, at_least });
    }

    /// Orders each side's state at a desync, for the other side.
    pub(super) fn exchange(&mut self, sides: [Side; 2]) {
        self.fetch.exchange(sides);
    }

    pub(super) fn hear_referee(&mut self, frame: Frame, state: Option<&[u8]>) {
        self.fetch.hear_referee(frame, state);
    }

    /// Drops all that was meant for a member who has gone.
    pub(super) fn forget(&mut self, member: Member) {
        self.catch_up.forget(member);
        self.fetch.cancel(|order| order.member == member);
        self.queue.forget(member);
    }

    pub(super) fn is_downloading(&self, connection: ConnectionId) -> bool {
        self.queue.is_downloading(connection)
    }

    /// The oldest frame that a member or a snapshot still needs.
    pub(super) fn oldest_wanted(&self) -> Option<Frame> {
        self.catch_up.oldest_wanted().into_iter().chain(self.fetch.snapshot_frame()).min()
    }

    pub(super) fn is_anyone_behind(&self) -> bool {
        !self.catch_up.is_empty()
    }

    /// Runs the three stages. Returns the members whose catching up has ended, and how many snapshots
    /// have begun to be sent.
    pub(super) fn poll(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        events: &mut Events,
        sources: &Sources<'_>,
    ) -> (Vec<Ending>, u64) {
        let mut endings = Vec::new();
        let mut send =
            |to, parcel: &dyn Fn() -> Vec<u8>| self.queue.try_send(now, lanes, to, parcel);
        let steps = sources.supply.as_ref().map(|supply| self.catch_up.poll(supply, &mut send));
        for (member, next) in steps.unwrap_or_default() {
            match next {
                Next::Snapshot { at_least } => {
                    self.fetch.order(Order { member, purpose: Purpose::CatchUp, at_least });
                }
                Next::Live(excerpt) => endings.push(Ending::Ready(member, excerpt)),
                Next::Refuse(refusal) => endings.push(Ending::Refused(member.connection, refusal)),
            }
        }

        let fetched = self.fetch.poll(now, lanes, events, sources.roster, sources.vote);
        for Fetched { member, purpose, state } in fetched {
            match (state, purpose) {
                (Some(state), _) => self.queue.push(member, purpose, state),
                (None, Purpose::CatchUp) => self.catch_up.do_without_snapshot(member),
                (None, Purpose::Heal) => lanes.tell(member.connection, &ToClient::CannotHeal),
                (None, Purpose::DesyncReport) => {}
            }
        }

        for (connection, refusal) in self.queue.reap(now, lanes) {
            endings.push(Ending::Refused(connection, refusal));
        }
        (endings, self.queue.start_waiting(now, lanes, sources.spectator_frontier))
    }
}
