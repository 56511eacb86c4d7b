//! The thread that takes each result from the relay to the folder, and from the queue to the endpoint.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockstep_core::Time;
use lockstep_proto::MatchId;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::{debug, info, warn};

use super::Job;
use super::body::Body;
use super::counts::Counts;
use super::endpoint::Endpoint;
use super::folder::Folder;
use super::queue::Queue;
use crate::server::referees::Finding;

/// How long a result waits for its referee, which may be about a minute behind.
const REFEREE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a stopping server waits for the last attempts. Its players may be waiting for the next one.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest sleep, which also has a flush end on time.
const MAX_SLEEP: Duration = Duration::from_millis(500);

pub(super) struct Poster {
    endpoint: Arc<Endpoint>,
    folder: Option<Folder>,
    queue: Queue,
    /// The results in the queue that the folder has refused.
    unstored: HashSet<MatchId>,
    tasks: JoinSet<Done>,
    /// The server that is stopping, and until when it waits.
    flush: Option<(oneshot::Sender<()>, Time)>,
    counts: Arc<Counts>,
    origin: Instant,
}

enum Done {
    Attempt(MatchId, Result<(), String>),
    Referee(Box<Body>, Option<Finding>),
}

impl Poster {
    pub(super) fn new(endpoint: Endpoint, folder: Option<Folder>, counts: Arc<Counts>) -> Self {
        Self {
            endpoint: Arc::new(endpoint),
            folder,
            queue: Queue::default(),
            unstored: HashSet::new(),
            tasks: JoinSet::new(),
            flush: None,
            counts,
            origin: Instant::now(),
        }
    }

    /// Returns once nobody can send it a job.
    pub(super) async fn run(mut self, mut jobs: mpsc::Receiver<Job>) {
        self.load();
        loop {
            let now = self.now();
            while let Some((id, body)) = self.queue.start_attempt(now) {
                let endpoint = Arc::clone(&self.endpoint);
                self.tasks.spawn(async move { Done::Attempt(id, endpoint.post(id, body).await) });
            }
            self.counts.lock().waiting = self.queue.len();
            self.end_flush(now);
            let sleep = self.queue.deadline().map_or(MAX_SLEEP, |it| it.since(now).min(MAX_SLEEP));
            tokio::select! {
                job = jobs.recv() => match job {
                    Some(Job::Post(body, finding)) => self.take(body, finding),
                    Some(Job::Flush(server)) => self.begin_flush(server),
                    None => return,
                },
                Some(Ok(done)) = self.tasks.join_next() => match done {
                    Done::Attempt(id, Ok(())) => self.succeed(id),
                    Done::Attempt(id, Err(cause)) => self.fail(id, &cause),
                    Done::Referee(body, finding) => self.release(body, finding),
                },
                () = tokio::time::sleep(sleep) => {}
            }
        }
    }

    fn now(&self) -> Time {
        Time::ZERO + self.origin.elapsed()
    }

    /// Queues what an earlier run has left.
    fn load(&mut self) {
        let Some(ids) = self.folder.as_ref().map(Folder::list) else { return };
        let ids = ids.inspect_err(|cause| warn!(%cause, "cannot list the kept results"));
        for id in ids.unwrap_or_default() {
            let Some(folder) = &self.folder else { return };
            match folder.read(id) {
                Ok(body) => self.queue.hold(id, body),
                Err(cause) => {
                    warn!(file = ?folder.path_of(id), %cause, "a kept result is left as it is");
                }
            }
            self.queue.release(id);
            self.shed();
        }
        if self.queue.len() > 0 {
            info!(results = self.queue.len(), "posting the results that an earlier run has left");
        }
    }

    /// The players' word is stored at once, so that a crash while the referee finishes loses nothing.
    fn take(&mut self, body: Box<Body>, finding: Option<oneshot::Receiver<Finding>>) {
        if self.queue.body(body.id).is_some() {
            warn!(id = %body.id, "a match has ended twice, and its first result stands");
            return;
        }
        self.hold(&body);
        let Some(finding) = finding else { return self.queue.release(body.id) };
        self.tasks.spawn(async move {
            let finding = timeout(REFEREE_TIMEOUT, finding).await;
            Done::Referee(body, finding.ok().and_then(Result::ok))
        });
    }

    fn release(&mut self, mut body: Box<Body>, finding: Option<Finding>) {
        if let Some(finding) = finding {
            body.apply(finding);
            self.hold(&body);
        }
        self.queue.release(body.id);
    }

    fn hold(&mut self, body: &Body) {
        self.queue.hold(body.id, body.to_json());
        self.store(body.id);
        self.shed();
    }

    fn store(&mut self, id: MatchId) {
        let (Some(folder), Some(body)) = (&self.folder, self.queue.body(id)) else { return };
        match folder.write(id, body) {
            Ok(()) => _ = self.unstored.remove(&id),
            Err(cause) if self.unstored.insert(id) => {
                warn!(%id, %cause, "a result cannot be stored, and waits only in memory");
            }
            Err(_) => {}
        }
    }

    fn shed(&mut self) {
        while let Some(id) = self.queue.shed() {
            self.forget(id);
            self.counts.note_dropped(id, "the queue is full");
        }
    }

    fn forget(&mut self, id: MatchId) {
        self.unstored.remove(&id);
        if let Some(folder) = &self.folder {
            folder.remove(id);
        }
    }

    fn succeed(&mut self, id: MatchId) {
        self.queue.succeed(id);
        self.forget(id);
        self.counts.lock().posted += 1;
        info!(%id, "result posted");
    }

    fn fail(&mut self, id: MatchId, cause: &str) {
        match self.queue.fail(self.now(), id) {
            Some(1) => warn!(%id, cause, "a result was not taken, and will be posted again"),
            failures => debug!(%id, cause, failures, "a result was not taken"),
        }
        if self.unstored.contains(&id) {
            self.store(id);
        }
        self.counts.lock().failures += 1;
    }

    fn begin_flush(&mut self, server: oneshot::Sender<()>) {
        self.queue.hurry();
        self.flush = Some((server, self.now() + FLUSH_TIMEOUT));
    }

    fn end_flush(&mut self, now: Time) {
        let ended = self.flush.take_if(|(_, until)| now >= *until || self.queue.is_resting(now));
        let waiting = self.queue.len();
        if ended.is_some() && waiting > 0 {
            let stored = if self.folder.is_some() { waiting - self.unstored.len() } else { 0 };
            warn!(waiting, stored, "stopping with results that the endpoint has not taken");
        }
    }
}
