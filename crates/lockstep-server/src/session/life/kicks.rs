//! Counts the votes to kick a player.

use std::time::Duration;

use lockstep_core::{SlotSet, Time};
use lockstep_proto::session::SeatId;

use crate::session::seats::{Part, Roster, Seat};

/// How long a vote stands.
const VOTE_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy)]
struct Vote {
    voter: SeatId,
    target: SeatId,
    until: Time,
}

#[derive(Debug, Default)]
pub(crate) struct KickVotes(Vec<Vote>);

impl KickVotes {
    /// Takes a vote, and returns whether it makes a majority. Players who are away or hold the match up
    /// do not count against it, so that those who are left can always stop waiting for them.
    pub(crate) fn cast(
        &mut self,
        now: Time,
        roster: &Roster,
        voter: SeatId,
        target: SeatId,
    ) -> bool {
        self.0.retain(|vote| (vote.voter, vote.target) != (voter, target));
        self.0.push(Vote { voter, target, until: now + VOTE_LIFETIME });
        let votes = self.against(roster, target);
        let counts = |seat: &Seat| {
            seat.player.is_some() && seat.part != Part::Done && !seat.hold().is_missed()
        };
        votes.len() * 2 > (votes | roster.names(counts)).len()
    }

    /// The names of the seats that have voted to kick `target`.
    pub(super) fn against(&self, roster: &Roster, target: SeatId) -> SlotSet {
        let votes = self.0.iter().filter(|vote| vote.target == target);
        votes.filter_map(|vote| Some(roster.seat_with_id(vote.voter)?.name)).collect()
    }

    pub(super) fn expire(&mut self, now: Time) {
        self.0.retain(|vote| now < vote.until);
    }
}
