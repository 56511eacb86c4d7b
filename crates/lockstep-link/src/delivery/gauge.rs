//! Measures the queue on the way to the peer, from the arrival times in receipts.
//!
//! A datagram's *delay* is its arrival on the peer's clock minus its departure on ours. That includes
//! the unknown difference between the clocks, but the lowest recent delay includes it too, and what
//! lies above that is the wait in a queue. The way back plays no part.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::{MedianFilter, Time};

use super::Sample;

/// The lowest delay is kept for one to two periods, so that a longer route or drifting clocks do not
/// look like a queue for long. A period is at least this long, and at least `PERIOD_LAPS` laps.
const MIN_PERIOD: Duration = Duration::from_secs(2);
const PERIOD_LAPS: u32 = 10;
/// The queue is the least wait among the datagrams sent over this long. That leaves out jitter, and
/// the wait for a peer that reads its socket once a frame.
const SPAN: Duration = Duration::from_millis(32);
/// At a low rate a span has only a sample or two, which jitter may all have delayed. So many have not.
const STANDING_SAMPLES: usize = 6;
/// The window's own growing and shrinking looks like this much noise.
const CALM_NOISE: Duration = Duration::from_millis(2);
/// Calls and pulses alone stay below this much noise.
const HEAVY_NOISE: Duration = Duration::from_millis(12);

#[derive(Debug, Default)]
pub(crate) struct Gauge {
    /// The first delay. The others are counted from it, in microseconds.
    origin: Option<u32>,
    /// The lowest delay of this period, and of the one before.
    lowest: [i32; 2],
    period_start: Time,
    shortest_round_trip: Option<Duration>,
    /// When the latest datagrams were sent, and their delays.
    recent: VecDeque<(Time, i32)>,
    /// The latest delays, however long ago they were.
    latest: [i32; STANDING_SAMPLES],
    previous_arrival: Option<u32>,
    /// When the latest whole span ended, and its least delay.
    previous_span: Option<(Time, i32)>,
    /// How much the least delay changes from one span to the next.
    wobble: MedianFilter,
    /// The times between the arrivals that receipts report.
    gaps: MedianFilter,
    /// How long a datagram holds its part of the window when there is no queue: a round trip, and the
    /// wait for each end's next call.
    pub(crate) lap: Option<Duration>,
    /// The part of a wait that is taken for jitter.
    noise: Duration,
    samples: u32,
}

impl Gauge {
    /// Takes a sample, and returns its delay. `jitter` is the typical variation of the round trip.
    pub(crate) fn accept(&mut self, now: Time, sample: &Sample, jitter: Duration) -> i32 {
        let Sample { ref sent, arrived_at_micros, longest_wait } = *sample;
        let raw = arrived_at_micros.wrapping_sub(sent.at.as_micros() as u32);
        let delay = raw.wrapping_sub(*self.origin.get_or_insert(raw)).cast_signed();
        let round_trip = now.since(sent.at);
        self.note_lowest(now, delay, round_trip);
        self.shortest_round_trip =
            Some(self.shortest_round_trip.map_or(round_trip, |it| it.min(round_trip)));

        if let Some(before) = self.previous_arrival.replace(arrived_at_micros) {
            self.gaps.push(micros(arrived_at_micros.wrapping_sub(before)));
        }
        let lap = longest_wait.saturating_sub(self.wait_with_noise(delay));
        self.lap = Some(self.lap.map_or(lap, |before| (before * 7 + lap.min(before * 2)) / 8));
        self.lap = self.lap.max(Some(Duration::from_millis(1)));

        self.latest[self.samples as usize % STANDING_SAMPLES] = delay;
        self.recent.push_back((sent.at, delay));
        while self.recent.get(1).is_some_and(|(at, _)| *at + SPAN <= sent.at) {
            self.recent.pop_front();
        }
        if let Some(least) = self.least_delay(self.previous_span.map_or(Time::ZERO, |(end, _)| end))
            && let Some((_, before)) = self.previous_span.replace((sent.at, least))
        {
            self.wobble.push(micros(least.abs_diff(before)));
        }
        // Each of the two also has a cause that is no noise: pulses make the delay wobble, and an
        // owner's calls add jitter to the round trip.
        self.noise =
            (self.wobble.median().unwrap_or(jitter).min(jitter) * 2).saturating_sub(CALM_NOISE);
        self.samples = self.samples.saturating_add(1);
        delay
    }

