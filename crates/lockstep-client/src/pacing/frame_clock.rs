//! Says when the next frame is due.
//!
//! The *head* is the frame that the match has reached on this machine. The game is usually at the
//! head. While it catches up it trails, and input is still stamped at the head, so nobody waits.

use std::time::Duration;

use lockstep_core::run_ahead::Pacer;
use lockstep_core::{Anchor, Frame, Rate, Time};
use lockstep_proto::MatchInfo;

use super::call_gaps::CallGaps;
use super::refresh_lock::RefreshLock;
use crate::connection::Uplink;

/// A spectator aims to stay this far behind what it has received, which comes in bursts.
const SPECTATOR_BUFFER: Duration = Duration::from_millis(150);
/// It slows down when less than this share of that is left.
const SPECTATOR_SLACK_PERCENT: u32 = 25;
/// With this much more than its buffer, a spectator skips ahead.
const SPECTATOR_EXCESS: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct FrameClock {
    timing: Timing,
    first_frame: Frame,
    head: Frame,
    /// The rate at a speed of 100%.
    base_rate: Rate,
    speed_percent: u32,
    last_call: Time,
    /// The times that a pacer goes by, in the previous call and in this one.
    previous_call: Time,
    now: Time,
    call_gaps: CallGaps,
    refresh_lock: RefreshLock,
}

#[derive(Debug)]
enum Timing {
    /// Frames are due on the relay's clock. While that is known, this has the match's anchor and the
    /// relay's time in the current call.
    Shared(Option<(Anchor, Time)>),
    /// Frames follow one another on this machine's clock. The pacer is made once the start is known.
    Own { pacer: Option<Pacer>, cushion: Cushion, slack_percent: u32 },
}

/// The inputs that a pacer aims to have in hand. It brakes when only its slack of them is left.
#[derive(Debug, Clone, Copy)]
enum Cushion {
    Frames(u32),
    SpectatorBuffer,
}

impl Cushion {
    fn frames(self, rate: Rate) -> u32 {
        match self {
            Self::Frames(frames) => frames,
            Self::SpectatorBuffer => rate.frames_covering(SPECTATOR_BUFFER),
        }
    }
}

impl FrameClock {
    /// For a player under rollback pacing.
    pub(super) fn shared(now: Time, info: &MatchInfo) -> Self {
        Self {
            timing: Timing::Shared(None),
            first_frame: info.first_frame(),
            head: info.first_frame(),
            base_rate: info.rules.sim_rate_hz,
            speed_percent: 100,
            last_call: now,
            previous_call: now,
            now,
            call_gaps: CallGaps::default(),
            refresh_lock: RefreshLock::default(),
        }
    }

    pub(super) fn for_run_ahead(now: Time, info: &MatchInfo) -> Self {
        let cushion = Cushion::Frames(info.rules.first_delay_frames());
        Self::own(now, info, cushion, info.rules.run_ahead_slack_percent)
    }

    pub(super) fn for_spectator(now: Time, info: &MatchInfo) -> Self {
        Self::own(now, info, Cushion::SpectatorBuffer, SPECTATOR_SLACK_PERCENT)
    }

    /// An offline game goes on where it was after a gap in its calls, and does not make the time up.
    pub(super) fn for_offline(now: Time, info: &MatchInfo) -> Self {
        Self::own(now, info, Cushion::Frames(0), 0)
    }

    fn own(now: Time, info: &MatchInfo, cushion: Cushion, slack_percent: u32) -> Self {
        Self {
            timing: Timing::Own { pacer: None, cushion, slack_percent },
            ..Self::shared(now, info)
        }
    }

    pub(crate) fn head(&self) -> Frame {
        self.head
    }

    /// Whether the head has yet to pass the match's first frame.
    pub(crate) fn is_at_start(&self) -> bool {
        self.head == self.first_frame
    }

    /// How fast frames fall due, at the speed in force.
    pub(crate) fn rate(&self) -> Rate {
        self.base_rate.at_speed(self.speed_percent)
    }

    /// The rate at a speed of 100%.
    pub(crate) fn base_rate(&self) -> Rate {
        self.base_rate
    }

    pub(super) fn speed_percent(&self) -> u32 {
        self.speed_percent
    }

    /// The usual time between calls that have a frame to run.
    pub(crate) fn call_gap(&self) -> Duration {
        self.call_gaps.usual()
    }

