//! Who runs a session, and whose word it takes to move it.
//!
//! A relay needs half of the seats to go on, and another needs more than half to take over. The two
//! always share a seat, and a seat that has promised itself to a later epoch never counts for an earlier
//! one again. While the seats change, both the old and the new ones count.

use std::collections::BTreeSet;

use lockstep_proto::session::SeatId;
use lockstep_proto::{MatchId, wire};
use serde::{Deserialize, Serialize};

use crate::seal_key::SealKey;
use crate::token::BootId;

const PLEDGE_VERSION: u8 = 1;
const PLEDGE_PURPOSE: &[u8; 4] = b"term";
const PROMISE_PURPOSE: &[u8; 4] = b"vows";

pub(crate) type Seats = BTreeSet<SeatId>;

/// Names a session through all its moves and rematches. It is random.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Series(pub(crate) u64);

/// Rises with each takeover.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Epoch(u64);

impl Epoch {
    /// The `lot` tells apart two relays that try to take over at once.
    pub(crate) fn next(self, lot: u32) -> Self {
        Self((self.0 | u64::from(u32::MAX)).saturating_add(1) | u64::from(lot))
    }

    /// What a player shows once it has promised to count for no earlier epoch. Promises sort by their epochs.
    pub(crate) fn promise(self, series: Series, key: &SealKey) -> Vec<u8> {
        key.seal_bytes(PROMISE_PURPOSE, [self.0, series.0].map(u64::to_be_bytes).concat())
    }

    fn of_promise(sealed: &[u8], series: Series, key: &SealKey) -> Option<Self> {
        let (epoch, rest) = key.open_bytes(PROMISE_PURPOSE, sealed)?.split_first_chunk()?;
        (rest == series.0.to_be_bytes()).then_some(Self(u64::from_be_bytes(*epoch)))
    }
}

/// A term's place among those of its series.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TermNumber {
    pub(crate) epoch: Epoch,
    pub(crate) serial: u32,
}

/// The seats that have a say, and where they may take the session.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Roll {
    pub(crate) seats: Seats,
    /// None while the session is *pinned*: it cannot move, so nobody's word is needed.
    pub(crate) standby: Option<BootId>,
}

impl Roll {
    pub(crate) fn is_pinned(&self) -> bool {
        self.standby.is_none()
    }

    fn count(&self, is_counted: impl Fn(SeatId) -> bool) -> usize {
        self.seats.iter().filter(|&&seat| is_counted(seat)).count()
    }

    pub(crate) fn has_half(&self, is_counted: impl Fn(SeatId) -> bool) -> bool {
        self.is_pinned() || self.count(is_counted) * 2 >= self.seats.len()
    }

    fn has_majority(&self, is_counted: impl Fn(SeatId) -> bool) -> bool {
        self.is_pinned() || self.count(is_counted) * 2 > self.seats.len()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Term {
    pub(crate) series: Series,
    pub(crate) order: TermNumber,
    pub(crate) id: MatchId,
    /// The relay that has issued it.
    pub(crate) leader: BootId,
    pub(crate) roll: Roll,
    /// The roll before, until enough seats are known to have the new one.
    pub(crate) former: Option<Roll>,
}

impl Term {
    fn rolls(&self) -> impl Iterator<Item = &Roll> {
        [&self.roll].into_iter().chain(&self.former)
    }

    pub(crate) fn lists(&self, seat: SeatId) -> bool {
        self.rolls().any(|roll| roll.seats.contains(&seat))
    }

    /// Whether the session cannot be taken over without `seat` being counted.
    pub(crate) fn counts(&self, seat: SeatId) -> bool {
        self.standby().is_none() || self.rolls().all(|roll| roll.seats.contains(&seat))
    }

    /// Whether it was pinned, and not every seat is known to have heard that it no longer is.
    pub(crate) fn is_unpinning(&self) -> bool {
        self.former.as_ref().is_some_and(Roll::is_pinned)
    }

    /// Whether no term of this series can have let the session move since this one's leader had it.
    pub(crate) fn is_pinned(&self) -> bool {
        self.rolls().all(Roll::is_pinned)
    }

    /// The relay that may take the session over.
    pub(crate) fn standby(&self) -> Option<BootId> {
        self.roll.standby.filter(|_| !self.is_unpinning())
    }

    /// Whether the session can have gone to no relay but this one.
    pub(crate) fn names_only(&self, standby: BootId) -> bool {
        self.rolls().all(|roll| roll.standby.is_none_or(|it| it == standby))
    }

    /// Whether these seats are enough for the leader to go on.
    pub(crate) fn has_half(&self, is_counted: impl Fn(SeatId) -> bool) -> bool {
        self.is_unpinning() || self.rolls().all(|roll| roll.has_half(&is_counted))
    }

    /// Whether these seats are enough for a takeover.
    pub(crate) fn has_majority(&self, is_counted: impl Fn(SeatId) -> bool) -> bool {
        self.rolls().all(|roll| roll.has_majority(&is_counted))
    }

    /// Ends the change of the roll if enough seats are known to have this term, and returns whether it has.
    ///
    /// A seat that takes its session for pinned would recover it alone after a restart. So every seat must
    /// have heard that it no longer is.
    pub(crate) fn settle(&mut self, has_it: impl Fn(SeatId) -> bool) -> bool {
        let is_enough = match self.is_unpinning() {
            true => self.roll.seats.iter().all(|&seat| has_it(seat)),
            false => self.has_half(has_it),
        };
        self.former.take_if(|_| is_enough).is_some()
    }

    /// Has `standby` take the place of the one that it names.
    pub(crate) fn rename_standby(&mut self, standby: BootId) {
        for roll in [&mut self.roll].into_iter().chain(&mut self.former) {
            roll.standby = roll.standby.and(Some(standby));
        }
    }
}

/// What a player holds of its session's term, and shows on every new link. Only a relay can read it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pledge {
    pub(crate) seat: SeatId,
    pub(crate) term: Term,
    /// The term's epoch, or a later one that the player has promised itself to.
    #[serde(skip)]
    pub(crate) epoch: Epoch,
    /// The player says that it has had the term from the address that it is calling now.
    #[serde(skip)]
    pub(crate) is_home: bool,
    /// It has something of the session to bring. A takeover without such a player could only lose it.
    #[serde(skip)]
    pub(crate) is_holder: bool,
}

impl Pledge {
    pub(crate) fn new(seat: SeatId, term: Term) -> Self {
        Self { seat, epoch: term.order.epoch, term, is_home: false, is_holder: false }
    }

