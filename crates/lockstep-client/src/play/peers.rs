//! What the client knows of the other players, and the events when that changes.

use std::time::Duration;

use lockstep_core::{Frame, Slot, SlotSet, Status};
use lockstep_proto::history::{History, Reader};
use lockstep_proto::wire::{List, Standing};
use lockstep_proto::{Holdup, MatchInfo};

use crate::direct::Paths;
use crate::event::Events;
use crate::{Event, PlayerStats};

#[derive(Debug)]
pub(super) struct Peers {
    local: SlotSet,
    away: SlotSet,
    /// The slots that nobody plays.
    released: SlotSet,
    /// Where newcomers can drop in: the first frame that has not been looked at, and a reader there.
    followed: Frame,
    reader: Option<(Frame, Reader)>,
    standings: Vec<Standing>,
    have_stopped: bool,
}

impl Peers {
    pub(super) fn new(players: usize, local: SlotSet) -> Self {
        Self {
            local,
            away: SlotSet::EMPTY,
            released: SlotSet::EMPTY,
            followed: Frame::ZERO,
            reader: None,
            standings: vec![Standing::default(); players],
            have_stopped: false,
        }
    }

    /// The slots that the match starts without have no player to leave.
    pub(super) fn start_without(&mut self, info: &MatchInfo) {
        let played: SlotSet = info.players().map(|(slot, _)| slot).collect();
        self.released = Slot::all(self.standings.len()).collect::<SlotSet>() - played;
        self.away = self.released - self.local;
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

    /// The game has a new state at `frame`, and perhaps a new history. The frame before shows who has
    /// gone by then.
    pub(super) fn skip_to(&mut self, frame: Frame) {
        (self.followed, self.reader) = (self.followed.max(frame - 1), None);
    }

    /// The frames from `frame` on were not the match's, so what has really happened in them is yet to be told.
    pub(super) fn take_back(&mut self, frame: Frame) {
        (self.followed, self.reader) = (self.followed.min(frame), None);
    }

    /// Announces the seats that were released or taken before `confirmed`.
    pub(super) fn follow(
        &mut self,
        info: &MatchInfo,
        history: &History,
        confirmed: Frame,
        events: &mut Events,
    ) {
        if info.policy().drop_in {
            return self.follow_frames(history, confirmed, events);
        }
        for (slot, track) in Slot::all(self.standings.len()).zip(history.tracks()) {
            if track.is_gone() && track.end() <= confirmed {
                self.release(slot, track.end() - 1, events);
            }
        }
    }

    /// A slot that can change hands shows each change on one frame only, so every frame is read.
    fn follow_frames(&mut self, history: &History, confirmed: Frame, events: &mut Events) {
        let from = self.followed.max(history.start());
        if from >= confirmed {
            return;
        }
        let kept = self.reader.take().filter(|(start, _)| *start == history.start());
        let (start, mut reader) = kept.unwrap_or_else(|| (history.start(), history.reader(from)));
        reader.read(history, confirmed, |slot, frame, input| {
            if input.status() == Status::Gone {
                return self.release(slot, frame, events);
            }
            if self.released.contains(slot) {
                (self.released, self.away) = (self.released - slot.into(), self.away - slot.into());
            }
            if let Some(data) = input.arrival_data() {
                events.push(Event::PlayerJoined { slot, frame, data: data.into() });
            }
        });
        (self.followed, self.reader) = (confirmed, Some((start, reader)));
    }

    fn release(&mut self, slot: Slot, frame: Frame, events: &mut Events) {
        if !self.released.contains(slot) {
            self.released = self.released | slot.into();
            self.set_away(self.away, events);
            // A newcomer catches up through the frames before its own arrival.
            if !self.local.contains(slot) {
                events.push(Event::SeatReleased { slot, frame });
            }
        }
    }

    pub(super) fn blames_local_cpu(&self) -> bool {
        self.local.first().is_some_and(|slot| self.standings[slot.index()].holdup == Holdup::Cpu)
    }

    pub(super) fn stats(
        &self,
        history: &History,
        paths: &Paths,
        has_started: bool,
    ) -> Vec<PlayerStats> {
        // In a lobby nobody is announced to be away. Only the slots with a player have a round trip.
        let is_there = |slot, standing: &Standing| {
            has_started || self.local.contains(slot) || standing.round_trip_ms > 0
        };
        let stats = |(slot, standing): (Slot, &Standing)| PlayerStats {
            slot,
            is_local: self.local.contains(slot),
            is_connected: is_there(slot, standing) && !self.away.contains(slot),
            status: history.track(slot).last().status(),
            round_trip: Duration::from_millis(standing.round_trip_ms.into()),
            loss_percent: standing.loss_percent,
            input_delay_frames: standing.input_delay_frames.into(),
            holdup: standing.holdup,
            direct_path: paths.state(slot),
            direct_round_trip: paths.round_trip(slot),
        };
        Slot::all(self.standings.len()).zip(&self.standings).map(stats).collect()
    }
}
