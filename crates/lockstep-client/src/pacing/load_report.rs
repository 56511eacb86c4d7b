//! Watches whether this machine keeps up. It counts stalls, reports to the relay, and tells the game
//! when it has fallen behind.

use std::time::Duration;

use lockstep_core::run_ahead::FrameMetrics;
use lockstep_core::{Rate, Time};
use lockstep_proto::wire::Report;

use crate::Event;
use crate::event::Events;

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// A machine that seldom waits, and runs less than this share of the frames that it had time for,
/// is too slow.
const SLOW_SHARE: f32 = 0.96;
/// A machine that spends less than this share of its time in calls is not the reason for its waits.
const BUSY_SHARE: f32 = 0.5;
/// A call that takes as long as so many frames uses up half of the others' usual prediction.
const LONG_CALL_FRAMES: u32 = 4;

/// How one call to run frames went.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Call {
    /// The frames that the game ran.
    pub(crate) frames: u32,
    pub(crate) has_moved_head: bool,
    /// A frame was due, and lacked input.
    pub(crate) is_blocked: bool,
    /// The clock made a frame 10% longer, because few inputs were in hand.
    pub(crate) has_braked: bool,
    /// How far the head is past the known inputs, if it has moved.
    pub(crate) guessed_frames: u32,
    /// The time that the call took.
    pub(crate) busy: Duration,
    /// How far the game is behind the head, beyond its trail.
    pub(crate) behind_head: u32,
    /// How far the head is behind the clock.
    pub(crate) behind_clock: u32,
}

/// The time since the last report.
#[derive(Debug)]
struct Window {
    metrics: FrameMetrics,
    start: Time,
    /// The time after calls that had nothing more to run.
    waited: Duration,
    /// The time inside calls, and the longest of them.
    busy: Duration,
    longest_call: Duration,
    /// The time that braking added.
    braked: Duration,
    has_stalled: bool,
}

impl Window {
    fn new(start: Time) -> Self {
        let [waited, busy, longest_call, braked] = [Duration::ZERO; 4];
        Self {
            metrics: FrameMetrics::new(start),
            start,
            waited,
            busy,
            longest_call,
            braked,
            has_stalled: false,
        }
    }

    /// Whether the machine's own work has made the match slow, however long it has also waited for others:
    /// it could not have held the rate, or a call has been long enough to stall them.
    fn is_swamped(&self, elapsed: Duration, measured_hz: u32, rate: Rate) -> bool {
        let busy_share = self.busy.div_duration_f32(elapsed).min(1.0);
        let has_stalled_others = self.longest_call >= rate.duration_of(LONG_CALL_FRAMES);
        let usable_share = if has_stalled_others { 1.0 } else { busy_share };
        busy_share > BUSY_SHARE
            && (measured_hz as f32) < rate.hz() as f32 * usable_share * SLOW_SHARE
    }
}

#[derive(Debug, Default)]
pub(crate) struct Load {
    max_backlog_frames: u32,
    /// None before the first frame.
    window: Option<Window>,
    idle_since: Option<Time>,
    /// When the head last moved, and how many frames of the wait since have been counted as stalled.
    last_advance: Option<(Time, u32)>,
    was_blocked: bool,
    /// The head is behind the clock because it waited for others, and not because of this machine.
    is_held_back: bool,
    /// The frames that the match has lost to this machine. The relay moves the clock back for a slow
    /// match, so the clock does not show them.
    lost_frames: u32,
    /// The game has been told that it is behind, or is expected to be.
    is_behind: bool,
    /// The last window was too slow. One alone may have been a hitch.
    was_slow: bool,
    backlog_frames: u32,
    stalled_frames: u64,
}

impl Load {
    pub(super) fn new(max_backlog_frames: u32) -> Self {
        Self { max_backlog_frames, ..Self::default() }
    }

    /// How far this machine is behind the match.
    pub(crate) fn backlog_frames(&self) -> u32 {
        self.backlog_frames
    }

    pub(crate) fn stalled_frames(&self) -> u64 {
        self.stalled_frames
    }