    /// Reads the clocks for this call.
    pub(super) fn begin_call(&mut self, now: Time, uplink: &mut Uplink, anchor: Option<Anchor>) {
        let gap = now.since(self.last_call);
        (self.last_call, self.previous_call, self.now) = (now, self.now, now);
        let (rate, is_at_start) = (self.rate(), self.is_at_start());
        match (&mut self.timing, anchor) {
            (Timing::Shared(reading), None) => *reading = None,
            (Timing::Shared(reading), Some(anchor)) => {
                // No frame has run before the start, so until then the clock may still jump.
                let may_jump = |time| is_at_start && time < anchor.at;
                *reading = uplink.relay_time(now, may_jump).map(|time| (anchor, time));
            }
            (Timing::Own { pacer: pacer @ None, cushion, slack_percent }, Some(anchor)) => {
                let start =
                    uplink.relay_time(now, |_| true).map(|time| now + anchor.at.since(time));
                let cushion_frames = cushion.frames(rate);
                *pacer = start.map(|at| Pacer::new(at, rate, cushion_frames, *slack_percent));
            }
            (Timing::Own { .. }, _) => {}
        }
        self.follow_refresh(gap);
        if self.is_head_due() {
            self.call_gaps.push(gap);
        }
    }

    /// Shifts this call's time a little, if that keeps the game to one frame a call.
    fn follow_refresh(&mut self, gap: Duration) {
        let (head, rate) = (self.head, self.rate());
        let (time, due) = match &mut self.timing {
            Timing::Shared(Some((anchor, time))) => (time, anchor.due(head, rate)),
            Timing::Own { pacer: Some(pacer), .. } => (&mut self.now, pacer.deadline()),
            _ => return,
        };
        *time = self.refresh_lock.read(*time, gap, (head, due), rate.period());
    }

    pub(super) fn set_run_ahead(&mut self, run_ahead_frames: u32, rate: Rate) {
        self.base_rate = rate;
        if let Timing::Own { cushion: Cushion::Frames(frames), .. } = &mut self.timing {
            *frames = run_ahead_frames;
        }
        self.set_speed(self.speed_percent);
    }

    pub(super) fn set_speed(&mut self, percent: u32) {
        self.speed_percent = percent;
        let rate = self.rate();
        if let Timing::Own { pacer: Some(pacer), cushion, .. } = &mut self.timing {
            pacer.set(cushion.frames(rate), rate);
        }
    }

    /// A pause has ended, so the next frame is due when the relay's clock says.
    pub(super) fn resume(&mut self) {
        if let Timing::Own { pacer, .. } = &mut self.timing {
            *pacer = None;
        }
    }

    /// Moves the head on without waiting for the frames between.
    pub(crate) fn skip_to(&mut self, frame: Frame) {
        self.head = self.head.max(frame);
    }

    /// Moves the head to `frame`, even back: the match may be paused there, or a relay that has crashed
    /// may have lost the frames after it.
    pub(crate) fn restart_at(&mut self, frame: Frame) {
        self.head = frame;
    }

    /// Has a spectator skip ahead if it has fallen far behind the frames that are `complete`.
    pub(crate) fn stay_close_to(&mut self, complete: Frame) {
        let buffer_frames = Cushion::SpectatorBuffer.frames(self.rate());
        if complete.since(self.head) > buffer_frames + self.rate().frames_covering(SPECTATOR_EXCESS)
        {
            self.head = complete - buffer_frames;
        }
    }

    pub(crate) fn is_head_due(&self) -> bool {
        match &self.timing {
            Timing::Shared(_) => self.frames_due() > self.head,
            Timing::Own { pacer, .. } => pacer.as_ref().is_some_and(|it| it.deadline() <= self.now),
        }
    }

    /// The first frame that is not due yet. Only a shared clock can be ahead of the head.
    pub(crate) fn frames_due(&self) -> Frame {
        match self.timing {
            Timing::Shared(Some((anchor, now)))
                if anchor.frame > self.first_frame || now >= anchor.at =>
            {
                anchor.frames_due(now, self.rate())
            }
            _ => self.head,
        }
    }

    /// Moves the head past a frame. `known_end` is the first frame that lacks input. Returns whether
    /// that is so close that the clock has braked.
    pub(crate) fn tick(&mut self, known_end: Frame) -> bool {
        self.head += 1;
        let Timing::Own { pacer: Some(pacer), .. } = &mut self.timing else { return false };
        // The frame counts as run at the previous call. If the wait for this call counted as
        // lateness, a low render rate would slow the match.
        pacer.tick(self.previous_call.max(pacer.deadline()), Some(known_end.since(self.head)))
    }

    /// How far the current call is from the last frame to the next, from 0 to 1.
    pub(crate) fn interpolation(&self) -> f32 {
        let remaining = match &self.timing {
            Timing::Own { pacer: Some(pacer), .. } => pacer.deadline().since(self.now),
            Timing::Shared(Some((anchor, now))) => anchor.due(self.head, self.rate()).since(*now),
            _ => Duration::ZERO,
        };
        (1.0 - remaining.div_duration_f32(self.rate().period())).max(0.0)
    }
}
