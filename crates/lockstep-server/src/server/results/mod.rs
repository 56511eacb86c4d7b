//! Posts each match's result to a backend, on a thread of its own, so that no match ever waits for the
//! network or the disk.

mod body;
mod counts;
mod endpoint;
mod folder;
mod options;
mod poster;
mod queue;
mod secret;

use std::sync::Arc;
use std::time::SystemTime;
use std::{io, thread};

use body::Body;
pub use counts::{ResultMonitor, ResultStats};
use endpoint::Endpoint;
use folder::Folder;
use lockstep_proto::Outcome;
pub use options::ResultOptions;
use poster::Poster;
pub use secret::{InvalidResultSecret, ResultSecret};
use tokio::sync::{mpsc, oneshot};

use super::ServerError;
use super::referees::Finding;
use crate::MatchSetup;

/// The most results that may wait for the thread, which only a stalled disk holds up.
const MAX_JOBS: usize = 16_384;

/// The relay's end of the queue.
#[derive(Debug)]
pub(super) struct Results(ResultMonitor);

#[derive(Debug)]
enum Job {
    /// A match has ended. If it has a referee, the result waits for that.
    Post(Box<Body>, Option<oneshot::Receiver<Finding>>),
    /// The server is stopping, and waits until this is dropped.
    Flush(oneshot::Sender<()>),
}

impl Results {
    pub(super) fn start(options: ResultOptions) -> Result<Self, ServerError> {
        let ResultOptions { url, secret, queue_dir } = options;
        let endpoint =
            Endpoint::new(&url, secret).map_err(|detail| ServerError::ResultUrl { detail })?;
        let open = |path: std::path::PathBuf| {
            Folder::open(&path).map_err(|cause| ServerError::ResultDir { path, cause })
        };
        let folder = queue_dir.map(open).transpose()?;
        let (jobs, inbox) = mpsc::channel(MAX_JOBS);
        let monitor = ResultMonitor { counts: Arc::default(), jobs };
        spawn(Poster::new(endpoint, folder, Arc::clone(&monitor.counts)), inbox)?;
        Ok(Self(monitor))
    }

    pub(super) fn monitor(&self) -> ResultMonitor {
        self.0.clone()
    }

    /// Queues the result of a match that has just ended. It never blocks.
    pub(super) fn post(
        &self,
        setup: &MatchSetup,
        outcome: Option<&Outcome>,
        finding: Option<oneshot::Receiver<Finding>>,
    ) {
        let body = Box::new(Body::new(setup, outcome, SystemTime::now()));
        if self.0.jobs.try_send(Job::Post(body, finding)).is_err() {
            self.0.counts.note_dropped(setup.info.id, "the disk is too slow");
        }
    }

    /// Waits until every result is stored, and for a moment longer while they are tried once more.
    pub(super) async fn finish(self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.0.jobs.send(Job::Flush(done)).await;
        let _ = flushed.await;
    }
}

fn spawn(poster: Poster, inbox: mpsc::Receiver<Job>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread::Builder::new().name("lockstep-results".into()).spawn(move || {
        runtime.block_on(poster.run(inbox));
        // The lookup of a name may never return.
        runtime.shutdown_background();
    })?;
    Ok(())
}
