//! Rebuilds a match after the relay has restarted, from what its players hold.
//!
//! `offers` waits for the ends of the players' histories, and `splice` picks the history that the
//! match goes on from. While it is played, `backfill` fetches the older frames. This file keeps what
//! a restored match has to remember.

mod backfill;
mod offers;
mod splice;

use std::time::Duration;

use backfill::Backfill;
use lockstep_core::{Frame, SlotSet, Time};
use lockstep_proto::Rules;
use lockstep_proto::history::History;
pub(super) use offers::{Offer, Offers, Verdict};
pub(super) use splice::{Splice, splice};

use super::seats::Roster;
use crate::config::Config;
use crate::member::Member;
use crate::outbox::TransferLanes;

/// Players get this long to send what they had stamped, before any of them is substituted.
pub(super) const RESPITE: Duration = Duration::from_millis(500);
/// The players' latest checksums have been counted again within this time.
const REVOTE_TIME: Duration = Duration::from_secs(3);
/// A member this far past the splice has played on since, so its frames come from this relay.
const MAX_OVERLAP_FRAMES: u32 = 4096;

#[derive(Debug)]
pub(super) struct Restored {
    at: Time,
    /// The frames that the splice had from every slot.
    start: Frame,
    end: Frame,
    conflicting: SlotSet,
    witnesses: SlotSet,
    /// None once it has ended.
    backfill: Option<Backfill>,
}

impl Restored {
    pub(super) fn new(now: Time, config: &Config, rules: &Rules, splice: &Splice) -> Self {
        Self {
            at: now,
            start: splice.history.start(),
            end: splice.history.complete(),
            conflicting: splice.conflicting,
            witnesses: splice.witnesses,
            backfill: Some(Backfill::new(now, config, rules, &splice.agreeing)),
        }
    }

    /// The slots of the players who offered a history.
    pub(super) fn witnesses(&self) -> SlotSet {
        self.witnesses
    }

    pub(super) fn awaits_votes(&self, now: Time) -> bool {
        now < self.at + REVOTE_TIME
    }

    pub(super) fn is_backfilling(&self) -> bool {
        self.backfill.is_some()
    }

    /// Whether older frames are likely enough to come that a joiner should wait for them.
    pub(super) fn expects_older_frames(&self, now: Time) -> bool {
        self.backfill.as_ref().is_some_and(|backfill| backfill.is_promising(now))
    }

    /// Where to begin for a member whose frames before `from` may come from the earlier relay. It is
    /// sent some that it holds already, so that it notices if the splice has others.
    pub(super) fn resend_from(&self, member: Member, from: Frame) -> Frame {
        if from.since(self.end) > MAX_OVERLAP_FRAMES {
            return from;
        }
        let is_conflicting = member.seat.is_some_and(|seat| self.conflicting.contains(seat));
        from.min(if is_conflicting { self.start + 1 } else { self.end })
    }

    /// Moves the backfill on, and returns whether older frames have been put in front of `history`.
    pub(super) fn backfill(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        roster: &Roster,
        history: &mut History,
    ) -> bool {
        let start = history.start();
        self.backfill.take_if(|backfill| backfill.poll(now, lanes, roster, history).is_break());
        history.start() != start
    }
}
