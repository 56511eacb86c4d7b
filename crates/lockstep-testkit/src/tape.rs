//! A replay that a client records into memory.

use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};

use lockstep_client::{Client, Error, Frame, Game, Recording};
use lockstep_proto::replay::Replay;

#[derive(Debug)]
pub(crate) struct Tape {
    recording: Recording,
    /// Never locked. It keeps a peer `Sync`.
    parts: Mutex<Receiver<Vec<u8>>>,
}

struct Head(Sender<Vec<u8>>);

impl Write for Head {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes.into()).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Tape {
    pub(crate) fn start<G: Game>(client: &mut Client<G>) -> Result<Self, Error> {
        let (sender, parts) = mpsc::channel();
        Ok(Self { recording: client.record(Head(sender))?, parts: parts.into() })
    }

    /// Where the replay of a client that has ended stops, if the client calls it whole. One that cannot
    /// be read stops at frame 0.
    pub(crate) fn finish(self) -> Option<Frame> {
        self.recording.finish().ok()?;
        let file: Vec<u8> = self.parts.into_inner().ok()?.try_iter().flatten().collect();
        (!file.is_empty()).then(|| Replay::parse(&file).map_or(Frame::ZERO, |it| it.end_frame()))
    }
}
