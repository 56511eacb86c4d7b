//! Time as whole microseconds, and its exact conversion to frames.

use core::fmt;
use core::ops::{Add, AddAssign, Sub};
use core::time::Duration;

use crate::OutOfRange;

const MICROS_PER_SECOND: u64 = 1_000_000;

/// A duration in microseconds, saturating after half a million years.
pub(crate) const fn micros(duration: Duration) -> u64 {
    let seconds = duration.as_secs().saturating_mul(MICROS_PER_SECOND);
    seconds.saturating_add(duration.subsec_micros() as u64)
}

/// A reading of a monotonic clock, in microseconds from an origin that the caller chooses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Time(u64);

impl Time {
    /// The clock's origin.
    pub const ZERO: Self = Self(0);
    /// A time that never comes.
    pub const NEVER: Self = Self(u64::MAX);

    /// The time this many microseconds after the origin.
    #[must_use]
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    /// Microseconds since the origin.
    #[must_use]
    pub const fn as_micros(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to this one, or zero if `earlier` is later.
    #[must_use]
    pub const fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;
    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl AddAssign<Duration> for Time {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub<Duration> for Time {
    type Output = Self;
    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

/// A simulation rate, from 5 to 240 frames a second.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "u32", into = "u32"))]
pub struct Rate(
    /// Frames in 100 s, so that any whole percentage of a whole rate is exact.
    u32,
);

const MICROS_PER_100_SECONDS: u64 = 100 * MICROS_PER_SECOND;

impl Rate {
    /// The lowest rate.
    pub const MIN: Self = Self(500);
    /// The highest rate.
    pub const MAX: Self = Self(24_000);

    /// The rate of `hz` frames a second.
    ///
    /// # Panics
    /// If `hz` is not from 5 to 240. Use `try_from` for a number from outside.
    #[must_use]
    pub const fn new(hz: u32) -> Self {
        assert!(Self::MIN.hz() <= hz && hz <= Self::MAX.hz(), "a rate must be from 5 to 240 Hz");
        Self(hz * 100)
    }

    /// How fast frames pass in a match that is played at `percent` of this rate. That can be outside
    /// the range of rates, so it is for timing only, and must not be stored or sent.
    #[doc(hidden)]
    #[must_use]
    pub const fn at_speed(self, percent: u32) -> Self {
        Self(self.0 * percent / 100)
    }

    /// Frames a second.
    #[must_use]
    pub const fn hz(self) -> u32 {
        (self.0 + 50) / 100
    }

    /// The length of one frame.
    #[must_use]
    pub const fn period(self) -> Duration {
        Duration::from_micros((MICROS_PER_100_SECONDS as u32 / self.0) as u64)
    }

    /// The length of `frames` frames, rounded down.
    pub(crate) const fn duration_within(self, frames: u32) -> Duration {
        Duration::from_micros(frames as u64 * MICROS_PER_100_SECONDS / self.0 as u64)
    }

    /// The length of `frames` frames, rounded up so that [`Rate::frames_in`] gives them back.
    #[must_use]
    pub const fn duration_of(self, frames: u32) -> Duration {
        Duration::from_micros((frames as u64 * MICROS_PER_100_SECONDS).div_ceil(self.0 as u64))
    }

    /// The whole frames that fit in `duration`.
    #[must_use]
    pub fn frames_in(self, duration: Duration) -> u32 {
        let frames = micros(duration).saturating_mul(self.0.into()) / MICROS_PER_100_SECONDS;
        frames.try_into().unwrap_or(u32::MAX)
    }

    /// The fewest frames that last at least `duration`.
    #[must_use]
    pub fn frames_covering(self, duration: Duration) -> u32 {
        let frames =
            micros(duration).saturating_mul(self.0.into()).div_ceil(MICROS_PER_100_SECONDS);
        frames.try_into().unwrap_or(u32::MAX)
    }
}

impl TryFrom<u32> for Rate {
    type Error = OutOfRange;
    fn try_from(hz: u32) -> Result<Self, OutOfRange> {
        let (min, max) = (Self::MIN.hz(), Self::MAX.hz());
        if (min..=max).contains(&hz) {
            Ok(Self::new(hz))
        } else {
            Err(OutOfRange { what: "a rate in Hz", min, max, value: hz })
        }
    }
}

impl From<Rate> for u32 {
    fn from(rate: Rate) -> u32 {
        rate.hz()
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} Hz", self.hz())
    }
}

impl fmt::Debug for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rate").field(&self.hz()).finish()
    }
}
