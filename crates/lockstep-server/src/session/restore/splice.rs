//! Picks the history that a restarted relay goes on from.
//!
//! Offers that fit together are joined into one version, which keeps all that any of them holds. If
//! there are several versions, the one with the most seats wins, and of those the longest. After a move,
//! only the offers of the latest epoch compete, since the others may be of a copy that has lost.

use lockstep_core::SlotSet;
use lockstep_proto::DirectiveLog;
use lockstep_proto::history::{History, JoinError};

use super::offers::Offer;

#[derive(Debug)]
pub(crate) struct Splice {
    pub(crate) history: History,
    pub(crate) directives: DirectiveLog,
    /// The offers that it is made of.
    pub(super) agreeing: Vec<Offer>,
    /// The seats whose offers were left out, because they contradict it.
    pub(super) conflicting: SlotSet,
    /// The slots of all who offered a history.
    pub(super) witnesses: SlotSet,
}

/// None if nobody has seen the match start.
pub(crate) fn splice(mut offers: Vec<Offer>) -> Option<Splice> {
    offers.retain(|offer| offer.has_started);
    offers.sort_by_key(|offer| (offer.tail.start(), offer.seat));
    let witnesses = offers.iter().flat_map(|offer| offer.slots).collect();

    let latest = offers.iter().map(|offer| offer.epoch).max()?;
    let mut versions: Vec<(History, SlotSet)> = Vec::new();
    for offer in offers.iter().filter(|offer| offer.epoch == latest) {
        let fitting = versions
            .iter_mut()
            .find_map(|(history, seats)| join(history, &offer.tail).then_some(seats));
        match fitting {
            Some(seats) => *seats = *seats | offer.seat.into(),
            None => versions.push((offer.tail.clone(), offer.seat.into())),
        }
    }
    let (mut history, mut seats) =
        versions.into_iter().max_by_key(|(history, seats)| (seats.len(), history.complete()))?;
    for offer in offers.iter().filter(|offer| offer.epoch != latest) {
        if offer.tail.complete() > history.start() && history.extend(&offer.tail).is_ok() {
            seats = seats | offer.seat.into();
        }
    }

    let outvoted = offers.extract_if(.., |offer| !seats.contains(offer.seat));
    let conflicting = outvoted.map(|offer| offer.seat).collect();
    let directives = DirectiveLog::splice(offers.iter().map(|offer| &offer.directives));
    Some(Splice { history, directives, agreeing: offers, conflicting, witnesses })
}

/// Adds a tail that starts no earlier than `history`. Returns false if the two conflict.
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

#[cfg(test)]
mod tests {
    use lockstep_core::{Frame, Slot, SlotInput, Status};

    use super::*;
    use crate::moves::Epoch;

    /// The offer of a player who holds ten frames of `held` from every slot.
    fn offer(seat: usize, held: u8) -> Offer {
        let mut tail = History::new(3);
        for slot in Slot::all(3) {
            (0..10).for_each(|_| tail.push(slot, &SlotInput::new(Status::Present, &[held])));
        }
        let (seat, directives) = (Slot::new(seat), DirectiveLog::default());
        Offer {
            seat,
            slots: seat.into(),
            has_started: true,
            epoch: None,
            oldest: Frame::ZERO,
            tail,
            directives,
        }
    }

    #[test]
    fn a_later_epoch_wins_against_more_seats_of_an_earlier_one() {
        let (earlier, later) = (Some(Epoch::default()), Some(Epoch::default().next(0)));
        let offers = [(0, 1, earlier), (1, 1, earlier), (2, 9, later)];
        let offers = offers.map(|(seat, held, epoch)| Offer { epoch, ..offer(seat, held) });
        let splice = splice(offers.into()).unwrap();
        assert_eq!(splice.conflicting, Slot::all(2).collect());
        assert_eq!(splice.history.track(Slot::new(0)).last().held(), [9]);
    }

    #[test]
    fn the_majority_wins_a_conflict_whichever_seat_dissents() {
        for dissenter in 0..3 {
            let offers = (0..3).map(|seat| offer(seat, if seat == dissenter { 9 } else { 1 }));
            let splice = splice(offers.collect()).unwrap();
            assert_eq!(splice.conflicting, Slot::new(dissenter).into());
            assert_eq!(splice.history.track(Slot::new(0)).last().held(), [1]);
        }
    }
}
