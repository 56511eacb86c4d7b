//! When frames are due, how far ahead input is stamped, and whether this machine keeps up. This file
//! applies the relay's directives to those parts, each on its frame.

mod budget;
mod call_gaps;
mod call_limit;
mod costs;
mod frame_clock;
mod input_delay;
mod load_report;
mod refresh_lock;
mod save_interval;

use std::time::Duration;

pub(crate) use budget::Guessing;
use budget::Trail;
pub(crate) use call_limit::CallLimit;
pub(crate) use costs::{Costs, Meter};
use frame_clock::FrameClock;
pub(crate) use input_delay::InputDelay;
pub(crate) use load_report::Call;
use load_report::Load;
use lockstep_core::run_ahead::RunAheadCommand;
use lockstep_core::{Anchor, Frame, SlotSet, Time};
use lockstep_proto::wire::Report;
use lockstep_proto::{Directive, DirectiveLog, MatchInfo, Pacing};
pub(crate) use save_interval::SaveInterval;

use crate::connection::Uplink;
use crate::event::Events;
use crate::{Event, Options};

#[derive(Debug)]
pub(crate) struct Pace {
    clock: FrameClock,
    delay: InputDelay,
    trail: Trail,
    load: Load,
    directives: DirectiveLog,
}

impl Pace {
    pub(crate) fn new(
        now: Time,
        options: &Options,
        uplink: &Uplink,
        info: &MatchInfo,
        slots: SlotSet,
    ) -> Self {
        let rules = &info.rules;
        let clock = match (rules.pacing, uplink) {
            _ if slots.is_empty() => FrameClock::for_spectator(now, info),
            (Pacing::RunAhead, _) => FrameClock::for_run_ahead(now, info),
            (_, Uplink::Offline(_)) => FrameClock::for_offline(now, info),
            (_, Uplink::Online(_)) => FrameClock::shared(now, info),
        };
        Self {
            clock,
            delay: InputDelay::new(rules, options),
            trail: Trail::default(),
            load: Load::new(options.max_backlog_frames),
            directives: DirectiveLog::default(),
        }
    }

    pub(crate) fn clock(&self) -> &FrameClock {
        &self.clock
    }

    pub(crate) fn clock_mut(&mut self) -> &mut FrameClock {
        &mut self.clock
    }

    pub(crate) fn delay(&self) -> &InputDelay {
        &self.delay
    }

    pub(crate) fn delay_mut(&mut self) -> &mut InputDelay {
        &mut self.delay
    }

    /// The frames by which the game stays behind the head, to keep to its time budget.
    pub(crate) fn trail_frames(&self) -> u32 {
        self.trail.frames(self.clock.rate())
    }

    /// The frame that the game should be at.
    pub(crate) fn goal(&self) -> Frame {
        self.clock.head() - self.trail_frames()
    }

    pub(crate) fn fit_trail(&mut self, now: Time, options: &Options, guessing: Guessing<'_>) {
        self.trail.update(now, options.time_budget, &self.clock, guessing);
    }

    pub(crate) fn load(&self) -> &Load {
        &self.load
    }

    pub(crate) fn directives(&self) -> &DirectiveLog {
        &self.directives
    }

    pub(crate) fn take_directive(&mut self, directive: Directive) {
        self.directives.push(directive);
    }

    /// Under run-ahead pacing, tells the game the run-ahead that the match starts with.
    pub(crate) fn announce_start(&self, events: &mut Events) {
        if let Some(run_ahead_frames) = self.delay.run_ahead_frames() {
            let (frame, rate) = (self.clock.head(), self.clock.base_rate());
            events.push(Event::RunAheadChanged { frame, run_ahead_frames, rate });
        }
    }

    /// Applies the directives that the head has reached.
    pub(crate) fn apply_directives(&mut self, events: &mut Events) {
        while let Some(directive) = self.directives.next_due(self.clock.head()) {
            match directive {
                Directive::RunAhead(RunAheadCommand { frame, run_ahead_frames, rate, .. }) => {
                    self.clock.set_run_ahead(run_ahead_frames, rate);
                    self.delay.set_run_ahead(run_ahead_frames);
                    self.delay.set_rate(self.clock.rate());
                    events.push(Event::RunAheadChanged { frame, run_ahead_frames, rate });
                }
            }
        }
    }

    pub(crate) fn set_speed(&mut self, percent: u32) {
        if percent != self.clock.speed_percent() {
            self.clock.set_speed(percent);
            self.delay.set_rate(self.clock.rate());
            self.load.start_anew();
        }
    }

    /// A pause has ended.
    pub(crate) fn resume(&mut self) {
        self.clock.resume();
        self.load.start_anew();
    }

    /// Moves the head to `frame`. The game is meant to be behind then, so it is not told that it is.
    pub(crate) fn catch_up_to(&mut self, frame: Frame) {
        self.clock.skip_to(frame);
        self.load.expect_catch_up();
    }

    /// The client has fetched the match anew, which has reached `frame`.
    pub(crate) fn enter_at(&mut self, frame: Frame) {
        self.clock.restart_at(frame);
        self.load.expect_catch_up();
    }

    /// Reads the clocks for a call to run frames. `anchor` is the match's clock, if the link has it.
    /// `direct_trip` is how long inputs take to the others, if they all get them directly.
    pub(crate) fn begin_call(
        &mut self,
        now: Time,
        uplink: &mut Uplink,
        anchor: Option<Anchor>,
        direct_trip: Option<Duration>,
    ) {
        self.clock.begin_call(now, uplink, anchor);
        self.trail.step(now);
        if anchor.is_some() && uplink.online().is_some() {
            // The adaptive delay counts frames at the match's own rate.
            let speed = self.clock.speed_percent();
            let trip = || {
                let by_relay = uplink.link()?.round_trip().median()?;
                Some(direct_trip.map_or(by_relay, |it| it.min(by_relay)) * speed / 100)
            };
            self.delay.observe(self.clock.head(), trip, self.clock.call_gap());
        }
    }

    /// Notes how the call went, and returns a report for the relay when it is time for one.
    /// `is_blamed` says that the relay holds this machine's CPU responsible for a slow match.
    pub(crate) fn end_call(
        &mut self,
        now: Time,
        events: &mut Events,
        call: Call,
        is_blamed: bool,
    ) -> Option<Report> {
        self.load.observe(now, events, self.clock.rate(), call);
        let report = self.load.report(now, self.clock.rate(), is_blamed)?;
        // The relay compares it with the rate at a speed of 100%.
        let logic_rate_hz =
            report.logic_rate_hz.saturating_mul(100).div_ceil(self.clock.speed_percent());
        Some(Report { logic_rate_hz, ..report })
    }
}
