//! What all the sessions of a relay share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use lockstep_core::Time;
use rand_chacha::ChaCha20Rng;

use crate::connections::Connections;
use crate::token::{BootId, TokenKey};
use crate::{Config, RelayEvent, RelayStats};

pub(crate) struct Context {
    pub(crate) now: Time,
    /// The Unix time at [`Time::ZERO`].
    pub(crate) unix_origin: Duration,
    pub(crate) config: Config,
    pub(crate) connections: Connections,
    pub(crate) transfers: TransferLimit,
    pub(crate) token_key: TokenKey,
    pub(crate) boot: BootId,
    pub(crate) rng: ChaCha20Rng,
    pub(crate) stats: RelayStats,
    /// None unless the host wants the record.
    pub(crate) events: Option<VecDeque<RelayEvent>>,
}

impl Context {
    pub(crate) fn unix_ms(&self) -> u64 {
        (self.unix_origin + self.now.since(Time::ZERO)).as_millis() as u64
    }

    pub(crate) fn emit(&mut self, event: impl FnOnce() -> RelayEvent) {
        if let Some(events) = &mut self.events {
            events.push_back(event());
        }
    }
}

/// Caps the transfers that run at once.
#[derive(Debug)]
pub(crate) struct TransferLimit {
    running: Arc<()>,
    max: usize,
}

/// Counts as one transfer until it is dropped.
#[derive(Debug)]
pub(crate) struct TransferPermit {
    _counted: Arc<()>,
}

impl TransferLimit {
    pub(crate) fn new(max: usize) -> Self {
        Self { running: Arc::new(()), max }
    }

    pub(crate) fn running(&self) -> usize {
        Arc::strong_count(&self.running) - 1
    }

    pub(crate) fn acquire(&self) -> Option<TransferPermit> {
        (self.running() < self.max).then(|| TransferPermit { _counted: Arc::clone(&self.running) })
    }
}
