//! Tells everyone once a second how each player is doing, and who holds the match up.

use std::time::Duration;

use lockstep_core::{Slot, Status, Time};
use lockstep_link::Link;
use lockstep_proto::Holdup;
use lockstep_proto::history::History;
use lockstep_proto::limits::LINK_SILENCE;
use lockstep_proto::wire::{List, Standing, ToClient};

use crate::outbox::Outbox;
use crate::session::seats::{Player, Roster};

const INTERVAL: Duration = Duration::from_secs(1);
const BAD_LOSS_PERCENT: u8 = 8;

#[derive(Debug)]
pub(crate) struct Health {
    next_announcement: Time,
    samples: u32,
    /// By seat: in how many of the samples it was the one furthest behind.
    trailed: Vec<u32>,
    encoded: Vec<u8>,
}

/// What the match as a whole shows about one player.
struct Symptoms {
    /// It was the one furthest behind for most of the last second.
    trails: bool,
    is_substituted: bool,
    /// The rate has been lowered for its machine.
    sets_rate: bool,
    /// Some player has had to wait for input.
    match_stalls: bool,
}

impl Health {
    pub(crate) fn new(start: Time, slots: usize) -> Self {
        let next_announcement = start + INTERVAL;
        Self { next_announcement, samples: 0, trailed: vec![0; slots], encoded: Vec::new() }
    }

    /// Notes who trails, and announces the standings if it is time to.
    pub(crate) fn tick(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        history: &History,
        slowed_by: Option<Slot>,
    ) {
        self.sample(roster, history);
        if now < self.next_announcement {
            return;
        }
        let match_stalls = roster.players().any(|player| player.report.stalled);
        let standings = Slot::all(self.trailed.len()).map(|slot| {
            let Some(seat) = roster.owner_of(slot) else { return Standing::default() };
            let link = seat.connection().and_then(|connection| out.link(connection));
            let (Some(player), Some(link)) = (&seat.player, link) else {
                return Standing { holdup: Holdup::Link, ..Standing::default() };
            };
            let symptoms = Symptoms {
                trails: self.trailed[seat.name.index()] * 2 > self.samples,
                is_substituted: seat.track(history).last().status() == Status::Substituted,
                sets_rate: slowed_by == Some(seat.name),
                match_stalls,
            };
            standing(player, link, holdup(now, player, link, &symptoms))
        });
        let standings = List::new(standings, &mut self.encoded);
        out.queue(roster.connections(), &ToClient::Standings { standings });
        (self.next_announcement, self.samples) = (now + INTERVAL, 0);
        self.trailed.fill(0);
    }

    fn sample(&mut self, roster: &Roster, history: &History) {
        let (complete, leading_end) = (history.complete(), roster.leading_end(history));
        self.samples += 1;
        for seat in roster.playing() {
            let trails = seat.track(history).end() == complete && complete < leading_end;
            self.trailed[seat.name.index()] += u32::from(trails || roster.seats().len() == 1);
        }
    }
}

fn holdup(now: Time, player: &Player, link: &Link, symptoms: &Symptoms) -> Holdup {
    let Symptoms { trails, is_substituted, sets_rate, match_stalls } = *symptoms;
    // Everyone runs slowly behind a slow machine, so only the one that trails can be the cause.
    let is_too_slow = player.report.overloaded && (trails || player.report.behind);
    if now.since(link.last_heard()) >= LINK_SILENCE {
        Holdup::Link
    } else if sets_rate || is_too_slow {
        Holdup::Cpu
    } else if link.loss_percent() >= BAD_LOSS_PERCENT || is_substituted || (trails && match_stalls)
    {
        Holdup::Link
    } else {
        Holdup::None
    }
}

/// How `player` is doing on `link`.
pub(crate) fn standing(player: &Player, link: &Link, holdup: Holdup) -> Standing {
    let round_trip = link.round_trip().median().unwrap_or_default();
    Standing {
        round_trip_ms: round_trip.as_millis().try_into().unwrap_or(u16::MAX),
        loss_percent: link.loss_percent(),
        input_delay_frames: player.delay_frames.try_into().unwrap_or(u8::MAX),
        holdup,
    }
}
