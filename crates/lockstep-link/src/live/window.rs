//! Decides how much of the live lane may be on its way.
//!
//! A game's messages cannot wait for a slow start, so the window is generous from the first moment.
//! It grows while a backlog waits for it, and shrinks only when the backlog builds a long queue or
//! overflows one. It bears a much longer queue than a transfer does, so a transfer gives way first.

use std::time::Duration;

use lockstep_core::Time;

use super::{LONG_REACH_BYTES, SHORT_REACH_BYTES};
use crate::MAX_DATAGRAM_BYTES;
use crate::delivery::{Bursts, Fate, Gauge, MAX_BURST_DATAGRAMS, Sample, Sent};

const MIN_BYTES: usize = 2 * MAX_DATAGRAM_BYTES;
/// After a timeout, a backlog starts with this much, or with twice what was on its way before.
const RESTART_BYTES: usize = 3 * MAX_DATAGRAM_BYTES;
/// A backlog may always leave this fast, in bytes a second.
const MIN_RATE: f64 = 600_000.0;
/// A queue longer than this shrinks the window, and one longer than half of it stops its growth.
const MAX_QUEUE: Duration = Duration::from_millis(100);
/// So many lost datagrams, if they are a third of all in a round, mean that a queue overflowed. Fewer
/// may be a burst or two of the path's own loss, unless a queue has been seen.
const MIN_OVERFLOW_DATAGRAMS: usize = 14;
const MIN_SEEN_OVERFLOW_DATAGRAMS: usize = 3;
/// A round has at least this many datagrams, or its losses would say too little.
const MIN_ROUND_DATAGRAMS: usize = 3 * MIN_OVERFLOW_DATAGRAMS;

/// The latest shrinking that a queue caused.
#[derive(Debug, Clone, Copy)]
struct Cut {
    bytes_before: usize,
    safe_bytes_before: usize,
    queue: Duration,
}

/// The fates of the datagrams of about one round trip.
#[derive(Debug, Clone, Copy, Default)]
struct Round {
    start: Time,
    arrived: usize,
    arrived_bytes: usize,
    lost: usize,
    /// The runs of lost datagrams.
    bursts: usize,
}

#[derive(Debug)]
pub(super) struct Window {
    bytes: usize,
    /// Up to here the window doubles in a round trip. Above, it grows by an eighth.
    safe_bytes: usize,
    /// A lower limit that holds while the backlog of an outage drains.
    restart_bytes: Option<usize>,
    /// Whether a backlog has had to wait for the window in this round.
    was_full: bool,
    /// It is made for the first backlog, which most links never have.
    gauge: Option<Box<Gauge>>,
    is_queueing: bool,
    cut: Option<Cut>,
    /// Only datagrams sent from this time on show what the present window does.
    settled_at: Time,
    round: Round,
    bursts: Bursts,
}

