//! Turns the client's history and checksums into the records of a replay.

use lockstep_core::{Checkpoint, Frame, Time};
use lockstep_proto::history::History;
use lockstep_proto::limits::RECORD_INTERVAL;
use lockstep_proto::replay::Record;
use lockstep_proto::wire::{Rest, compress};
use lockstep_proto::{Marker, MatchInfo, Outcome};

use super::clip::append_inputs;
use super::recording::Chunk;
use crate::platform::ChunkSink;

/// The match that is recorded.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(crate) info: &'a MatchInfo,
    pub(crate) history: &'a History,
    /// The state of the save that it starts from.
    pub(crate) origin: Option<&'a [u8]>,
}

#[derive(Debug)]
pub(crate) struct Recorder {
    /// None once the replay has been cut short.
    out: Option<ChunkSink>,
    game_version: String,
    /// The first frame not yet recorded; none until the replay has a state to start from.
    next: Option<Frame>,
    chunk: Vec<u8>,
    next_write: Time,
}

impl Recorder {
    pub(crate) fn new(out: ChunkSink, game_version: String) -> Self {
        Self { out: Some(out), game_version, next: None, chunk: Vec::new(), next_write: Time::ZERO }
    }

    /// Notes a checksum. A replay that cannot start at frame 0 starts at its `state`.
    pub(crate) fn checkpoint(
        &mut self,
        source: Source<'_>,
        checkpoint: Checkpoint,
        state: Option<&[u8]>,
    ) {
        self.begin_at_start(source);
        match (self.next, state) {
            (Some(_), _) if self.out.is_some() => {
                Record::Checksum { checkpoint }.append_to(&mut self.chunk)
            }
            (None, Some(state)) => {
                self.begin(source.info, checkpoint.frame);
                Record::Snapshot { frame: checkpoint.frame, state: Rest(&compress(state)) }
                    .append_to(&mut self.chunk);
            }
            _ => {}
        }
    }

    /// Notes a marker, unless the replay has yet to begin.
    pub(crate) fn mark(&mut self, marker: &Marker) {
        if self.next.is_some() && self.out.is_some() {
            Record::append_marker(marker, &mut self.chunk);
        }
    }

    pub(crate) fn poll(&mut self, now: Time, source: Source<'_>) {
        if now >= self.next_write {
            self.next_write = now + RECORD_INTERVAL;
            self.append_inputs(source);
            self.write(false);
        }
    }

    pub(crate) fn finish(mut self, source: Source<'_>, outcome: Option<Outcome>) {
        self.begin_at_start(source);
        self.append_inputs(source);
        if self.next.is_some() {
            if let Some(outcome) = outcome {
                Record::Outcome { outcome }.append_to(&mut self.chunk);
            }
            Record::End.append_to(&mut self.chunk);
            self.write(true);
        }
    }

    /// The history has been replaced by one that does not carry on from what was recorded.
    pub(crate) fn cut(&mut self) {
        if self.next.is_some() {
            self.write(false);
            self.out = None;
        }
    }

    fn begin_at_start(&mut self, Source { info, history, origin }: Source<'_>) {
        let first = info.first_frame();
        // An empty history may yet be skipped by a snapshot.
        if self.next.is_none() && history.start() == first && history.complete() > first {
            self.begin(info, first);
            if let Some(state) = origin {
                Record::Origin { state: Rest(&compress(state)) }.append_to(&mut self.chunk);
            }
        }
    }

    fn begin(&mut self, info: &MatchInfo, frame: Frame) {
        Record::Header { info: info.clone(), game_version: &self.game_version }
            .append_to(&mut self.chunk);
        self.next = Some(frame);
    }

    fn append_inputs(&mut self, source: Source<'_>) {
        self.begin_at_start(source);
        let history = source.history;
        if self.next.is_some_and(|next| next < history.start()) {
            self.cut();
        }
        let Some(next) = self.next.as_mut().filter(|_| self.out.is_some()) else { return };
        append_inputs(history, *next..history.complete(), &mut self.chunk);
        *next = history.complete().max(*next);
    }

    fn write(&mut self, is_last: bool) {
        let bytes = std::mem::take(&mut self.chunk);
        if !bytes.is_empty() {
            self.out.take_if(|out| !out.push(Chunk { bytes, is_last }));
        }
    }
}
