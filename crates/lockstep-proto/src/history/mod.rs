//! The *history*: the inputs that the relay has accepted for a match. The relay, its clients and
//! replays all hold it in this form. It travels as *excerpts*, which can be read on their own, or
//! as the *batches* of a live stream.

mod batch;
mod run;
mod track;

use alloc::vec::Vec;

pub use batch::{BatchReader, BatchWriter};
use lockstep_core::{CommandId, Engine, Frame, InputError, Slot, SlotInput};
pub use track::Track;
use track::{Cursor, MARK_INTERVAL_FRAMES};

use crate::DecodeError;
use crate::codec::{finish, put, take, take_bytes};

/// The largest held input that any session may allow. One byte of an excerpt can repeat an input on
/// 32 frames, so this limit also bounds the work of reading an excerpt.
pub const MAX_INPUT_BYTES: usize = 1024;
/// An excerpt holds at most this many inputs, over all slots, which bounds the work of reading one.
const MAX_EXCERPT_INPUTS: u32 = 1 << 19;
/// An excerpt starts before this frame, so that no arithmetic on its frames saturates.
const MAX_EXCERPT_START: Frame = Frame(u32::MAX - (1 << 24));

/// Why two histories cannot be joined. Neither has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JoinError {
    /// Frames are missing between them.
    #[error("frames are missing between the histories")]
    Gap,
    /// They first have different inputs on this frame.
    #[error("the histories differ on frame {0}")]
    Conflict(Frame),
}

/// Every slot's inputs from one frame on. The slots start on the same frame, but may end on
/// different ones.
#[derive(Debug, Clone)]
pub struct History {
    start: Frame,
    tracks: Vec<Track>,
}

impl History {
    /// An empty history of `slots` slots at frame 0.
    #[must_use]
    pub fn new(slots: usize) -> Self {
        Self::starting_at(Frame::ZERO, slots)
    }

    /// An empty history of a match whose first frame is `start`.
    #[must_use]
    pub fn starting_at(start: Frame, slots: usize) -> Self {
        Self {
            start,
            tracks: (0..slots).map(|_| Track::new(start, CommandId::default())).collect(),
        }
    }

    /// The oldest frame held.
    #[must_use]
    pub fn start(&self) -> Frame {
        self.start
    }

    /// The first frame that lacks some slot's input. Once everyone is gone, the match ends there.
    #[must_use]
    pub fn complete(&self) -> Frame {
        let open = self.tracks.iter().filter(|track| !track.is_gone()).map(Track::end).min();
        open.unwrap_or_else(|| self.end())
    }

    /// The first frame on which no slot has an input.
    #[must_use]
    pub fn end(&self) -> Frame {
        self.tracks.iter().map(Track::end).max().unwrap_or(self.start)
    }

    /// Whether every player has left for good.
    #[must_use]
    pub fn is_over(&self) -> bool {
        self.tracks.iter().all(Track::is_gone)
    }

    /// The tracks, indexed by slot.
    #[must_use]
    pub fn tracks(&self) -> &[Track] {
        &self.tracks
    }

    /// The track of a slot that the history has.
    #[must_use]
    pub fn track(&self, slot: Slot) -> &Track {
        &self.tracks[slot.index()]
    }

    /// Appends a slot's next frame, unless the slot is gone.
    #[inline]
    pub fn push(&mut self, slot: Slot, input: &SlotInput) {
        self.tracks[slot.index()].push(input);
    }

    /// The memory that the inputs fill.
    #[must_use]
    pub fn size_bytes(&self) -> usize {
        self.tracks.iter().map(Track::size_bytes).sum()
    }

    /// Makes room for `bytes` more in all, so that appending does not allocate until then.
    pub fn reserve(&mut self, bytes: usize) {
        let each = bytes / self.tracks.len().max(1);
        self.tracks.iter_mut().for_each(|track| track.reserve(each));
    }

    /// Drops the complete frames before `frame`, in steps of 256, and keeps at least one.
    pub fn trim(&mut self, frame: Frame) {
        let frame = frame.min(self.complete() - 1);
        let start = frame - frame.0 % MARK_INTERVAL_FRAMES;
        if start > self.start {
            self.start = start;
            self.tracks.iter_mut().for_each(|track| track.trim(start));
        }
    }

    /// If the inputs fill more than `max_bytes`, drops the oldest eighth of the frames, but none from
    /// `keep` on. The step is large because each trim moves all that stays.
    pub fn trim_if_larger(&mut self, max_bytes: usize, keep: Frame) {
        if self.size_bytes() > max_bytes {
            let step = (self.complete().since(self.start) / 8).max(MARK_INTERVAL_FRAMES);
            self.trim((self.start + step).min(keep));
        }
    }

    /// The most frames that one excerpt may span.
    #[must_use]
    pub fn max_excerpt_frames(&self) -> u32 {
        MAX_EXCERPT_INPUTS / self.tracks.len().max(1) as u32
    }

    /// Encodes the frames from `from` up to `until`, as far as they are held and fit one excerpt.
    #[must_use]
    pub fn excerpt(&self, from: Frame, until: Frame) -> Vec<u8> {
        // A finished match's excerpt must include its last frame. One that started later would make
        // the match seem to end later.
        let latest = self.complete() - u32::from(self.is_over());
        let from = from.min(latest).max(self.start);
        let part = self.part(from, until.min(from + self.max_excerpt_frames()));
        let mut out = Vec::new();
        put(&from, &mut out);
        for track in &part.tracks {
            put(&(track.cursor(from).next_command, track.bytes()), &mut out);
        }
        out
    }

