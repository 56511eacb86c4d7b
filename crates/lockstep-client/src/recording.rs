//! Writes a client's replay on a thread of its own, so that a slow disk never stalls the match.

use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

/// About eight minutes of a match may wait for the disk. Past that, the replay is cut short.
const MAX_QUEUED_CHUNKS: usize = 1024;

/// A replay being written, from [`Client::record`](crate::Client::record).
#[derive(Debug)]
pub struct Recording(JoinHandle<io::Result<()>>);

impl Recording {
    pub(crate) fn start(
        mut out: impl Write + Send + 'static,
    ) -> io::Result<(Self, SyncSender<Vec<u8>>)> {
        let (sender, chunks) = mpsc::sync_channel::<Vec<u8>>(MAX_QUEUED_CHUNKS);
        let write = move || {
            chunks.iter().try_for_each(|chunk| out.write_all(&chunk).and_then(|()| out.flush()))
        };
        Ok((Self(thread::Builder::new().name("lockstep-replay".into()).spawn(write)?), sender))
    }

    /// Blocks until everything has been written. Call it after the client has left or been dropped.
    ///
    /// # Errors
    /// With the error that stopped the writing. The replay plays up to there.
    pub fn finish(self) -> io::Result<()> {
        self.0.join().unwrap_or_else(|_| Err(io::Error::other("the replay's writer panicked")))
    }
}
