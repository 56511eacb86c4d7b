//! After a desync, gets each side's state for the other: at the first frame that differs if the players
//! can find that, and otherwise at the checksum.

use lockstep_core::{Checksum, Frame, SlotSet, Time};
use lockstep_proto::MatchInfo;
use lockstep_proto::limits::MAX_REPORTED_DESYNCS;
use lockstep_proto::wire::{Features, List, Parcel, Rest};

use super::order::{Purpose, StateParcel};
use super::search::{Found, Limits, Search};
use super::state_fetch::Fetched;
use super::trace::{Tracing, Verdict};
use crate::config::SessionConfig;
use crate::connections::Rank;
use crate::member::Member;
use crate::outbox::{Attempt, Outbox, TransferLanes};
use crate::report::Events;
use crate::session::checksums::Side;
use crate::session::seats::Roster;

#[derive(Debug)]
pub(super) struct Reports {
    limits: Limits,
    /// How many more desyncs get a report.
    left: usize,
    tracings: Vec<([Side; 2], Tracing)>,
    fetches: Vec<Fetch>,
}

/// The state of one side of a desync, for seats on the other side.
#[derive(Debug)]
struct Fetch {
    /// The side at the checksum, and at the first frame that differs.
    side: Side,
    first: Option<Side>,
    unrepeated: SlotSet,
    for_seats: SlotSet,
    search: Search,
}

impl Reports {
    pub(super) fn new(config: &SessionConfig, info: &MatchInfo) -> Self {
        Self {
            limits: Limits::new(config, info),
            left: if config.desync_reports { MAX_REPORTED_DESYNCS } else { 0 },
            tracings: Vec::new(),
            fetches: Vec::new(),
        }
    }

    /// Begins the report of a desync.
    pub(super) fn open(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        sides: [Side; 2],
    ) {
        let Some(left) = self.left.checked_sub(1) else { return };
        self.left = left;
        // Any player of the smaller side may be sent the verdict.
        let mut readers = sides[1].seats.iter().filter_map(|seat| roster.player(seat));
        let can_read = readers.all(|it| out.supports(it.connection, Features::TRACES));
        match can_read.then(|| Tracing::start(now, out, roster, sides)).flatten() {
            Some(tracing) => self.tracings.push((sides, tracing)),
            None => self.fetch(now, roster, sides, None),
        }
    }

    pub(super) fn hear_trace(
        &mut self,
        member: Member,
        frame: Frame,
        checksums: List<'_, Checksum>,
    ) {
        for (_, tracing) in &mut self.tracings {
            tracing.hear(member, frame, checksums);
        }
    }

    pub(super) fn hear_referee(&mut self, frame: Frame, state: Option<&[u8]>) {
        for fetch in &mut self.fetches {
            fetch.search.hear_referee(frame, state);
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.tracings.is_empty() && self.fetches.is_empty()
    }

    /// Moves every report on, and returns the states that are ready.
    pub(super) fn poll(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        events: &mut Events,
        roster: &Roster,
    ) -> Vec<Fetched> {
        for (sides, tracing) in std::mem::take(&mut self.tracings) {
            match tracing.poll(now, lanes) {
                Attempt::Pending => self.tracings.push((sides, tracing)),
                Attempt::Failed => self.fetch(now, roster, sides, None),
                Attempt::Done(verdict) => self.fetch(now, roster, sides, Some(verdict)),
            }
        }
        let mut fetched = Vec::new();
        self.fetches.retain_mut(|fetch| {
            let wanted = Some(fetch.first.unwrap_or(fetch.side));
            match fetch.search.poll(now, lanes, events, roster, wanted, Rank::Background) {
                Attempt::Pending => true,
                Attempt::Failed => {
                    fetch.search = Search::new(now, self.limits);
                    fetch.first.take().is_some()
                }
                Attempt::Done(found) => {
                    fetched.extend(fetch.settle(&found, roster));
                    false
                }
            }
        });
        fetched
    }

    fn fetch(
        &mut self,
        now: Time,
        roster: &Roster,
        [larger, smaller]: [Side; 2],
        verdict: Option<Verdict>,
    ) {
        let unrepeated =
            if let Some(Verdict::Unrepeated(seats)) = verdict { seats } else { SlotSet::EMPTY };
        let mut fetch = |side, first, for_seats: SlotSet| {
            let search = Search::new(now, self.limits);
            self.fetches.extend((!for_seats.is_empty()).then_some(Fetch {
                side,
                first,
                unrepeated,
                for_seats,
                search,
            }));
        };
        // The larger side may have over a hundred seats. They would all get the same report, so only one does.
        if let Some(Verdict::First([of_larger, of_smaller])) = verdict {
            fetch(larger, Some(of_larger), of_smaller.seats);
            fetch(smaller, Some(of_smaller), of_larger.seats);
            // Only those who have traced can make their own states at that frame.
            fetch(larger, None, smaller.seats - of_smaller.seats);
        } else {
            let reader = larger.seats.iter().find(|&seat| roster.player(seat).is_some());
            fetch(larger, None, smaller.seats);
            fetch(smaller, None, reader.into_iter().collect());
        }
    }
}

impl Fetch {
    fn settle(&self, found: &Found, roster: &Roster) -> impl Iterator<Item = Fetched> {
        let (frame, slot, state) =
            (self.side.checkpoint.frame, found.donor, Rest(&found.compressed));
        let (first, unrepeated) = (self.first.map(|side| side.checkpoint.frame), self.unrepeated);
        let parcel = if first.is_none() && unrepeated.is_empty() {
            Parcel::Evidence { frame, slot, state }
        } else {
            Parcel::Traced { frame, first, unrepeated, slot, state }
        };
        let state = StateParcel { frame, bytes: parcel.to_vec().into() };
        self.for_seats.iter().filter_map(|seat| roster.player(seat)).map(move |player| Fetched {
            member: Member { connection: player.connection, seat: Some(player.seat) },
            purpose: Purpose::DesyncReport,
            state: Some(state.clone()),
        })
    }
}
