//! Keeps a match's latest snapshots for a while, so that one upload serves many members.
//!
//! A kept snapshot saves the wait for an upload, and costs the time to run the frames since. It is
//! used only where that is the quicker way.

use std::time::Duration;

use lockstep_core::{Frame, Rate, Time};
use lockstep_proto::limits::SNAPSHOT_LIFETIME;

use super::order::{Order, StateParcel};

/// A new snapshot is fetched for a player if it skips more than this many times the last upload's time.
const PLAYER_GAIN_FACTOR: u32 = 2;
/// For a spectator it must skip more, since an upload is work for a player.
const SPECTATOR_GAIN_FACTOR: u32 = 4;
/// An upload counts as taking at least this long, which bounds how often a player is asked for one.
const MIN_UPLOAD_TIME: Duration = Duration::from_millis(250);

#[derive(Debug, Clone)]
struct Kept {
    state: StateParcel,
    upload_time: Duration,
    until: Time,
}

/// How far the match has got.
#[derive(Debug, Clone, Copy)]
pub(super) struct Horizon {
    /// The frame that a new snapshot would have, if one can be had.
    pub(super) agreed: Option<Frame>,
    pub(super) spectator_frontier: Frame,
}

#[derive(Debug)]
pub(super) struct Cache {
    rate: Rate,
    latest: Option<Kept>,
    /// The one that spectators were last given. It stays while the broadcast delay holds it back, so
    /// that all who come meanwhile share it.
    for_spectators: Option<Kept>,
}

impl Cache {
    pub(super) fn new(rate: Rate) -> Self {
        Self { rate, latest: None, for_spectators: None }
    }

    pub(super) fn oldest_frame(&self) -> Option<Frame> {
        self.latest.iter().chain(&self.for_spectators).map(|kept| kept.state.frame).min()
    }

    pub(super) fn keep(
        &mut self,
        now: Time,
        state: StateParcel,
        upload_time: Duration,
        spectator_frontier: Frame,
    ) {
        self.for_spectators.take_if(|kept| kept.state.frame <= spectator_frontier);
        self.latest = Some(Kept { state, upload_time, until: now + SNAPSHOT_LIFETIME });
    }

    pub(super) fn expire(&mut self, now: Time, spectator_frontier: Frame) {
        if let Some(kept) = &mut self.for_spectators
            && kept.state.frame > spectator_frontier
        {
            kept.until = now + SNAPSHOT_LIFETIME;
        }
        self.latest.take_if(|kept| now >= kept.until);
        self.for_spectators.take_if(|kept| now >= kept.until);
    }

    /// The players' states differ at `frame`, so a snapshot from there on may be of the wrong side.
    pub(super) fn distrust(&mut self, frame: Frame) {
        self.latest.take_if(|kept| kept.state.frame >= frame);
        self.for_spectators.take_if(|kept| kept.state.frame >= frame);
    }

    /// A snapshot that is new enough for `order`, unless a new one would serve it sooner.
    pub(super) fn serve(&mut self, order: &Order, horizon: Horizon) -> Option<StateParcel> {
        let is_spectator = order.member.seat.is_none();
        let candidates = self.for_spectators.iter().filter(|_| is_spectator).chain(&self.latest);
        let mut usable = candidates.filter(|kept| kept.state.frame >= order.at_least);
        let kept = usable.find(|kept| self.is_quicker(kept, is_spectator, horizon))?.clone();
        let state = kept.state.clone();
        if is_spectator {
            self.for_spectators = Some(kept);
        }
        Some(state)
    }

    fn is_quicker(&self, kept: &Kept, is_spectator: bool, horizon: Horizon) -> bool {
        let Some(newest) = horizon.agreed else { return true };
        let (factor, visible) = match is_spectator {
            true => (SPECTATOR_GAIN_FACTOR, newest.min(horizon.spectator_frontier)),
            false => (PLAYER_GAIN_FACTOR, newest),
        };
        let upload_frames = self.rate.frames_in(kept.upload_time.max(MIN_UPLOAD_TIME) * factor);
        visible.since(kept.state.frame) <= upload_frames + newest.since(visible)
    }
}
