//! Writes a client's replay on a thread of its own, so that a slow disk never stalls the match.

use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

/// About eight minutes of a match may wait for the disk. Past that, the replay is cut short.
const MAX_QUEUED_CHUNKS: usize = 1024;
const CUT_SHORT: &str =
    "the replay was cut short: the disk fell behind, or the client had to skip part of the match";

/// Some records of a replay.
#[derive(Debug)]
pub(crate) struct Chunk {
    pub(crate) bytes: Vec<u8>,
    pub(crate) is_last: bool,
}

/// A replay being written, from [`Client::record`](crate::Client::record).
#[derive(Debug)]
pub struct Recording(JoinHandle<io::Result<()>>);

impl Recording {
    pub(crate) fn start(
        mut out: impl Write + Send + 'static,
    ) -> io::Result<(Self, SyncSender<Chunk>)> {
        let (sender, chunks) = mpsc::sync_channel(MAX_QUEUED_CHUNKS);
        let write = move || {
            let mut is_whole = true;
            for Chunk { bytes, is_last } in chunks {
                out.write_all(&bytes)?;
                out.flush()?;
                is_whole = is_last;
            }
            if is_whole { Ok(()) } else { Err(io::Error::other(CUT_SHORT)) }
        };
        Ok((Self(thread::Builder::new().name("lockstep-replay".into()).spawn(write)?), sender))
    }

    /// Blocks until everything has been written. Call it after the client has left or been dropped.
    ///
    /// # Errors
    /// If writing failed, or the replay had to be cut short. It plays up to there.
    pub fn finish(self) -> io::Result<()> {
        self.0.join().unwrap_or_else(|_| Err(io::Error::other("the replay's writer panicked")))
    }
}
