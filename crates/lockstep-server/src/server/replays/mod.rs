//! Writes every match's replay on a thread of its own, so that no match ever waits for the disk.

mod file;
mod finished;
mod writer;

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, mpsc};
use std::{fs, io, thread};

use finished::Finished;
use lockstep_proto::MatchId;
use lockstep_proto::limits::MAX_MESSAGE_BYTES;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use writer::Writer;

use crate::{Relay, RelayEvent};

/// The most bytes that may be queued for the disk. A match whose next event does not fit has its
/// replay cut short.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// How much of that may wait for a write that the system has refused. Past this, the match with the
/// most is given up, so that the files that can be written always have room.
const MAX_WAITING_BYTES: usize = 56 << 20;

/// The relay's end of the queue.
#[derive(Debug)]
pub(super) struct Replays {
    jobs: mpsc::Sender<Job>,
    room: Arc<Semaphore>,
    recording: HashSet<MatchId>,
    written: oneshot::Receiver<()>,
    /// None until it is started.
    finished: Option<Finished>,
}

#[derive(Debug)]
enum Job {
    /// The permit holds the event's share of `MAX_QUEUED_BYTES` until it is written.
    Write(Box<RelayEvent>, OwnedSemaphorePermit),
    /// This needs no permit, since a match queues it at most once.
    CutShort(MatchId),
}

impl Job {
    fn match_id(&self) -> MatchId {
        match self {
            Self::Write(event, _) => event.match_id(),
            Self::CutShort(id) => *id,
        }
    }

    fn event(&self) -> Option<&RelayEvent> {
        if let Self::Write(event, _) = self { Some(event) } else { None }
    }

    fn bytes(&self) -> usize {
        if let Self::Write(_, room) = self { room.num_permits() } else { 0 }
    }
}

/// Why a job was not done.
#[derive(Debug)]
enum Failure {
    /// The system has refused. Space or descriptors may be freed, and a volume may come back.
    Passing(io::Error),
    /// No later try can do better.
    Lasting(String),
}

impl Failure {
    fn lasting(cause: impl ToString) -> Self {
        Self::Lasting(cause.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Passing(error)
    }
}

impl Replays {
    /// Creates `dir` if it is missing, checks that files can be made in it, and starts the writer.
    pub(super) fn start(dir: &Path, failures: Arc<AtomicU64>) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        tempfile::tempfile_in(dir)?;
        let (replays, queue, done) = Self::new(MAX_QUEUED_BYTES);
        let writer = Writer::new(dir, failures, MAX_WAITING_BYTES);
        thread::Builder::new().name("lockstep-replays".into()).spawn(move || {
            writer.run(&queue);
            drop(done);
        })?;
        Ok(Self { finished: Some(Finished::start(dir)?), ..replays })
    }

    /// Also returns the queue's other end, and what the writer drops once it is done.
    fn new(max_queued_bytes: usize) -> (Self, mpsc::Receiver<Job>, oneshot::Sender<()>) {
        let (jobs, queue) = mpsc::channel();
        let (done, written) = oneshot::channel();
        let room = Arc::new(Semaphore::new(max_queued_bytes));
        (Self { jobs, room, recording: HashSet::new(), written, finished: None }, queue, done)
    }

    /// Stops tokens from bringing back a match whose replay is finished. It never blocks.
    pub(super) fn refuse_ended(&mut self, relay: &mut Relay) {
        let Some(finished) = &mut self.finished else { return };
        for id in relay.take_returning() {
            finished.ask(id);
        }
        while let Some(id) = finished.next_ended() {
            relay.note_ended(id);
        }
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
            RelayEvent::StartsFrom { state, .. } => (self.recording.contains(&id), state.len()),
            RelayEvent::Marked { .. } => (self.recording.contains(&id), MAX_MESSAGE_BYTES),
            RelayEvent::MatchEnded { .. } | RelayEvent::MatchMoved { .. } => {
                (self.recording.remove(&id), 0)
            }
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

#[cfg(test)]
mod tests;