    /// The game is about to catch up by design, which is no reason for an event.
    pub(super) fn expect_catch_up(&mut self) {
        self.is_behind = true;
    }

    /// The match has been paused or has another speed, so the frames counted so far show nothing.
    pub(super) fn start_anew(&mut self) {
        let Self { max_backlog_frames, is_behind, stalled_frames, .. } = *self;
        *self = Self { max_backlog_frames, is_behind, stalled_frames, ..Self::default() };
    }

    pub(super) fn observe(&mut self, now: Time, events: &mut Events, rate: Rate, call: Call) {
        self.count_stalls(now, rate, call);
        self.measure(now, rate, call);

        self.is_held_back = call.is_blocked || (self.is_held_back && call.behind_clock > 0);
        let behind_clock = if self.is_held_back { 0 } else { call.behind_clock };
        let backlog_frames = call.behind_head + behind_clock + self.lost_frames;
        self.backlog_frames = backlog_frames;
        if backlog_frames > self.max_backlog_frames && !self.is_behind {
            self.is_behind = true;
            events.push(Event::FellBehind { backlog_frames });
        }
        if backlog_frames <= self.max_backlog_frames / 2 && !call.is_blocked {
            self.is_behind = false;
        }
    }

    /// The report on the last second, when it is time for one.
    pub(super) fn report(&mut self, now: Time, rate: Rate, is_blamed: bool) -> Option<Report> {
        let window = self.window.as_mut().filter(|window| now >= window.start + REPORT_INTERVAL)?;
        let (elapsed, measured_hz) = (now.since(window.start), window.metrics.measured_hz(now));
        let idle_share = (window.waited + window.braked).div_duration_f32(elapsed);
        let expected_hz = rate.hz() as f32 * (1.0 - idle_share);
        let is_swamped = window.is_swamped(elapsed, measured_hz, rate);
        let is_slow = is_swamped
            || ((measured_hz as f32) < expected_hz * SLOW_SHARE && window.waited < elapsed / 10);
        let overloaded = is_slow && self.was_slow;
        self.was_slow = is_slow;

        // A machine that has braked or waited reports the match's rate, unless it is slow as well.
        let logic_rate_hz = if overloaded { measured_hz } else { window.metrics.report(now, rate) };
        let report = Report {
            logic_rate_hz,
            stalled: window.has_stalled,
            overloaded,
            behind: self.is_behind || (overloaded && is_swamped),
        };
        *window = Window::new(now);
        if overloaded && is_blamed {
            self.lost_frames += rate.hz().saturating_sub(measured_hz);
        } else {
            self.lost_frames = 0;
        }
        Some(report)
    }

    /// A stalled frame is a frame's time that passed without one, to the nearest frame.
    fn count_stalls(&mut self, now: Time, rate: Rate, call: Call) {
        if let (true, Some((since, counted))) = (self.was_blocked, &mut self.last_advance) {
            let missed = rate.frames_in(now.since(*since) + rate.period() / 2).saturating_sub(1);
            let new = missed.saturating_sub(*counted);
            *counted = missed;
            self.stalled_frames += u64::from(new);
            if let Some(window) = &mut self.window {
                window.has_stalled |= new > 0;
            }
        }
        self.was_blocked = call.is_blocked;
        if call.has_moved_head {
            self.last_advance = Some((now, 0));
        }
    }

    fn measure(&mut self, now: Time, rate: Rate, call: Call) {
        let Some(window) = &mut self.window else {
            self.window = (call.has_moved_head || call.is_blocked).then(|| Window::new(now));
            return;
        };
        window.busy += call.busy;
        window.longest_call = window.longest_call.max(call.busy);
        if call.has_braked {
            window.braked += rate.duration_of(call.frames) / 10;
        }
        // Like braking, time spent waiting for input does not count against this machine's rate.
        for _ in 0..call.frames {
            window.metrics.tick(call.has_braked || window.has_stalled);
        }
        window.waited += self.idle_since.map_or(Duration::ZERO, |since| now.since(since));
        self.idle_since = (call.frames == 0 || call.is_blocked).then_some(now + call.busy);
    }
}