    /// How long a datagram with this delay waited in a queue.
    pub(crate) fn wait(&self, delay: i32) -> Duration {
        self.wait_with_noise(delay).saturating_sub(self.noise)
    }

    /// The queue that the latest datagrams met, once all that it is judged by were sent from `since`
    /// on.
    pub(crate) fn queue(&self, since: Time) -> Option<Duration> {
        self.least_delay(since).map(|least| self.wait(least))
    }

    /// The wait that each of the last few samples had. The more jitter has spread them, the more of it
    /// may be chance.
    pub(crate) fn standing_queue(&self) -> Duration {
        let mut delays = self.latest;
        delays.sort_unstable();
        let [least, .., most] = delays;
        self.wait(least).saturating_sub(micros(most.abs_diff(least) / 2).min(self.heavy_noise()))
    }

    /// How much of a wait jitter typically accounts for, if that is more than calls and pulses explain.
    pub(crate) fn heavy_noise(&self) -> Duration {
        if self.noise > HEAVY_NOISE { self.noise } else { Duration::ZERO }
    }

    /// The typical time between the peer's readings of its socket, or between datagrams if that is
    /// longer.
    pub(crate) fn gap(&self) -> Duration {
        self.gaps.median().unwrap_or_default()
    }

    /// How much of a queue may go unseen, because too few samples have shown the lowest delay. A
    /// datagram can lie unread for a whole gap.
    pub(crate) fn doubt(&self) -> Duration {
        self.gaps.median().unwrap_or(SPAN) / self.samples.max(1)
    }

    /// Forgives the part of a sample's wait that its round trip does not show. A queue lengthens both,
    /// so that part comes from clocks that drift apart. It can
    /// also forgive a queue that is shorter than the time between the owner's calls.
    pub(crate) fn forgive_drift(&mut self, delay: i32, round_trip: Duration) {
        let shortest = self.shortest_round_trip.unwrap_or(round_trip);
        let longest_wait = round_trip.saturating_sub(shortest);
        if self.wait_with_noise(delay) > longest_wait {
            self.lowest = [delay.saturating_sub_unsigned(longest_wait.as_micros() as u32); 2];
        }
    }

    /// Takes the present delay for that of an empty queue.
    pub(crate) fn rebase(&mut self) {
        if let Some(least) = self.recent.iter().map(|(_, delay)| *delay).min() {
            self.lowest = [least; 2];
        }
    }

    fn least_delay(&self, since: Time) -> Option<i32> {
        let (first, last) = (self.recent.front()?.0, self.recent.back()?.0);
        let least = self.recent.iter().map(|(_, delay)| *delay).min();
        least.filter(|_| first >= since && last >= first + SPAN)
    }

    /// Like [`Gauge::wait`], but with nothing taken off for jitter.
    pub(crate) fn wait_with_noise(&self, delay: i32) -> Duration {
        let lowest = self.lowest[0].min(self.lowest[1]);
        micros(delay.max(lowest).abs_diff(lowest))
    }

    fn note_lowest(&mut self, now: Time, delay: i32, round_trip: Duration) {
        let period = MIN_PERIOD.max(self.lap.unwrap_or_default() * PERIOD_LAPS);
        let age = now.since(self.period_start);
        // A wait longer than the whole round trip means that one of the clocks has jumped.
        if self.recent.is_empty() || age >= period * 2 || self.wait_with_noise(delay) > round_trip {
            (self.lowest, self.period_start, self.previous_span) = ([delay; 2], now, None);
            self.recent.clear();
        } else if age >= period {
            (self.lowest, self.period_start) = ([delay, self.lowest[0]], now);
        }
        self.lowest[0] = self.lowest[0].min(delay);
    }
}

fn micros(micros: u32) -> Duration {
    Duration::from_micros(micros.into())
}
