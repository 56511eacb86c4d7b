//! All that travels in parcels: states, and long stretches of history.
//!
//! A snapshot passes three stages. `catch_up` orders one for a member who needs it, `state_fetch`
//! gets it from a donor and checks it, and `queue` delivers it. [`Transfers::poll`] runs them in that
//! order, and hands each one's results to the next. After a desync, `reports` gets each side's state for
//! the same queue.

mod cache;
mod catch_up;
mod headway;
mod lane;
mod order;
mod queue;
mod reports;
mod search;
mod state_fetch;
mod supply;
mod trace;

pub(super) use catch_up::Request;
use catch_up::{CatchUp, Next};
pub(super) use lane::{Download, End, Upload, UploadLimits, Wait};
use lockstep_core::{Checksum, Frame, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::wire::{List, ToClient};
use lockstep_proto::{MatchInfo, Refusal};
use order::{Order, Purpose};
use queue::{Content, News, Queue};
use reports::Reports;
use state_fetch::{Fetched, StateFetch};
pub(super) use supply::{Snapshots, Supply};

use super::checksums::{Side, Vote};
use super::seats::Roster;
use crate::config::SessionConfig;
use crate::member::Member;
use crate::outbox::{Outbox, TransferLanes};
use crate::report::Events;

/// How a member's catching up has ended.
#[derive(Debug)]
pub(super) enum CatchUpEnd {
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
    /// Whether a member may be brought up to date now.
    pub(super) may_serve: &'a dyn Fn(Member) -> bool,
}

#[derive(Debug)]
pub(super) struct Transfers {
    catch_up: CatchUp,
    fetch: StateFetch,
    reports: Reports,
    queue: Queue,
}

impl Transfers {
    pub(super) fn new(config: &SessionConfig, info: &MatchInfo) -> Self {
        Self {
            catch_up: CatchUp::default(),
            fetch: StateFetch::new(config, info),
            reports: Reports::new(config, info),
            queue: Queue::new(&info.rules),
        }
    }

    /// A member is to be brought up to date, and no longer sent what it was waiting for.
    pub(super) fn follow(&mut self, member: Member, request: Request) {
        self.fetch.cancel(|order| order.member == member && order.purpose == Purpose::CatchUp);
        self.queue.cancel(member, Purpose::CatchUp);
        self.catch_up.request(member, request);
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
    pub(super) fn exchange(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        sides: [Side; 2],
    ) {
        self.fetch.distrust(sides[0].checkpoint.frame);
        self.reports.open(now, out, roster, sides);
    }

    pub(super) fn hear_trace(
        &mut self,
        member: Member,
        frame: Frame,
        checksums: List<'_, Checksum>,
    ) {
        self.reports.hear_trace(member, frame, checksums);
    }

    pub(super) fn hear_referee(&mut self, frame: Frame, state: Option<&[u8]>) {
        self.fetch.hear_referee(frame, state);
        self.reports.hear_referee(frame, state);
    }

    /// Drops all that was meant for a member who has gone.
    pub(super) fn forget(&mut self, member: Member) {
        self.catch_up.forget(member);
        self.fetch.cancel(|order| order.member == member);
        self.queue.forget(member);
    }

    /// Whether the relay is getting a member up to date or healed, so that any wait is not the member's
    /// doing: it waits for a donor or a turn, or its parcel moves or has only just arrived.
    pub(super) fn is_making_progress(&self, connection: ConnectionId) -> bool {
        self.catch_up.owes_answer(connection)
            || self.fetch.has_order(connection)
            || self.queue.is_serving(connection)
    }

    /// Whether the member has yet to reach the live stream.
    pub(super) fn is_behind(&self, connection: ConnectionId) -> bool {
        self.catch_up.contains(connection)
    }

    /// The oldest frame that a member or a snapshot still needs.
    pub(super) fn oldest_wanted(&self) -> Option<Frame> {
        self.catch_up.oldest_wanted().into_iter().chain(self.fetch.snapshot_frame()).min()
    }

    pub(super) fn is_anyone_behind(&self) -> bool {
        !self.catch_up.is_empty()
    }

    /// Whether [`Transfers::poll`] has nothing to do, as for nearly all of a match.
    pub(super) fn is_idle(&self) -> bool {
        self.catch_up.is_empty()
            && self.fetch.is_idle()
            && self.reports.is_idle()
            && self.queue.is_empty()
    }

    /// Runs the three stages. Returns the members whose catching up has ended, and how many snapshots
    /// have begun to be sent.
    pub(super) fn poll(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        events: &mut Events,
        sources: &Sources<'_>,
    ) -> (Vec<CatchUpEnd>, u64) {
        let (mut ends, mut snapshots) = (Vec::new(), 0);
        let supply = sources.supply.as_ref();
        let must_wait = |member: Member| {
            self.queue.is_sending_catch_up(member.connection) || !(sources.may_serve)(member)
        };
        let steps = supply.map(|supply| self.catch_up.poll(supply, must_wait));
        for (member, next) in steps.unwrap_or_default() {
            match next {
                Next::Snapshot { at_least } => {
                    self.queue.expect(now, member);
                    self.fetch.order(Order { member, purpose: Purpose::CatchUp, at_least });
                }
                Next::History(from) => self.queue.push(now, member, Content::History(from)),
                Next::Live(excerpt) => ends.push(CatchUpEnd::Ready(member, excerpt)),
                Next::Refuse(refusal) => ends.push(CatchUpEnd::Refused(member.connection, refusal)),
            }
        }

        let mut fetched = self.reports.poll(now, lanes, events, sources.roster);
        fetched.extend(self.fetch.poll(now, lanes, events, sources));
        for Fetched { member, purpose, state } in fetched {
            match (state, purpose) {
                (Some(state), _) => self.queue.push(now, member, Content::State(purpose, state)),
                (None, Purpose::CatchUp) => self.catch_up.fall_back(member),
                (None, Purpose::Heal) => lanes.tell(member.connection, &ToClient::CannotHeal),
                (None, Purpose::DesyncReport) => {}
            }
        }

        for (member, news) in self.queue.poll(now, lanes, supply, sources.spectator_frontier) {
            match news {
                News::SnapshotStarted => snapshots += 1,
                News::Delivered(parcel) => self.catch_up.note_delivered(member, parcel),
                News::HistoryGone => self.catch_up.fall_back(member),
                News::Refused(refusal) => {
                    ends.push(CatchUpEnd::Refused(member.connection, refusal))
                }
            }
        }
        self.queue.drop_finished(|member| self.catch_up.contains(member.connection));
        (ends, snapshots)
    }
}
