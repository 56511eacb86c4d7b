//! Where a client's replay goes.

use std::fmt;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use crate::platform::{self, ChunkSink, Writing};

const CUT_SHORT: &str =
    "the replay was cut short: the disk fell behind, or the client had to skip part of the match";

/// Some records of a replay.
#[derive(Debug)]
pub(crate) struct Chunk {
    pub(crate) bytes: Vec<u8>,
    pub(crate) is_last: bool,
}

/// The game's writer, and whether it has been given the replay's end.
pub(crate) struct ReplayWriter {
    out: Box<dyn Write + Send>,
    is_whole: bool,
}

impl ReplayWriter {
    pub(crate) fn write(&mut self, chunk: &Chunk) -> io::Result<()> {
        self.out.write_all(&chunk.bytes)?;
        self.is_whole = chunk.is_last;
        self.out.flush()
    }

    pub(crate) fn check_whole(&self) -> io::Result<()> {
        if self.is_whole { Ok(()) } else { Err(io::Error::other(CUT_SHORT)) }
    }
}

impl fmt::Debug for ReplayWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplayWriter").finish_non_exhaustive()
    }
}

/// A replay being written, from [`Client::record`](crate::Client::record).
#[derive(Debug)]
pub struct Recording(Writing);

impl Recording {
    pub(crate) fn start(out: impl Write + Send + 'static) -> io::Result<(Self, ChunkSink)> {
        let writer = ReplayWriter { out: Box::new(out), is_whole: true };
        platform::start_writing(writer).map(|(writing, sink)| (Self(writing), sink))
    }

    /// Blocks until everything has been written. Call it after the client has left or been dropped.
    ///
    /// # Errors
    /// If writing failed, or the replay had to be cut short. It plays up to there.
    pub fn finish(self) -> io::Result<()> {
        self.0.finish()
    }
}

/// A replay in memory, as for a browser, which has no files. Give a clone to
/// [`Client::record`](crate::Client::record): all clones share their bytes.
#[derive(Clone, Default)]
pub struct ReplayBuffer(Arc<Mutex<Vec<u8>>>);

impl ReplayBuffer {
    /// What has been written. It is the whole replay after [`Recording::finish`], and before that one
    /// which plays up to about half a second ago.
    #[must_use]
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Write for ReplayBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for ReplayBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplayBuffer").finish_non_exhaustive()
    }
}
