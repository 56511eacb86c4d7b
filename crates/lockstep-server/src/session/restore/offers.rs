//! Collects what each returning player holds of a match, and decides how long to wait for the others.

use std::collections::BTreeMap;
use std::mem::take;
use std::time::Duration;

use lockstep_core::{Frame, Slot, SlotSet, Time};
use lockstep_proto::DirectiveLog;
use lockstep_proto::history::History;
use lockstep_proto::session::Board;

use crate::config::{Config, millis};
use crate::moves::Epoch;

/// A minority may hold only an old part of the match, so it waits this many times as long.
const MINORITY_WAITS: u32 = 3;
/// The most that a crowd at the gate adds to the wait, whatever the limits.
const MAX_CROWD_WAIT: Duration = Duration::from_secs(120);

/// What one returning player holds.
#[derive(Debug)]
pub(crate) struct Offer {
    pub(crate) seat: Slot,
    pub(crate) slots: SlotSet,
    /// Whether the player has seen the match start.
    pub(crate) has_started: bool,
    /// The epoch that its history is from, in a session that can move.
    pub(crate) epoch: Option<Epoch>,
    /// The first frame of its whole history.
    pub(crate) oldest: Frame,
    /// The end of its history.
    pub(crate) tail: History,
    pub(crate) directives: DirectiveLog,
}

#[derive(Debug)]
pub(crate) enum Verdict {
    Wait,
    /// At least one of these offers holds the match.
    TakeUp(Vec<Offer>),
    /// The wait is over, and no offer holds the match.
    Unheld {
        /// The seats whose players are to be told that it is over.
        dismissed: SlotSet,
        /// A player who holds it may still come.
        is_hopeful: bool,
    },
}

#[derive(Debug)]
pub(crate) struct Offers {
    since: Time,
    wait: Duration,
    /// Until when a player who holds the match is awaited, if none of the others does.
    hopeful_until: Time,
    /// How much longer it may still wait because the relay is turning handshakes away.
    crowd_allowance: Duration,
    all_slots: SlotSet,
    /// Others may have dropped in since, so the wait does not end when these are back.
    may_have_more: bool,
    offers: Vec<Offer>,
    /// The seats that a new process has taken.
    new_processes: SlotSet,
    epochs: BTreeMap<Slot, Option<Epoch>>,
    /// When a client last took a seat.
    returned_at: Time,
    is_dormant: bool,
}

impl Offers {
    pub(crate) fn new(now: Time, config: &Config, slots: usize, hopeful_until: Time) -> Self {
        // One address gets half of the handshakes, and everyone may be behind a few.
        let per_second = config.limits.max_handshakes_per_second.div_ceil(2);
        let time_to_fill = Duration::from_secs(1) * config.limits.max_connections / per_second;
        Self {
            since: now,
            wait: millis(config.session.recovery_wait_ms),
            hopeful_until,
            crowd_allowance: time_to_fill.min(MAX_CROWD_WAIT),
            all_slots: Slot::all(slots).collect(),
            may_have_more: false,
            offers: Vec::new(),
            new_processes: SlotSet::EMPTY,
            epochs: BTreeMap::new(),
            returned_at: now,
            is_dormant: false,
        }
    }

    /// Only the players on `board` are known to be in the match.
    pub(crate) fn expect(&mut self, board: &Board) {
        (self.all_slots, self.may_have_more) = (board.taken(), board.setup.policy.drop_in);
    }

    /// Moves the end of the wait back by `duration`.
    pub(crate) fn postpone(&mut self, duration: Duration) {
        self.since += duration;
        self.hopeful_until += duration;
    }

    /// For `duration` the relay has been turning clients away, who may be this match's players.
    pub(crate) fn wait_for_crowd(&mut self, duration: Duration) {
        let allowed = duration.min(self.crowd_allowance);
        self.crowd_allowance -= allowed;
        self.postpone(allowed);
    }

    /// A client has taken `seat`. One that `takes_over` has only a token, and no lobby to go back to.
    pub(crate) fn note_return(
        &mut self,
        now: Time,
        seat: Slot,
        takes_over: bool,
        epoch: Option<Epoch>,
    ) {
        self.returned_at = now;
        self.epochs.insert(seat, epoch);
        let others = self.new_processes - seat.into();
        self.new_processes = if takes_over { others | seat.into() } else { others };
    }

