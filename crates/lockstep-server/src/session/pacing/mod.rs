//! Keeps the players in step, in one of two ways, and tells them how each of them is doing.

mod delay_advice;
mod health;
mod latency;
mod rate_limit;
mod run_ahead;
mod shared_clock;

use std::time::Duration;

pub(super) use health::{Health, standing};
use lockstep_core::{Anchor, Frame, Slot, Time};
use lockstep_proto::history::History;
use lockstep_proto::session::Board;
use lockstep_proto::wire::ToClient;
use lockstep_proto::{DirectiveLog, Pacing, Rules};
use run_ahead::RunAhead;
use shared_clock::SharedClock;

use super::seats::{Player, Roster};
use crate::config::SessionConfig;
use crate::outbox::Outbox;

/// The players' clocks may run this much faster than the relay's, as one part in so many.
const DRIFT_DIVISOR: u32 = 20;

/// After a pause, the players get this long to hear of its end, on top of the longest trip.
const RESUME_MARGIN: Duration = Duration::from_millis(50);
const MAX_RESUME_TRIP: Duration = Duration::from_millis(500);

/// How fast a match runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Tempo {
    pub(super) speed_percent: u32,
    pub(super) paused_at: Option<Frame>,
}

impl Tempo {
    pub(super) fn of(board: Option<&Board>) -> Self {
        Self {
            speed_percent: board.map_or(100, |it| it.speed.percent),
            paused_at: board.and_then(|it| it.pause).map(|pause| pause.frame),
        }
    }

    /// The frame that nobody runs for now.
    pub(super) fn stop(self) -> Frame {
        self.paused_at.unwrap_or(Frame::MAX)
    }
}

/// The relay's side of a match's [`Pacing`].
#[derive(Debug)]
pub(super) struct Pace {
    method: Method,
    tempo: Tempo,
    /// The highest speed that the match has had.
    top_speed_percent: u32,
}

#[derive(Debug)]
enum Method {
    SharedClock(SharedClock),
    RunAhead(RunAhead),
}

impl Pace {
    /// The pace of a match that goes on from `start`, with the `directives` given so far.
    pub(super) fn new(
        config: &SessionConfig,
        rules: &Rules,
        start: Anchor,
        tempo: Tempo,
        directives: &DirectiveLog,
    ) -> Self {
        let speed = tempo.speed_percent;
        let method = match rules.pacing {
            Pacing::RunAhead => {
                Method::RunAhead(RunAhead::new(config, rules, start, speed, directives))
            }
            _ => Method::SharedClock(SharedClock::new(config, rules, start, speed)),
        };
        Self { method, tempo, top_speed_percent: speed.max(100) }
    }

    pub(super) fn tempo(&self) -> Tempo {
        self.tempo
    }

    /// When frames are due. Under run-ahead it only says when the match started, or went on after a pause.
    pub(super) fn clock(&self) -> Anchor {
        match &self.method {
            Method::SharedClock(pace) => pace.anchor(),
            Method::RunAhead(pace) => pace.start(),
        }
    }

    /// Under run-ahead, how long a frame lasts if nobody holds the match up.
    pub(super) fn longest_period(&self) -> Option<Duration> {
        if let Method::RunAhead(pace) = &self.method { Some(pace.longest_period()) } else { None }
    }

    /// Whether the player has all the delay that rollback pacing would give it.
    pub(super) fn is_delay_capped(&self, rules: &Rules, player: &Player) -> bool {
        matches!(&self.method, Method::SharedClock(pace) if pace.is_delay_capped(rules, player))
    }

    /// Pauses, goes on or changes the speed. Call this before the board that says so is sent, so that
    /// the players have the new clock first.
    pub(super) fn set_tempo(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        tempo: Tempo,
    ) {
        let (before, clock) = (std::mem::replace(&mut self.tempo, tempo), self.clock());
        self.top_speed_percent = self.top_speed_percent.max(tempo.speed_percent);
        let resumed = before.paused_at.filter(|_| tempo.paused_at.is_none()).map(|frame| {
            let longest = roster.player_connections().filter_map(|id| out.round_trip(id)).max();
            let at = now + (longest.unwrap_or_default() / 2).min(MAX_RESUME_TRIP) + RESUME_MARGIN;
            // A pause does not cut a countdown short.
            Anchor { frame, at: at.max(clock.at) }
        });
        match &mut self.method {
            Method::SharedClock(pace) => pace.set_tempo(now, tempo.speed_percent, resumed),
            Method::RunAhead(pace) => pace.set_tempo(now, tempo.speed_percent, resumed),
        }
        if self.clock() != clock {
            out.announce(roster.player_connections(), &ToClient::Clock { anchor: self.clock() });
        }
    }

    /// The first frame that no player may stamp yet.
    pub(super) fn stamp_limit(&self, now: Time, rules: &Rules, history: &History) -> Frame {
        let clock = self.clock();
        let elapsed =
            rules.sim_rate_hz.at_speed(self.top_speed_percent).frames_in(now.since(clock.at));
        let by_time = clock.frame + elapsed + elapsed / DRIFT_DIVISOR + rules.max_frames_ahead;
        by_time.min(history.complete()) + rules.max_frames_ahead
    }

    /// The seat for whose machine the match runs below the session's rate.
    pub(super) fn slowed_by(&self) -> Option<Slot> {
        match &self.method {
            Method::SharedClock(_) => None,
            Method::RunAhead(pace) => pace.slowed_by(),
        }
    }

    /// A player's inputs up to `end` have arrived.
    pub(super) fn note_inputs(&mut self, now: Time, player: &Player, end: Frame) {
        if let (Method::SharedClock(pace), None) = (&mut self.method, self.tempo.paused_at) {
            pace.note_inputs(now, player, end);
        }
    }

    /// Something has been published that may end a stall. Call this before that is sent.
    pub(super) fn note_progress(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        history: &History,
    ) {
        if let (Method::SharedClock(pace), None) = (&mut self.method, self.tempo.paused_at) {
            pace.move_if_stalled(now, out, roster, history);
        }
    }

    /// Fits the delays to the links. Returns how long the relay may hold inputs, if it decides that.
    pub(super) fn tune(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        rules: &Rules,
        roster: &Roster,
        history: &History,
        directives: &mut DirectiveLog,
    ) -> Option<Duration> {
        match &mut self.method {
            _ if self.tempo.paused_at.is_some() => None,
            Method::SharedClock(pace) => {
                pace.advise(now, out, rules, roster, history);
                None
            }
            Method::RunAhead(pace) => pace.govern(now, out, rules, roster, history, directives),
        }
    }
}
