//! Decides how far spectators and the host's record may follow a match, and notices when play stops.
//!
//! They get the frames that some player holds or has held, and spectators get them a delay later. While
//! a player is on the live stream, new frames push the old ones past that delay. With none there, time
//! does, so that spectators see the match up to where it stopped.
//!
//! In a session with a board, frames are no measure of time, since it can pause and change its speed.
//! There spectators get each frame when the delay has passed, as they do each board.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::{Frame, Rate, Time};
use lockstep_proto::MatchInfo;

use crate::config::{SessionConfig, millis};

/// The other players get this long to acknowledge what one who has gone may have confirmed, since a
/// frame that no player holds would not survive a crash of the relay.
const HANDOVER: Duration = Duration::from_secs(1);
/// Play has stopped once no player has received a new frame for this long.
const STOPPED_AFTER: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(crate) struct Broadcast {
    rate: Rate,
    delay: Duration,
    start_delay: Duration,
    /// The frames before this are with some player, or may have been confirmed by one who has gone.
    end: Frame,
    /// How far the history was complete when a player last went, until `end` has caught up.
    departure: Option<(Frame, Option<Time>)>,
    /// Since when `end` has stood still with no player on the live stream.
    unattended_since: Time,
    acknowledged: Frame,
    /// When play counts as stopped, unless more is acknowledged. None before the first frame.
    stops_at: Option<Time>,
    /// In a session with a board: when spectators may follow how far, starting with what they may now.
    schedule: Option<VecDeque<(Time, Frame)>>,
}

impl Broadcast {
    pub(crate) fn new(config: &SessionConfig, info: &MatchInfo) -> Self {
        let first = info.first_frame();
        Self {
            rate: info.rules.sim_rate_hz,
            delay: millis(config.spectator_delay_ms),
            start_delay: millis(info.policy().countdown_ms.unwrap_or(config.start_delay_ms)),
            end: first,
            departure: None,
            unattended_since: Time::ZERO,
            acknowledged: first,
            stops_at: None,
            schedule: info.setup.as_ref().map(|_| VecDeque::from([(Time::ZERO, first)])),
        }
    }

    /// The first frame that may not be recorded, when the players have `acknowledged` so many.
    pub(crate) fn end(&self, acknowledged: Frame) -> Frame {
        self.end.max(acknowledged)
    }

    /// A player's connection has ended. Its last acknowledgements may never have been sent, so it may
    /// have confirmed all the frames before `complete`.
    pub(crate) fn note_departure(&mut self, complete: Frame) {
        let due = self.departure.and_then(|(_, due)| due);
        self.departure = Some((complete, due));
    }

    /// The player may have gone to another relay without those frames, so the wait for them starts again.
    pub(crate) fn doubt_departure(&mut self) {
        self.departure = self.departure.map(|(complete, _)| (complete, None));
    }

    /// Moves on, and returns the first frame that spectators may not see. The match `is_attended` while
    /// a player is on its live stream. It may be `paused_at` a frame.
    pub(crate) fn advance(
        &mut self,
        now: Time,
        acknowledged: Frame,
        is_attended: bool,
        paused_at: Option<Frame>,
    ) -> Frame {
        if paused_at.is_some() {
            self.stops_at = Some(now + STOPPED_AFTER);
        }
        if acknowledged > self.acknowledged {
            // The first frames are complete before the countdown ends.
            let earliest = self.stops_at.unwrap_or(now + self.start_delay + STOPPED_AFTER);
            self.stops_at = Some(earliest.max(now + STOPPED_AFTER));
            self.acknowledged = acknowledged;
        }
        let handed_over =
            self.departure.take_if(|(_, due)| now >= *due.get_or_insert(now + HANDOVER));
        let end = self.end(acknowledged).max(handed_over.map_or(Frame::ZERO, |(frame, _)| frame));
        if is_attended || end > self.end {
            self.unattended_since = now;
        }
        self.end = end;
        if let Some(schedule) = &mut self.schedule {
            let end = end.min(paused_at.unwrap_or(Frame::MAX));
            if schedule.back().is_some_and(|&(_, latest)| end > latest) {
                schedule.push_back((now + self.delay, end));
            }
            schedule.drain(..schedule.partition_point(|&(at, _)| at <= now) - 1);
            return schedule[0].1;
        }
        end - self.rate.frames_covering(self.delay.saturating_sub(now.since(self.unattended_since)))
    }

    pub(crate) fn has_stopped(&self, now: Time) -> bool {
        self.stops_at.is_some_and(|at| now >= at)
    }
}
