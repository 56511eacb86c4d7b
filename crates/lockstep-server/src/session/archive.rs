//! Looks after a match's past: restores it after a restart, hands it to the host for the replay and
//! the referee, and drops what is no longer needed.

use std::time::Duration;

use lockstep_core::{Frame, SlotSet, Time};
use lockstep_proto::history::History;
use lockstep_proto::{MatchInfo, Rules};

use super::recovery::Backfill;
use super::roster::Roster;
use crate::RelayEvent;
use crate::context::Context;

/// The most of a match that a crash of the relay's machine can cost its replay.
const RECORD_INTERVAL: Duration = Duration::from_millis(500);
/// A snapshot's frame is at most a checksum interval and this much old.
const SNAPSHOT_AGE: Duration = Duration::from_secs(5);
/// After a restart, the players' latest checksums have been counted again within this time.
const REVOTE_TIME: Duration = Duration::from_secs(3);
/// A member this far past the splice has played on since, so it cannot be from before the restart.
const MAX_OVERLAP_FRAMES: u32 = 4096;

/// How a restarted relay took the match up.
#[derive(Debug, Clone, Copy)]
pub(super) struct Splice {
    pub(super) at: Time,
    /// Where the earlier relay's history ended.
    pub(super) frame: Frame,
    /// The slots whose players offered it.
    pub(super) witnesses: SlotSet,
}

#[derive(Debug, Default)]
pub(super) struct Archive {
    backfill: Option<Backfill>,
    splice: Option<Splice>,
    /// The first frame not yet handed to the host; none before the first.
    recorded: Option<Frame>,
    next_record: Time,
}

impl Archive {
    pub(super) fn recovered(splice: Splice, backfill: Backfill) -> Self {
        Self { backfill: Some(backfill), splice: Some(splice), ..Self::default() }
    }

    /// After a restart, the slots whose histories the match was rebuilt from.
    pub(super) fn witnesses(&self) -> Option<SlotSet> {
        self.splice.map(|splice| splice.witnesses)
    }

    pub(super) fn awaits_votes(&self, now: Time) -> bool {
        self.splice.is_some_and(|splice| now < splice.at + REVOTE_TIME)
    }

    pub(super) fn is_backfilling(&self) -> bool {
        self.backfill.is_some()
    }

    /// Where to begin for a member whose frames before `from` may come from the earlier relay.
    pub(super) fn overlap_from(&self, from: Frame) -> Frame {
        self.splice
            .map(|splice| splice.frame)
            .filter(|&at| from.since(at) <= MAX_OVERLAP_FRAMES)
            .map_or(from, |at| at.min(from))
    }

    /// Moves the backfill on, and returns whether the history has been rebuilt.
    pub(super) fn backfill(
        &mut self,
        cx: &mut Context,
        rules: &Rules,
        roster: &Roster,
        history: &mut History,
    ) -> bool {
        let start = history.start();
        self.backfill.take_if(|backfill| !backfill.poll(cx, rules, roster, history));
        history.start() != start
    }

    /// Hands over the frames before `until`, if it is time to.
    pub(super) fn record(
        &mut self,
        cx: &mut Context,
        info: &MatchInfo,
        history: &History,
        until: Frame,
    ) {
        if cx.now >= self.next_record && !self.is_backfilling() {
            self.next_record = cx.now + RECORD_INTERVAL;
            self.record_now(cx, info, history, until);
        }
    }

    pub(super) fn record_now(
        &mut self,
        cx: &mut Context,
        info: &MatchInfo,
        history: &History,
        until: Frame,
    ) {
        if cx.events.is_none() {
            return;
        }
        let next = self.recorded.get_or_insert(history.start());
        while *next < until {
            let (from, until) = (*next, until.min(*next + history.max_excerpt_frames()));
            cx.emit(|| RelayEvent::Inputs {
                id: info.id,
                until,
                excerpt: history.excerpt(from, until),
            });
            *next = until;
        }
    }

    /// Drops the frames that are outside the replay window and before `wanted`, and more if the
    /// history is too large. It keeps those from `needed` on in any case.
    pub(super) fn trim(
        &self,
        cx: &Context,
        rules: &Rules,
        history: &mut History,
        wanted: Frame,
        needed: Frame,
    ) {
        if self.is_backfilling() {
            return;
        }
        let needed = needed.min(self.recorded.unwrap_or(Frame::MAX)) - 1;
        let mut window = cx.config.session.history_limit_frames;
        if window > 0 {
            if rules.snapshot_late_join {
                window = window.max(
                    rules
                        .checksum_interval_frames
                        .saturating_add(rules.sim_rate_hz.frames_in(SNAPSHOT_AGE)),
                );
            }
            history.trim((history.complete() - window - 1).min(wanted).min(needed));
        }
        if history.size_bytes() > cx.config.limits.max_history_bytes as usize {
            // A large step, because each moves all that stays.
            let step = (history.complete().since(history.start()) / 8).max(256);
            history.trim((history.start() + step).min(needed));
        }
    }
}
