//! Watches whether this machine keeps up: counts stalls, reports to the relay, and tells the game when
//! it has fallen behind.

use std::time::Duration;

use lockstep_core::run_ahead::FrameMetrics;
use lockstep_core::{Rate, Time};
use lockstep_proto::wire::Report;

use super::Context;
use crate::Event;

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// A machine that seldom waits, and runs less than this share of the frames that it had time for,
/// is too slow.
const SLOW_SHARE: f32 = 0.96;

/// How one call to run frames went.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Call {
    /// The frames that the game ran.
    pub(super) frames: u32,
    /// Whether the head moved.
    pub(super) advanced: bool,
    /// A frame was due, and lacked input.
    pub(super) blocked: bool,
    pub(super) self_slugged: bool,
    /// How far the game is behind the head.
    pub(super) behind_head: u32,
    /// How far the head is behind the clock.
    pub(super) behind_clock: u32,
}

#[derive(Debug)]
struct Window {
    metrics: FrameMetrics,
    start: Time,
    /// The time after calls that had nothing more to run.
    waited: Duration,
    /// The time that self-slugs added.
    braked: Duration,
    stalled: bool,
}

impl Window {
    fn new(start: Time) -> Self {
        let (waited, braked) = (Duration::ZERO, Duration::ZERO);
        Self { metrics: FrameMetrics::new(start), start, waited, braked, stalled: false }
    }
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// None before the first frame.
    window: Option<Window>,
    idle_since: Option<Time>,
    /// When the head last moved, and how many frames of the wait since have been counted as stalled.
    last_advance: Option<(Time, u32)>,
    was_blocked: bool,
    /// The head is behind the clock through waiting for others, and not through this machine.
    is_excused: bool,
    /// The frames that the match has lost to this machine, which no clock shows once it has slipped.
    owed_frames: u32,
    is_behind: bool,
    /// The last window was too slow. One alone may have been a hitch.
    was_slow: bool,
    pub(super) frames: u32,
    pub(super) stalled_frames: u64,
}

impl Backlog {
    /// The game is about to catch up by design, which is no reason for an event.
    pub(super) fn expect_catch_up(&mut self) {
        self.is_behind = true;
    }

    pub(super) fn observe(&mut self, cx: &mut Context, rate: Rate, call: Call) {
        self.count_stalls(cx.now, rate, call);
        self.measure(cx.now, rate, call);

        self.is_excused = call.blocked || (self.is_excused && call.behind_clock > 0);
        self.frames = call.behind_head
            + self.owed_frames
            + if self.is_excused { 0 } else { call.behind_clock };
        let limit = cx.options.max_backlog_frames;
        if self.frames > limit && !std::mem::replace(&mut self.is_behind, true) {
            cx.events.push(Event::FellBehind { backlog_frames: self.frames });
        }
        self.is_behind &= self.frames > limit / 2 || call.blocked;
    }

    /// The report on the last second, when it is time for one. `is_blamed` is the relay's verdict that
    /// this machine's CPU holds the match up.
    pub(super) fn report(&mut self, now: Time, rate: Rate, is_blamed: bool) -> Option<Report> {
        let window = self.window.as_mut().filter(|window| now >= window.start + REPORT_INTERVAL)?;
        let (elapsed, measured_hz) = (now.since(window.start), window.metrics.measured_hz(now));
        let idle_share = (window.waited + window.braked).div_duration_f32(elapsed);
        let expected_hz = rate.hz() as f32 * (1.0 - idle_share);
        let is_slow =
            (measured_hz as f32) < expected_hz * SLOW_SHARE && window.waited < elapsed / 10;
        let overloaded = std::mem::replace(&mut self.was_slow, is_slow) && is_slow;
        let reported_hz = window.metrics.report(now, rate);
        let report = Report {
            // A machine that never waits is slow whether or not it has braked.
            logic_rate_hz: if overloaded { measured_hz } else { reported_hz },
            stalled: window.stalled,
            overloaded,
            behind: self.is_behind,
        };
        *window = Window::new(now);
        self.owed_frames = if overloaded && is_blamed {
            self.owed_frames + rate.hz().saturating_sub(measured_hz)
        } else {
            0
        };
        Some(report)
    }

    /// A stalled frame is a frame's time that passed without one, to the nearest frame.
    fn count_stalls(&mut self, now: Time, rate: Rate, call: Call) {
        if let (true, Some((since, counted))) = (self.was_blocked, &mut self.last_advance) {
            let missed = rate.frames_in(now.since(*since) + rate.period() / 2).saturating_sub(1);
            let new = missed.saturating_sub(std::mem::replace(counted, missed));
            self.stalled_frames += u64::from(new);
            self.window.iter_mut().for_each(|window| window.stalled |= new > 0);
        }
        self.was_blocked = call.blocked;
        if call.advanced {
            self.last_advance = Some((now, 0));
        }
    }

    fn measure(&mut self, now: Time, rate: Rate, call: Call) {
        let Some(window) = &mut self.window else {
            self.window = call.advanced.then(|| Window::new(now));
            return;
        };
        if call.self_slugged {
            window.braked += rate.duration_of(call.frames) / 10;
        }
        // Waiting for input is the hardest brake of all, and as little the machine's fault.
        (0..call.frames).for_each(|_| window.metrics.tick(call.self_slugged || window.stalled));
        window.waited += self.idle_since.map_or(Duration::ZERO, |since| now.since(since));
        self.idle_since = (call.frames == 0 || call.blocked).then_some(now);
    }
}
