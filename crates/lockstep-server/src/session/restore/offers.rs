//! Collects what each returning player holds of a match, and decides how long to wait for the others.

use std::time::Duration;

use lockstep_core::{Frame, Slot, SlotSet, Time};
use lockstep_proto::DirectiveLog;
use lockstep_proto::history::History;

/// A minority may hold only an old part of the match, so it waits this many times as long.
const MINORITY_WAITS: u32 = 3;

/// What one returning player holds.
#[derive(Debug)]
pub(crate) struct Offer {
    pub(crate) seat: Slot,
    pub(crate) slots: SlotSet,
    /// Whether the player has seen the match start.
    pub(crate) has_started: bool,
    /// The first frame of its whole history.
    pub(crate) oldest: Frame,
    /// The end of its history.
    pub(crate) tail: History,
    pub(crate) directives: DirectiveLog,
}

#[derive(Debug)]
pub(crate) struct Offers {
    since: Time,
    wait: Duration,
    all_slots: SlotSet,
    offers: Vec<Offer>,
}

impl Offers {
    pub(crate) fn new(now: Time, wait: Duration, slots: usize) -> Self {
        Self { since: now, wait, all_slots: Slot::all(slots).collect(), offers: Vec::new() }
    }

    /// Moves the end of the wait back by `duration`.
    pub(crate) fn postpone(&mut self, duration: Duration) {
        self.since += duration;
    }

    /// Takes an offer, in place of any earlier one from its seat.
    pub(crate) fn accept(&mut self, offer: Offer) {
        self.offers.retain(|other| other.seat != offer.seat);
        self.offers.push(offer);
    }

    /// The offers, once every player who is still in the match has made one or the wait has run out.
    pub(crate) fn poll(&mut self, now: Time) -> Option<Vec<Offer>> {
        let is_gone = |&slot: &Slot| self.offers.iter().any(|it| it.tail.track(slot).is_gone());
        let expected = self.all_slots - self.all_slots.iter().filter(is_gone).collect();
        let returned: SlotSet = self.offers.iter().flat_map(|offer| offer.slots).collect();
        let waits = if returned.len() * 2 < expected.len() { MINORITY_WAITS } else { 1 };
        let is_over = (expected - returned).is_empty() || now >= self.since + self.wait * waits;
        is_over.then(|| std::mem::take(&mut self.offers))
    }
}
