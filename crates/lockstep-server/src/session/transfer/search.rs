//! Asks one holder of a state after another, until one has sent it.
//!
//! The donor is the referee, or else the nearest player who voted for the state's checksum. A browser
//! comes after the native players, since it uploads slowly under loss, and one who turns out to be slow
//! goes to the back. A state is passed on only when it is whole and matches that checksum.

use std::time::Duration;

use lockstep_core::{Checkpoint, Checksum, Frame, Slot, SlotSet, Time};
use lockstep_link::Carrier;
use lockstep_proto::wire::{Parcel, ToClient, compress, decompress};
use lockstep_proto::{MatchId, MatchInfo};

use super::lane::{Upload, UploadLimits};
use crate::carriers::carrier_of;
use crate::config::SessionConfig;
use crate::connections::Rank;
use crate::outbox::{Attempt, TransferLanes};
use crate::report::{Events, RelayEvent};
use crate::session::checksums::Side;
use crate::session::seats::Roster;

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    id: MatchId,
    max_state_bytes: usize,
    upload: UploadLimits,
}

impl Limits {
    pub(super) fn new(config: &SessionConfig, MatchInfo { id, rules, .. }: &MatchInfo) -> Self {
        let upload = UploadLimits::new(config, rules);
        Self { id: *id, max_state_bytes: rules.max_snapshot_bytes as usize, upload }
    }
}

#[derive(Debug)]
pub(super) struct Search {
    limits: Limits,
    since: Time,
    tried: SlotSet,
    /// The seats that have been passed over for being slow.
    slow: SlotSet,
    tried_referee: bool,
    asking: Option<(Checkpoint, Donor)>,
    asked_at: Time,
}

#[derive(Debug)]
enum Donor {
    Player(Slot, Box<Upload>),
    Referee { until: Time, answer: Attempt<Vec<u8>> },
}

/// A state that matches its checksum.
pub(super) struct Found {
    pub(super) checkpoint: Checkpoint,
    /// None for the referee.
    pub(super) donor: Option<Slot>,
    pub(super) compressed: Vec<u8>,
    /// How long the donor took.
    pub(super) upload_time: Duration,
}

impl Search {
    pub(super) fn new(now: Time, limits: Limits) -> Self {
        let (tried, slow) = (SlotSet::EMPTY, SlotSet::EMPTY);
        Self { limits, since: now, tried, slow, tried_referee: false, asking: None, asked_at: now }
    }

    /// The frame of the state that a donor is sending.
    pub(super) fn running_frame(&self) -> Option<Frame> {
        let (checkpoint, donor) = self.asking.as_ref()?;
        let is_queued = matches!(donor, Donor::Player(_, upload) if !upload.is_running());
        (!is_queued).then_some(checkpoint.frame)
    }

    pub(super) fn hear_referee(&mut self, frame: Frame, state: Option<&[u8]>) {
        if let Some((checkpoint, Donor::Referee { answer, .. })) = &mut self.asking
            && checkpoint.frame == frame
        {
            *answer = state.map_or(Attempt::Failed, |state| Attempt::Done(compress(state)));
        }
    }

    /// Waits for the current donor. If there is none, or it has failed, asks the next for `wanted`.
    pub(super) fn poll(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        events: &mut Events,
        roster: &Roster,
        wanted: Option<Side>,
        rank: Rank,
    ) -> Attempt<Found> {
        self.revise(now, wanted, rank);
        self.pass_over_slow_donor(now, lanes, roster, wanted);
        loop {
            if let Some((checkpoint, donor)) = &mut self.asking {
                let (checkpoint, seat) = (*checkpoint, donor.seat());
                match donor.poll(now, lanes) {
                    Attempt::Pending => return Attempt::Pending,
                    Attempt::Done(compressed)
                        if is_genuine(&compressed, checkpoint, self.limits) =>
                    {
                        let upload_time = now.since(self.asked_at);
                        return Attempt::Done(Found {
                            checkpoint,
                            donor: seat,
                            compressed,
                            upload_time,
                        });
                    }
                    _ => self.tried = self.tried | seat.into_iter().collect(),
                }
            }
            let next = |side: Side| {
                Some((side.checkpoint, self.next_donor(now, lanes, events, roster, side, rank)?))
            };
            let asking = wanted.and_then(next);
            (self.asking, self.asked_at) = (asking, now);
            if self.asking.is_none() {
                return Attempt::Failed;
            }
        }
    }

    /// Keeps an upload that waits for its turn up to date, since the donor holds no state for long.
    fn revise(&mut self, now: Time, wanted: Option<Side>, rank: Rank) {
        let Some((checkpoint, Donor::Player(seat, upload))) = &mut self.asking else { return };
        if upload.is_running() {
            return;
        }
        match wanted.filter(|side| side.seats.contains(*seat)) {
            Some(side) => {
                (*checkpoint, self.asked_at) = (side.checkpoint, now);
                upload.revise(ToClient::SendState { frame: checkpoint.frame }, rank);
            }
            None => self.asking = None,
        }
    }

    /// Stops a slow upload if there is a player who may do better.
    fn pass_over_slow_donor(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        roster: &Roster,
        wanted: Option<Side>,
    ) {
        let (Some((_, Donor::Player(seat, upload))), Some(side)) = (&self.asking, wanted) else {
            return;
        };
        let slow = self.slow | (*seat).into();
        let others = side.seats - self.tried - slow;
        if upload.is_slow(now, lanes) && others.iter().any(|it| roster.player(it).is_some()) {
            upload.give_up(lanes);
            (self.slow, self.asking) = (slow, None);
        }
    }

    fn next_donor(
        &mut self,
        now: Time,
        lanes: &impl TransferLanes,
        events: &mut Events,
        roster: &Roster,
        side: Side,
        rank: Rank,
    ) -> Option<Donor> {
        let (frame, limits) = (side.checkpoint.frame, self.limits);
        if side.has_referee && !self.tried_referee {
            self.tried_referee = true;
            events.emit(|| RelayEvent::StateWanted { id: limits.id, frame });
            let until = now + limits.upload.timeout();
            return Some(Donor::Referee { until, answer: Attempt::Pending });
        }
        let untried = (side.seats - self.tried).iter().filter_map(|seat| roster.player(seat));
        let by_distance = untried.filter_map(|it| {
            let (is_slow, is_busy) =
                (self.slow.contains(it.seat), lanes.is_uploading(it.connection));
            let is_browser = carrier_of(lanes.link(it.connection)?.address()) != Carrier::Udp;
            Some((
                is_slow,
                is_busy,
                is_browser,
                lanes.round_trip(it.connection)?,
                it.seat,
                it.connection,
            ))
        });
        let (.., seat, connection) = by_distance.min()?;
        let request = ToClient::SendState { frame };
        let upload = Upload::new(limits.upload, connection, request, rank, self.since);
        Some(Donor::Player(seat, Box::new(upload)))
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
    fn poll(&mut self, now: Time, lanes: &mut impl TransferLanes) -> Attempt<Vec<u8>> {
        match self {
            Self::Referee { until, answer } => match answer {
                Attempt::Done(compressed) => Attempt::Done(std::mem::take(compressed)),
                Attempt::Pending if now < *until => Attempt::Pending,
                _ => Attempt::Failed,
            },
            Self::Player(_, upload) => match upload.poll(now, lanes) {
                Attempt::Done(parcel) => match Parcel::decode(&parcel) {
                    Ok(Some(Parcel::State { state, .. })) => Attempt::Done(state.0.into()),
                    _ => Attempt::Failed,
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