    pub(crate) fn epoch_of(&self, seat: Slot) -> Option<Epoch> {
        *self.epochs.get(&seat)?
    }

    /// Whether the usual wait has passed, and it waits on for anyone who holds the match.
    pub(crate) fn is_dormant(&self) -> bool {
        self.is_dormant
    }

    /// Takes an offer, in place of any earlier one from its seat.
    pub(crate) fn accept(&mut self, now: Time, offer: Offer) {
        // The other holders get the whole wait from the first of them on.
        if offer.has_started && !self.offers.is_empty() && self.slots(true).is_empty() {
            (self.since, self.is_dormant) = (now, false);
        }
        self.offers.retain(|other| other.seat != offer.seat);
        self.offers.push(offer);
    }

    /// Drops the offers of these seats, which turn out to have been given up.
    pub(crate) fn withdraw(&mut self, seats: SlotSet) {
        self.offers.retain(|offer| !seats.contains(offer.seat));
    }

    /// Too few seats are here to take the match over. If none of them holds it, the others may have given
    /// theirs up to open a new lobby, which this session must not keep them from.
    pub(crate) fn note_minority(&mut self, now: Time) {
        self.is_dormant =
            self.slots(true).is_empty() && now >= self.since + self.wait * MINORITY_WAITS;
    }

    /// Drops the offers of the players who have come from a lobby and would go back to one. Returns their seats.
    pub(crate) fn withdraw_lobby_players(&mut self) -> SlotSet {
        let empty_handed = self.offers.iter().filter(|offer| !offer.has_started);
        let seats = empty_handed.map(|offer| offer.seat).collect::<SlotSet>() - self.new_processes;
        self.withdraw(seats);
        seats
    }

    /// The wait ends early once the `awaited` seats have made their offers.
    pub(crate) fn poll(&mut self, now: Time, awaited: Option<SlotSet>) -> Verdict {
        let offered: SlotSet = self.offers.iter().map(|offer| offer.seat).collect();
        let has_all = awaited.is_some_and(|seats| (seats - offered).is_empty());
        let is_gone = |&slot: &Slot| self.offers.iter().any(|it| it.tail.track(slot).is_gone());
        let expected = self.all_slots - self.all_slots.iter().filter(is_gone).collect();
        let (holders, empty_handed) = (self.slots(true), self.slots(false));
        let is_minority = (holders | empty_handed).len() * 2 < expected.len();
        let waits = if is_minority { MINORITY_WAITS } else { 1 };
        let has_waited = has_all || now >= self.since + self.wait * waits;

        if !holders.is_empty() {
            // An empty-handed client does not end the wait early. Its token may be that of a player
            // who quit the lobby, whose successor holds the match.
            let is_over = has_waited || ((expected - holders).is_empty() && !self.may_have_more);
            return if is_over { Verdict::TakeUp(take(&mut self.offers)) } else { Verdict::Wait };
        }
        let is_everyone_back = empty_handed == expected;
        // One who has only just come may hold the match, and the others must not be sent away before it has said so.
        let is_offer_coming = self.epochs.keys().any(|&seat| !offered.contains(seat))
            && now < self.returned_at + self.wait;
        if !is_everyone_back && (!has_waited || is_offer_coming) {
            return Verdict::Wait;
        }
        self.is_dormant = true;
        let is_hopeful = !is_everyone_back && !self.offers.is_empty() && now < self.hopeful_until;
        // Players from a lobby go and open another. A new process has nothing to do but wait.
        let staying = if is_hopeful { self.new_processes } else { SlotSet::EMPTY };
        Verdict::Unheld { dismissed: offered - staying, is_hopeful }
    }

    /// The slots whose offers say that the match has started, or those whose offers do not.
    fn slots(&self, has_started: bool) -> SlotSet {
        let picked = self.offers.iter().filter(|offer| offer.has_started == has_started);
        picked.flat_map(|offer| offer.slots).collect()
    }
}
