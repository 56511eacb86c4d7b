//! When a simulated machine calls its client, and what its clock does meanwhile.

use std::time::Duration;

use crate::Rng;
use crate::port::Port;

/// No call follows another sooner, so that time always passes.
const MIN_CALL_INTERVAL: Duration = Duration::from_micros(100);

#[derive(Debug)]
pub(crate) struct Machine {
    pub(crate) call_interval: Duration,
    pub(crate) call_jitter: Duration,
    /// The time after each call in which the game draws.
    pub(crate) draw_cost: Duration,
    /// The pauses that begin in place of the next call.
    pub(crate) freeze: Duration,
    pub(crate) sleep: Duration,
    pub(crate) asleep_until: Duration,
    paused_until: Duration,
    pub(crate) next_call: Duration,
    pub(crate) calls: u64,
    /// How much the jitter has put that call off.
    lateness: Duration,
    port: Port,
    rng: Rng,
}

impl Machine {
    pub(crate) fn new(now: Duration, port: Port, rng: Rng) -> Self {
        Self {
            call_interval: Duration::from_secs(1) / 60,
            call_jitter: Duration::ZERO,
            draw_cost: Duration::ZERO,
            freeze: Duration::ZERO,
            sleep: Duration::ZERO,
            asleep_until: Duration::ZERO,
            paused_until: Duration::ZERO,
            next_call: now,
            calls: 0,
            lateness: Duration::ZERO,
            port,
            rng,
        }
    }

    /// When it will next call its client.
    pub(crate) fn awake_at(&self) -> Duration {
        self.next_call + self.freeze + self.sleep
    }

    /// Whether it is frozen or asleep, or is about to be.
    pub(crate) fn is_paused(&self, now: Duration) -> bool {
        now < self.paused_until || !(self.freeze + self.sleep).is_zero()
    }

    pub(crate) fn drift_ppm(&self) -> u64 {
        self.port.wires().drift_ppm.unsigned_abs()
    }

    pub(crate) fn frame_cost(&self) -> Duration {
        self.port.wires().frame_cost
    }

    /// The longest time between two calls that run a frame each.
    pub(crate) fn longest_gap(&self) -> Duration {
        (self.call_interval + self.call_jitter).max(self.frame_cost() + self.draw_cost)
    }

    /// Begins a freeze or a sleep, if one is waiting, and returns when that ends.
    pub(crate) fn begin_pause(&mut self, now: Duration) -> Option<Duration> {
        if !self.freeze.is_zero() {
            self.paused_until = now + std::mem::take(&mut self.freeze);
            return Some(self.paused_until);
        }
        if self.sleep.is_zero() {
            return None;
        }
        self.asleep_until = now + std::mem::take(&mut self.sleep);
        self.paused_until = self.asleep_until;
        let mut wires = self.port.wires();
        wires.run_clock(now);
        wires.sim_time = self.asleep_until;
        while wires.incoming.pop_due(self.asleep_until).is_some() {}
        Some(self.asleep_until)
    }

    /// Ends the call that began at `start`, and returns when the next is.
    pub(crate) fn end_call(&mut self, start: Duration) -> Duration {
        self.calls += 1;
        let wires = self.port.wires();
        let due = start - self.lateness + wires.real_time(self.call_interval);
        self.lateness = self.rng.up_to(self.call_jitter);
        (due + self.lateness).max(wires.sim_time + self.draw_cost).max(start + MIN_CALL_INTERVAL)
    }
}
