//! Collects the outcomes that the players report, and decides when the match has ended.
//!
//! A player who reports one is out of the match, as if it had left. So a false report ends nothing for
//! the others, as long as they go on playing.

use std::time::Duration;

use lockstep_core::{Frame, Slot, SlotSet, Time};
use lockstep_proto::Outcome;
use lockstep_proto::history::History;

use super::seats::{Part, Roster, Seat};
use crate::token::SeatId;

/// After a report, the other players get at least this long for theirs.
const REPORT_WAIT: Duration = Duration::from_secs(3);

#[derive(Debug)]
struct Report {
    seat: Option<SeatId>,
    slots: SlotSet,
    frame: Frame,
    bytes: Vec<u8>,
}

#[derive(Debug)]
pub(super) struct Ending {
    reports: Vec<Report>,
    /// Since when the match has been waiting for the other reports.
    since: Option<Time>,
    /// By slot: the latest frame that its player has sent a checksum of, and so has played past.
    confirmed: Vec<Frame>,
    allows_drop_in: bool,
}

/// How a match has ended.
#[derive(Debug, Default)]
pub(super) struct Verdict {
    pub(super) outcome: Option<Outcome>,
    /// More than half of the players have reported it.
    pub(super) is_majority: bool,
}

impl Ending {
    pub(super) fn new(slots: usize, allows_drop_in: bool) -> Self {
        Self {
            reports: Vec::new(),
            since: None,
            confirmed: vec![Frame::ZERO; slots],
            allows_drop_in,
        }
    }

    pub(super) fn note_checksum(&mut self, slots: SlotSet, frame: Frame) {
        for slot in slots.iter() {
            self.confirmed[slot.index()] = frame;
        }
    }

    /// Takes a seat's report. Its first one stands.
    pub(super) fn report(&mut self, seat: &Seat, frame: Frame, bytes: &[u8]) {
        if !self.has_reported(seat) {
            self.reports.retain(|earlier| (earlier.slots & seat.slots).is_empty());
            self.reports.push(Report {
                seat: seat.id(),
                slots: seat.slots,
                frame,
                bytes: bytes.into(),
            });
            self.since = None;
        }
    }

    /// None while the match goes on. No game is expected to run before `runs_from`.
    pub(super) fn poll(
        &mut self,
        now: Time,
        roster: &Roster,
        history: &History,
        runs_from: Time,
    ) -> Option<Verdict> {
        // Whoever could come, report and go again and again would soon be a majority.
        if self.allows_drop_in && !self.reports.is_empty() {
            let furthest = self.confirmed.iter().copied().max().unwrap_or_default();
            self.reports.retain(|it| {
                it.frame >= furthest || it.seat.and_then(|id| roster.seat_with_id(id)).is_some()
            });
        }
        if self.reports.is_empty() && !history.is_over() {
            return None;
        }
        let has_waited = now >= *self.since.get_or_insert(now) + REPORT_WAIT;
        let silent =
            roster.seats().iter().filter(|it| it.part != Part::Waiting && !self.has_reported(it));
        let count = silent.clone().count();
        if count > 0 && !has_waited {
            return None;
        }
        let verdict = self.verdict(count);
        let is_unopposed = verdict.outcome.as_ref().is_some_and(|it| it.disputed.is_empty());
        let have_stopped = now >= runs_from + REPORT_WAIT
            && silent.clone().all(|seat| !seat.hold().is_running(now));
        (count == 0 || history.is_over() || verdict.is_majority || (is_unopposed && have_stopped))
            .then_some(verdict)
    }

    fn has_reported(&self, seat: &Seat) -> bool {
        self.reports.iter().any(|report| (report.seat, report.slots) == (seat.id(), seat.slots))
    }

    /// The report that most seats have made, and of those the latest, with so many seats `silent`.
    fn verdict(&self, silent: usize) -> Verdict {
        let like = |one: &Report| {
            let alike =
                self.reports.iter().filter(|it| (it.frame, &it.bytes) == (one.frame, &one.bytes));
            alike.fold((0, SlotSet::EMPTY), |(seats, slots), it| (seats + 1, slots | it.slots))
        };
        let Some(best) = self.reports.iter().max_by_key(|it| (like(it).0, it.frame)) else {
            return Verdict::default();
        };
        let (seats, agreed) = like(best);
        let slots = Slot::all(self.confirmed.len());
        let played_on = slots.filter(|slot| self.confirmed[slot.index()] > best.frame);
        let disputed: SlotSet =
            played_on.chain(self.reports.iter().flat_map(|it| it.slots)).collect();
        Verdict {
            outcome: Some(Outcome::new(best.frame, best.bytes.clone(), agreed, disputed - agreed)),
            is_majority: seats * 2 > self.reports.len() + silent,
        }
    }
}
