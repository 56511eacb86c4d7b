//! Tells everyone how each player is doing, and who holds the match up.

use std::time::Duration;

use lockstep_core::{Slot, Status};
use lockstep_link::{ConnectionId, Link};
use lockstep_proto::history::History;
use lockstep_proto::wire::{Holdup, List, Standing, ToClient};

use super::roster::{Roster, Seat};
use crate::context::Context;

const BAD_LOSS_PERCENT: u8 = 8;
const BAD_SILENCE: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct Standings {
    samples: u32,
    /// By slot: in how many samples the seat was the one furthest behind.
    trailed: Vec<u32>,
    encoded: Vec<u8>,
}

impl Standings {
    pub(super) fn new(players: usize) -> Self {
        Self { samples: 0, trailed: vec![0; players], encoded: Vec::new() }
    }

    pub(super) fn sample(&mut self, roster: &Roster, history: &History) {
        let (complete, leading_end) = (history.complete(), roster.leading_end(history));
        self.samples += 1;
        for seat in roster.seats() {
            let trails = seat.track(history).end() == complete && complete < leading_end;
            self.trailed[seat.name.index()] += u32::from(trails || roster.seats().len() == 1);
        }
    }

    pub(super) fn announce(
        &mut self,
        cx: &mut Context,
        roster: &Roster,
        history: &History,
        slowed_by: Option<Slot>,
        to: impl Iterator<Item = ConnectionId>,
    ) {
        let is_stalling = roster
            .seats()
            .iter()
            .filter_map(|seat| seat.player.as_ref())
            .any(|it| it.report.stalled);
        let standings = Slot::all(self.trailed.len()).map(|slot| {
            let seat = roster
                .get(slot)
                .or_else(|| roster.seats().iter().find(|seat| seat.slots.contains(slot)));
            seat.map_or_else(Standing::default, |seat| {
                let trails = self.trailed[seat.name.index()] * 2 > self.samples;
                standing(cx, seat, history, trails, is_stalling, slowed_by == Some(seat.name))
            })
        });
        let standings = List::new(standings, &mut self.encoded);
        cx.connections.queue(to, &ToClient::Standings { standings });
        self.samples = 0;
        self.trailed.fill(0);
    }
}

/// The loss in the worse direction.
pub(super) fn loss_percent(link: &Link) -> u8 {
    let stats = link.stats();
    stats.incoming_loss_percent.max(stats.outgoing_loss_percent)
}

fn standing(
    cx: &Context,
    seat: &Seat,
    history: &History,
    trails: bool,
    is_stalling: bool,
    sets_rate: bool,
) -> Standing {
    let connected = seat
        .player
        .as_ref()
        .and_then(|player| Some((player, cx.connections.link(player.connection)?)));
    let Some((player, link)) = connected else {
        return Standing { holdup: Holdup::Link, ..Standing::default() };
    };
    let loss_percent = loss_percent(link);
    let is_substituted = seat.track(history).last().status() == Status::Substituted;

    // Everyone runs slowly behind a slow machine, so only the one that trails can be the cause.
    let holdup = if cx.now.since(link.last_heard()) >= BAD_SILENCE {
        Holdup::Link
    } else if sets_rate || (player.report.overloaded && (trails || player.report.behind)) {
        Holdup::Cpu
    } else if loss_percent >= BAD_LOSS_PERCENT || is_substituted || (trails && is_stalling) {
        Holdup::Link
    } else {
        Holdup::None
    };
    Standing {
        round_trip_ms: link
            .round_trip()
            .median()
            .unwrap_or_default()
            .as_millis()
            .try_into()
            .unwrap_or(u16::MAX),
        loss_percent,
        input_delay_frames: player.delay_frames.try_into().unwrap_or(u8::MAX),
        holdup,
    }
}
