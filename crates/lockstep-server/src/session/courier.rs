//! Delivers parcels to members, as the limit on transfers allows.

use std::sync::Arc;

use lockstep_link::ConnectionId;
use lockstep_proto::{Refusal, RefusalReason, Rules};

use super::transfer::{Delivery, Outcome};
use crate::context::Context;

/// A member needs at most a snapshot and a desync's evidence. More than that are dropped.
const MAX_WAITING_PER_MEMBER: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Courier {
    waiting: Vec<(ConnectionId, Arc<[u8]>)>,
    running: Vec<Delivery>,
}

impl Courier {
    pub(super) fn send(&mut self, to: ConnectionId, parcel: Arc<[u8]>) {
        if self.waiting.iter().filter(|(other, _)| *other == to).count() < MAX_WAITING_PER_MEMBER {
            self.waiting.push((to, parcel));
        }
    }

    /// Makes and sends a parcel only if it can leave now, so that it takes no memory while it waits.
    pub(super) fn try_send(
        &mut self,
        cx: &mut Context,
        to: ConnectionId,
        rules: &Rules,
        parcel: impl FnOnce() -> Vec<u8>,
    ) -> bool {
        Delivery::start(cx, to, rules, parcel).map(|delivery| self.running.push(delivery)).is_some()
    }

    /// Whether a parcel is on its way to `member`. One that makes no progress is soon given up.
    pub(super) fn is_serving(&self, member: ConnectionId) -> bool {
        self.running.iter().any(|delivery| delivery.to == member)
    }

    pub(super) fn forget(&mut self, member: ConnectionId) {
        self.waiting.retain(|(to, _)| *to != member);
        self.running.retain(|delivery| delivery.to != member);
    }

    pub(super) fn poll(&mut self, cx: &mut Context, rules: &Rules) {
        self.running.retain_mut(|delivery| match delivery.poll(cx) {
            Outcome::Pending => true,
            Outcome::Done(()) => false,
            Outcome::Failed => {
                let refusal = Refusal::new(RefusalReason::Backlog, "a transfer made no progress");
                cx.connections.refuse(cx.now, delivery.to, refusal);
                false
            }
        });
        self.waiting.retain(|(to, parcel)| {
            Delivery::start(cx, *to, rules, || parcel)
                .map(|delivery| self.running.push(delivery))
                .is_none()
        });
    }
}
