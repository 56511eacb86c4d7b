//! Decides whether the server is overloaded, from the share of the time that its loop's turns take. It has
//! no clock and does no I/O.
//!
//! Time is judged in windows, and the majority of the latest ones decides. However long a turn takes, it
//! fills only one window, so a stall or a stopped process is no overload.

use std::time::Duration;

use lockstep_core::Time;

const WINDOW: Duration = Duration::from_millis(200);
const WINDOWS: usize = 9;
/// Past this share, what is left is kept for the lobbies that have yet to start, and for bursts.
const OVERLOADED_PERCENT: u8 = 85;
/// An overload lasts until the share is below this.
const RELIEVED_PERCENT: u8 = 75;

#[derive(Debug, Default)]
pub(super) struct Load {
    window_start: Time,
    busy_in_window: Duration,
    /// The busy share of each of the latest windows, oldest first.
    percents: [u8; WINDOWS],
    is_overloaded: bool,
}

impl Load {
    /// Counts a turn of the loop, and returns whether that has begun or ended an overload.
    pub(super) fn note_turn(&mut self, start: Time, end: Time) -> bool {
        self.busy_in_window += end.since(start);
        let length = end.since(self.window_start);
        if length < WINDOW {
            return false;
        }
        let percent = (100.0 * self.busy_in_window.div_duration_f64(length)) as u8;
        // An idle loop sleeps through several windows.
        let idle_windows = length.saturating_sub(self.busy_in_window).div_duration_f64(WINDOW);
        for _ in 0..(idle_windows as usize).clamp(1, WINDOWS) {
            self.percents.rotate_left(1);
            self.percents[WINDOWS - 1] = percent;
        }
        (self.window_start, self.busy_in_window) = (end, Duration::ZERO);

        let was_overloaded = self.is_overloaded;
        let limit = if was_overloaded { RELIEVED_PERCENT } else { OVERLOADED_PERCENT };
        self.is_overloaded = self.busy_percent() >= limit;
        self.is_overloaded != was_overloaded
    }

    /// The share of the time that the loop has been busy lately.
    pub(super) fn busy_percent(&self) -> u8 {
        let mut percents = self.percents;
        *percents.select_nth_unstable(WINDOWS / 2).1
    }

    pub(super) fn is_overloaded(&self) -> bool {
        self.is_overloaded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Loop {
        load: Load,
        now: Time,
        changes: usize,
    }

    impl Loop {
        /// Sleeps, and then takes a turn.
        fn turn(&mut self, asleep: Duration, busy: Duration) -> &mut Self {
            let start = self.now + asleep;
            self.now = start + busy;
            self.changes += usize::from(self.load.note_turn(start, self.now));
            self
        }

        /// Takes a turn every millisecond, and returns whether it is overloaded after that.
        fn run(&mut self, millis: u32, busy_percent: u64) -> bool {
            let busy = Duration::from_micros(10 * busy_percent);
            for _ in 0..millis {
                self.turn(Duration::from_millis(1).saturating_sub(busy), busy);
            }
            self.load.is_overloaded()
        }
    }

    #[test]
    fn an_overload_begins_and_ends_after_a_second_and_at_different_shares() {
        let server = &mut Loop::default();
        assert!(!server.run(60_000, 83));
        assert!(!server.run(800, 87));
        assert!(server.run(200, 87));
        assert!(server.run(60_000, 77));
        assert!(server.run(800, 73));
        assert!(!server.run(200, 73));
        assert!(!server.run(60_000, 83));
        assert_eq!(server.changes, 2);
    }

    #[test]
    fn a_stop_in_the_middle_of_a_turn_and_the_rush_after_it_are_no_overload() {
        let server = &mut Loop::default();
        for seconds in [1, 10, 3600] {
            server.run(2000, 80);
            server.turn(Duration::ZERO, Duration::from_secs(seconds)).run(500, 100);
        }
        assert_eq!(server.changes, 0);
    }

    #[test]
    fn a_breather_now_and_then_does_not_hide_an_overload() {
        let server = &mut Loop::default();
        for _ in 0..20 {
            server.run(600, 100);
            server.run(200, 50);
        }
        assert_eq!((server.load.is_overloaded(), server.changes), (true, 1));
    }

    #[test]
    fn one_long_sleep_ends_an_overload() {
        let server = &mut Loop::default();
        assert!(server.run(5000, 100));
        server.turn(Duration::from_secs(1), Duration::ZERO);
        assert_eq!((server.load.is_overloaded(), server.load.busy_percent()), (false, 0));
    }
}
