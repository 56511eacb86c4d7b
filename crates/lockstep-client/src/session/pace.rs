//! When frames are due, and how far ahead input is stamped.
//!
//! The *head* is the frame that the match has reached on this machine. The game is usually at the
//! head. While it catches up it trails, and input is still stamped at the head, so nobody waits.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::run_ahead::{MAX_RUN_AHEAD_FRAMES, Pacer, RunAheadCommand};
use lockstep_core::{AdaptiveDelay, Anchor, Frame, MedianFilter, Rate, Time};
use lockstep_proto::{Pacing, Rules};

use super::Context;
use crate::Event;

/// A spectator stays this far behind what it has received, which comes in bursts.
const SPECTATOR_BUFFER: Duration = Duration::from_millis(150);
const SPECTATOR_SLACK_PERCENT: u32 = 25;
/// With this much more than its buffer, a spectator skips ahead.
const SPECTATOR_EXCESS: Duration = Duration::from_millis(500);
/// A spectator behind a broadcast delay gets commands long before their frames.
const MAX_PENDING_COMMANDS: usize = 1024;
/// A longer gap between calls is a freeze or a loading screen, and no render rate to add delay for.
const MAX_CALL_GAP: Duration = Duration::from_millis(250);
const KEPT_COMMANDS: usize = 4;

#[derive(Debug)]
enum Gate {
    /// Frames are due on the relay's clock.
    SharedClock,
    /// Frames follow one another at the pacer's rate. It is made when the start time is known.
    Pacer { pacer: Option<Pacer>, slack_percent: u32 },
}

#[derive(Debug)]
pub(super) struct Pace {
    gate: Gate,
    is_spectator: bool,
    pub(super) head: Frame,
    /// The match's clock, as told on the current link.
    anchor: Option<Anchor>,
    /// The relay's time in this call, while the clock is known.
    relay_now: Option<Time>,
    previous_call: Time,
    now: Time,
    /// The time between calls, under run-ahead.
    call_gaps: MedianFilter,
    rate: Rate,
    /// Under run-ahead pacing only.
    run_ahead_frames: Option<u32>,
    pending: VecDeque<RunAheadCommand>,
    applied: VecDeque<RunAheadCommand>,
    own_delay_frames: u32,
    adaptive: Option<AdaptiveDelay>,
    advised_delay_frames: u32,
    pub(super) hold_frames: u32,
}

impl Pace {
    pub(super) fn new(cx: &Context, rules: &Rules, is_spectator: bool) -> Self {
        let runs_ahead = rules.pacing == Pacing::RunAhead;
        let paced = |slack_percent| Gate::Pacer { pacer: None, slack_percent };
        let (rate, delay_frames) = (rules.sim_rate_hz, rules.first_delay_frames());
        Self {
            gate: match () {
                () if is_spectator => paced(SPECTATOR_SLACK_PERCENT),
                () if runs_ahead => paced(rules.run_ahead_slack_percent),
                // Offline, a pause is forgiven and not made up.
                () if cx.uplink.is_offline() => paced(0),
                () => Gate::SharedClock,
            },
            is_spectator,
            head: Frame::ZERO,
            anchor: None,
            relay_now: None,
            previous_call: cx.now,
            now: cx.now,
            call_gaps: MedianFilter::default(),
            rate,
            run_ahead_frames: runs_ahead.then_some(delay_frames),
            pending: VecDeque::new(),
            applied: VecDeque::new(),
            own_delay_frames: delay_frames,
            adaptive: cx
                .options
                .adaptive_input_delay
                .map(|options| AdaptiveDelay::new(options, rate, delay_frames)),
            advised_delay_frames: 0,
            hold_frames: 0,
        }
    }

    pub(super) fn rate(&self) -> Rate {
        self.rate
    }

    pub(super) fn run_ahead_frames(&self) -> Option<u32> {
        self.run_ahead_frames
    }

    /// Whether the relay has said, on the current link, that the match runs.
    pub(super) fn has_clock(&self) -> bool {
        self.anchor.is_some()
    }

    /// The latest run-ahead commands, for a restarted relay.
    pub(super) fn recent_commands(&self) -> impl Iterator<Item = RunAheadCommand> {
        self.applied.iter().chain(&self.pending).copied()
    }

    pub(super) fn forget_link(&mut self) {
        (self.anchor, self.relay_now, self.hold_frames) = (None, None, 0);
    }

    pub(super) fn set_clock(&mut self, anchor: Anchor) {
        self.anchor = Some(anchor);
    }

    pub(super) fn set_own_delay(&mut self, frames: u32) {
        (self.own_delay_frames, self.adaptive) = (frames, None);
    }

    pub(super) fn take_advice(&mut self, delay_frames: u32, hold_frames: u32) {
        (self.advised_delay_frames, self.hold_frames) =
            (delay_frames, hold_frames.min(MAX_RUN_AHEAD_FRAMES));
    }

    /// Takes a command, unless it is one that a new link has repeated.
    pub(super) fn take_command(&mut self, command: RunAheadCommand) {
        if self.recent_commands().any(|known| known == command && known.frame == command.frame) {
            return;
        }
        if self.pending.len() == MAX_PENDING_COMMANDS {
            self.pending.pop_front();
        }
        self.pending.push_back(command);
    }

