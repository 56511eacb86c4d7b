//! One parcel on its way to or from a member, whatever it holds. It counts against the relay's limit
//! on transfers while it runs. It may take any time, and fails only when it stops making progress.

use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{ConnectionId, Link, Progress};
use lockstep_proto::Rules;
use lockstep_proto::limits::TRANSFER_TIMEOUT;
use lockstep_proto::wire::ToClient;

use crate::config::{SessionConfig, millis};
use crate::outbox::{Links, Outcome, TransferLanes};
use crate::permits::Permit;

/// An upload may be this much larger than a state, which leaves room for an excerpt of history.
const UPLOAD_MARGIN_BYTES: usize = 1 << 20;

#[derive(Debug)]
struct Watch {
    _permit: Permit,
    timeout: Duration,
    done_bytes: usize,
    last_progress: Time,
}

impl Watch {
    fn new(now: Time, permit: Permit, timeout: Duration) -> Self {
        Self { _permit: permit, timeout, done_bytes: 0, last_progress: now }
    }

    fn is_stuck(&mut self, now: Time, progress: Option<Progress>) -> bool {
        if let Some(progress) = progress.filter(|progress| progress.done_bytes > self.done_bytes) {
            (self.done_bytes, self.last_progress) = (progress.done_bytes, now);
        }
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

/// A parcel on its way from a player. It must be polled until it is no longer pending.
#[derive(Debug)]
pub(crate) struct Upload {
    from: ConnectionId,
    watch: Watch,
}

impl Upload {
    /// Sends `request`. None if the player or the relay is busy, so that it must be tried again.
    pub(crate) fn start(
        now: Time,
        lanes: &mut impl TransferLanes,
        limits: UploadLimits,
        from: ConnectionId,
        request: &ToClient<'_>,
    ) -> Option<Self> {
        let permit = lanes.permit(from)?;
        if !lanes.start_upload(from, limits.max_bytes) {
            return None;
        }
        lanes.tell(from, request);
        Some(Self { from, watch: Watch::new(now, permit, limits.timeout) })
    }

    pub(crate) fn poll(&mut self, now: Time, lanes: &mut impl TransferLanes) -> Outcome<Vec<u8>> {
        let is_stuck = self.watch.is_stuck(now, lanes.link(self.from).and_then(Link::receiving));
        let outcome = match lanes.take_upload(self.from) {
            Outcome::Pending if is_stuck => Outcome::Failed,
            Outcome::Pending => return Outcome::Pending,
            ended => ended,
        };
        lanes.end_upload(self.from);
        outcome
    }
}

/// A parcel on its way to a member.
#[derive(Debug)]
pub(super) struct Download {
    to: ConnectionId,
    watch: Watch,
}

impl Download {
    /// None, without calling `parcel`, if the member or the relay is busy.
    pub(super) fn start<P: AsRef<[u8]>>(
        now: Time,
        lanes: &mut impl TransferLanes,
        to: ConnectionId,
        chunk_bytes: usize,
        parcel: impl FnOnce() -> P,
    ) -> Option<Self> {
        let watch = Watch::new(now, lanes.permit(to)?, TRANSFER_TIMEOUT);
        lanes.start_download(to, chunk_bytes, parcel).then_some(Self { to, watch })
    }

    pub(super) fn to(&self) -> ConnectionId {
        self.to
    }

    pub(super) fn poll(&mut self, now: Time, links: &impl Links) -> Outcome<()> {
        match links.link(self.to).and_then(Link::sending) {
            None => Outcome::Done(()),
            progress if self.watch.is_stuck(now, progress) => Outcome::Failed,
            _ => Outcome::Pending,
        }
    }
}
