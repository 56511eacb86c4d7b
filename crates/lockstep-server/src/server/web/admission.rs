//! Caps the carriers' connections: those that are half-open, and those that are open. The relay counts its
//! links by itself, but a connection costs memory and perhaps a descriptor before it has one.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::connections::network_of;
use crate::server::gateway::WebCounts;
use crate::{Limits, RefusalReason};

const MAX_HALF_OPEN: u32 = 512;
const MAX_HALF_OPEN_PER_ADDRESS: u32 = 64;
/// A browser opens a new connection while its silent one still counts.
const CONNECTIONS_PER_LINK: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Its TLS or HTTP is not done.
    HalfOpen,
    Open,
}

#[derive(Debug)]
struct Tally {
    max: u32,
    max_per_network: u32,
    total: u32,
    per_network: HashMap<IpAddr, u32>,
}

#[derive(Debug)]
pub(super) struct Admission {
    /// By [`Stage`].
    tallies: [Mutex<Tally>; 2],
    counts: Arc<WebCounts>,
}

/// One connection's place, until it is dropped.
#[derive(Debug)]
pub(super) struct Permit {
    admission: Arc<Admission>,
    stage: Stage,
    network: Option<IpAddr>,
}

impl Admission {
    pub(super) fn new(limits: &Limits, counts: Arc<WebCounts>) -> Self {
        let tally = |max, max_per_network| {
            Mutex::new(Tally { max, max_per_network, total: 0, per_network: HashMap::new() })
        };
        let half_open = tally(MAX_HALF_OPEN, MAX_HALF_OPEN_PER_ADDRESS);
        let open = tally(
            limits.max_connections.saturating_mul(CONNECTIONS_PER_LINK),
            limits.max_connections_per_address.saturating_mul(CONNECTIONS_PER_LINK),
        );
        Self { tallies: [half_open, open], counts }
    }

    /// `from` is none for a trusted proxy that has yet to say whom it speaks for.
    pub(super) fn admit(
        self: &Arc<Self>,
        stage: Stage,
        from: Option<SocketAddr>,
    ) -> Result<Permit, RefusalReason> {
        let (mut tally, network) = (self.tally(stage), from.map(network_of));
        let from_network = network.and_then(|it| tally.per_network.get(&it)).copied().unwrap_or(0);
        let is_full = tally.total >= tally.max;
        if is_full || from_network >= tally.max_per_network {
            self.counts.connections_refused.fetch_add(1, Ordering::Relaxed);
            return Err(if is_full {
                RefusalReason::TooManyConnections
            } else {
                RefusalReason::TooManyFromAddress
            });
        }
        tally.total += 1;
        tally.per_network.extend(network.map(|it| (it, from_network + 1)));
        self.counts.half_open.fetch_add((stage == Stage::HalfOpen).into(), Ordering::Relaxed);
        Ok(Permit { admission: Arc::clone(self), stage, network })
    }

    fn tally(&self, stage: Stage) -> MutexGuard<'_, Tally> {
        self.tallies[stage as usize].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Self { admission, stage, network } = self;
        let mut tally = admission.tally(*stage);
        tally.total -= 1;
        admission.counts.half_open.fetch_sub((*stage == Stage::HalfOpen).into(), Ordering::Relaxed);
        let Some(network) = network else { return };
        match tally.per_network.get_mut(network) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = tally.per_network.remove(network),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_open_connections_are_capped_for_each_address_and_in_all() {
        let admission = Arc::new(Admission::new(&Limits::default(), Arc::default()));
        let admit =
            |host: u8| admission.admit(Stage::HalfOpen, Some(([192, 0, 2, host], 9).into()));
        let mut permits: Vec<_> = std::iter::from_fn(|| admit(1).ok()).collect();
        assert_eq!((permits.len(), admit(1).unwrap_err()), (64, RefusalReason::TooManyFromAddress));
        permits.push(admit(2).unwrap());

        permits.extend(std::iter::from_fn(|| admission.admit(Stage::HalfOpen, None).ok()));
        assert_eq!(
            (permits.len(), admit(3).unwrap_err()),
            (512, RefusalReason::TooManyConnections)
        );
        assert!(admission.admit(Stage::Open, None).is_ok());

        permits.clear();
        assert!(admission.tally(Stage::HalfOpen).per_network.is_empty());
        assert_eq!(admission.counts.half_open.load(Ordering::Relaxed), 0);
    }
}
