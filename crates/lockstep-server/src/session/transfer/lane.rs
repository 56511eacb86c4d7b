//! One parcel on its way to or from a member, whatever it holds. It runs only while it has a turn in
//! the relay's queue. It may take any time, and fails only when it stops making progress.

use std::sync::Arc;
use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{ConnectionId, Link, Progress};
use lockstep_proto::Rules;
use lockstep_proto::limits::TRANSFER_TIMEOUT;
use lockstep_proto::wire::ToClient;

use crate::config::{SessionConfig, millis};
use crate::connections::{Claim, Direction, Place, Rank};
use crate::outbox::{Attempt, TransferLanes};

/// An upload may be this much larger than a state, which leaves room for an excerpt of history.
const UPLOAD_MARGIN_BYTES: usize = 1 << 20;
/// A transfer crawls once it has taken this long over `CRAWL_BYTES`.
const CRAWL_TIME: Duration = Duration::from_secs(4);
const CRAWL_BYTES: usize = 4 << 10;
/// An upload below this many bytes a second is slow.
const SLOW_UPLOAD_RATE: f64 = 16_000.0;

/// Follows the progress of a running transfer.
#[derive(Debug)]
struct Watch {
    place: Place,
    timeout: Duration,
    started_at: Time,
    done_bytes: usize,
    last_progress: Time,
    /// How far it had got when it last gained `CRAWL_BYTES`, and when that was.
    stride: (usize, Time),
    is_crawling: bool,
}

impl Watch {
    fn new(now: Time, place: Place, timeout: Duration) -> Self {
        Self {
            place,
            timeout,
            started_at: now,
            done_bytes: 0,
            last_progress: now,
            stride: (0, now),
            is_crawling: false,
        }
    }

