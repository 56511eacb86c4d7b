//! Writes every match's replay on a thread of its own, so that no match ever waits for the disk.

mod file;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::{fs, io, thread};

use file::ReplayFile;
use lockstep_proto::MatchId;
use lockstep_proto::replay::Record;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::{MatchSetup, RelayEvent};

/// The most bytes that may be queued for the disk. A match whose next event does not fit has its
/// replay cut short.
const MAX_QUEUED_BYTES: usize = 64 << 20;

/// The relay's end of the queue.
#[derive(Debug)]
pub(super) struct Replays {
    jobs: mpsc::Sender<Job>,
    room: Arc<Semaphore>,
    recording: HashSet<MatchId>,
    written: oneshot::Receiver<()>,
}

#[derive(Debug)]
enum Job {
    /// The permit holds the event's share of `MAX_QUEUED_BYTES` until it is written.
    Write(Box<RelayEvent>, OwnedSemaphorePermit),
    /// This needs no permit, since a match queues it at most once.
    CutShort(MatchId),
}

impl Replays {
    /// Creates `dir` if it is missing, checks that files can be made in it, and starts the writer.
    pub(super) fn start(dir: &Path, failures: Arc<AtomicU64>) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        tempfile::tempfile_in(dir)?;
        let (replays, writer) = Self::new(dir, failures, MAX_QUEUED_BYTES);
        thread::Builder::new().name("lockstep-replays".into()).spawn(|| writer.run())?;
        Ok(replays)
    }

    fn new(dir: &Path, failures: Arc<AtomicU64>, max_queued_bytes: usize) -> (Self, Writer) {
        let (jobs, queue) = mpsc::channel();
        let (done, written) = oneshot::channel();
        let room = Arc::new(Semaphore::new(max_queued_bytes));
        let writer =
            Writer { dir: dir.into(), queue, files: HashMap::new(), failures, _done: done };
        (Self { jobs, room, recording: HashSet::new(), written }, writer)
    }

    /// Queues an event for the writer, if it belongs in a replay. It never blocks.
    pub(super) fn handle(&mut self, event: RelayEvent) {
        let id = event.match_id();
        let (is_recorded, payload_bytes) = match &event {
            RelayEvent::MatchStarted { setup } => {
                let identities: usize = setup.identities.values().map(String::len).sum();
                let bytes = setup.info.settings.len() + setup.session_key.len() + identities;
                (self.recording.insert(id), bytes)
            }
            RelayEvent::Inputs { excerpt, .. } => (self.recording.contains(&id), excerpt.len()),
            RelayEvent::Agreed { .. } => (self.recording.contains(&id), 0),
            RelayEvent::MatchEnded { .. } => (self.recording.remove(&id), 0),
            RelayEvent::StateWanted { .. } | RelayEvent::Identified { .. } => (false, 0),
        };
        if !is_recorded {
            return;
        }
        let bytes =
            u32::try_from(size_of::<(Job, RelayEvent)>() + payload_bytes).unwrap_or(u32::MAX);
        let job = match Arc::clone(&self.room).try_acquire_many_owned(bytes) {
            Ok(room) => Job::Write(Box::new(event), room),
            Err(_) => {
                self.recording.remove(&id);
                Job::CutShort(id)
            }
        };
        // The writer outlives this sender.
        let _ = self.jobs.send(job);
    }

    /// Waits until all that is queued has been written.
    pub(super) async fn finish(self) {
        drop(self.jobs);
        let _ = self.written.await;
    }
}

/// The disk's end of the queue.
#[derive(Debug)]
struct Writer {
    dir: PathBuf,
    queue: mpsc::Receiver<Job>,
    files: HashMap<MatchId, ReplayFile>,
    failures: Arc<AtomicU64>,
    _done: oneshot::Sender<()>,
}

impl Writer {
    fn run(mut self) {
        while let Ok(job) = self.queue.recv() {
            let (id, outcome) = match job {
                Job::Write(event, _room) => (event.match_id(), self.write(&event)),
                Job::CutShort(id) => (id, Err(io::Error::other("the disk is too slow"))),
            };
            if let Err(cause) = outcome {
                self.files.remove(&id);
                self.failures.fetch_add(1, Ordering::Relaxed);
                tracing::warn!(%id, %cause, "the match is no longer recorded");
            }
        }
    }

    fn write(&mut self, event: &RelayEvent) -> io::Result<()> {
        match (event, self.files.get_mut(&event.match_id())) {
            (RelayEvent::MatchStarted { setup: MatchSetup { info, game_version, .. } }, _) => {
                self.files.insert(info.id, ReplayFile::open(&self.dir, info, game_version)?);
            }
            (RelayEvent::Inputs { excerpt, .. }, Some(file)) => file.add_inputs(excerpt)?,
            (&RelayEvent::Agreed { checkpoint, .. }, Some(file)) => {
                file.append(&Record::Checksum { checkpoint })?;
            }
            (RelayEvent::MatchEnded { id }, Some(file)) => {
                file.append(&Record::End)?;
                self.files.remove(id);
            }
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
