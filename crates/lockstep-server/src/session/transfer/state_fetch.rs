//! Gets states from those who have them, and checks them: a snapshot for the members who have ordered
//! one, and each side's state after a desync.
//!
//! The donor is the referee, or else the nearest player who voted for the state's checksum. A state
//! is passed on only when it is whole and matches that checksum.

use lockstep_core::{Checkpoint, Checksum, Frame, Slot, SlotSet, Time};
use lockstep_proto::limits::{MAX_REPORTED_DESYNCS, SNAPSHOT_LIFETIME};
use lockstep_proto::wire::{Parcel, Rest, ToClient, compress, decompress};
use lockstep_proto::{MatchId, MatchInfo};

use super::lane::{Upload, UploadLimits};
use super::order::{Order, Purpose, StateParcel};
use crate::config::SessionConfig;
use crate::member::Member;
use crate::outbox::{Outcome, TransferLanes};
use crate::report::{Events, RelayEvent};
use crate::session::checksums::{Side, Vote};
use crate::session::seats::Roster;

/// A member's state, or none if there is none to be had.
#[derive(Debug)]
pub(super) struct Fetched {
    pub(super) member: Member,
    pub(super) purpose: Purpose,
    pub(super) state: Option<StateParcel>,
}

#[derive(Debug)]
pub(super) struct StateFetch {
    limits: Limits,
    orders: Vec<Order>,
    /// One search serves all the orders.
    search: Option<Search>,
    /// The latest snapshot, and until when it serves orders.
    snapshot: Option<(StateParcel, Time)>,
    reports: Vec<Report>,
    /// How many more desyncs get a report.
    reports_left: usize,
}

#[derive(Debug, Clone, Copy)]
struct Limits {
    id: MatchId,
    max_state_bytes: usize,
    upload: UploadLimits,
}

/// The state of one side of a desync, for seats on the other side.
#[derive(Debug)]
struct Report {
    of: Side,
    for_seats: SlotSet,
    search: Search,
}

/// Asks one holder of a state after another.
#[derive(Debug, Default)]
struct Search {
    tried: SlotSet,
    tried_referee: bool,
    asking: Option<(Checkpoint, Donor)>,
}

#[derive(Debug)]
enum Donor {
    Player(Slot, Upload),
    Referee { until: Time, answer: Outcome<Vec<u8>> },
}

/// A state that matches its checksum.
struct Found {
    checkpoint: Checkpoint,
    /// None for the referee.
    donor: Option<Slot>,
    compressed: Vec<u8>,
}

impl StateFetch {
    pub(super) fn new(config: &SessionConfig, MatchInfo { id, rules, .. }: &MatchInfo) -> Self {
        let (max_state_bytes, upload) =
            (rules.max_snapshot_bytes as usize, UploadLimits::new(config, rules));
        Self {
            limits: Limits { id: *id, max_state_bytes, upload },
            orders: Vec::new(),
            search: None,
            snapshot: None,
            reports: Vec::new(),
            reports_left: if config.desync_reports { MAX_REPORTED_DESYNCS } else { 0 },
        }
    }

    /// Takes an order, in place of any that its member has for the same purpose.
    pub(super) fn order(&mut self, order: Order) {
        self.cancel(|other| (other.member, other.purpose) == (order.member, order.purpose));
        self.orders.push(order);
    }

    pub(super) fn cancel(&mut self, filter: impl Fn(&Order) -> bool) {
        self.orders.retain(|order| !filter(order));
    }

    /// The frame of the snapshot that is being handed out or fetched.
    pub(super) fn snapshot_frame(&self) -> Option<Frame> {
        let fetching = || Some(self.search.as_ref()?.asking.as_ref()?.0.frame);
        self.snapshot.as_ref().map(|(snapshot, _)| snapshot.frame).or_else(fetching)
    }

    /// Fetches each side's state for the other.
    pub(super) fn exchange(&mut self, [first, second]: [Side; 2]) {
        let Some(left) = self.reports_left.checked_sub(1) else { return };
        self.reports_left = left;
        // The first side is the larger, and may have over a hundred seats. They would all get the same
        // report, so only one does.
        let recipient = first.seats.iter().take(1).collect();
        for (of, for_seats) in [(first, second.seats), (second, recipient)] {
            self.reports.push(Report { of, for_seats, search: Search::default() });
        }
    }

    pub(super) fn hear_referee(&mut self, frame: Frame, state: Option<&[u8]>) {
        let for_reports = self.reports.iter_mut().map(|report| &mut report.search);
        for search in self.search.iter_mut().chain(for_reports) {
            if let Some((checkpoint, Donor::Referee { answer, .. })) = &mut search.asking
                && checkpoint.frame == frame
            {
                *answer = state.map_or(Outcome::Failed, |state| Outcome::Done(compress(state)));
            }
        }
    }

