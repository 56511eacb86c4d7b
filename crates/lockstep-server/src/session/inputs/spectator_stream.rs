//! The spectators' stream. It has only complete frames, which a player has acknowledged and the
//! broadcast delay has released. Nothing here waits for a spectator.

use std::collections::VecDeque;

use lockstep_core::{Checkpoint, Frame};
use lockstep_link::ConnectionId;
use lockstep_proto::history::{BatchWriter, History, Reader};
use lockstep_proto::wire::{Rest, ToClient};

use crate::outbox::Outbox;
use crate::session::seats::Roster;

/// The most frames in one batch, which bounds its size and the work of one tick.
const MAX_BATCH_FRAMES: u32 = 64;

#[derive(Debug, Default)]
pub(crate) struct SpectatorStream {
    /// The spectators who have caught up.
    subscribers: Vec<ConnectionId>,
    frontier: Frame,
    /// The encoder's place at `frontier`. It is made when needed, so an unwatched match costs nothing.
    place: Option<(Reader, BatchWriter)>,
    batch: Vec<u8>,
    /// The agreed checksums that have not been released, in order. One tells something of its state.
    agreed: VecDeque<Checkpoint>,
    /// Whether the spectators were last told that play has stopped.
    has_stopped: bool,
}

impl SpectatorStream {
    pub(crate) fn new(first_frame: Frame) -> Self {
        Self { frontier: first_frame, ..Self::default() }
    }

    /// The first frame that spectators may not see yet.
    pub(crate) fn frontier(&self) -> Frame {
        self.frontier
    }

    /// Sends a spectator an excerpt that ends at the frontier, and the stream from there on.
    pub(crate) fn subscribe(&mut self, out: &mut impl Outbox, to: ConnectionId, excerpt: &[u8]) {
        self.subscribers.push(to);
        out.tell(to, &ToClient::History { excerpt: Rest(excerpt) });
        out.tell(to, &ToClient::Stopped { has_stopped: self.has_stopped });
    }

    /// Returns whether it was on the stream.
    pub(crate) fn unsubscribe(&mut self, connection: ConnectionId) -> bool {
        self.subscribers.extract_if(.., |other| *other == connection).count() > 0
    }

    /// Older frames have been put in front of the history, so the place in it must be found again.
    pub(crate) fn forget_place(&mut self) {
        self.place = None;
    }

    /// Keeps a checksum that the players agreed on, for the spectators to check their own against.
    pub(crate) fn note_agreed(&mut self, checkpoint: Checkpoint) {
        let index = self.agreed.partition_point(|other| other.frame <= checkpoint.frame);
        self.agreed.insert(index, checkpoint);
    }

    /// The players' states differ, so what was agreed while some were away may be one side's word.
    pub(crate) fn retract_agreed(&mut self) {
        self.agreed.clear();
    }

    /// Tells the spectators when play stops, and when it goes on.
    pub(crate) fn set_stopped(
        &mut self,
        out: &mut impl Outbox,
        roster: &Roster,
        has_stopped: bool,
    ) {
        if self.has_stopped != has_stopped {
            self.has_stopped = has_stopped;
            out.announce(roster.spectators(), &ToClient::Stopped { has_stopped });
        }
    }

    /// Releases the frames before `until`, and their checksums.
    pub(crate) fn advance(
        &mut self,
        out: &mut impl Outbox,
        roster: &Roster,
        history: &History,
        until: Frame,
    ) {
        while let Some(checkpoint) = self.agreed.pop_front_if(|it| it.frame <= until) {
            out.queue(roster.spectators(), &ToClient::Agreed { checkpoint });
        }
        if self.subscribers.is_empty() {
            self.frontier = self.frontier.max(until);
            self.place = None;
            return;
        }
        if until <= self.frontier {
            return;
        }
        let (reader, writer) = self.place.get_or_insert_with(|| {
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
        let message = ToClient::Inputs { batch: Rest(&self.batch) };
        out.announce(self.subscribers.iter().copied(), &message);
    }
}
