//! Writes a replay within the game's own call, since a browser has no thread for it.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::replay::{Chunk, ReplayWriter};

/// The writer, or the error that it has failed with.
type Shared = Arc<Mutex<io::Result<ReplayWriter>>>;

#[derive(Debug)]
pub(crate) struct ChunkSink(Shared);

#[derive(Debug)]
pub(crate) struct Writing(Shared);

pub(crate) fn start_writing(writer: ReplayWriter) -> io::Result<(Writing, ChunkSink)> {
    let shared = Arc::new(Mutex::new(Ok(writer)));
    Ok((Writing(shared.clone()), ChunkSink(shared)))
}

impl ChunkSink {
    /// Returns whether the chunk was taken.
    pub(crate) fn push(&self, chunk: Chunk) -> bool {
        let mut state = lock(&self.0);
        if let Ok(writer) = &mut *state
            && let Err(error) = writer.write(&chunk)
        {
            *state = Err(error);
        }
        state.is_ok()
    }
}

impl Writing {
    pub(crate) fn finish(self) -> io::Result<()> {
        let finished = Err(io::Error::other("the recording is finished"));
        std::mem::replace(&mut *lock(&self.0), finished)?.check_whole()
    }
}

fn lock(shared: &Shared) -> MutexGuard<'_, io::Result<ReplayWriter>> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