impl Window {
    pub(super) fn new() -> Self {
        Self {
            bytes: SHORT_REACH_BYTES as usize,
            safe_bytes: LONG_REACH_BYTES as usize,
            restart_bytes: None,
            was_full: false,
            gauge: None,
            is_queueing: false,
            cut: None,
            settled_at: Time::ZERO,
            round: Round::default(),
            bursts: Bursts::default(),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.min(self.restart_bytes.unwrap_or(usize::MAX))
    }

    /// The time that `bytes` of a backlog take at the rate that it leaves at.
    pub(super) fn cost(&self, bytes: usize) -> Duration {
        let lap = self.gauge.as_ref().and_then(|gauge| gauge.lap);
        let grown = self.bytes.saturating_sub(SHORT_REACH_BYTES as usize);
        let rate = lap.map_or(0.0, |lap| 2.0 * grown as f64 / lap.as_secs_f64());
        Duration::from_secs_f64(bytes as f64 / rate.max(MIN_RATE))
    }

    pub(super) fn note_full(&mut self) {
        self.was_full = true;
    }

    /// Starts gently after a timeout. `usual_bytes` were on their way before it.
    pub(super) fn restart(&mut self, usual_bytes: usize) {
        self.restart_bytes = Some(RESTART_BYTES.max(usual_bytes * 2));
    }

    pub(super) fn note_drained(&mut self) {
        self.restart_bytes = None;
    }

    pub(super) fn note_fate(&mut self, sent: &Sent, fate: Fate) {
        if sent.at < self.settled_at {
            return;
        }
        match fate {
            Fate::Arrived => self.note_arrived(sent.bytes),
            Fate::Lost => {
                self.round.lost += 1;
                self.round.bursts += usize::from(self.bursts.note_lost(sent));
            }
            Fate::LostInOutage => {}
        }
    }

    pub(super) fn note_sample(&mut self, now: Time, sample: &Sample, jitter: Duration) {
        let gauge = self.gauge.get_or_insert_default();
        let delay = gauge.accept(now, sample, jitter);
        self.is_queueing = gauge.wait(delay) > MAX_QUEUE / 2;
        let (Some(queue), Some(lap)) = (gauge.queue(self.settled_at), gauge.lap) else { return };
        let cut = self.cut.take();
        if queue <= MAX_QUEUE {
            return;
        }
        if let Some(cut) = cut.filter(|cut| queue.abs_diff(cut.queue) < cut.queue / 8) {
            // The cut changed nothing, so the delay is a longer route or someone else's queue.
            gauge.rebase();
            (self.bytes, self.safe_bytes) = (cut.bytes_before, cut.safe_bytes_before);
        } else if self.was_full && self.bytes() > MIN_BYTES {
            self.cut =
                Some(Cut { bytes_before: self.bytes, safe_bytes_before: self.safe_bytes, queue });
            let kept = lap.div_duration_f64(lap + queue);
            self.shrink(now, (self.bytes() as f64 * kept) as usize);
        }
    }

    /// Ends the round once `round_trip` has passed, and shrinks the window if it overflowed a queue.
    pub(super) fn judge_losses(&mut self, now: Time, round_trip: Duration) {
        let Round { start, arrived, arrived_bytes, lost, bursts } = self.round;
        // Loss in runs of so many datagrams takes that many times as much to be clear.
        let burst = (lost / bursts.max(1)).clamp(1, MAX_BURST_DATAGRAMS);
        let least = if self.is_queueing {
            MIN_SEEN_OVERFLOW_DATAGRAMS
        } else {
            MIN_OVERFLOW_DATAGRAMS * burst
        };
        let may_overflow = lost * 2 >= arrived && self.was_full;
        if may_overflow && lost >= least {
            self.shrink(now, arrived_bytes.max(self.bytes() / 2).min(self.bytes() * 3 / 4));
        } else if now >= start + round_trip * 2 {
            let is_whole =
                (arrived + lost >= MIN_ROUND_DATAGRAMS && !may_overflow) || !self.was_full;
            let kept = if is_whole { Round::default() } else { self.round };
            (self.round, self.was_full) = (Round { start: now, ..kept }, false);
        }
    }

    fn note_arrived(&mut self, bytes: usize) {
        self.round.arrived += 1;
        self.round.arrived_bytes += bytes;
        if !self.was_full || self.is_queueing {
            return;
        }
        if let Some(restart) = self.restart_bytes.as_mut().filter(|it| **it < self.bytes) {
            *restart += bytes;
        } else {
            let growth = if self.bytes < self.safe_bytes { bytes } else { bytes / 8 };
            self.bytes = (self.bytes + growth).min(LONG_REACH_BYTES as usize);
            self.restart_bytes = None;
        }
    }

    fn shrink(&mut self, now: Time, bytes: usize) {
        self.bytes = bytes.max(MIN_BYTES);
        (self.safe_bytes, self.settled_at) = (self.bytes, now);
        self.round = Round { start: now, ..Round::default() };
    }
}