    /// Decodes an excerpt of a match of `slots` slots.
    ///
    /// # Errors
    /// If it is damaged, or spans more frames than an excerpt may.
    pub fn from_excerpt(slots: usize, mut bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut history = Self::new(slots);
        history.start = take(&mut bytes)?;
        let limit = history.start.min(MAX_EXCERPT_START) + history.max_excerpt_frames();
        for track in &mut history.tracks {
            // A track can be longer than the codec lets one value be.
            let (next_command, len): (CommandId, u32) = take(&mut bytes)?;
            let mut tokens = take_bytes(&mut bytes, len as usize)?;
            *track = Track::new(history.start, next_command);
            let mut input = SlotInput::default();
            while !tokens.is_empty() {
                let frames = run::read_token(&mut tokens, &mut input)?.frames;
                if track.is_gone() || track.end() + frames.into() > limit {
                    return Err(DecodeError::new("an excerpt has too many frames"));
                }
                if input.held().len() > MAX_INPUT_BYTES {
                    return Err(DecodeError::new("a held input is too large"));
                }
                (0..frames).for_each(|_| track.push(&input));
            }
        }
        if history.start > MAX_EXCERPT_START {
            return Err(DecodeError::new("an excerpt starts too late"));
        }
        finish(bytes).map(|()| history)
    }

    /// Appends what `newer` holds past this history's ends, after checking that they agree where
    /// they overlap.
    ///
    /// # Errors
    /// See [`JoinError`].
    pub fn extend(&mut self, newer: &Self) -> Result<(), JoinError> {
        if self.tracks.iter().any(|track| !track.is_gone() && track.end() < newer.start) {
            return Err(JoinError::Gap);
        }
        self.check_overlap(newer)?;
        for (track, newer) in self.tracks.iter_mut().zip(&newer.tracks) {
            let mut cursor = newer.cursor(track.end());
            while let Some(input) = newer.read(&mut cursor) {
                track.push(input);
            }
        }
        Ok(())
    }

    /// Extends this history backwards, with the frames that `older` has before its start. Any
    /// existing [`Reader`] must then be made again.
    ///
    /// # Errors
    /// See [`JoinError`].
    pub fn prepend(&mut self, older: &Self) -> Result<(), JoinError> {
        if older.start >= self.start {
            return Ok(());
        }
        if older.complete() < self.start {
            return Err(JoinError::Gap);
        }
        self.check_overlap(older)?;
        let part = older.part(older.start, self.start);
        self.tracks.iter_mut().zip(part.tracks).for_each(|(track, older)| track.prepend(older));
        self.start = older.start;
        Ok(())
    }

    /// A reader whose first frame is `from`, which must be from [`History::start`] to
    /// [`History::complete`].
    #[must_use]
    pub fn reader(&self, from: Frame) -> Reader {
        Reader { cursors: self.tracks.iter().map(|track| track.cursor(from)).collect() }
    }

    fn part(&self, from: Frame, until: Frame) -> Self {
        let mut reader = self.reader(from);
        let tracks = reader.cursors.iter().map(|at| Track::new(from, at.next_command)).collect();
        let mut part = Self { start: from, tracks };
        reader.read(self, until, |slot, _, input| part.push(slot, input));
        part
    }

    fn check_overlap(&self, other: &Self) -> Result<(), JoinError> {
        let from = self.start.max(other.start);
        let first_difference = |(ours, theirs): (&Track, &Track)| {
            let (mut left, mut right) = (ours.cursor(from), theirs.cursor(from));
            while ours.read(&mut left)? == theirs.read(&mut right)? {}
            Some(left.frame - 1)
        };
        let conflicts = self.tracks.iter().zip(&other.tracks).filter_map(first_difference);
        conflicts.min().map_or(Ok(()), |frame| Err(JoinError::Conflict(frame)))
    }
}

/// Follows a [`History`] as it grows. Frames must not be trimmed before it has read them.
#[derive(Debug, Clone)]
pub struct Reader {
    cursors: Vec<Cursor>,
}

impl Reader {
    /// How far ahead of an engine [`Reader::feed`] goes.
    pub const FEED_AHEAD_FRAMES: u32 = 256;

    /// Calls `each` for every input before `until` that it has not read yet, slot after slot.
    #[inline]
    pub fn read(
        &mut self,
        history: &History,
        until: Frame,
        mut each: impl FnMut(Slot, Frame, &SlotInput),
    ) {
        for (index, (cursor, track)) in self.cursors.iter_mut().zip(&history.tracks).enumerate() {
            while cursor.frame < until {
                let frame = cursor.frame;
                let Some(input) = track.read(cursor) else { break };
                each(Slot::new(index), frame, input);
            }
        }
    }

    /// Provides `engine` with the inputs that it will soon need.
    ///
    /// # Errors
    /// With the first input that the engine refuses. It cannot be fed any further.
    pub fn feed<Saved>(
        &mut self,
        history: &History,
        engine: &mut Engine<Saved>,
    ) -> Result<(), InputError> {
        let mut result = Ok(());
        self.read(history, engine.frame() + Self::FEED_AHEAD_FRAMES, |slot, frame, input| {
            result = result.and_then(|()| engine.provide(slot, frame, input));
        });
        result
    }
}
