//! Wakes only the connections and sessions that have something to do, so that no work grows with
//! their number.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use lockstep_core::Time;

#[derive(Debug, Clone, Copy)]
struct Alarm {
    at: Time,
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
        let alarm = self.alarm(key);
        if at < alarm.at {
            alarm.at = at;
            self.heap.push(Reverse((at, key)));
        }
    }

    pub(crate) fn next_ready(&mut self, now: Time) -> Option<usize> {
        while let Some(&Reverse((at, key))) = self.heap.peek().filter(|next| next.0.0 <= now) {
            self.heap.pop();
            if self.alarms[key].at == at {
                self.alarms[key].at = Time::NEVER;
                self.wake(key);
            }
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
            self.alarms.resize(key + 1, Alarm { at: Time::NEVER, ready: false });
        }
        &mut self.alarms[key]
    }
}
