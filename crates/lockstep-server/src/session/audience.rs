//! The spectators, and their own stream: complete frames only, which a player has acknowledged and
//! the broadcast delay has released. Nothing here waits for a spectator.

use lockstep_core::Frame;
use lockstep_link::ConnectionId;
use lockstep_proto::history::{BatchWriter, History, Reader};
use lockstep_proto::wire::{Rest, ToClient};

use crate::context::Context;

/// The most frames in one batch, which bounds its size and the work of one tick.
const MAX_BATCH_FRAMES: u32 = 64;

#[derive(Debug, Default)]
pub(super) struct Audience {
    /// Every spectator, caught up or not.
    all: Vec<ConnectionId>,
    live: Vec<ConnectionId>,
    frontier: Frame,
    /// The stream's state at `frontier`. It is made when needed, so an empty audience costs nothing.
    stream: Option<(Reader, BatchWriter)>,
    batch: Vec<u8>,
}

impl Audience {
    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn connections(&self) -> impl Iterator<Item = ConnectionId> + Clone {
        self.all.iter().copied()
    }

    /// The first frame that spectators may not see yet.
    pub(super) fn frontier(&self) -> Frame {
        self.frontier
    }

    pub(super) fn add(&mut self, connection: ConnectionId) {
        self.all.push(connection);
    }

    pub(super) fn remove(&mut self, connection: ConnectionId) {
        self.all.retain(|&other| other != connection);
        self.unsubscribe(connection);
    }

    /// Sends a spectator an excerpt that ends at the frontier, and the stream from there on.
    pub(super) fn subscribe(&mut self, cx: &mut Context, connection: ConnectionId, excerpt: &[u8]) {
        self.live.push(connection);
        cx.connections.tell(connection, &ToClient::History { excerpt: Rest(excerpt) });
    }

    pub(super) fn unsubscribe(&mut self, connection: ConnectionId) {
        self.live.retain(|&other| other != connection);
    }

    /// The history has been rebuilt, so the place in it must be found again.
    pub(super) fn forget_place(&mut self) {
        self.stream = None;
    }

    /// Releases the frames before `until`.
    pub(super) fn advance(&mut self, cx: &mut Context, history: &History, until: Frame) {
        if self.live.is_empty() {
            self.frontier = self.frontier.max(until).max(history.start());
            self.stream = None;
            return;
        }
        if until <= self.frontier {
            return;
        }
        let (reader, writer) = self.stream.get_or_insert_with(|| {
            // A batch says what changed, so the writer must have seen the frame before.
            let mut reader = history.reader((self.frontier - 1).max(history.start()));
            let mut writer = BatchWriter::new(history.tracks().len());
            reader.read(history, self.frontier, |slot, _, input| writer.push(slot.index(), input));
            writer.finish(&mut self.batch);
            (reader, writer)
        });
        self.frontier = until.min(self.frontier + MAX_BATCH_FRAMES);
        reader.read(history, self.frontier, |slot, _, input| writer.push(slot.index(), input));
        writer.finish(&mut self.batch);
        cx.connections
            .announce(self.live.iter().copied(), &ToClient::Inputs { batch: Rest(&self.batch) });
    }
}
