//! Decides how much of a transfer may be on its way, and how fast it leaves.
//!
//! The window grows a little in each *step*, which lasts about a round trip. As soon as a queue
//! stands on the path, it shrinks by enough to empty that. So the path stays nearly full, and the
//! live lane hardly waits. At the start, and whenever the path has been idle for a few steps,
//! [pulses](super::pulse) look for a much higher rate.

use std::time::Duration;

use lockstep_core::Time;

use super::loss::{Loss, Verdict};
use super::pulse::{Outcome, Pulse};
use crate::delivery::{Fate, Gauge, Pacer, Sample, Sent};

/// The rate before anything is measured, in bytes a second.
const FIRST_RATE: f64 = 56_000.0;
/// The highest rate, in bytes a second. It bounds what one transfer costs a relay's processor.
const MAX_RATE: f64 = 25e6;
/// Below this rate, two full datagrams in a queue are a longer wait than `MAX_QUEUE`.
const SLOW_RATE: f64 = 240_000.0;
/// Below this rate, a queue is doubted unless the round trip shows it too.
const STARVED_RATE: f64 = 40_000.0;
/// On a slow path, datagrams are made small enough to leave this often. Then a live datagram never
/// waits long behind one, and a peer that reads its socket once a frame still times them well.
const SPACING: Duration = Duration::from_millis(8);
/// They are not made smaller than this, since each has a header.
const SMALL_DATAGRAM_BYTES: usize = 400;
const MIN_WINDOW_BYTES: f64 = 3.0 * SMALL_DATAGRAM_BYTES as f64;
/// A queue longer than this shrinks the window.
const MAX_QUEUE: Duration = Duration::from_millis(10);
/// One up to this long may be jitter, and counts only if it has stood for a few samples.
const SURE_QUEUE: Duration = Duration::from_millis(30);
/// A queue shorter than this leaves the path idle at times.
const IDLE_QUEUE: Duration = Duration::from_millis(3);
/// What a step adds to the window, as a time at the present rate.
const GROWTH: Duration = Duration::from_millis(8);
const IDLE_GROWTH: Duration = Duration::from_millis(24);
/// On a short path, a step adds no more than this share.
const MAX_GROWTH_SHARE: f64 = 0.125;
/// How far the window shrinks below what keeps the path full, so that the gauge sees it empty.
const UNDERSHOOT: Duration = Duration::from_millis(4);
/// The share of a pulse's rate that is used at once. The rest is room for errors in its timing.
const PULSE_TRUST: f64 = 0.87;
/// The most steps between two pulses. Their number triples with each pulse that finds nothing.
const MAX_STEPS_PER_PULSE: u32 = 16;
/// A rate below this share of what a pulse once found leads to another.
const SETBACK: f64 = 0.6;
/// A pulse that finds nothing may have met a burst of loss or jitter, so after a gain this many more
/// follow at once.
const RETRIES: u32 = 2;
/// After an overflow, the window is this share of the largest that got through lately.
const OVERFLOW_SHARE: f64 = 0.9;

#[derive(Debug)]
pub(super) struct Window {
    bytes: f64,
    first_lap: Duration,
    gauge: Gauge,
    loss: Loss,
    pacer: Pacer,
    pulse: Option<Pulse>,
    /// What the latest pulse found.
    found: Option<Outcome>,
    retries: u32,
    /// Only datagrams sent from this time on show what the present window does.
    step_start: Time,
    /// The same for the latest cut or pulse, whose queue must not be answered twice.
    settled_at: Time,
    steps_since_pulse: u32,
    steps_per_pulse: u32,
    /// The windows of the latest steps that had no overflow, newest first.
    proven: [f64; 4],
}

impl Window {
    pub(super) fn new(round_trip: Duration) -> Self {
        Self {
            bytes: 0.0,
            first_lap: round_trip.max(Duration::from_millis(1)),
            gauge: Gauge::default(),
            loss: Loss::default(),
            pacer: Pacer::default(),
            pulse: Some(Pulse::new(FIRST_RATE, Duration::ZERO, false)),
            found: None,
            retries: RETRIES,
            step_start: Time::ZERO,
            settled_at: Time::ZERO,
            steps_since_pulse: 0,
            steps_per_pulse: 1,
            proven: [0.0; 4],
        }
    }

