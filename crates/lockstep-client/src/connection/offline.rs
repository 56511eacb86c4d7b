//! Stands in for the relay of an offline game: it starts the match at once, and publishes every input.

use std::collections::VecDeque;

use lockstep_core::{Anchor, CommandLimits, Frame, MAX_SLOTS, Rate, Slot, Time};
use lockstep_proto::history::{History, MAX_INPUT_BYTES};
use lockstep_proto::wire::{Rest, ToClient, ToRelay};
use lockstep_proto::{MatchId, MatchInfo, Rules};
use rand_chacha::rand_core::Rng;

use crate::{Error, Options};

#[derive(Debug)]
pub(crate) struct Offline {
    replies: VecDeque<Vec<u8>>,
}

impl Offline {
    pub(super) fn new(options: &Options, rng: &mut impl Rng) -> Result<Self, Error> {
        let players = options.local_players;
        if !(1..=MAX_SLOTS).contains(&players) {
            return Err(Error::options(format!(
                "a match has from 1 to {MAX_SLOTS} players, not {players}"
            )));
        }
        let usual_rate = options.wishes.pacing.unwrap_or_default().default_rate();
        let rate = options.wishes.sim_rate_hz.map_or(Ok(usual_rate), Rate::try_from);
        let mut rules = Rules::default();
        rules.players_per_session = players as u8;
        rules.sim_rate_hz = rate.map_err(Error::options)?;
        rules.min_sim_rate_hz = rules.sim_rate_hz;
        rules.input_delay_frames = 0;
        // Whatever some relay would take must work offline too.
        rules.max_input_bytes = MAX_INPUT_BYTES as u32;
        rules.commands.max_bytes = CommandLimits::MAX_BYTES;
        rules.commands.bytes_per_second = CommandLimits::MAX_BYTES;
        rules.commands.per_second = u32::MAX;

        let info = MatchInfo::new(
            MatchId(rng.next_u64().into()),
            rules,
            rng.next_u64(),
            options.settings.clone(),
        );
        let excerpt = History::new(players).excerpt(Frame::ZERO, Frame::MAX);
        let replies = [
            ToClient::Welcome { info, slots: Slot::all(players).collect() },
            ToClient::History { excerpt: Rest(&excerpt) },
        ];
        Ok(Self { replies: replies.iter().map(ToClient::to_vec).collect() })
    }

    /// Replaces `out` by the next reply, and returns whether there was one.
    pub(super) fn next_message(&mut self, out: &mut Vec<u8>) -> bool {
        let Some(reply) = self.replies.pop_front() else { return false };
        *out = reply;
        true
    }

    pub(super) fn answer(&mut self, message: &ToRelay<'_>) {
        let reply = match *message {
            ToRelay::Ready => {
                ToClient::Clock { anchor: Anchor { frame: Frame::ZERO, at: Time::ZERO } }
            }
            // Every slot is local, so the two streams of batches are the same.
            ToRelay::Inputs { batch } => ToClient::Inputs { batch },
            _ => return,
        };
        self.replies.push_back(reply.to_vec());
    }
}
