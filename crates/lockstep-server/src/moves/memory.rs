//! What a relay remembers of sessions that have moved, or may: those that it has taken over, those that
//! it has given up, and those whose standby it is.

use std::collections::{HashMap, VecDeque};

use lockstep_core::Time;
use lockstep_proto::MatchId;
use lockstep_proto::limits::RETURN_WINDOW;

use super::{Epoch, Pledge, Seats, Series, Term, TermNumber};
use crate::token::BootId;

/// Past this many matches, the oldest is forgotten.
const MAX_MATCHES: usize = 65_536;

/// The seats that have been called in for a takeover, and the epoch that they were to promise themselves to.
#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) seats: Seats,
    pub(crate) epoch: Epoch,
}

#[derive(Debug, Default)]
struct Entry {
    /// No earlier term can take the session over.
    floor: TermNumber,
    /// The term under which it was left to the relay that asked to keep it.
    kept: Option<TermNumber>,
    /// The epoch in which this relay last took it over.
    taken: Option<Epoch>,
    /// This relay runs it, or has seen it to its end.
    is_here: bool,
    call: Option<Call>,
    /// When a player who has nothing to bring first asked for it, since it was last here.
    missed_since: Option<Time>,
    /// How many of its matches are remembered.
    matches: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Memory {
    entries: HashMap<u64, Entry>,
    series_of: HashMap<MatchId, Series>,
    oldest_first: VecDeque<MatchId>,
}

impl Memory {
    /// Refuses takeovers from terms before `floor`. A later epoch than its own has taken the session away.
    pub(crate) fn raise_floor(&mut self, series: Series, id: MatchId, floor: TermNumber) {
        let entry = self.entry(series, id);
        entry.floor = entry.floor.max(floor);
        entry.is_here &= entry.taken.is_some_and(|own| own >= floor.epoch);
    }

    /// Leaves the session to the relay that has it at `order`, unless a later term is known.
    pub(crate) fn leave_to(&mut self, series: Series, id: MatchId, order: TermNumber) -> bool {
        let entry = self.entry(series, id);
        if entry.floor <= order {
            (entry.floor, entry.kept) =
                (TermNumber { serial: order.serial + 1, ..order }, Some(order));
        }
        entry.kept == Some(order)
    }

    pub(crate) fn note_call(&mut self, term: &Term, call: Call) {
        self.entry(term.series, term.id).call = Some(call);
    }

    /// This relay has become the leader of `term`.
    pub(crate) fn note_takeover(&mut self, term: &Term) {
        let entry = self.entry(term.series, term.id);
        (entry.taken, entry.is_here) = (Some(term.order.epoch), true);
    }

    /// This relay has dropped its copy of the match `id` without a result.
    pub(crate) fn note_departure(&mut self, series: Series, id: MatchId) {
        let entry = self.entry(series, id);
        (entry.is_here, entry.call, entry.missed_since) = (false, None, None);
    }

    /// Whether the session may still be brought back, or be found at another relay, by a player who asks
    /// for it `now`.
    pub(crate) fn expects_return(&mut self, now: Time, term: &Term) -> bool {
        now < *self.entry(term.series, term.id).missed_since.get_or_insert(now) + RETURN_WINDOW
    }

    pub(crate) fn taken(&self, series: Series) -> Option<Epoch> {
        self.entries.get(&series.0)?.taken
    }

    pub(crate) fn call(&self, series: Series) -> Option<&Call> {
        self.entries.get(&series.0)?.call.as_ref()
    }

    /// Whether a later term is known to be in force.
    pub(crate) fn is_outdated(&self, term: &Term) -> bool {
        self.entries.get(&term.series.0).is_some_and(|entry| term.order < entry.floor)
    }

    /// Whether the relay `own` has had the session last, as far as it knows.
    pub(crate) fn is_here(&self, term: &Term, own: BootId) -> bool {
        self.entries.get(&term.series.0).map_or(term.leader == own, |entry| entry.is_here)
    }

    /// Whether this relay has taken the match over, and has not given it up. None if it knows of no move.
    pub(crate) fn has_taken(&self, id: MatchId) -> Option<bool> {
        Some(self.entries.get(&self.series_of.get(&id)?.0)?.is_here)
    }

    /// Whether the relay `own` may take a session over: as its standby, or at the address that it has been
    /// run at. A relay that has stood by for it knows that the player is wrong about that.
    pub(crate) fn may_take_over(&self, pledge: &Pledge, own: BootId) -> bool {
        let term = &pledge.term;
        let has_stood_by = self.entries.get(&term.series.0).is_some_and(|entry| {
            entry.taken.is_none() && entry.floor != TermNumber::default() && term.leader != own
        });
        let is_home = term.leader == own || (pledge.is_home && !has_stood_by);
        (is_home || term.standby() == Some(own)) && !self.is_outdated(term)
    }

    fn entry(&mut self, series: Series, id: MatchId) -> &mut Entry {
        let earlier = self.series_of.insert(id, series);
        match earlier {
            None => {
                if self.oldest_first.len() == MAX_MATCHES {
                    self.forget_oldest();
                }
                self.oldest_first.push_back(id);
            }
            // A match that was recovered without its terms has a second series, which takes the first's place.
            Some(earlier) if earlier != series => self.release(earlier),
            Some(_) => {}
        }
        let entry = self.entries.entry(series.0).or_default();
        entry.matches += usize::from(earlier != Some(series));
        entry
    }

    fn forget_oldest(&mut self) {
        let oldest = self.oldest_first.pop_front();
        if let Some(series) = oldest.and_then(|id| self.series_of.remove(&id)) {
            self.release(series);
        }
    }

    fn release(&mut self, series: Series) {
        match self.entries.get_mut(&series.0) {
            Some(Entry { matches: count @ 2.., .. }) => *count -= 1,
            _ => _ = self.entries.remove(&series.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::moves::Roll;

    #[test]
    fn a_later_epoch_takes_a_session_from_the_relay_that_has_seen_it_end() {
        let (series, id, own) = (Series(1), MatchId(7), BootId(4));
        let order = TermNumber { epoch: Epoch::default().next(2), serial: 3 };
        let term = Term { series, order, id, leader: own, roll: Roll::default(), former: None };
        let mut memory = Memory::default();
        memory.note_takeover(&term);
        memory.raise_floor(series, id, order);
        assert!(memory.is_here(&term, own));
        memory.raise_floor(series, id, TermNumber { epoch: order.epoch.next(0), serial: 0 });
        assert!(!memory.is_here(&term, own));
    }
}
