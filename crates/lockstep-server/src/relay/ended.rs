//! What the relay remembers of sessions that it has freed, so that it can answer their tokens.

use std::collections::{HashMap, VecDeque};

use lockstep_proto::{MatchId, Refusal};

use crate::refusals::{everyone_left, load_timeout};
use crate::token::SeatId;

/// Past this many matches, the oldest is forgotten.
const MAX_MATCHES: usize = 16_384;

#[derive(Debug, Default)]
pub(super) struct Ended {
    /// By match: the seats that were lost for loading too long.
    late_loaders: HashMap<MatchId, Box<[SeatId]>>,
    oldest_first: VecDeque<MatchId>,
}

impl Ended {
    pub(super) fn insert(&mut self, id: MatchId, late_loaders: &[SeatId]) {
        if self.late_loaders.insert(id, late_loaders.into()).is_none() {
            self.oldest_first.push_back(id);
        }
        if self.oldest_first.len() > MAX_MATCHES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.late_loaders.remove(&oldest);
        }
    }

    pub(super) fn contains(&self, id: MatchId) -> bool {
        self.late_loaders.contains_key(&id)
    }

    /// The answer to a token for `seat`, if its match is known to have ended.
    pub(super) fn refusal(&self, id: MatchId, seat: SeatId) -> Option<Refusal> {
        let was_late = self.late_loaders.get(&id)?.contains(&seat);
        Some(if was_late { load_timeout() } else { everyone_left() })
    }
}