    /// The most bytes that may be on their way.
    pub(super) fn limit_bytes(&self) -> usize {
        if self.pulse.as_ref().is_some_and(Pulse::is_sending) {
            usize::MAX
        } else {
            self.size() as usize
        }
    }

    /// The size that suits the next datagram.
    pub(super) fn datagram_bytes(&self) -> usize {
        let rate = self.pulse.as_ref().map_or(self.rate(), |pulse| pulse.base_rate);
        SMALL_DATAGRAM_BYTES.max((rate * SPACING.as_secs_f64()) as usize)
    }

    pub(super) fn next_send(&self) -> Time {
        self.pacer.free_at
    }

    pub(super) fn lap(&self) -> Duration {
        self.gauge.lap.unwrap_or(self.first_lap)
    }

    pub(super) fn note_sent(&mut self, sent: &Sent) {
        let cost = |rate: f64| Duration::from_secs_f64(sent.bytes as f64 / rate.min(MAX_RATE));
        let Some(pulse) = self.pulse.as_mut().filter(|pulse| pulse.is_sending()) else {
            let cost = cost(self.rate());
            return self.pacer.charge(sent.at, cost);
        };
        pulse.note_sent(sent);
        self.pacer.charge(sent.at, cost(pulse.rate));
        if !pulse.is_sending() {
            self.pacer.free_at = self.pacer.free_at.max(sent.at) + pulse.rest;
        }
        self.settled_at = self.pacer.free_at;
    }

    pub(super) fn note_fate(&mut self, sent: &Sent, fate: Fate) {
        if !self.pulse.as_mut().is_some_and(|pulse| pulse.note_fate(sent, fate)) {
            self.loss.note(sent, fate);
        }
    }

    pub(super) fn note_sample(&mut self, now: Time, sample: &Sample, jitter: Duration) {
        let delay = self.gauge.accept(now, sample, jitter);
        if let Some(pulse) = &mut self.pulse {
            pulse.note_delay(&sample.sent, delay);
        } else if self.rate() < STARVED_RATE {
            self.gauge.forgive_drift(delay, now.since(sample.sent.at));
        }
        if let Some(queue) = self.gauge.queue(self.settled_at).filter(|&it| self.is_too_long(it)) {
            let kept = self.lap().div_duration_f64(self.lap() + queue + UNDERSHOOT);
            self.cut(now, self.size() * kept.max(0.5));
        } else if self.pulse.is_none()
            && let Some(queue) = self.gauge.queue(self.step_start)
        {
            self.step(now, queue);
        }
    }

    /// Acts on the pulse, once the fate of all its datagrams is known.
    pub(super) fn conclude_pulse(&mut self, now: Time) {
        let Some(pulse) = &self.pulse else { return };
        let was_lossy = self.found.is_some_and(|found| found.is_lossy);
        let Some(outcome) = pulse.outcome(&self.gauge, self.loss.usual(), was_lossy) else {
            return;
        };
        let (Outcome { rate, is_gain, is_full, .. }, base_rate) = (outcome, pulse.base_rate);
        self.bytes = self.bytes.max(rate * PULSE_TRUST * self.lap().as_secs_f64());
        if !outcome.is_lossy {
            self.prove(self.bytes);
        }
        (self.pulse, self.step_start, self.steps_since_pulse) = (None, now, 0);
        let was_full = self.found.replace(outcome).is_some_and(|before| before.is_full);
        if is_gain && rate < MAX_RATE {
            if !is_full {
                (self.retries, self.steps_per_pulse) = (RETRIES, 1);
            }
            self.start_pulse(now, rate, is_full);
        } else if self.retries > 0 && !(is_full && was_full) {
            self.retries -= 1;
            self.start_pulse(now, if is_full { self.passing_rate() } else { base_rate }, is_full);
        } else {
            self.steps_per_pulse = (self.steps_per_pulse * 3).min(MAX_STEPS_PER_PULSE);
        }
    }

