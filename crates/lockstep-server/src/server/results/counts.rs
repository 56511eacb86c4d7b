//! The figures behind the program's metrics for results.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lockstep_proto::MatchId;
use tokio::sync::mpsc;

use super::Job;

/// What has become of the results since the start.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct ResultStats {
    /// Those that the endpoint has yet to take.
    pub waiting: usize,
    /// Those that it has taken.
    pub posted: u64,
    /// Attempts that have failed.
    pub failures: u64,
    /// Those that were given up.
    pub dropped: u64,
}

/// Watches the results. They go on being posted for as long as one exists, also after the server has
/// stopped.
#[derive(Debug, Clone)]
pub struct ResultMonitor {
    pub(super) counts: Arc<Counts>,
    pub(super) jobs: mpsc::Sender<Job>,
}

impl ResultMonitor {
    /// The figures now.
    #[must_use]
    pub fn stats(&self) -> ResultStats {
        *self.counts.lock()
    }
}

#[derive(Debug, Default)]
pub(super) struct Counts(Mutex<ResultStats>);

impl Counts {
    pub(super) fn lock(&self) -> MutexGuard<'_, ResultStats> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn note_dropped(&self, id: MatchId, cause: &str) {
        self.lock().dropped += 1;
        tracing::error!(%id, cause, "a result is dropped, and will never be posted");
    }
}
