//! Wakes only the connections and sessions that have something to do, so that no work grows with
//! their number.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use lockstep_core::Time;

#[derive(Debug, Clone, Copy)]
struct Alarm {
    /// The time of its entry in the heap.
    at: Time,
    /// When it is to ring. If that has been put off, the entry moves only once its own time has come.
    due: Time,
    ready: bool,
}

/// One alarm per slab key. It may ring early, or for a key that has been freed, but never late.
#[derive(Debug, Default)]
pub(crate) struct Timers {
    alarms: Vec<Alarm>,
    heap: BinaryHeap<Reverse<(Time, usize)>>,
    ready: VecDeque<usize>,
}

impl Timers {
    /// Makes `key` ready now.
    pub(crate) fn wake(&mut self, key: usize) {
        let alarm = self.alarm(key);
        if !alarm.ready {
            alarm.ready = true;
            self.ready.push_back(key);
        }
    }

    /// Makes `key` ready no later than `at`.
    pub(crate) fn wake_by(&mut self, key: usize, at: Time) {
        let due = self.alarm(key).due.min(at);
        self.wake_at(key, due);
    }

    /// Makes `key` ready at `at`, in place of any time that was asked for before.
    pub(crate) fn wake_at(&mut self, key: usize, at: Time) {
        let alarm = self.alarm(key);
        alarm.due = at;
        if at < alarm.at {
            alarm.at = at;
            self.heap.push(Reverse((at, key)));
        }
    }

    pub(crate) fn next_ready(&mut self, now: Time) -> Option<usize> {
        while let Some(&Reverse((at, key))) = self.heap.peek().filter(|next| next.0.0 <= now) {
            self.heap.pop();
            let alarm = &mut self.alarms[key];
            if alarm.at != at {
                continue;
            }
            let due = alarm.due;
            (alarm.at, alarm.due) = (Time::NEVER, Time::NEVER);
            if due <= now { self.wake(key) } else { self.wake_at(key, due) }
        }
        let key = self.ready.pop_front()?;
        self.alarms[key].ready = false;
        Some(key)
    }

    pub(crate) fn deadline(&self) -> Time {
        if self.ready.is_empty() {
            self.heap.peek().map_or(Time::NEVER, |next| next.0.0)
        } else {
            Time::ZERO
        }
    }

    fn alarm(&mut self, key: usize) -> &mut Alarm {
        if key >= self.alarms.len() {
            self.alarms.resize(key + 1, Alarm { at: Time::NEVER, due: Time::NEVER, ready: false });
        }
        &mut self.alarms[key]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_wake_at_puts_an_alarm_off() {
        let (mut timers, at) = (Timers::default(), Time::from_micros);
        for time in [20, 10, 30] {
            timers.wake_by(0, at(time));
            timers.wake_at(1, at(time));
        }
        let rings = (0..50).filter_map(|time| Some((time, timers.next_ready(at(time))?)));
        assert_eq!(rings.collect::<Vec<_>>(), [(10, 0), (30, 1)]);
        assert_eq!(timers.deadline(), Time::NEVER);
    }
}
