//! The state of the save that a match starts from. The relay gets it from a player who holds it: at
//! first the creator, and after a restart anyone. A member who lacks it is sent it before anything else.

use std::sync::Arc;

use lockstep_core::{Checksum, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::limits::RETURN_WINDOW;
use lockstep_proto::wire::{Parcel, ToClient, decompress};
use lockstep_proto::{Refusal, RefusalReason, Rules};

use crate::config::SessionConfig;
use crate::connections::Rank;
use crate::member::Member;
use crate::outbox::{Attempt, TransferLanes};
use crate::session::Position;
use crate::session::transfer::{Download, End, Upload, UploadLimits, Wait};

/// A player whose upload fails is asked again, but only this often on one link.
const MAX_FAILURES: u32 = 3;

#[derive(Debug)]
struct Waiter {
    member: Member,
    position: Position,
    since: Time,
    wait: Wait,
    download: Option<Download>,
}

/// How a member's wait has ended.
#[derive(Debug)]
pub(crate) enum Served {
    /// It has the state, and can be brought up to date from this position.
    Ready(Member, Position),
    Refused(ConnectionId, Refusal),
}

#[derive(Debug)]
pub(crate) struct Origin {
    checksum: Checksum,
    max_bytes: usize,
    chunk_bytes: usize,
    upload_limits: UploadLimits,
    parcel: Option<Arc<[u8]>>,
    /// The players who say that they hold it, each with its failures. The first is asked.
    holders: Vec<(ConnectionId, u32)>,
    upload: Option<Upload>,
    /// When there last was a player to ask.
    holder_seen_at: Time,
    waiters: Vec<Waiter>,
}

impl Origin {
    pub(super) fn new(
        now: Time,
        config: &SessionConfig,
        rules: &Rules,
        checksum: Checksum,
    ) -> Self {
        Self {
            checksum,
            max_bytes: rules.max_snapshot_bytes as usize,
            chunk_bytes: rules.snapshot_chunk_bytes as usize,
            upload_limits: UploadLimits::new(config, rules),
            parcel: None,
            holders: Vec::new(),
            upload: None,
            holder_seen_at: now,
            waiters: Vec::new(),
        }
    }

    /// Whether the relay lacks it, and has a player to ask.
    pub(crate) fn is_coming(&self) -> bool {
        self.parcel.is_none() && !self.holders.is_empty()
    }

    /// The state, once the relay has it.
    pub(super) fn state(&self) -> Option<Vec<u8>> {
        self.unpack(self.parcel.as_ref()?)
    }

    pub(crate) fn is_waiting(&self, connection: ConnectionId) -> bool {
        self.waiters.iter().any(|it| it.member.connection == connection)
    }

    /// The checksum of the state that a member is known to hold.
    pub(super) fn held_by(&self, connection: ConnectionId) -> Option<Checksum> {
        (!self.is_waiting(connection)).then_some(self.checksum)
    }

    /// Takes a member who `holds` the state with that checksum, and returns whether it must wait for this one.
    pub(super) fn admit(
        &mut self,
        now: Time,
        member: Member,
        holds: Option<Checksum>,
        position: Position,
    ) -> bool {
        let connection = member.connection;
        if let Some(waiter) = self.waiters.iter_mut().find(|it| it.member.connection == connection)
        {
            waiter.member = member;
        } else if holds != Some(self.checksum) {
            self.waiters.push(Waiter {
                member,
                position,
                since: now,
                wait: Wait::default(),
                download: None,
            });
        } else if member.seat.is_some()
            && self.parcel.is_none()
            && self.holders.iter().all(|it| it.0 != connection)
        {
            self.holders.push((connection, 0));
        }
        self.is_waiting(connection)
    }

    pub(super) fn forget(&mut self, connection: ConnectionId) {
        self.waiters.retain(|it| it.member.connection != connection);
        self.upload.take_if(|_| self.holders.first().is_some_and(|it| it.0 == connection));
        self.holders.retain(|it| it.0 != connection);
    }

    /// Moves the transfers on, and returns the members whose wait has ended.
    pub(super) fn poll(&mut self, now: Time, lanes: &mut impl TransferLanes) -> Vec<Served> {
        self.fetch(now, lanes);
        let Some(parcel) = &self.parcel else {
            if now < self.holder_seen_at + RETURN_WINDOW {
                return Vec::new();
            }
            let refusal = Refusal::new(
                RefusalReason::HistoryUnavailable,
                "no player has the save that the match starts from",
            );
            return self
                .waiters
                .drain(..)
                .map(|it| Served::Refused(it.member.connection, refusal.clone()))
                .collect();
        };
        let mut served = Vec::new();
        self.waiters.retain_mut(|waiter| {
            let outcome = waiter.poll(now, lanes, parcel, self.chunk_bytes);
            let is_waiting = outcome.is_none();
            served.extend(outcome);
            is_waiting
        });
        served
    }

    fn fetch(&mut self, now: Time, lanes: &mut impl TransferLanes) {
        let Some(&(holder, failures)) = self.holders.first() else { return };
        self.holder_seen_at = now;
        let ask =
            || Upload::new(self.upload_limits, holder, ToClient::SendOrigin, Rank::Player, now);
        match self.upload.get_or_insert_with(ask).poll(now, lanes) {
            Attempt::Pending => return,
            Attempt::Done(parcel) if self.unpack(&parcel).is_some() => {
                self.parcel = Some(parcel.into());
                self.holders.clear();
            }
            Attempt::Done(_) | Attempt::Failed => {
                self.holders.remove(0);
                self.holders
                    .extend((failures + 1 < MAX_FAILURES).then_some((holder, failures + 1)));
            }
        }
        self.upload = None;
    }

    /// None unless the parcel has the right state.
    fn unpack(&self, parcel: &[u8]) -> Option<Vec<u8>> {
        let Ok(Some(Parcel::Origin { state })) = Parcel::decode(parcel) else { return None };
        decompress(state.0, self.max_bytes)
            .ok()
            .filter(|state| Checksum::of(state) == self.checksum)
    }
}

impl Waiter {
    fn poll(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        parcel: &Arc<[u8]>,
        chunk_bytes: usize,
    ) -> Option<Served> {
        let to = self.member.connection;
        if self.download.is_none()
            && let Some(place) =
                self.wait.take_turn(now, lanes, to, Rank::of(self.member), self.since)
        {
            self.download =
                Some(Download::start(now, lanes, place, to, chunk_bytes, Arc::clone(parcel)));
        }
        match self.download.as_mut()?.poll(now, lanes)? {
            End::Delivered => Some(Served::Ready(self.member, self.position)),
            End::Recalled { .. } => {
                (self.download, self.since) = (None, now);
                None
            }
            End::Stuck => Some(Served::Refused(
                to,
                Refusal::new(RefusalReason::Backlog, "the save is not getting through"),
            )),
        }
    }
}