    pub(crate) fn seal(&self, key: &SealKey) -> Vec<u8> {
        let mut bytes = vec![PLEDGE_VERSION];
        wire::encode(self, &mut bytes);
        key.seal_bytes(PLEDGE_PURPOSE, bytes)
    }

    /// None unless a relay with this key has sealed it.
    pub(crate) fn open(sealed: &[u8], promise: &[u8], key: &SealKey) -> Option<Self> {
        let bytes = key.open_bytes(PLEDGE_PURPOSE, sealed)?.strip_prefix(&[PLEDGE_VERSION])?;
        let pledge: Self = wire::decode(bytes).ok()?;
        let promised = Epoch::of_promise(promise, pledge.term.series, key).unwrap_or_default();
        Some(Self { epoch: promised.max(pledge.term.order.epoch), ..pledge })
    }
}

#[cfg(test)]
mod tests {
    use lockstep_link::SecretKey;

    use super::*;

    fn roll(seats: impl IntoIterator<Item = u64>) -> Roll {
        Roll { seats: seats.into_iter().map(SeatId).collect(), standby: Some(BootId(5)) }
    }

    fn term(roll: Roll, former: Option<Roll>) -> Term {
        let order = TermNumber { epoch: Epoch::default().next(2), serial: 3 };
        Term { series: Series(1), order, id: MatchId(7), leader: BootId(4), roll, former }
    }

    #[test]
    fn no_split_of_the_seats_lets_one_side_go_on_and_the_other_take_over() {
        let rolls = || (1..32).map(|set: u32| roll((0..5).filter(|seat| set >> seat & 1 == 1)));
        for (old, new) in rolls().flat_map(|old| rolls().map(move |new| (old.clone(), new))) {
            let changing = term(new.clone(), Some(old.clone()));
            let terms = [term(old, None), changing, term(new, None)];
            for (pair, split) in terms.windows(2).flat_map(|it| (0..32).map(move |n| (it, n))) {
                let stays = |seat: SeatId| split >> seat.0 & 1 == 1;
                for [ours, theirs] in [[0, 0], [0, 1], [1, 0], [1, 1]] {
                    assert!(
                        !(pair[ours].has_half(stays) && pair[theirs].has_majority(|it| !stays(it)))
                    );
                }
            }
        }
    }

    #[test]
    fn a_stored_pledge_is_read_and_written_alike_and_an_altered_one_is_not_read() {
        let key = SealKey::new(&SecretKey::from_secret([1; 32]));
        let term = term(roll([1, 2]), Some(roll([1])));
        let pledge = Pledge::new(SeatId(2), term);
        let stored = hex::decode(include_str!("../../tests/fixtures/v1.pledge").trim()).unwrap();
        assert_eq!(hex::encode(pledge.seal(&key)), hex::encode(&stored));
        assert_eq!(Pledge::open(&stored, &[], &key), Some(pledge.clone()));
        let later = pledge.epoch.next(0);
        for (series, epoch) in [(Series(1), later), (Series(2), pledge.epoch)] {
            let shown = Pledge::open(&stored, &later.promise(series, &key), &key);
            assert_eq!(shown.unwrap().epoch, epoch);
        }
        for at in 0..stored.len() {
            let mut altered = stored.clone();
            altered[at] ^= 1;
            assert_eq!(Pledge::open(&altered, &[], &key), None);
        }
    }
}