    fn start_pulse(&mut self, now: Time, base_rate: f64, was_full: bool) {
        self.pulse = Some(Pulse::new(base_rate, self.gauge.gap(), was_full));
        // Whatever is in the queue must leave first, or the pulse would add to it.
        if let Some(queue) = self.gauge.queue(self.settled_at).filter(|it| *it >= IDLE_QUEUE) {
            self.pacer.free_at = self.pacer.free_at.max(now) + queue;
        }
    }

    fn step(&mut self, now: Time, queue: Duration) {
        self.step_start = now;
        let is_slow = self.rate() < SLOW_RATE;
        match if is_slow { self.loss.judge_slow(now) } else { self.loss.judge(now) } {
            Verdict::Usual => {}
            Verdict::Learning => return,
            Verdict::StillOverflow(share) => {
                (self.proven, self.found) = ([0.0; 4], None);
                return self.cut(now, self.size() * share.max(0.5) * OVERFLOW_SHARE);
            }
            Verdict::Overflow(share) => {
                // A burst of random loss looks like a large overflow, which earlier steps disprove.
                let proven = self.proven.into_iter().fold(self.size() * share.max(0.5), f64::max);
                self.prove(0.0);
                return self.cut(now, proven.min(self.size()) * OVERFLOW_SHARE);
            }
        }
        self.prove(self.size());
        self.steps_since_pulse += 1;
        if self.rate() >= MAX_RATE {
            return;
        }
        let is_set_back = self.found.is_some_and(|found| self.rate() < found.rate * SETBACK);
        if is_set_back || (self.steps_since_pulse >= self.steps_per_pulse && queue < MAX_QUEUE / 2)
        {
            self.start_pulse(now, self.passing_rate(), !is_set_back);
        } else {
            self.bytes = self.size() * (1.0 + self.growth());
        }
    }

    fn cut(&mut self, now: Time, bytes: f64) {
        self.bytes = bytes;
        (self.step_start, self.settled_at) = (now, self.settled_at.max(now));
    }

    fn prove(&mut self, bytes: f64) {
        self.proven.rotate_right(1);
        self.proven[0] = bytes;
    }

    /// Whether `queue` calls for a cut, beyond what jitter and the peer's calls can explain.
    fn is_too_long(&self, queue: Duration) -> bool {
        let unread = self.unread_time();
        queue > MAX_QUEUE + unread
            && (queue > SURE_QUEUE + self.gauge.heavy_noise() + unread
                || self.gauge.standing_queue() > MAX_QUEUE / 2 + unread)
    }

    /// How much longer than usual a timed datagram may lie in the peer's socket: when a whole window
    /// arrives between two of its calls, or when datagrams are further apart than `SPACING`.
    fn unread_time(&self) -> Duration {
        let (gap, spacing) = (self.gauge.gap(), SMALL_DATAGRAM_BYTES as f64 / self.rate());
        if self.lap() < gap {
            return gap;
        }
        Duration::from_secs_f64(spacing).saturating_sub(SPACING).min(gap)
    }

    fn size(&self) -> f64 {
        self.bytes.max(MIN_WINDOW_BYTES)
    }

    fn rate(&self) -> f64 {
        self.size() / self.lap().as_secs_f64()
    }

    /// The rate at which data gets through, which a queue makes lower than the window's.
    fn passing_rate(&self) -> f64 {
        let queue = self.gauge.queue(self.settled_at).unwrap_or_default();
        self.size() / (self.lap() + queue).as_secs_f64()
    }

    fn growth(&self) -> f64 {
        // Loss and jitter can hide what a slow transfer's pulses would find.
        let is_idle = self.rate() < SLOW_RATE && self.gauge.standing_queue() < IDLE_QUEUE;
        let growth = if is_idle { IDLE_GROWTH } else { GROWTH };
        growth.div_duration_f64(self.lap()).min(MAX_GROWTH_SHARE)
    }
}
