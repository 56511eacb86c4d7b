//! Gets states from those who have them: snapshots for members who need one, and both sides of a
//! desync as evidence.
//!
//! A state is passed on only when it is whole and matches its checksum. That costs the time of a
//! second transfer, but a bad donor reaches nobody, and one upload serves many joiners.

use std::sync::Arc;
use std::time::Duration;

use lockstep_core::{Checkpoint, Checksum, Frame, Slot, SlotSet, Time};
use lockstep_proto::MatchInfo;
use lockstep_proto::wire::{Parcel, Rest, ToClient, compress, decompress};

use super::courier::Courier;
use super::roster::{Roster, Seat};
use super::transfer::{Fetch, Outcome};
use super::vote::Side;
use crate::RelayEvent;
use crate::config::millis;
use crate::connections::Member;
use crate::context::Context;

/// How long a snapshot serves later joiners, which bounds how often players must upload one.
const SNAPSHOT_LIFETIME: Duration = Duration::from_secs(5);
/// Only a match's first desyncs get evidence, so that one client cannot keep the others uploading.
const MAX_REPORTED_DESYNCS: u32 = 4;

#[derive(Debug, Clone)]
pub(super) struct Snapshot {
    pub(super) frame: Frame,
    pub(super) parcel: Arc<[u8]>,
}

/// A member who needs an agreed state no older than `at_least`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Order {
    pub(super) member: Member,
    pub(super) at_least: Frame,
}

#[derive(Debug)]
enum Source {
    Player(Slot, Fetch),
    Referee { until: Time, answer: Outcome<Vec<u8>> },
}

/// Asks one holder of a state after another.
#[derive(Debug, Default)]
struct Search {
    tried: SlotSet,
    tried_referee: bool,
    asking: Option<(Checkpoint, Source)>,
}

struct Found {
    checkpoint: Checkpoint,
    donor: Option<Slot>,
    compressed: Vec<u8>,
}

#[derive(Debug)]
struct Evidence {
    of: Side,
    for_seats: SlotSet,
    search: Search,
}

#[derive(Debug, Default)]
pub(super) struct Broker {
    orders: Vec<Order>,
    search: Option<Search>,
    cached: Option<(Snapshot, Time)>,
    evidence: Vec<Evidence>,
    reported_desyncs: u32,
}

impl Broker {
    pub(super) fn order(&mut self, order: Order) {
        self.cancel(order.member);
        self.orders.push(order);
    }

    pub(super) fn cancel(&mut self, member: Member) {
        self.orders.retain(|order| order.member != member);
    }

    /// The frame of the snapshot being fetched or handed out. The history after it must be kept.
    pub(super) fn pinned(&self) -> Option<Frame> {
        let fetching =
            self.search.as_ref().and_then(|search| search.asking.as_ref()).map(|(it, _)| it.frame);
        self.cached.as_ref().map(|(snapshot, _)| snapshot.frame).or(fetching)
    }

    /// Sends each side of a desync the other's state.
    pub(super) fn exchange(&mut self, [first, second]: [Side; 2]) {
        if self.reported_desyncs < MAX_REPORTED_DESYNCS {
            self.reported_desyncs += 1;
            // One witness from the first side is enough, and it may be over a hundred.
            let witness = first.seats.first().into_iter().collect();
            for (of, for_seats) in [(first, second.seats), (second, witness)] {
                self.evidence.push(Evidence { of, for_seats, search: Search::default() });
            }
        }
    }

    pub(super) fn hear_referee(&mut self, frame: Frame, state: Option<&[u8]>) {
        let searches =
            self.search.iter_mut().chain(self.evidence.iter_mut().map(|it| &mut it.search));
        for (checkpoint, source) in searches.filter_map(|search| search.asking.as_mut()) {
            if let (true, Source::Referee { answer, .. }) = (checkpoint.frame == frame, source) {
                *answer = state.map_or(Outcome::Failed, |state| Outcome::Done(compress(state)));
            }
        }
    }

