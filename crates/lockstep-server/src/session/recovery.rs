//! Rebuilds a match after the relay has restarted, from the histories that its players hold: first
//! their ends, so that play can go on, and then the rest.

use std::time::Duration;

use lockstep_core::run_ahead::{RunAheadCommand, splice};
use lockstep_core::{Frame, Slot, SlotSet, Time};
use lockstep_proto::Rules;
use lockstep_proto::history::{History, JoinError};
use lockstep_proto::wire::{Parcel, ToClient};

use super::roster::Roster;
use super::transfer::{Fetch, Outcome};
use crate::context::Context;

/// A minority may hold only an old part of the match, so it waits this many times as long.
const MINORITY_WAITS: u32 = 3;
/// A player whose link fails is asked for history again, but not for ever.
const MAX_FAILED_FETCHES: u32 = 3;

/// What one returning player holds.
#[derive(Debug)]
pub(super) struct Offer {
    pub(super) seat: Slot,
    pub(super) slots: SlotSet,
    pub(super) started: bool,
    pub(super) oldest: Frame,
    pub(super) run_ahead: Vec<RunAheadCommand>,
    pub(super) tail: History,
}

/// The wait for a match's players.
#[derive(Debug)]
pub(super) struct Recovery {
    since: Time,
    wait: Duration,
    offers: Vec<Offer>,
}

#[derive(Debug)]
pub(super) struct Recovered {
    pub(super) history: History,
    pub(super) run_ahead: Vec<RunAheadCommand>,
    pub(super) backfill: Backfill,
    /// The seats whose offers were left out, because they contradict the others.
    pub(super) conflicting: SlotSet,
    /// The slots of all who offered a history.
    pub(super) witnesses: SlotSet,
}

impl Recovery {
    pub(super) fn new(since: Time, wait: Duration) -> Self {
        Self { since, wait, offers: Vec::new() }
    }

    pub(super) fn accept(&mut self, offer: Offer) {
        self.offers.retain(|other| other.seat != offer.seat);
        self.offers.push(offer);
    }

    pub(super) fn has_offers(&self) -> bool {
        !self.offers.is_empty()
    }

    /// Whether all of `slots` that are still in the match have returned, or the wait has run out.
    pub(super) fn is_over(&self, now: Time, slots: SlotSet) -> bool {
        let is_gone = |&slot: &Slot| self.offers.iter().any(|it| it.tail.track(slot).is_gone());
        let expected = slots - slots.iter().filter(is_gone).collect();
        let returned: SlotSet = self.offers.iter().flat_map(|it| it.slots).collect();
        let waits = if returned.len() * 2 < expected.len() { MINORITY_WAITS } else { 1 };
        (expected - returned).is_empty() || now >= self.since + self.wait * waits
    }

    /// Joins the offers into one history that keeps all that any of them holds. Where they conflict,
    /// the version that most of them fit stands. None if nobody has seen the match start.
    pub(super) fn splice(&mut self) -> Option<Recovered> {
        let mut offers = std::mem::take(&mut self.offers);
        offers.retain(|offer| offer.started);
        offers.sort_by_key(|offer| (offer.tail.start(), offer.seat));
        let witnesses = offers.iter().fold(SlotSet::EMPTY, |all, offer| all | offer.slots);
        let mut versions: Vec<(History, SlotSet)> = Vec::new();
        for offer in &offers {
            let fitting = versions
                .iter_mut()
                .find_map(|(history, seats)| join(history, &offer.tail).then_some(seats));
            match fitting {
                Some(seats) => *seats = *seats | offer.seat.into(),
                None => versions.push((offer.tail.clone(), offer.seat.into())),
            }
        }
        let (history, seats) = versions
            .into_iter()
            .max_by_key(|(history, seats)| (seats.len(), history.complete()))?;
        let conflicting = offers
            .extract_if(.., |offer| !seats.contains(offer.seat))
            .map(|offer| offer.seat)
            .collect();
        let run_ahead = splice(offers.iter().map(|offer| offer.run_ahead.iter().copied()));
        let sources = offers.iter().map(|offer| Source {
            seat: offer.seat,
            oldest: offer.oldest,
            until: offer.tail.complete(),
            failures: 0,
        });
        Some(Recovered {
            history,
            run_ahead,
            conflicting,
            witnesses,
            backfill: Backfill { sources: sources.collect(), fetch: None },
        })
    }
}

