//! Hands a match's frames to the host, for the replay and the referee, and then drops those that
//! nobody needs any more.

use lockstep_core::{Frame, Time};
use lockstep_proto::history::History;
use lockstep_proto::limits::{RECORD_INTERVAL, SNAPSHOT_LIFETIME};
use lockstep_proto::{MatchId, MatchInfo};

use crate::config::Config;
use crate::report::{Events, RelayEvent};

#[derive(Debug)]
pub(crate) struct Retention {
    id: MatchId,
    /// How many of the newest frames are kept. None to keep all.
    window_frames: Option<u32>,
    max_bytes: usize,
    /// The first frame not yet handed to the host. None before the first.
    recorded: Option<Frame>,
    next_record: Time,
}

impl Retention {
    pub(crate) fn new(config: &Config, MatchInfo { id, rules, .. }: &MatchInfo) -> Self {
        // A snapshot is of no use without the frames that follow it.
        let snapshot_age = rules
            .checksum_interval_frames
            .saturating_add(rules.sim_rate_hz.frames_in(SNAPSHOT_LIFETIME));
        let window_frames = match config.session.history_limit_frames {
            0 => None,
            limit if rules.snapshot_late_join => Some(limit.max(snapshot_age)),
            limit => Some(limit),
        };
        let max_bytes = config.limits.max_history_bytes as usize;
        Self { id: *id, window_frames, max_bytes, recorded: None, next_record: Time::ZERO }
    }

    /// Hands over the frames before `until`, if it is time to.
    pub(crate) fn record(
        &mut self,
        now: Time,
        events: &mut Events,
        history: &History,
        until: Frame,
    ) {
        if now >= self.next_record {
            self.next_record = now + RECORD_INTERVAL;
            self.record_now(events, history, until);
        }
    }

    pub(crate) fn record_now(&mut self, events: &mut Events, history: &History, until: Frame) {
        if !events.is_enabled() {
            return;
        }
        let (id, next) = (self.id, self.recorded.get_or_insert(history.start()));
        while *next < until {
            let (from, until) = (*next, until.min(*next + history.max_excerpt_frames()));
            events.emit(|| RelayEvent::Inputs { id, until, excerpt: history.excerpt(from, until) });
            *next = until;
        }
    }

    /// Drops the frames before the window. Those from `wanted` on stay unless the history is too
    /// large, and those from `needed` on stay in any case.
    pub(crate) fn trim(&self, history: &mut History, wanted: Frame, needed: Frame) {
        // A batch says what changed, so each reader also needs the frame before its first.
        let needed = needed.min(self.recorded.unwrap_or(Frame::MAX)) - 1;
        if let Some(window) = self.window_frames {
            history.trim(((history.complete() - window).min(wanted) - 1).min(needed));
        }
        history.trim_if_larger(self.max_bytes, needed);
    }
}
