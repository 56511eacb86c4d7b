//! A native program, which has sockets, threads and files.

use std::io::{self, Write};
pub(crate) use std::net::ToSocketAddrs as RelayAddress;
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
pub(crate) use std::time::Instant;

use crate::replay::{Chunk, ReplayWriter};
use crate::{Entry, Options, SeatToken, UdpTransport};

/// About eight minutes of a match may wait for the disk. Past that, the replay is cut short.
const MAX_QUEUED_CHUNKS: usize = 1024;

pub(crate) fn connect(relay: impl RelayAddress) -> io::Result<UdpTransport> {
    UdpTransport::connect(relay)
}

/// Replaces the file only once the new one is whole and on the disk.
pub(crate) fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&path).map_err(|failure| failure.error)?;
    Ok(())
}

pub(crate) fn open_file(path: &Path) -> io::Result<std::fs::File> {
    std::fs::File::open(path)
}

/// Takes a replay's chunks to a thread of their own, so that a slow disk never stalls the match.
#[derive(Debug)]
pub(crate) struct ChunkSink(SyncSender<Chunk>);

#[derive(Debug)]
pub(crate) struct Writing(JoinHandle<io::Result<()>>);

pub(crate) fn start_writing(mut writer: ReplayWriter) -> io::Result<(Writing, ChunkSink)> {
    let (sender, chunks) = mpsc::sync_channel(MAX_QUEUED_CHUNKS);
    let write = move || {
        chunks.iter().try_for_each(|chunk| writer.write(&chunk))?;
        writer.check_whole()
    };
    let thread = thread::Builder::new().name("lockstep-replay".into()).spawn(write)?;
    Ok((Writing(thread), ChunkSink(sender)))
}

impl ChunkSink {
    /// Returns whether the chunk was taken.
    pub(crate) fn push(&self, chunk: Chunk) -> bool {
        self.0.try_send(chunk).is_ok()
    }
}

impl Writing {
    pub(crate) fn finish(self) -> io::Result<()> {
        self.0.join().unwrap_or_else(|_| Err(io::Error::other("the replay's writer panicked")))
    }
}

/// A native game is never hidden from its own loop, and stores its token itself.
#[derive(Debug)]
pub(crate) struct Page;

impl Page {
    pub(crate) fn enter(_: Entry<'_>, _: &mut Options) -> Self {
        Self
    }

    pub(crate) fn update(&mut self, _: Option<&SeatToken>, _has_ended: bool) {}

    pub(crate) fn is_unloading() -> bool {
        false
    }
}