    /// Moves every search on, and returns what has been settled.
    pub(super) fn poll(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        events: &mut Events,
        roster: &Roster,
        vote: &Vote,
    ) -> Vec<Fetched> {
        let (mut fetched, limits) = (Vec::new(), self.limits);
        let mut ask =
            |search: &mut Search, wanted| search.poll(now, lanes, events, limits, roster, wanted);

        self.reports.retain_mut(|report| {
            let outcome = ask(&mut report.search, Some(report.of));
            if let Outcome::Done(found) = &outcome {
                fetched.extend(report.settle(found, roster));
            }
            matches!(outcome, Outcome::Pending)
        });

        self.snapshot.take_if(|(_, until)| now >= *until);
        self.serve_from_snapshot(&mut fetched);
        // An upload that has begun is seen to its end, even if nobody waits for it any more.
        self.search.take_if(|search| search.asking.is_none() && self.orders.is_empty());
        if self.search.is_none() && self.orders.is_empty() {
            return fetched;
        }
        let wanted = self.wanted_snapshot(vote);
        match ask(self.search.get_or_insert_default(), wanted) {
            Outcome::Pending => return fetched,
            Outcome::Failed => fetched.extend(self.orders.drain(..).map(|it| settle(it, None))),
            Outcome::Done(Found { checkpoint, compressed, .. }) => {
                let parcel = Parcel::Snapshot { checkpoint, state: Rest(&compressed) };
                let snapshot =
                    StateParcel { frame: checkpoint.frame, bytes: parcel.to_vec().into() };
                self.snapshot = Some((snapshot, now + SNAPSHOT_LIFETIME));
                self.serve_from_snapshot(&mut fetched);
            }
        }
        self.search = None;
        fetched
    }

    /// Settles the orders for which the kept snapshot is new enough.
    fn serve_from_snapshot(&mut self, fetched: &mut Vec<Fetched>) {
        let Some((snapshot, _)) = &self.snapshot else { return };
        let served = self.orders.extract_if(.., |order| order.at_least <= snapshot.frame);
        fetched.extend(served.map(|order| settle(order, Some(snapshot.clone()))));
    }

    /// The newest agreed checksum and the seats that have its state, if that would serve an order.
    /// Each new donor is asked for the newest, since it may no longer hold an older one. Nobody who
    /// needs a state is asked for one.
    fn wanted_snapshot(&self, vote: &Vote) -> Option<Side> {
        let side = vote.latest_agreed()?;
        let in_need: SlotSet = self.orders.iter().filter_map(|order| order.member.seat).collect();
        let serves = self.orders.iter().any(|order| order.at_least <= side.checkpoint.frame);
        serves.then_some(Side { seats: side.seats - in_need, ..side })
    }
}

fn settle(Order { member, purpose, .. }: Order, state: Option<StateParcel>) -> Fetched {
    Fetched { member, purpose, state }
}

impl Report {
    fn settle(&self, found: &Found, roster: &Roster) -> impl Iterator<Item = Fetched> {
        let frame = found.checkpoint.frame;
        let parcel = Parcel::Evidence { frame, slot: found.donor, state: Rest(&found.compressed) };
        let state = StateParcel { frame, bytes: parcel.to_vec().into() };
        self.for_seats.iter().filter_map(|seat| roster.player(seat)).map(move |player| Fetched {
            member: Member { connection: player.connection, seat: Some(player.seat) },
            purpose: Purpose::DesyncReport,
            state: Some(state.clone()),
        })
    }
}

impl Search {
    /// Waits for the current donor. If there is none, or it has failed, asks the next for `wanted`.
    fn poll(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        events: &mut Events,
        limits: Limits,
        roster: &Roster,
        wanted: Option<Side>,
    ) -> Outcome<Found> {
        if let Some((checkpoint, donor)) = &mut self.asking {
            match donor.poll(now, lanes) {
                Outcome::Pending => return Outcome::Pending,
                Outcome::Done(compressed) if is_genuine(&compressed, *checkpoint, limits) => {
                    let (checkpoint, donor) = (*checkpoint, donor.seat());
                    return Outcome::Done(Found { checkpoint, donor, compressed });
                }
                _ => self.asking = None,
            }
        }
        let Some(Side { checkpoint, seats, has_referee }) = wanted else { return Outcome::Failed };
        let frame = checkpoint.frame;
        if has_referee && !self.tried_referee {
            self.tried_referee = true;
            events.emit(|| RelayEvent::StateWanted { id: limits.id, frame });
            let until = now + limits.upload.timeout();
            self.asking = Some((checkpoint, Donor::Referee { until, answer: Outcome::Pending }));
            return Outcome::Pending;
        }

        let untried = (seats - self.tried).iter().filter_map(|seat| roster.player(seat));
        let nearest = untried
            .filter_map(|it| Some((lanes.round_trip(it.connection)?, it.seat, it.connection)))
            .min();
        let Some((_, seat, connection)) = nearest else { return Outcome::Failed };
        let request = ToClient::SendState { frame };
        if let Some(upload) = Upload::start(now, lanes, limits.upload, connection, &request) {
            self.tried = self.tried | seat.into();
            self.asking = Some((checkpoint, Donor::Player(seat, upload)));
        }
        Outcome::Pending
    }
}

impl Donor {
    fn seat(&self) -> Option<Slot> {
        match self {
            Self::Player(seat, _) => Some(*seat),
            Self::Referee { .. } => None,
        }
    }

    /// The compressed state, once it has come.
    fn poll(&mut self, now: Time, lanes: &mut impl TransferLanes) -> Outcome<Vec<u8>> {
        match self {
            Self::Referee { until, answer } => match answer {
                Outcome::Done(compressed) => Outcome::Done(std::mem::take(compressed)),
                Outcome::Pending if now < *until => Outcome::Pending,
                _ => Outcome::Failed,
            },
            Self::Player(_, upload) => match upload.poll(now, lanes) {
                Outcome::Done(parcel) => match Parcel::decode(&parcel) {
                    Ok(Some(Parcel::State { state, .. })) => Outcome::Done(state.0.into()),
                    _ => Outcome::Failed,
                },
                other => other,
            },
        }
    }
}

fn is_genuine(compressed: &[u8], checkpoint: Checkpoint, limits: Limits) -> bool {
    decompress(compressed, limits.max_state_bytes)
        .is_ok_and(|state| Checksum::of(&state) == checkpoint.checksum)
}
