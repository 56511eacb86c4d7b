//! Under run-ahead, counts how long each seat has held the match up.
//!
//! A player who sends a few frames just before each grace ends is never late by the grace, and yet
//! stops the match most of the time. So the waits for a seat add up, and are forgiven only slowly.

use std::time::Duration;

use lockstep_core::{Frame, Slot, Time};
use lockstep_proto::history::History;

use crate::session::seats::Roster;

/// A seat may hold the match up for one part in so many of the time.
const FORGIVEN_DIVISOR: u32 = 50;

#[derive(Debug)]
pub(super) struct HeldUp {
    /// How far the history was complete at the last look, which was at `looked_at`.
    complete: Frame,
    looked_at: Time,
    /// When the players will have run the complete frames. Waiting starts only then.
    supplied_until: Time,
    /// Waits before this time are nobody's fault.
    excused_until: Time,
    /// By seat.
    waits: Vec<Duration>,
    /// The seats that the others were waiting for at the last look.
    awaited: Vec<Slot>,
}

impl HeldUp {
    pub(super) fn new(slots: usize) -> Self {
        Self {
            complete: Frame::ZERO,
            looked_at: Time::ZERO,
            supplied_until: Time::ZERO,
            excused_until: Time::ZERO,
            waits: vec![Duration::ZERO; slots],
            awaited: Vec::new(),
        }
    }

    /// Nobody is to blame for the time before `time`.
    pub(super) fn excuse_until(&mut self, time: Time) {
        self.excused_until = self.excused_until.max(time);
    }

    /// Accounts for the time up to `now`, in a match whose frames last `period`.
    pub(super) fn update(
        &mut self,
        now: Time,
        period: Duration,
        roster: &Roster,
        history: &History,
    ) {
        let forgiven = now.since(self.looked_at) / FORGIVEN_DIVISOR;
        for seat in self.awaited.drain(..) {
            self.waits[seat.index()] += now.since(self.supplied_until.max(self.excused_until));
        }
        for wait in &mut self.waits {
            *wait = wait.saturating_sub(forgiven);
        }
        self.looked_at += forgiven * FORGIVEN_DIVISOR;

        // Players have no more frames in hand than their input delay.
        let (complete, leading_end) = (history.complete(), roster.leading_end(history));
        let cushion = roster.players().map(|player| player.delay_frames).max().unwrap_or(0);
        let supplied = period * complete.since(self.complete);
        let latest = self.supplied_until.max(now + period * cushion.max(1));
        self.supplied_until = (self.supplied_until.max(now) + supplied).min(latest);
        self.complete = complete;

        if complete < leading_end {
            let last = roster.playing().filter(|seat| seat.track(history).end() == complete);
            self.awaited.extend(last.map(|seat| seat.name));
        }
    }

    /// Whether the players have run out of frames by `now`.
    pub(super) fn is_stalled(&self, now: Time) -> bool {
        now >= self.supplied_until
    }

    /// The waits for `seat` that have not been forgiven.
    pub(super) fn by(&self, seat: Slot) -> Duration {
        self.waits[seat.index()]
    }

    /// `seat` is being substituted, so it holds nobody up, and owes no more than one `grace`.
    pub(super) fn note_substituted(&mut self, seat: Slot, grace: Duration) {
        self.awaited.retain(|&it| it != seat);
        self.waits[seat.index()] = self.by(seat).min(grace);
    }
}
