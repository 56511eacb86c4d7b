//! Measures the round trip, the loss and the peer's clock, with *probes*: a few bytes added to some
//! live datagrams.
//!
//! A probe has the sender's time, an echo, and the loss that the sender sees. The echo is the time
//! in the last probe received, plus how long ago that arrived. So its receiver gets the round trip
//! by subtracting the echo from its own clock.

use std::time::Duration;

use lockstep_core::{MedianFilter, Time};

pub(crate) const PROBE_BYTES: usize = 11;
/// The time between two measurements of a path.
pub const PROBE_INTERVAL: Duration = Duration::from_millis(90);
/// While datagrams are flushed this often, probes go only with those. The round trip includes the wait
/// for the peer's next call, and should show how long the inputs wait.
const FLUSH_GAP: Duration = Duration::from_millis(50);
/// Until it has this many samples, a link probes in every datagram.
const FIRST_SAMPLES: u8 = 3;
/// Probes that arrive closer together than this count as one sample, since they have waited in the
/// same queue.
const MIN_SAMPLE_GAP: Duration = Duration::from_millis(40);
/// A median round trip this far above the floor, its lowest recent value, means that the path is
/// congested.
const CONGESTED_DELAY: Duration = Duration::from_millis(100);
/// So do this many such samples in a row, which show a growing queue sooner than the median does.
const CONGESTED_SAMPLES: u8 = 3;
/// The floor rises by this with each sample, so that a path that has become longer for good does
/// not count as congested for ever.
const FLOOR_RISE: Duration = Duration::from_millis(1);
/// Loss is counted over about this many packets.
const LOSS_WINDOW: u32 = 512;

/// One measurement of the peer's clock, for a [`SharedClock`](lockstep_core::SharedClock).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClockSample {
    /// When the probe arrived.
    pub local: Time,
    /// When it left, on the peer's clock.
    pub remote: Time,
    /// The round trip that this probe measured.
    pub round_trip: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Probes {
    next_probe: Time,
    awaits_flush_until: Time,
    /// The time in the peer's latest probe, and when that arrived.
    echo: Option<(Time, Time)>,
    next_sample: Time,
    samples: u8,
    pub(crate) round_trip: MedianFilter,
    /// The lowest recent median.
    floor: Option<Duration>,
    /// How many of the latest samples lay far above the floor.
    slow_samples: u8,
    pub(crate) clock_sample: Option<ClockSample>,
    expected: u32,
    arrived: u32,
    pub(crate) outgoing_loss_percent: u8,
}

impl Probes {
    /// Counts a packet whose number is `lead` above the highest before it.
    pub(crate) fn count(&mut self, lead: i64) {
        self.expected += lead.clamp(0, LOSS_WINDOW.into()) as u32;
        self.arrived += 1;
        if self.expected > LOSS_WINDOW {
            self.expected /= 2;
            self.arrived = self.arrived.div_ceil(2);
        }
    }

    /// The loss is taken as a share of at least 100 packets, so that one loss on a new link does
    /// not look like a high rate.
    pub(crate) fn incoming_loss_percent(&self) -> u8 {
        (self.expected.saturating_sub(self.arrived) * 100 / self.expected.max(100)) as u8
    }

    /// The loss in the worse direction.
    pub(crate) fn loss_percent(&self) -> u8 {
        self.incoming_loss_percent().max(self.outgoing_loss_percent)
    }

    pub(crate) fn is_congested(&self) -> bool {
        self.slow_samples >= CONGESTED_SAMPLES
            || self.round_trip.median().is_some_and(|median| self.is_slow(median))
    }

    fn is_slow(&self, round_trip: Duration) -> bool {
        self.floor.is_some_and(|floor| round_trip > floor + CONGESTED_DELAY)
    }

    /// A datagram that is not flushed leaves only to keep the link's pace.
    pub(crate) fn poll(&mut self, now: Time, is_flushed: bool) -> Option<[u8; PROBE_BYTES]> {
        if is_flushed {
            self.awaits_flush_until = now + FLUSH_GAP;
        }
        let is_due = now >= self.next_probe && (is_flushed || now >= self.awaits_flush_until);
        if !is_due && self.samples >= FIRST_SAMPLES {
            return None;
        }
        self.next_probe = now + PROBE_INTERVAL;
        // Zero says that there is nothing to echo.
        let echo =
            self.echo.map_or(0, |(time, at)| ((time + now.since(at)).as_micros() as u32).max(1));
        let mut probe = [0; PROBE_BYTES];
        probe[..6].copy_from_slice(&now.as_micros().to_le_bytes()[..6]);
        probe[6..10].copy_from_slice(&echo.to_le_bytes());
        probe[10] = self.incoming_loss_percent();
        Some(probe)
    }

    /// Takes a probe from the newest datagram so far.
    pub(crate) fn accept(&mut self, now: Time, probe: [u8; PROBE_BYTES]) {
        let [a, b, c, d, e, f, echo @ .., loss] = probe;
        let remote = Time::from_micros(u64::from_le_bytes([a, b, c, d, e, f, 0, 0]));
        self.echo = Some((remote, now));
        self.outgoing_loss_percent = loss.min(100);

        let echo = u32::from_le_bytes(echo);
        if echo == 0 {
            return;
        }
        // This is negative if the local clock has stood still during the trip, or has drifted on a
        // very short path. The usual round trip is then the best guess.
        let micros = (now.as_micros() as u32).wrapping_sub(echo).cast_signed();
        let usual = self.round_trip.median().unwrap_or_default();
        let round_trip = u64::try_from(micros).map_or(usual, Duration::from_micros);
        self.clock_sample = Some(ClockSample { local: now, remote, round_trip });
        if now >= self.next_sample {
            self.next_sample = now + MIN_SAMPLE_GAP;
            self.samples = self.samples.saturating_add(1);
            self.round_trip.push(round_trip);
            self.slow_samples =
                if self.is_slow(round_trip) { self.slow_samples.saturating_add(1) } else { 0 };
            let risen = self.floor.map_or(Duration::MAX, |floor| floor + FLOOR_RISE);
            self.floor = self.round_trip.median().map(|median| median.min(risen));
        }
    }
}
