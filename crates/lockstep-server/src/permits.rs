//! Counts the transfers that run at once, against a limit.

use std::sync::Arc;

#[derive(Debug)]
pub(crate) struct Permits {
    running: Arc<()>,
    max: usize,
}

/// Counts as one transfer until it is dropped.
#[derive(Debug)]
pub(crate) struct Permit {
    _counted: [Arc<()>; 2],
}

impl Permits {
    pub(crate) fn new(max: usize) -> Self {
        Self { running: Arc::new(()), max }
    }

    /// The limit for one address. It is half of this one, so that no address can keep all the others
    /// waiting.
    pub(crate) fn for_one_address(&self) -> Self {
        Self::new(self.max.div_ceil(2))
    }

    pub(crate) fn running(&self) -> usize {
        Arc::strong_count(&self.running) - 1
    }

    /// A permit that counts against both limits, if both have room.
    pub(crate) fn acquire(limits: [&Self; 2]) -> Option<Permit> {
        let has_room = limits.iter().all(|limit| limit.running() < limit.max);
        has_room.then(|| Permit { _counted: limits.map(|limit| Arc::clone(&limit.running)) })
    }
}