/// Adds a tail that starts no earlier than `history`, unless the two conflict.
fn join(history: &mut History, tail: &History) -> bool {
    match history.extend(tail) {
        Ok(()) => true,
        // The history stops short of this tail, and the backfill will bridge the gap.
        Err(JoinError::Gap) => {
            history.clone_from(tail);
            true
        }
        Err(_) => false,
    }
}

#[derive(Debug)]
struct Source {
    seat: Slot,
    oldest: Frame,
    until: Frame,
    failures: u32,
}

/// Fetches the history before the spliced tail, one excerpt at a time, from the newest back.
#[derive(Debug)]
pub(super) struct Backfill {
    sources: Vec<Source>,
    fetch: Option<(Slot, Fetch)>,
}

impl Backfill {
    /// Moves on, and returns false once there is no more to get, or no room for it.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context,
        rules: &Rules,
        roster: &Roster,
        history: &mut History,
    ) -> bool {
        if let Some((seat, fetch)) = &mut self.fetch {
            let start = history.start();
            match fetch.poll(cx) {
                Outcome::Pending => return true,
                Outcome::Done(parcel) => _ = prepend(&parcel, history),
                Outcome::Failed => {}
            }
            if history.start() == start {
                self.sources.retain_mut(|source| {
                    source.failures += u32::from(source.seat == *seat);
                    source.failures < MAX_FAILED_FETCHES
                });
            }
            self.fetch = None;
        }
        if history.size_bytes() >= cx.config.limits.max_history_bytes as usize {
            return false;
        }
        let until = history.start();
        let mut able =
            self.sources.iter().filter(|source| source.oldest < until && until <= source.until);
        let best = able
            .clone()
            .filter_map(|it| Some((it.oldest, it.seat, roster.get(it.seat)?.connection()?)))
            .min();
        let Some((oldest, seat, connection)) = best else {
            // One who is away may return for as long as the seat is held.
            return able.any(|source| roster.get(source.seat).is_some());
        };
        let request =
            ToClient::SendHistory { from: oldest.max(until - history.max_excerpt_frames()), until };
        self.fetch = Fetch::start(cx, connection, rules, &request).map(|fetch| (seat, fetch));
        true
    }
}

fn prepend(parcel: &[u8], history: &mut History) -> Option<()> {
    let Parcel::History { excerpt } = Parcel::decode(parcel).ok()?? else { return None };
    history.prepend(&History::from_excerpt(history.tracks().len(), excerpt.0).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use lockstep_core::{SlotInput, Status};

    use super::*;

    /// The offer of a player who holds ten frames of `held` from every slot.
    fn offer(seat: usize, held: u8) -> Offer {
        let mut tail = History::new(3);
        for slot in Slot::all(3) {
            (0..10).for_each(|_| tail.push(slot, &SlotInput::new(Status::Present, &[held])));
        }
        let seat = Slot::new(seat);
        Offer {
            seat,
            slots: seat.into(),
            started: true,
            oldest: Frame::ZERO,
            run_ahead: Vec::new(),
            tail,
        }
    }

    #[test]
    fn the_majority_wins_a_conflict_whichever_seat_dissents() {
        for dissenter in 0..3 {
            let mut recovery = Recovery::new(Time::ZERO, Duration::ZERO);
            (0..3).for_each(|seat| {
                recovery.accept(offer(seat, if seat == dissenter { 9 } else { 1 }))
            });
            let recovered = recovery.splice().unwrap();
            assert_eq!(recovered.conflicting, Slot::new(dissenter).into());
            assert_eq!(recovered.history.track(Slot::new(0)).last().held(), [1]);
        }
    }
}
