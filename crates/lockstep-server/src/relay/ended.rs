//! What the relay remembers of sessions that it has freed, so that it can answer their tokens.

use std::collections::{HashMap, VecDeque};

use lockstep_proto::{MatchId, Refusal};

use crate::refusals::{everyone_left, kicked, load_timeout};
use crate::token::SeatId;

/// Past this many matches, the oldest is forgotten.
const MAX_MATCHES: usize = 16_384;

/// The seats that were taken from their players, who may not have heard of it.
#[derive(Debug, Default)]
pub(super) struct LostSeats {
    pub(super) late: Box<[SeatId]>,
    pub(super) kicked: Box<[SeatId]>,
}

impl LostSeats {
    pub(super) fn is_empty(&self) -> bool {
        self.late.is_empty() && self.kicked.is_empty()
    }
}

#[derive(Debug, Default)]
pub(super) struct Ended {
    matches: HashMap<MatchId, LostSeats>,
    oldest_first: VecDeque<MatchId>,
}

impl Ended {
    pub(super) fn insert(&mut self, id: MatchId, lost: LostSeats) {
        if self.matches.insert(id, lost).is_none() {
            self.oldest_first.push_back(id);
        }
        if self.oldest_first.len() > MAX_MATCHES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.matches.remove(&oldest);
        }
    }

    pub(super) fn contains(&self, id: MatchId) -> bool {
        self.matches.contains_key(&id)
    }

    /// The answer to a token for `seat`, if its match is known to have ended.
    pub(super) fn refusal(&self, id: MatchId, seat: SeatId) -> Option<Refusal> {
        Some(match self.matches.get(&id)? {
            lost if lost.kicked.contains(&seat) => kicked(),
            lost if lost.late.contains(&seat) => load_timeout(),
            _ => everyone_left(),
        })
    }
}
