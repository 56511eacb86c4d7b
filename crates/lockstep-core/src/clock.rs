//! Estimates another machine's clock from round trips, and says when each frame is due on it.

use core::time::Duration;

use crate::time::micros;
use crate::{Frame, Rate, Time};

/// Says when frames are due on a shared clock: `frame` at the time `at`, and every other frame at
/// the session's rate from there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Anchor {
    /// The frame.
    pub frame: Frame,
    /// When it is due.
    pub at: Time,
}

impl Anchor {
    /// When `frame` is due.
    #[must_use]
    pub fn due(self, frame: Frame, rate: Rate) -> Time {
        if frame >= self.frame {
            self.at + rate.duration_of(frame.since(self.frame))
        } else {
            // Rounded down, so that `frames_due` counts the frame as due at the time returned.
            self.at - rate.duration_within(self.frame.since(frame))
        }
    }

    /// The first frame that is not yet due at `now`.
    #[must_use]
    pub fn frames_due(self, now: Time, rate: Rate) -> Frame {
        if now >= self.at {
            self.frame + rate.frames_in(now.since(self.at)) + 1
        } else {
            self.frame + 1 - rate.frames_covering(self.at.since(now))
        }
    }
}

/// Samples are grouped in buckets of this length, and only the one with the shortest round trip is
/// kept. A longer one has waited in a queue, which skews the offset that it gives.
const BUCKET: Duration = Duration::from_secs(1);
const BUCKETS: usize = 9;
/// Drift is estimated only from this many buckets or more. With fewer, jitter would look like
/// drift.
const BUCKETS_FOR_DRIFT: usize = 4;
const MILLION: i64 = 1_000_000;
const MAX_DRIFT_PPM: i64 = 20_000;
/// A correction changes the clock's speed by at most one part in this many.
const SLEW_DIVISOR: u64 = 20;
/// An estimate that is this far outside what a sample allows is wrong: one of the clocks has stood
/// still, as in a machine that sleeps.
const MAX_ERROR_MICROS: i64 = 30_000;
/// [`SharedClock::read_or_step`] slews away at most this much, which takes 2 s.
const MAX_SLEW_MICROS: u64 = 100_000;

#[derive(Debug, Clone, Copy, Default)]
struct Sample {
    at: i64,
    offset: i64,
    round_trip: Duration,
}

/// Estimates a remote clock from round trips, and follows a drift of up to 2%. After its first
/// reading it never jumps. It *slews* instead: it runs up to 5% fast or slow until it is right.
#[derive(Debug, Clone, Default)]
pub struct SharedClock {
    /// The newest is first.
    buckets: [Sample; BUCKETS],
    len: usize,
    bucket_ends: Time,
    /// The estimated offset at `buckets[0].at`.
    offset: i64,
    drift_ppm: i64,
    /// The local time up to which [`SharedClock::read`] has slewed, and the offset that it had
    /// reached.
    reading: Option<(Time, i64)>,
}

impl SharedClock {
    /// Adds a measurement: a reply that left at `remote` arrived at `local`, after `round_trip`. If
    /// it rules the estimate out, the earlier measurements are forgotten.
    pub fn observe(&mut self, local: Time, remote: Time, round_trip: Duration) {
        let at = signed(local);
        if self.is_contradicted_by(local, remote, round_trip) {
            self.len = 0;
        }
        let sample = Sample { at, offset: signed(remote + round_trip / 2) - at, round_trip };
        if self.len == 0 || local >= self.bucket_ends {
            self.buckets.rotate_right(1);
            self.len = (self.len + 1).min(BUCKETS);
            self.bucket_ends = local + BUCKET;
        } else if round_trip >= self.buckets[0].round_trip {
            return;
        }
        self.buckets[0] = sample;
        self.fit();
    }

    /// The best estimate of the remote time at `local`, which may jump. None before a measurement.
    #[must_use]
    pub fn estimate(&self, local: Time) -> Option<Time> {
        (self.len > 0).then(|| shifted(local, self.target(local)))
    }

