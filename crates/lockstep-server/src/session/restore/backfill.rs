//! Fetches the history before the splice from the players, one excerpt at a time, from the newest back.

use std::ops::ControlFlow;
use std::time::Duration;

use lockstep_core::{Frame, Slot, Time};
use lockstep_proto::Rules;
use lockstep_proto::history::History;
use lockstep_proto::wire::{Parcel, ToClient};

use super::offers::Offer;
use crate::config::Config;
use crate::outbox::{Attempt, TransferLanes};
use crate::session::seats::Roster;
use crate::session::transfer::{Upload, UploadLimits};

/// A player whose link fails is asked for history again, but only this often in a row.
const MAX_FAILURES: u32 = 3;
/// The size that an excerpt is meant to have. The smallest limit on an upload is twice this.
const EXCERPT_BYTES: usize = 512 << 10;
/// So few frames are asked for after a failure, which may have been an excerpt that was too large.
const CAUTIOUS_FRAMES: u32 = 16;
/// An excerpt has at most this many times the frames of the one that its size is judged by.
const MAX_GROWTH: u32 = 64;
/// How long a joiner waits for frames while all who hold them are away.
const MAX_SOURCE_WAIT: Duration = Duration::from_secs(10);

/// A player who holds the frames from `oldest` up to `until`.
#[derive(Debug)]
struct Source {
    seat: Slot,
    oldest: Frame,
    until: Frame,
    failures: u32,
}

#[derive(Debug)]
pub(super) struct Backfill {
    sources: Vec<Source>,
    upload: Option<(Slot, Upload)>,
    upload_limits: UploadLimits,
    max_history_bytes: usize,
    /// How many frames to ask for next. Requests are in frames, but uploads are limited in bytes.
    frames: u32,
    /// When a player who holds the next frames was last connected.
    source_seen_at: Time,
    /// The match stands still while any player is away.
    waits_for_everyone: bool,
}

impl Backfill {
    pub(super) fn new(now: Time, config: &Config, rules: &Rules, offers: &[Offer]) -> Self {
        let source = |&Offer { seat, oldest, ref tail, .. }| Source {
            seat,
            oldest,
            until: tail.complete(),
            failures: 0,
        };
        Self {
            sources: offers.iter().map(source).collect(),
            upload: None,
            upload_limits: UploadLimits::new(&config.session, rules),
            max_history_bytes: config.limits.max_history_bytes as usize,
            frames: offers.iter().map(|it| fitting_frames(&it.tail)).min().unwrap_or_default(),
            source_seen_at: now,
            waits_for_everyone: !rules.substitutes(),
        }
    }

    /// Whether frames are on their way, or waiting for them costs a joiner nothing.
    pub(super) fn is_promising(&self, now: Time) -> bool {
        self.waits_for_everyone || now < self.source_seen_at + MAX_SOURCE_WAIT
    }

    /// Moves on, and breaks once there is no more to get, or no room for it.
    pub(super) fn poll(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        roster: &Roster,
        history: &mut History,
    ) -> ControlFlow<()> {
        if let Some((seat, upload)) = &mut self.upload {
            self.source_seen_at = now;
            let (seat, older) = match upload.poll(now, lanes) {
                Attempt::Pending => return ControlFlow::Continue(()),
                Attempt::Done(parcel) => (*seat, prepend(&parcel, history)),
                Attempt::Failed => (*seat, None),
            };
            self.upload = None;
            self.frames = older.as_ref().map_or(CAUTIOUS_FRAMES, fitting_frames);
            self.note_outcome(seat, older.is_some());
        }
        let until = history.start();
        // A player who is away may return for as long as its seat is held.
        let able = self.sources.iter().filter(|source| {
            source.oldest < until && until <= source.until && roster.seat(source.seat).is_some()
        });
        if history.size_bytes() >= self.max_history_bytes || able.clone().next().is_none() {
            return ControlFlow::Break(());
        }
        let connected =
            able.filter_map(|it| Some((it.oldest, it.seat, roster.player(it.seat)?.connection)));
        if let Some((oldest, seat, connection)) = connected.min() {
            self.source_seen_at = now;
            let from = oldest.max(until - self.frames);
            let request = ToClient::SendHistory { from, until };
            let upload = Upload::start(now, lanes, self.upload_limits, connection, &request);
            self.upload = upload.map(|upload| (seat, upload));
        }
        ControlFlow::Continue(())
    }

    fn note_outcome(&mut self, seat: Slot, has_helped: bool) {
        self.sources.retain_mut(|source| {
            if source.seat == seat {
                source.failures = if has_helped { 0 } else { source.failures + 1 };
            }
            source.failures < MAX_FAILURES
        });
    }
}

/// How many frames like those of `sample` make an excerpt of the right size.
fn fitting_frames(sample: &History) -> u32 {
    let frames = sample.complete().since(sample.start());
    let fitting = u64::from(frames) * EXCERPT_BYTES as u64 / sample.size_bytes().max(1) as u64;
    let most = frames.saturating_mul(MAX_GROWTH).min(sample.max_excerpt_frames());
    (fitting.min(most.into()) as u32).max(CAUTIOUS_FRAMES)
}

/// Puts the parcel's frames in front of `history`, and returns them if any fit there.
fn prepend(parcel: &[u8], history: &mut History) -> Option<History> {
    let Ok(Some(Parcel::History { excerpt })) = Parcel::decode(parcel) else { return None };
    let older = History::from_excerpt(history.tracks().len(), excerpt.0).ok()?;
    (older.start() < history.start() && history.prepend(&older).is_ok()).then_some(older)
}
