//! One transfer to or from a member. It counts against the relay's limit while it runs, and fails
//! only when it stops making progress, however long it takes.

use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{ConnectionId, Progress};
use lockstep_proto::Rules;
use lockstep_proto::wire::ToClient;

use crate::config::millis;
use crate::connections::{Role, Upload};
use crate::context::{Context, TransferPermit};

/// Room for the largest excerpt that a config allows in practice, and for what compression can add.
const MIN_UPLOAD_LIMIT_BYTES: usize = 1 << 20;
/// A receiver that takes nothing for this long is holding a permit that others wait for.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub(super) enum Outcome<T> {
    Pending,
    Failed,
    Done(T),
}

#[derive(Debug)]
struct Watch {
    /// The relay's, and the address's.
    _permits: [TransferPermit; 2],
    done_bytes: usize,
    since: Time,
}

impl Watch {
    /// One address gets half of the permits, so that it cannot keep everyone else waiting.
    fn start(cx: &mut Context, peer: ConnectionId) -> Option<Self> {
        let share = cx.config.limits.max_concurrent_transfers.div_ceil(2) as usize;
        let permits = [cx.transfers.acquire()?, cx.connections.permit_transfer(peer, share)?];
        Some(Self { _permits: permits, done_bytes: 0, since: cx.now })
    }

    fn is_stuck(&mut self, now: Time, progress: Option<Progress>, timeout: Duration) -> bool {
        if let Some(progress) = progress.filter(|progress| progress.done_bytes > self.done_bytes) {
            (self.done_bytes, self.since) = (progress.done_bytes, now);
        }
        now >= self.since + timeout
    }
}

/// A parcel on its way from a player. It must be polled until it is no longer pending.
#[derive(Debug)]
pub(super) struct Fetch {
    from: ConnectionId,
    watch: Watch,
}

impl Fetch {
    /// Sends `request`. None if the player or the relay is busy, so that it must be tried again.
    pub(super) fn start(
        cx: &mut Context,
        from: ConnectionId,
        rules: &Rules,
        request: &ToClient<'_>,
    ) -> Option<Self> {
        let watch = Watch::start(cx, from)?;
        let connection = cx.connections.get_mut(from).filter(|it| it.upload == Upload::None)?;
        connection.upload = Upload::Asked;
        let limit = rules.max_snapshot_bytes as usize;
        connection.link.allow_transfers(Some(limit + limit / 128 + MIN_UPLOAD_LIMIT_BYTES));
        cx.connections.tell(from, request);
        Some(Self { from, watch })
    }

    pub(super) fn poll(&mut self, cx: &mut Context) -> Outcome<Vec<u8>> {
        let timeout = millis(cx.config.session.snapshot_timeout_ms);
        let Some(connection) = cx.connections.get_mut(self.from) else { return Outcome::Failed };
        let is_hopeless = connection.upload == Upload::Declined
            || connection.role == Role::Closing
            || self.watch.is_stuck(cx.now, connection.link.receiving(), timeout);
        let outcome = match connection.link.take_transfer() {
            Some(Ok(parcel)) => Outcome::Done(parcel),
            None if !is_hopeless => return Outcome::Pending,
            _ => Outcome::Failed,
        };
        connection.upload = Upload::None;
        connection.link.allow_transfers(None);
        outcome
    }
}

/// A parcel on its way to a member.
#[derive(Debug)]
pub(super) struct Delivery {
    pub(super) to: ConnectionId,
    watch: Watch,
}

impl Delivery {
    /// None, without calling `parcel`, if the member or the relay is busy.
    pub(super) fn start<P: AsRef<[u8]>>(
        cx: &mut Context,
        to: ConnectionId,
        rules: &Rules,
        parcel: impl FnOnce() -> P,
    ) -> Option<Self> {
        let watch = Watch::start(cx, to)?;
        let link = cx
            .connections
            .get_mut(to)
            .map(|it| &mut it.link)
            .filter(|link| link.sending().is_none())?;
        link.start_transfer(parcel().as_ref(), rules.snapshot_chunk_bytes as usize);
        Some(Self { to, watch })
    }

    pub(super) fn poll(&mut self, cx: &Context) -> Outcome<()> {
        match cx.connections.link(self.to).and_then(|link| link.sending()) {
            None => Outcome::Done(()),
            progress if self.watch.is_stuck(cx.now, progress, DELIVERY_TIMEOUT) => Outcome::Failed,
            _ => Outcome::Pending,
        }
    }
}