    /// Moves the orders on, and returns those that are settled, each with its snapshot if there is one.
    pub(super) fn poll_orders(
        &mut self,
        cx: &mut Context,
        info: &MatchInfo,
        roster: &Roster,
        latest_agreed: impl FnOnce() -> Option<Side>,
    ) -> Vec<(Member, Option<Snapshot>)> {
        self.cached.take_if(|(_, until)| cx.now >= *until);
        if self.orders.is_empty() && self.search.is_none() {
            return Vec::new();
        }
        let mut settled = Vec::new();
        if let Some((snapshot, _)) = &self.cached {
            let served = self.orders.extract_if(.., |order| order.at_least <= snapshot.frame);
            settled.extend(served.map(|order| (order.member, Some(snapshot.clone()))));
        }
        if self.orders.is_empty()
            && self.search.as_ref().is_none_or(|search| search.asking.is_none())
        {
            self.search = None;
            return settled;
        }

        // Each new donor is asked for the newest state, which it is sure to hold still.
        let in_need: SlotSet = self.orders.iter().filter_map(|order| order.member.seat).collect();
        let wanted = latest_agreed()
            .filter(|side| self.orders.iter().any(|order| order.at_least <= side.checkpoint.frame))
            .map(|side| Side { seats: side.seats - in_need, ..side });
        match self.search.get_or_insert_default().poll(cx, info, roster, wanted) {
            Outcome::Pending => return settled,
            Outcome::Failed => {
                settled.extend(self.orders.drain(..).map(|order| (order.member, None)))
            }
            Outcome::Done(Found { checkpoint, compressed, .. }) => {
                let parcel =
                    Parcel::Snapshot { checkpoint, state: Rest(&compressed) }.to_vec().into();
                self.cached = Some((
                    Snapshot { frame: checkpoint.frame, parcel },
                    cx.now + SNAPSHOT_LIFETIME,
                ));
            }
        }
        self.search = None;
        settled
    }

    pub(super) fn poll_evidence(
        &mut self,
        cx: &mut Context,
        info: &MatchInfo,
        roster: &Roster,
        courier: &mut Courier,
    ) {
        self.evidence.retain_mut(|evidence| {
            let outcome = evidence.search.poll(cx, info, roster, Some(evidence.of));
            if let Outcome::Done(Found { checkpoint, donor, compressed }) = &outcome {
                let parcel = Parcel::Evidence {
                    frame: checkpoint.frame,
                    slot: *donor,
                    state: Rest(compressed),
                };
                let parcel: Arc<[u8]> = parcel.to_vec().into();
                let recipients =
                    evidence.for_seats.iter().filter_map(|name| roster.get(name)?.connection());
                recipients.for_each(|to| courier.send(to, Arc::clone(&parcel)));
            }
            matches!(outcome, Outcome::Pending)
        });
    }
}

impl Search {
    fn poll(
        &mut self,
        cx: &mut Context,
        info: &MatchInfo,
        roster: &Roster,
        wanted: Option<Side>,
    ) -> Outcome<Found> {
        if let Some((checkpoint, source)) = &mut self.asking {
            let checkpoint = *checkpoint;
            let (donor, outcome) = source.poll(cx, info, checkpoint);
            match outcome {
                Outcome::Pending => return Outcome::Pending,
                Outcome::Done(compressed) => {
                    return Outcome::Done(Found { checkpoint, donor, compressed });
                }
                Outcome::Failed => self.asking = None,
            }
        }
        let Some(Side { checkpoint, seats, has_referee }) = wanted else { return Outcome::Failed };
        let frame = checkpoint.frame;
        if has_referee && !std::mem::replace(&mut self.tried_referee, true) {
            cx.emit(|| RelayEvent::StateWanted { id: info.id, frame });
            let until = cx.now + millis(cx.config.session.snapshot_timeout_ms);
            self.asking = Some((checkpoint, Source::Referee { until, answer: Outcome::Pending }));
            return Outcome::Pending;
        }

        let candidates = (seats - self.tried).iter().filter_map(|name| roster.get(name));
        let round_trip =
            |seat: &Seat| cx.connections.link(seat.connection()?)?.round_trip().median();
        let best = candidates
            .filter_map(|seat| Some((round_trip(seat)?, seat.name, seat.connection()?)))
            .min();
        let Some((_, name, connection)) = best else { return Outcome::Failed };
        if let Some(fetch) =
            Fetch::start(cx, connection, &info.rules, &ToClient::SendState { frame })
        {
            self.tried = self.tried | name.into();
            self.asking = Some((checkpoint, Source::Player(name, fetch)));
        }
        Outcome::Pending
    }
}

impl Source {
    /// The donor, and its compressed state once that has proved to be the one at `checkpoint`.
    fn poll(
        &mut self,
        cx: &mut Context,
        info: &MatchInfo,
        checkpoint: Checkpoint,
    ) -> (Option<Slot>, Outcome<Vec<u8>>) {
        let limit = info.rules.max_snapshot_bytes as usize;
        let verified = |compressed: &[u8]| match decompress(compressed, limit) {
            Ok(state) if Checksum::of(&state) == checkpoint.checksum => {
                Outcome::Done(compressed.to_vec())
            }
            _ => Outcome::Failed,
        };
        match self {
            Self::Referee { until, answer } => match answer {
                Outcome::Done(compressed) => (None, verified(compressed)),
                Outcome::Pending if cx.now < *until => (None, Outcome::Pending),
                _ => (None, Outcome::Failed),
            },
            Self::Player(name, fetch) => {
                let outcome = match fetch.poll(cx) {
                    Outcome::Done(parcel) => match Parcel::decode(&parcel) {
                        Ok(Some(Parcel::State { state, .. })) => verified(state.0),
                        _ => Outcome::Failed,
                    },
                    other => other,
                };
                (Some(*name), outcome)
            }
        }
    }
}
