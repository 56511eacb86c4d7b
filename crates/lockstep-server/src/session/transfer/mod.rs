//! All that travels in parcels: states, and long stretches of history.
//!
//! A snapshot passes three stages, in this order. `catch_up` orders one for a member who is far
//! behind, `state_fetch` gets it from a donor and checks it, and `queue` delivers it. This file
//! hands each stage's results to the next. `lane` moves the bytes for any of them.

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

    /// A member that holds the frames before `holds_until` asks for those from `from` on. That takes
    /// the place of any snapshot that it was waiting for.
    pub(super) fn follow(&mut self, member: Member, from: Frame, holds_until: Frame, need: Need) {
        self.fetch.cancel(|order| order.member == member && order.purpose == Purpose::CatchUp);
        self.queue.cancel(member, Purpose::CatchUp);
        self.catch_up.request(member, from, holds_until, need);
    }

    /// Has each member who is waiting start at the frame that `earlier` gives for its own first.
    pub(super) fn rewind(&mut self, earlier: impl Fn(Member, Frame) -> Frame) {
        self.catch_up.rewind(earlier);
    }

    /// Orders an agreed state from `at_least` on, for a player whose own has diverged.
    pub(super) fn heal(&mut self, member: Member, at_least: Frame) {
        self.fetch.order(Order { member, purpose: Purpose::Heal, at_least });
    }

    /// Has each side of a desync sent the other's state.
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

    /// Passes the states that have been fetched on to the queue.
    pub(super) fn fetch_states(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        host: &mut Events,
        roster: &Roster,
        vote: &Vote,
    ) {
        for Fetched { member, purpose, state } in self.fetch.poll(now, lanes, host, roster, vote) {
            match (state, purpose) {
                (Some(state), _) => self.queue.push(member, purpose, state),
                (None, Purpose::CatchUp) => self.catch_up.do_without_snapshot(member),
                (None, Purpose::Heal) => lanes.tell(member.connection, &ToClient::CannotHeal),
                (None, Purpose::DesyncReport) => {}
            }
        }
    }

    pub(super) fn is_anyone_behind(&self) -> bool {
        !self.catch_up.is_empty()
    }

    /// Takes the next step for each member who is behind.
    pub(super) fn catch_up(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        supply: &Supply<'_>,
    ) -> Vec<Ending> {
        let mut endings = Vec::new();
        let mut send =
            |to, parcel: &dyn Fn() -> Vec<u8>| self.queue.try_send(now, lanes, to, parcel);
        for (member, next) in self.catch_up.poll(supply, &mut send) {
            match next {
                Next::Snapshot { at_least } => {
                    self.fetch.order(Order { member, purpose: Purpose::CatchUp, at_least });
                }
                Next::Live(excerpt) => endings.push(Ending::Ready(member, excerpt)),
                Next::Refuse(refusal) => endings.push(Ending::Refused(member.connection, refusal)),
            }
        }
        endings
    }

    /// The members whose downloads have stopped, and have been given up.
    pub(super) fn stuck(&mut self, now: Time, lanes: &impl TransferLanes) -> Vec<Ending> {
        let stuck = self.queue.reap(now, lanes).into_iter();
        stuck.map(|(connection, refusal)| Ending::Refused(connection, refusal)).collect()
    }

    /// Starts the downloads that may start, and returns how many of them are snapshots.
    pub(super) fn deliver(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        spectator_frontier: Frame,
    ) -> u64 {
        self.queue.start_waiting(now, lanes, spectator_frontier)
    }
}
