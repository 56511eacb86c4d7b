//! The client's copy of the history that the relay has published.

use lockstep_core::{Frame, Slot};
use lockstep_proto::DecodeError;
use lockstep_proto::history::{BatchReader, History, JoinError, Track};

/// Room for the first minutes, so that a steady frame seldom allocates.
const RESERVED_BYTES_PER_SLOT: usize = 8 << 10;
/// How much of its end a restarted relay is offered, which bounds the message.
const TAIL_FRAMES: u32 = 256;
const MAX_TAIL_BYTES: usize = 32 << 10;

/// The relay's history is not the one that this client holds, from this frame on.
#[derive(Debug)]
pub(super) struct Conflict(pub(super) Frame);

#[derive(Debug)]
pub(super) struct Mirror {
    history: History,
    /// None unless the relay is streaming from the history's ends.
    live: Option<BatchReader>,
    /// A snapshot at this frame skips past the history, which the next excerpt replaces.
    skips_to: Option<Frame>,
}

impl Mirror {
    pub(super) fn new(players: usize) -> Self {
        let mut history = History::new(players);
        history.reserve(RESERVED_BYTES_PER_SLOT * players.min(16));
        Self { history, live: None, skips_to: None }
    }

    pub(super) fn history(&self) -> &History {
        &self.history
    }

    pub(super) fn is_live(&self) -> bool {
        self.live.is_some()
    }

    /// The first frame to ask the relay for.
    pub(super) fn needed_from(&self) -> Frame {
        self.skips_to.unwrap_or_else(|| self.history.complete())
    }

    /// Whether the history has what follows a state at `frame`.
    pub(super) fn covers(&self, frame: Frame) -> bool {
        self.skips_to.is_none() && (self.history.start()..=self.history.complete()).contains(&frame)
    }

    pub(super) fn forget_link(&mut self) {
        self.live = None;
    }

    pub(super) fn skip_to(&mut self, frame: Frame) {
        self.skips_to = Some(frame)
            .filter(|&frame| frame > self.history.complete() || frame <= self.history.start());
    }

    /// Takes a batch. One that is still on its way from a stream that was given up is ignored.
    pub(super) fn append(&mut self, batch: &[u8]) -> Result<(), DecodeError> {
        let Some(live) = &mut self.live else { return Ok(()) };
        live.read(batch, |index, input| {
            self.history.push(Slot::new(index), input);
            Ok(())
        })
    }

    /// Takes an excerpt. With `goes_live`, batches carry on from its ends.
    pub(super) fn merge(&mut self, part: History, goes_live: bool) -> Result<(), Conflict> {
        let has_more = |(ours, theirs): (&Track, &Track)| {
            !theirs.is_gone() && (ours.is_gone() || ours.end() > theirs.end())
        };
        if self.skips_to.take().is_some() {
            self.history = part;
        } else if goes_live && self.history.tracks().iter().zip(part.tracks()).any(has_more) {
            return Err(Conflict(part.complete()));
        } else {
            self.history.extend(&part).map_err(|error| match error {
                JoinError::Conflict(frame) => Conflict(frame),
                _ => Conflict(part.start()),
            })?;
        }
        self.live =
            goes_live.then(|| BatchReader::after(self.history.tracks().iter().map(Track::last)));
        Ok(())
    }

    /// The end of the history, for a restarted relay.
    pub(super) fn tail(&self) -> Vec<u8> {
        let excerpt = |frames| self.history.excerpt(self.history.complete() - frames, Frame::MAX);
        Some(excerpt(TAIL_FRAMES))
            .filter(|tail| tail.len() <= MAX_TAIL_BYTES)
            .unwrap_or_else(|| excerpt(TAIL_FRAMES / 16))
    }

    /// If the history is larger than `max_bytes`, drops a good part of what is before `needed`.
    pub(super) fn trim(&mut self, max_bytes: usize, needed: Frame) {
        if self.history.size_bytes() > max_bytes {
            let (start, complete) = (self.history.start(), self.history.complete());
            // The newest frames stay in any case, for a snapshot that is on its way.
            let keep = needed.min(complete - TAIL_FRAMES * 16);
            self.history.trim(keep.min(start + (complete.since(start) / 8).max(TAIL_FRAMES)));
        }
    }
}