    pub(super) fn delay_frames(&self, rules: &Rules) -> u32 {
        let shared = match self.run_ahead_frames {
            Some(_) if rules.per_player_delay && self.advised_delay_frames > 0 => 0,
            Some(run_ahead_frames) => run_ahead_frames,
            None => self.own_delay_frames,
        };
        // The run-ahead allows an input one period's wait for a call. A game that calls less often
        // pays for the rest itself, so that it does not hold the others up.
        let gap = self.call_gaps.median().unwrap_or_default();
        let unsent = self.rate.frames_in(gap.saturating_sub(self.rate.period() / 2));
        shared.max(self.advised_delay_frames).saturating_add(unsent).min(rules.max_frames_ahead / 2)
    }

    /// Reads the clocks for this call.
    pub(super) fn begin_call(&mut self, cx: &mut Context) {
        (self.previous_call, self.now) = (self.now, cx.now);
        let Some(anchor) = self.anchor else { return };
        let cushion_frames = self.cushion_frames();
        match &mut self.gate {
            Gate::SharedClock => {
                // No frame has run before the start, so until then the clock may still jump.
                self.relay_now = cx
                    .uplink
                    .relay_time(cx.now, |time| self.head == Frame::ZERO && time < anchor.at);
            }
            Gate::Pacer { pacer: pacer @ None, slack_percent } => {
                let start = cx
                    .uplink
                    .relay_time(cx.now, |_| true)
                    .map(|time| cx.now + anchor.at.since(time));
                *pacer =
                    start.map(|start| Pacer::new(start, self.rate, cushion_frames, *slack_percent));
            }
            Gate::Pacer { .. } => {}
        }
        let gap = self.now.since(self.previous_call);
        if self.run_ahead_frames.is_some() && self.is_head_due() && gap <= MAX_CALL_GAP {
            self.call_gaps.push(gap);
        }
        let round_trip = || cx.uplink.link()?.round_trip().median();
        if let Some((adaptive, round_trip)) =
            self.adaptive.as_mut().and_then(|it| Some((it, round_trip()?)))
        {
            self.own_delay_frames = adaptive.update(self.head, round_trip);
        }
    }

    /// Moves the head on without running the frames between.
    pub(super) fn skip_to(&mut self, frame: Frame) {
        self.head = self.head.max(frame);
    }

    /// Keeps a spectator close behind `complete`.
    pub(super) fn follow(&mut self, complete: Frame) {
        if complete.since(self.head)
            > self.cushion_frames() + self.rate.frames_covering(SPECTATOR_EXCESS)
        {
            self.head = complete - self.cushion_frames();
        }
    }

    /// Puts in force the commands that the head has reached.
    pub(super) fn apply_commands(&mut self, cx: &mut Context) {
        while let Some(command) = self.pending.pop_front_if(|command| command.frame <= self.head) {
            let RunAheadCommand { frame, run_ahead_frames, rate, .. } = command;
            (self.run_ahead_frames, self.rate) = (Some(run_ahead_frames), rate);
            let cushion_frames = self.cushion_frames();
            if let Gate::Pacer { pacer: Some(pacer), .. } = &mut self.gate {
                pacer.set(cushion_frames, rate);
            }
            cx.events.push(Event::RunAheadChanged { frame, run_ahead_frames, rate });
            if self.applied.len() == KEPT_COMMANDS {
                self.applied.pop_front();
            }
            self.applied.push_back(command);
        }
    }

    pub(super) fn is_head_due(&self) -> bool {
        match &self.gate {
            Gate::SharedClock => self.frames_due() > self.head,
            Gate::Pacer { pacer, .. } => {
                pacer.as_ref().is_some_and(|pacer| pacer.deadline() <= self.now)
            }
        }
    }

    /// The first frame that is not due yet. Only a shared clock can be ahead of the head.
    pub(super) fn frames_due(&self) -> Frame {
        let due = self
            .anchor
            .zip(self.relay_now)
            .filter(|(anchor, now)| anchor.frame > Frame::ZERO || *now >= anchor.at);
        due.map_or(self.head, |(anchor, now)| anchor.frames_due(now, self.rate))
    }

    /// Moves the head past a frame. `settled` is the first frame that lacks input. Returns whether
    /// the pacer self-slugged.
    pub(super) fn tick(&mut self, settled: Frame) -> bool {
        self.head += 1;
        let Gate::Pacer { pacer: Some(pacer), .. } = &mut self.gate else { return false };
        // The wait for the game's next call is not lateness, or a low render rate would slow the match.
        pacer.tick(self.previous_call.max(pacer.deadline()), Some(settled.since(self.head)))
    }

    pub(super) fn interpolation(&self) -> f32 {
        let remaining = match (&self.gate, self.anchor.zip(self.relay_now)) {
            (Gate::Pacer { pacer: Some(pacer), .. }, _) => pacer.deadline().since(self.now),
            (Gate::SharedClock, Some((anchor, now))) => anchor.due(self.head, self.rate).since(now),
            _ => Duration::ZERO,
        };
        (1.0 - remaining.div_duration_f32(self.rate.period())).max(0.0)
    }

    /// The frames of which the pacer's slack is a share.
    fn cushion_frames(&self) -> u32 {
        if self.is_spectator {
            self.rate.frames_covering(SPECTATOR_BUFFER)
        } else {
            self.run_ahead_frames.unwrap_or(0)
        }
    }
}