    /// The remote time at `local`, which moves toward the estimate without jumping. None before a
    /// measurement.
    pub fn read(&mut self, local: Time) -> Option<Time> {
        if self.len == 0 {
            return None;
        }
        let target = self.target(local);
        let (last, offset) = self.reading.unwrap_or((local, target));
        let step = micros(local.since(last)) / SLEW_DIVISOR;
        let offset = target
            .clamp(offset.saturating_sub_unsigned(step), offset.saturating_add_unsigned(step));
        // Time too short for a whole step is saved for the next call. Otherwise a caller in a tight
        // loop would never get a correction.
        self.reading = Some((last + Duration::from_micros(step * SLEW_DIVISOR), offset));
        Some(shifted(local, offset))
    }

    /// Like [`SharedClock::read`], but it jumps to an estimate that is too far away to slew to.
    #[doc(hidden)]
    pub fn read_or_step(&mut self, local: Time) -> Option<Time> {
        let target = self.target(local);
        self.reading.take_if(|(_, offset)| offset.abs_diff(target) > MAX_SLEW_MICROS);
        self.read(local)
    }

    /// When a reply arrives, the remote time is after the reply's, by no more than the round trip.
    fn is_contradicted_by(&self, local: Time, remote: Time, round_trip: Duration) -> bool {
        let basis = if self.len < BUCKETS_FOR_DRIFT { self.best() } else { self.buckets[0] };
        let unseen_drift = (signed(local) - basis.at).saturating_mul(MAX_DRIFT_PPM) / MILLION;
        let margin = MAX_ERROR_MICROS + unseen_drift;
        let possible = signed(remote) - margin..=signed(remote + round_trip) + margin;
        self.estimate(local).is_some_and(|estimate| !possible.contains(&signed(estimate)))
    }

    /// The sample with the shortest round trip.
    fn best(&self) -> Sample {
        let samples = self.buckets[..self.len].iter();
        samples.min_by_key(|sample| sample.round_trip).copied().unwrap_or_default()
    }

    fn target(&self, local: Time) -> i64 {
        self.offset + self.drift_over(signed(local) - self.buckets[0].at)
    }

    fn drift_over(&self, micros: i64) -> i64 {
        micros.saturating_mul(self.drift_ppm) / MILLION
    }

    /// Estimates the offset and the drift by fitting a line through the buckets. The fit
    /// (Theil–Sen) uses medians, so a few bad samples do not move it.
    fn fit(&mut self) {
        let buckets = &self.buckets[..self.len];
        if self.len < BUCKETS_FOR_DRIFT {
            self.offset = self.best().offset;
            return;
        }
        let mut slopes = [0; BUCKETS * (BUCKETS - 1) / 2];
        let mut pairs = 0;
        for (index, newer) in buckets.iter().enumerate() {
            for older in &buckets[index + 1..] {
                let rise = (newer.offset - older.offset).saturating_mul(MILLION);
                slopes[pairs] = rise / (newer.at - older.at).max(1);
                pairs += 1;
            }
        }
        self.drift_ppm = lower_median(&mut slopes[..pairs]).clamp(-MAX_DRIFT_PPM, MAX_DRIFT_PPM);
        let mut offsets = self.buckets.map(|it| it.offset + self.drift_over(buckets[0].at - it.at));
        self.offset = lower_median(&mut offsets[..self.len]);
    }
}

/// The time in microseconds, capped so that adding or subtracting a few of them cannot overflow.
fn signed(time: Time) -> i64 {
    time.as_micros().min(1 << 60) as i64
}

fn shifted(time: Time, offset: i64) -> Time {
    Time::from_micros(time.as_micros().saturating_add_signed(offset))
}

/// The middle value of a list that is not empty, which it reorders.
fn lower_median<T: Ord + Copy>(values: &mut [T]) -> T {
    values.sort_unstable();
    values[(values.len() - 1) / 2]
}
