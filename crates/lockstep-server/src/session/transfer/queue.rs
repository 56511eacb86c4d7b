//! Delivers parcels to members, in order, as the limit on transfers allows.
//!
//! Every state leaves the relay through here, whatever it is for. One for a spectator waits until the
//! broadcast delay has released its frame.

use lockstep_core::{Frame, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::{Refusal, RefusalReason, Rules};

use super::lane::Download;
use super::order::{Purpose, StateParcel};
use crate::member::Member;
use crate::outbox::{Links, Outcome, TransferLanes};

/// A member needs at most a snapshot and a few desync reports. More states than this are dropped.
const MAX_WAITING_PER_MEMBER: usize = 4;

#[derive(Debug)]
struct Waiting {
    to: Member,
    purpose: Purpose,
    state: StateParcel,
}

#[derive(Debug)]
pub(super) struct Queue {
    chunk_bytes: usize,
    waiting: Vec<Waiting>,
    running: Vec<Download>,
}

impl Queue {
    pub(super) fn new(rules: &Rules) -> Self {
        let chunk_bytes = rules.snapshot_chunk_bytes as usize;
        Self { chunk_bytes, waiting: Vec::new(), running: Vec::new() }
    }

    pub(super) fn push(&mut self, to: Member, purpose: Purpose, state: StateParcel) {
        if self.waiting.iter().filter(|other| other.to == to).count() < MAX_WAITING_PER_MEMBER {
            self.waiting.push(Waiting { to, purpose, state });
        }
    }

    /// Starts to send the waiting states that may leave, and returns how many of them are snapshots.
    pub(super) fn start_waiting(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        spectator_frontier: Frame,
    ) -> u64 {
        let mut snapshots = 0;
        self.waiting.retain(|Waiting { to, purpose, state }| {
            let is_too_new = to.seat.is_none() && state.frame > spectator_frontier;
            if is_too_new {
                return true;
            }
            let started =
                Download::start(now, lanes, to.connection, self.chunk_bytes, || &state.bytes);
            let Some(download) = started else { return true };
            self.running.push(download);
            snapshots += u64::from(*purpose != Purpose::DesyncReport);
            false
        });
        snapshots
    }

    /// Makes and sends a parcel of history only if it can leave now, so that none takes memory while
    /// it waits. Returns whether it could.
    pub(super) fn try_send(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        to: ConnectionId,
        parcel: impl FnOnce() -> Vec<u8>,
    ) -> bool {
        let Some(download) = Download::start(now, lanes, to, self.chunk_bytes, parcel) else {
            return false;
        };
        self.running.push(download);
        true
    }

    /// Drops the downloads that have ended, and returns a refusal for each that got stuck.
    pub(super) fn reap(&mut self, now: Time, links: &impl Links) -> Vec<(ConnectionId, Refusal)> {
        let mut stuck = Vec::new();
        self.running.retain_mut(|download| {
            let outcome = download.poll(now, links);
            if matches!(outcome, Outcome::Failed) {
                let refusal = Refusal::new(RefusalReason::Backlog, "a transfer made no progress");
                stuck.push((download.to(), refusal));
            }
            matches!(outcome, Outcome::Pending)
        });
        stuck
    }

    pub(super) fn is_downloading(&self, connection: ConnectionId) -> bool {
        self.running.iter().any(|download| download.to() == connection)
    }

    /// Drops the states that wait to go to `member` for `purpose`.
    pub(super) fn cancel(&mut self, member: Member, purpose: Purpose) {
        self.waiting.retain(|waiting| (waiting.to, waiting.purpose) != (member, purpose));
    }

    pub(super) fn forget(&mut self, member: Member) {
        self.waiting.retain(|waiting| waiting.to != member);
        self.running.retain(|download| download.to() != member.connection);
    }
}
