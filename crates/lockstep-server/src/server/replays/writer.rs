//! The disk's end of the queue. When the system refuses a write, the match's jobs wait in memory and
//! are tried again, while other matches' files go on.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use lockstep_proto::MatchId;
use lockstep_proto::replay::Record;

use super::file::ReplayFile;
use super::{Failure, Job};
use crate::{MatchSetup, RelayEvent};

/// How often a write that the system has refused is tried again.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct Writer {
    dir: PathBuf,
    recordings: HashMap<MatchId, Recording>,
    /// The size of all the recordings' jobs.
    waiting_bytes: usize,
    max_waiting_bytes: usize,
    failures: Arc<AtomicU64>,
}

/// One match's file, and what is not in it yet.
#[derive(Debug, Default)]
struct Recording {
    file: Option<ReplayFile>,
    /// Empty, unless the system has refused a write.
    jobs: VecDeque<Job>,
    bytes: usize,
    /// The first job's records have been added to `file`, and only remain to be flushed.
    is_first_added: bool,
}

impl Writer {
    pub(super) fn new(dir: &Path, failures: Arc<AtomicU64>, max_waiting_bytes: usize) -> Self {
        let (dir, recordings) = (dir.into(), HashMap::new());
        Self { dir, recordings, waiting_bytes: 0, max_waiting_bytes, failures }
    }

    /// Returns once the queue has been closed and emptied.
    pub(super) fn run(mut self, queue: &Receiver<Job>) {
        let mut retry_at = Instant::now();
        loop {
            match queue.recv_timeout(RETRY_INTERVAL) {
                Ok(job) => self.take(job),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if Instant::now() >= retry_at {
                self.retry();
                retry_at = Instant::now() + RETRY_INTERVAL;
            }
        }
        self.retry();
        for id in self.waiting() {
            self.give_up(id, "the relay has stopped before the disk has recovered");
        }
    }

    pub(super) fn take(&mut self, job: Job) {
        let id = job.match_id();
        let is_start = job.event().is_some_and(|it| matches!(it, RelayEvent::MatchStarted { .. }));
        if !is_start && !self.recordings.contains_key(&id) && job.event().is_some() {
            return;
        }
        let recording = self.recordings.entry(id).or_default();
        let is_waiting = !recording.jobs.is_empty();
        self.waiting_bytes += job.bytes();
        recording.bytes += job.bytes();
        recording.jobs.push_back(job);
        if !is_waiting && let Some(cause) = self.write(id) {
            tracing::warn!(%id, %cause, "a replay cannot be written, and waits in memory");
        }
        while self.waiting_bytes > self.max_waiting_bytes
            && let Some((&largest, _)) = self.recordings.iter().max_by_key(|(_, it)| it.bytes)
        {
            self.give_up(largest, "too much is waiting for the disk to recover");
        }
    }

    pub(super) fn retry(&mut self) {
        for id in self.waiting() {
            self.write(id);
        }
    }

    fn waiting(&self) -> Vec<MatchId> {
        self.recordings.iter().filter(|(_, it)| !it.jobs.is_empty()).map(|(&id, _)| id).collect()
    }

    /// Does a match's jobs, and returns the error that has left some of them waiting.
    fn write(&mut self, id: MatchId) -> Option<std::io::Error> {
        let recording = self.recordings.get_mut(&id)?;
        let before = recording.bytes;
        let outcome = recording.write(&self.dir);
        self.waiting_bytes -= before - recording.bytes;
        match outcome {
            Ok(()) if recording.file.is_none() => _ = self.recordings.remove(&id),
            Ok(()) => {}
            Err(Failure::Passing(cause)) => return Some(cause),
            Err(Failure::Lasting(cause)) => self.give_up(id, &cause),
        }
        None
    }

    fn give_up(&mut self, id: MatchId, cause: &str) {
        self.waiting_bytes -= self.recordings.remove(&id).map_or(0, |it| it.bytes);
        self.failures.fetch_add(1, Ordering::Relaxed);
        tracing::warn!(%id, %cause, "the match is no longer recorded");
    }
}

impl Recording {
    /// A job keeps its room in the queue until it is on the disk.
    fn write(&mut self, dir: &Path) -> Result<(), Failure> {
        while let Some(job) = self.jobs.front() {
            let event = job.event().ok_or_else(|| Failure::lasting("the disk is too slow"))?;
            if !self.is_first_added {
                add(&mut self.file, dir, event)?;
                self.is_first_added = true;
            }
            if let Some(file) = &mut self.file {
                file.flush()?;
            }
            if matches!(event, RelayEvent::MatchEnded { .. } | RelayEvent::MatchMoved { .. }) {
                self.file = None;
            }
            self.bytes -= job.bytes();
            self.is_first_added = false;
            self.jobs.pop_front();
        }
        self.jobs.shrink_to(1);
        Ok(())
    }
}

fn add(file: &mut Option<ReplayFile>, dir: &Path, event: &RelayEvent) -> Result<(), Failure> {
    match (event, file) {
        (RelayEvent::MatchStarted { setup: MatchSetup { info, game_version, .. } }, file) => {
            *file = Some(ReplayFile::open(dir, info, game_version)?);
        }
        (RelayEvent::StartsFrom { state, .. }, Some(file)) => file.add_origin(state),
        (RelayEvent::Marked { marker, .. }, Some(file)) => file.add_marker(marker),
        (RelayEvent::MatchEnded { outcome: Some(outcome), .. }, Some(file)) => {
            file.add(&Record::Outcome { outcome: outcome.clone() });
            file.add(&Record::End);
        }
        (RelayEvent::Inputs { excerpt, .. }, Some(file)) => file.add_inputs(excerpt)?,
        (&RelayEvent::Agreed { checkpoint, .. }, Some(file)) => {
            file.add(&Record::Checksum { checkpoint });
        }
        (RelayEvent::MatchEnded { .. }, Some(file)) => file.add(&Record::End),
        _ => {}
    }
    Ok(())
}
