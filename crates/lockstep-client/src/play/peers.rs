//! What the client knows of the other players, and the events when that changes.

use std::time::Duration;

use lockstep_core::{Frame, Slot, SlotSet};
use lockstep_proto::history::History;
use lockstep_proto::wire::{Holdup, List, Standing};

use crate::event::Events;
use crate::{Event, PlayerStats};

#[derive(Debug)]
pub(super) struct Peers {
    local: SlotSet,
    away: SlotSet,
    released: SlotSet,
    standings: Vec<Standing>,
    have_stopped: bool,
}

impl Peers {
    pub(super) fn new(players: usize, local: SlotSet) -> Self {
        Self {
            local,
            away: SlotSet::EMPTY,
            released: SlotSet::EMPTY,
            standings: vec![Standing::default(); players],
            have_stopped: false,
        }
    }

    pub(super) fn set_away(&mut self, slots: SlotSet, events: &mut Events) {
        let away = (slots | self.released) - self.local;
        for slot in (away - self.away).iter() {
            events.push(Event::PeerLeft { slot });
        }
        for slot in (self.away - away).iter() {
            events.push(Event::PeerReturned { slot });
        }
        self.away = away;
    }

    pub(super) fn set_stopped(&mut self, have_stopped: bool, events: &mut Events) {
        if self.have_stopped != have_stopped {
            self.have_stopped = have_stopped;
            events.push(if have_stopped { Event::PlayStopped } else { Event::PlayResumed });
        }
    }

    pub(super) fn set_standings(&mut self, standings: List<'_, Standing>) {
        for (known, new) in self.standings.iter_mut().zip(standings.iter()) {
            *known = new;
        }
    }

    /// Announces the seats that were released before `confirmed`.
    pub(super) fn notice_releases(
        &mut self,
        history: &History,
        confirmed: Frame,
        events: &mut Events,
    ) {
        for (slot, track) in Slot::all(self.standings.len()).zip(history.tracks()) {
            if track.is_gone() && track.end() <= confirmed && !self.released.contains(slot) {
                self.released = self.released | slot.into();
                self.set_away(self.away, events);
                events.push(Event::SeatReleased { slot, frame: track.end() - 1 });
            }
        }
    }

    pub(super) fn blames_local_cpu(&self) -> bool {
        self.local.first().is_some_and(|slot| self.standings[slot.index()].holdup == Holdup::Cpu)
    }

    pub(super) fn stats(&self, history: &History) -> Vec<PlayerStats> {
        let stats = |(slot, standing): (Slot, &Standing)| PlayerStats {
            slot,
            is_local: self.local.contains(slot),
            is_connected: !self.away.contains(slot),
            status: history.track(slot).last().status(),
            round_trip: Duration::from_millis(standing.round_trip_ms.into()),
            loss_percent: standing.loss_percent,
            input_delay_frames: standing.input_delay_frames.into(),
            holdup: standing.holdup,
        };
        Slot::all(self.standings.len()).zip(&self.standings).map(stats).collect()
    }
}
