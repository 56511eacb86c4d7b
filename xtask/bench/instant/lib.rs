//! A clock that the benchmark sets. On the wall clock, GGRS's resend timer would never fire in a
//! simulation, and it would stall more than it does in a game.

use std::cell::Cell;
use std::ops::Add;
pub use std::time::Duration;

thread_local! {
    static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Sets this thread's time.
pub fn set(now: Duration) {
    NOW.set(now);
}

/// This thread's time.
pub fn get() -> Duration {
    NOW.get()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(Duration);

impl Instant {
    pub fn now() -> Self {
        Self(get())
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}
