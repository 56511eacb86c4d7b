//! A short run of datagrams above the present rate, which shows whether the path can carry more.
//!
//! Doubling a window, as TCP does, can leave a whole round trip of data in a queue. A pulse doubles
//! the rate for only `EXCESS`, so even on a path that was already full it queues no more than that.

use std::time::Duration;

use lockstep_core::Time;

use crate::delivery::{Fate, Gauge, Sent};

/// What a pulse sends beyond the present rate, as a time at that rate.
const EXCESS: Duration = Duration::from_millis(32);
const MAX_LENGTH: Duration = Duration::from_millis(250);
const MIN_DATAGRAMS: usize = 3;
/// More lost datagrams than this count even in a single pulse.
const MAX_CHANCE_LOSSES: f64 = 8.0;
/// A pulse is lossy if less than this share of the expected datagrams arrives.
const CLEAN_SHARE: f64 = 0.85;
/// The same for a pulse that has overflowed a queue.
const OVERFLOW_SHARE: f64 = 0.75;

/// What a pulse has found.
#[derive(Debug, Clone, Copy)]
pub(super) struct Outcome {
    /// The path can carry this much, in bytes a second.
    pub(super) rate: f64,
    /// Whether that is clearly more than the rate before.
    pub(super) is_gain: bool,
    /// Whether the pulse queued or overflowed, so that the path cannot carry much more.
    pub(super) is_full: bool,
    pub(super) is_lossy: bool,
}

#[derive(Debug)]
pub(super) struct Pulse {
    /// The rate before it, in bytes a second.
    pub(super) base_rate: f64,
    pub(super) rate: f64,
    /// How long the lane rests afterwards, so that the queue is gone again.
    pub(super) rest: Duration,
    budget_bytes: usize,
    sent_bytes: usize,
    /// The packet number and the time of its first datagram, and that one's size.
    first: Option<(u64, Time, usize)>,
    last_number: u64,
    datagrams: usize,
    arrived: usize,
    lost: usize,
    /// For each timed datagram: the pulse's bytes after the first and up to it, how long after the
    /// first it left, and its delay.
    samples: Vec<(u64, Duration, i32)>,
    first_total_bytes: u64,
}

impl Pulse {
    /// `gap` is the time between the peer's readings of its socket. A pulse must outlast two, or none
    /// of its datagrams may be timed well. Where the path `was_full` lately, it has half the excess.
    pub(super) fn new(base_rate: f64, gap: Duration, was_full: bool) -> Self {
        let length = (gap * 15 / 8).clamp(EXCESS, MAX_LENGTH);
        let rest = EXCESS.max(length / 3) / if was_full { 2 } else { 1 };
        let rate = base_rate * (1.0 + rest.div_duration_f64(length));
        Self {
            base_rate,
            rate,
            rest,
            budget_bytes: (rate * length.as_secs_f64()) as usize,
            sent_bytes: 0,
            first: None,
            last_number: 0,
            datagrams: 0,
            arrived: 0,
            lost: 0,
            samples: Vec::new(),
            first_total_bytes: 0,
        }
    }

    pub(super) fn is_sending(&self) -> bool {
        let next_bytes = self.first.map_or(0, |(.., bytes)| bytes);
        self.sent_bytes + next_bytes / 2 < self.budget_bytes || self.datagrams < MIN_DATAGRAMS
    }

    pub(super) fn note_sent(&mut self, sent: &Sent) {
        if self.first.is_none() {
            self.first = Some((sent.number, sent.at, sent.bytes));
            self.first_total_bytes = sent.total_bytes;
        }
        self.last_number = sent.number;
        self.sent_bytes += sent.bytes;
        self.datagrams += 1;
    }

    /// Returns whether the datagram is one of the pulse's.
    pub(super) fn note_fate(&mut self, sent: &Sent, fate: Fate) -> bool {
        let is_own = self.owns(sent);
        if is_own && fate == Fate::Arrived {
            self.arrived += 1;
        } else if is_own {
            self.lost += 1;
        }
        is_own
    }

    pub(super) fn note_delay(&mut self, sent: &Sent, delay: i32) {
        if let Some((_, start, _)) = self.first.filter(|_| self.owns(sent)) {
            let bytes = sent.total_bytes - self.first_total_bytes;
            self.samples.push((bytes, sent.at.since(start), delay));
        }
    }

    /// What it has found, once the fate of every datagram is known.
    /// `usual_loss` is the share that is lost at any rate. One lossy pulse may be chance, so loss
    /// counts only if the one before `was_lossy` too.
    pub(super) fn outcome(
        &self,
        gauge: &Gauge,
        usual_loss: f64,
        was_lossy: bool,
    ) -> Option<Outcome> {
        if self.is_sending() || self.arrived + self.lost < self.datagrams {
            return None;
        }
        let (mut rate, mut least_wait) = (0.0, None);
        for &(bytes, after, delay) in &self.samples {
            // The start of a pulse is too short a stretch to time.
            if bytes as usize * 5 >= self.sent_bytes * 2 {
                // When a datagram left the queue, everything before it had passed the bottleneck.
                let wait = gauge.wait(delay);
                rate = f64::max(
                    rate,
                    bytes as f64
                        / (after + wait.max(gauge.wait_with_noise(delay) / 2) + gauge.doubt())
                            .as_secs_f64()
                            .max(1e-6),
                );
                least_wait = Some(wait.min(least_wait.unwrap_or(wait)));
            }
        }
        let expected = self.datagrams as f64 * (1.0 - usual_loss);
        let share = self.arrived as f64 / expected;
        let is_lossy = share < CLEAN_SHARE;
        let is_heavy = expected - self.arrived as f64 > MAX_CHANCE_LOSSES;
        let share = if is_lossy && (was_lossy || is_heavy) { share } else { 1.0 };
        let has_queued = least_wait > Some(self.rest / 3);
        let is_full = share < OVERFLOW_SHARE || has_queued;
        // A pulse that was lost and met no queue says little against the rate before it.
        let least_rate = if has_queued { 0.0 } else { self.base_rate / 2.0 };
        let rate = (rate.min(self.rate) * share).max(least_rate);
        let is_gain = rate > self.base_rate + (self.rate - self.base_rate) / 4.0;
        Some(Outcome { rate, is_gain, is_full, is_lossy })
    }

    fn owns(&self, sent: &Sent) -> bool {
        let is_within =
            |(first, ..): (u64, _, _)| (first..=self.last_number).contains(&sent.number);
        sent.bytes > 0 && self.first.is_some_and(is_within)
    }
}
