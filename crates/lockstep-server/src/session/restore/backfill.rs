//! Fetches the history before the splice from the players, one excerpt at a time, from the newest back.

use std::ops::ControlFlow;

use lockstep_core::{Frame, Slot, Time};
use lockstep_proto::Rules;
use lockstep_proto::history::History;
use lockstep_proto::wire::{Parcel, ToClient};

use super::offers::Offer;
use crate::config::Config;
use crate::outbox::{Outcome, TransferLanes};
use crate::session::seats::Roster;
use crate::session::transfer::{Upload, UploadLimits};

/// A player whose link fails is asked for history again, but not for ever.
const MAX_FAILURES: u32 = 3;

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
}

impl Backfill {
    pub(super) fn new(config: &Config, rules: &Rules, offers: &[Offer]) -> Self {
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
        }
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
            let (seat, has_helped) = match upload.poll(now, lanes) {
                Outcome::Pending => return ControlFlow::Continue(()),
                Outcome::Done(parcel) => (*seat, prepend(&parcel, history)),
                Outcome::Failed => (*seat, false),
            };
            self.upload = None;
            if !has_helped {
                self.count_failure(seat);
            }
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
            let from = oldest.max(until - history.max_excerpt_frames());
            let request = ToClient::SendHistory { from, until };
            let upload = Upload::start(now, lanes, self.upload_limits, connection, &request);
            self.upload = upload.map(|upload| (seat, upload));
        }
        ControlFlow::Continue(())
    }

    fn count_failure(&mut self, seat: Slot) {
        self.sources.retain_mut(|source| {
            source.failures += u32::from(source.seat == seat);
            source.failures < MAX_FAILURES
        });
    }
}

/// Puts the parcel's frames in front of `history`, and returns whether it had any that fit there.
fn prepend(parcel: &[u8], history: &mut History) -> bool {
    let Ok(Some(Parcel::History { excerpt })) = Parcel::decode(parcel) else { return false };
    let Ok(older) = History::from_excerpt(history.tracks().len(), excerpt.0) else { return false };
    older.start() < history.start() && history.prepend(&older).is_ok()
}