    fn is_stuck(&mut self, now: Time, progress: Option<Progress>) -> bool {
        if let Some(progress) = progress.filter(|progress| progress.done_bytes > self.done_bytes) {
            (self.done_bytes, self.last_progress) = (progress.done_bytes, now);
        }
        if self.done_bytes >= self.stride.0 + CRAWL_BYTES {
            self.stride = (self.done_bytes, now);
        }
        self.is_crawling = now >= self.stride.1 + CRAWL_TIME;
        self.place.set_crawling(self.is_crawling);
        now >= self.last_progress + self.timeout
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct UploadLimits {
    max_bytes: usize,
    timeout: Duration,
}

impl UploadLimits {
    pub(crate) fn new(config: &SessionConfig, rules: &Rules) -> Self {
        let state_bytes = rules.max_snapshot_bytes as usize;
        // Compression adds less than one part in 128 to a state that does not compress.
        let max_bytes = state_bytes + state_bytes / 128 + UPLOAD_MARGIN_BYTES;
        Self { max_bytes, timeout: millis(config.snapshot_timeout_ms) }
    }

    /// How long a donor may make no progress.
    pub(super) fn timeout(&self) -> Duration {
        self.timeout
    }
}

/// A parcel that a player is to send. Once the player has been asked, it must be polled until it is
/// no longer pending.
#[derive(Debug)]
pub(crate) struct Upload {
    from: ConnectionId,
    limits: UploadLimits,
    request: ToClient<'static>,
    claim: Claim,
    /// Its place in the queue. It has none while the player sends another parcel, or once it runs.
    place: Option<Place>,
    watch: Option<Watch>,
}

impl Upload {
    /// Queues in the background, and sends `request` when its turn comes. None if the player has gone.
    pub(crate) fn start(
        now: Time,
        lanes: &mut impl TransferLanes,
        limits: UploadLimits,
        from: ConnectionId,
        request: &ToClient<'static>,
    ) -> Option<Self> {
        lanes.link(from)?;
        let mut upload = Self::new(limits, from, request.clone(), Rank::Background, now);
        upload.ask_in_turn(now, lanes);
        Some(upload)
    }

    /// An upload that has been needed `since`. It joins the queue when it is first polled.
    pub(crate) fn new(
        limits: UploadLimits,
        from: ConnectionId,
        request: ToClient<'static>,
        rank: Rank,
        since: Time,
    ) -> Self {
        let claim = Claim { rank, direction: Direction::Upload, since };
        Self { from, limits, request, claim, place: None, watch: None }
    }

    /// Whether the player has been asked.
    pub(super) fn is_running(&self) -> bool {
        self.watch.is_some()
    }

    /// Whether it has had time to speed up, is still slow, and has more than half of its way to go.
    pub(super) fn is_slow(&self, now: Time, lanes: &impl TransferLanes) -> bool {
        let progress = lanes.link(self.from).and_then(Link::receiving);
        self.watch.as_ref().zip(progress).is_some_and(|(watch, progress)| {
            let (time, done) = (now.since(watch.started_at), progress.done_bytes);
            time >= CRAWL_TIME
                && (done as f64) < SLOW_UPLOAD_RATE * time.as_secs_f64()
                && done < progress.total_bytes / 2
        })
    }

    /// Stops an upload that is running.
    pub(super) fn give_up(&self, lanes: &mut impl TransferLanes) {
        lanes.end_upload(self.from);
    }

    /// Changes what the player will be asked for, and how urgently.
    pub(super) fn revise(&mut self, request: ToClient<'static>, rank: Rank) {
        (self.request, self.claim.rank) = (request, rank);
        self.place.take_if(|place| place.rank() != rank && !place.has_turn());
    }

    pub(crate) fn poll(&mut self, now: Time, lanes: &mut impl TransferLanes) -> Attempt<Vec<u8>> {
        let Some(watch) = &mut self.watch else {
            self.ask_in_turn(now, lanes);
            return if lanes.link(self.from).is_some() {
                Attempt::Pending
            } else {
                Attempt::Failed
            };
        };
        let is_stuck = watch.is_stuck(now, lanes.link(self.from).and_then(Link::receiving));
        let outcome = match lanes.take_upload(self.from) {
            Attempt::Pending if is_stuck || watch.place.is_recalled() => Attempt::Failed,
            Attempt::Pending => return Attempt::Pending,
            ended => ended,
        };
        lanes.end_upload(self.from);
        outcome
    }

    fn ask_in_turn(&mut self, now: Time, lanes: &mut impl TransferLanes) {
        if lanes.is_uploading(self.from) {
            self.place = None;
        } else if self.place.is_none() {
            self.place = lanes.queue_up(now, self.from, self.claim);
        }
        if let Some(place) = self.place.take_if(|place| place.has_turn()) {
            lanes.start_upload(self.from, self.limits.max_bytes);
            lanes.tell(self.from, &self.request);
            self.watch = Some(Watch::new(now, place, self.limits.timeout));
        }
    }
}

/// A member's wait for its turn to be sent a parcel. Dropping it gives its place up.
#[derive(Debug, Default)]
pub(crate) struct Wait(Option<Place>);

impl Wait {
    /// Queues at `rank` as one who has waited `since`, unless it does already. Returns the place once its turn has come.
    pub(crate) fn take_turn(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        to: ConnectionId,
        rank: Rank,
        since: Time,
    ) -> Option<Place> {
        self.0.take_if(|place| place.rank() != rank);
        if self.0.is_none() {
            self.0 = lanes.queue_up(now, to, Claim { rank, direction: Direction::Download, since });
        }
        self.0.take_if(|place| place.has_turn())
    }
}

/// How a download has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Delivered,
    /// It has given its turn to another transfer.
    Recalled {
        was_crawling: bool,
    },
    Stuck,
}

/// A parcel on its way to a member.
#[derive(Debug)]
pub(crate) struct Download {
    to: ConnectionId,
    total_bytes: usize,
    watch: Watch,
}

impl Download {
    /// `place` must have its turn.
    pub(crate) fn start(
        now: Time,
        lanes: &mut impl TransferLanes,
        place: Place,
        to: ConnectionId,
        chunk_bytes: usize,
        parcel: Arc<[u8]>,
    ) -> Self {
        let total_bytes = parcel.len();
        lanes.start_download(to, chunk_bytes, parcel);
        Self { to, total_bytes, watch: Watch::new(now, place, TRANSFER_TIMEOUT) }
    }

    pub(super) fn done_bytes(&self) -> usize {
        self.watch.done_bytes
    }

    /// Whether it had all but stopped when it was last polled.
    pub(super) fn is_crawling(&self) -> bool {
        self.watch.is_crawling
    }

    /// None while it runs.
    pub(crate) fn poll(&mut self, now: Time, lanes: &mut impl TransferLanes) -> Option<End> {
        let Some(progress) = lanes.link(self.to).and_then(Link::sending) else {
            self.watch.done_bytes = self.total_bytes;
            return Some(End::Delivered);
        };
        let end = if self.watch.is_stuck(now, Some(progress)) {
            End::Stuck
        } else if self.watch.place.is_recalled() {
            End::Recalled { was_crawling: self.watch.is_crawling }
        } else {
            return None;
        };
        lanes.cancel_download(self.to);
        Some(end)
    }
}
