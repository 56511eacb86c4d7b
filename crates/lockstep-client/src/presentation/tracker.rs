//! Compares each run of a frame with the last, so that an effect is reported once however often its
//! frame is run.
//!
//! When a frame is undone, its effects are *in doubt*. A later run that notes the same effect on a frame
//! nearby takes it up again. Once the game has passed all those frames, it is cancelled.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use lockstep_core::{Frame, Rate};
use lockstep_proto::Note;

use super::{EffectId, EffectQueue, EffectStage};

/// A rollback may move an effect by this much, and by at least so many frames.
const MAX_SHIFT: Duration = Duration::from_millis(100);
const MIN_SHIFT_FRAMES: u32 = 3;

/// Collects what the game notes during one frame, from any of its threads.
#[derive(Debug, Default)]
pub(crate) struct Notepad(Mutex<Vec<Note>>);

impl Notepad {
    pub(crate) fn add(&self, note: Note) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(note);
    }

    pub(crate) fn take(&self) -> Vec<Note> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// An effect that is neither confirmed nor cancelled.
#[derive(Debug)]
struct Open {
    /// None if it waits to be confirmed, and so has not been reported.
    id: Option<EffectId>,
    note: Note,
}

#[derive(Debug)]
pub(crate) struct EffectTracker {
    max_shift_frames: u32,
    /// Those of the frames as they were last run, in order.
    standing: VecDeque<Open>,
    /// What the current call's frames have noted, in order. It follows the standing ones.
    fresh: Vec<Note>,
    /// The reported ones that are in doubt, by key and frame.
    in_doubt: BTreeMap<(u64, Frame, EffectId), Note>,
    /// All that happened before this frame has been settled.
    settled_until: Frame,
    /// The frames before this one bring no new effects.
    silent_until: Frame,
}

impl EffectTracker {
    pub(crate) fn new(rate: Rate, first_frame: Frame) -> Self {
        Self {
            max_shift_frames: rate.frames_in(MAX_SHIFT).max(MIN_SHIFT_FRAMES),
            standing: VecDeque::new(),
            fresh: Vec::new(),
            in_doubt: BTreeMap::new(),
            settled_until: first_frame,
            silent_until: first_frame,
        }
    }

    pub(crate) fn settled_until(&self) -> Frame {
        self.settled_until
    }

    /// The game has to catch up to `frame`, and nobody should hear that.
    pub(crate) fn silence_until(&mut self, frame: Frame) {
        self.silent_until = self.silent_until.max(frame);
    }

    /// The frames from `frame` on have been undone.
    pub(crate) fn undo_from(&mut self, frame: Frame) {
        while self.fresh.pop_if(|note| note.frame >= frame).is_some() {}
        while let Some(Open { id, note }) = self.standing.pop_back_if(|it| it.note.frame >= frame) {
            if let Some(id) = id {
                self.in_doubt.insert((note.key.0, note.frame, id), note);
            }
        }
    }

    /// The game has run `frame`, and has noted `notes` in it.
    pub(crate) fn observe(&mut self, frame: Frame, notes: Vec<Note>) {
        self.undo_from(frame);
        if frame >= self.settled_until {
            self.fresh.extend(notes);
        }
    }

    /// Reports what has become certain, now that the game is at `frame`.
    pub(crate) fn settle(&mut self, confirmed: Frame, frame: Frame, reports: &mut EffectQueue) {
        self.undo_from(frame);
        self.admit_fresh(reports);
        let passed = frame - self.max_shift_frames;
        for ((.., id), note) in self.in_doubt.extract_if(.., |_, note| note.frame < passed) {
            reports.settle(id, EffectStage::Cancelled, note);
        }
        self.settled_until = self.settled_until.max(confirmed);
        while let Some(open) = self.standing.pop_front_if(|it| it.note.frame < confirmed) {
            match open.id {
                Some(id) => reports.settle(id, EffectStage::Confirmed, open.note),
                None => _ = reports.announce(EffectStage::Confirmed, open.note),
            }
        }
    }

    /// No more frames will run, so whatever has not been confirmed never will be.
    pub(crate) fn cancel_all(&mut self, reports: &mut EffectQueue) {
        self.undo_from(Frame::ZERO);
        self.settle(Frame::ZERO, Frame::MAX, reports);
    }

    /// Matches the fresh notes with the effects in doubt, and reports those that are new. The ones that have
    /// stayed on their frames choose first, so that no newcomer takes the place of one.
    fn admit_fresh(&mut self, reports: &mut EffectQueue) {
        let fresh = std::mem::take(&mut self.fresh);
        let unmoved: Vec<_> = fresh.iter().map(|note| self.take_up(note, 0)).collect();
        for (note, id) in fresh.into_iter().zip(unmoved) {
            let mut id = id.or_else(|| self.take_up(&note, self.max_shift_frames));
            if id.is_none() && note.frame < self.silent_until {
                continue;
            }
            if id.is_none() && !note.waits {
                id = Some(reports.announce(EffectStage::Predicted, note.clone()));
            }
            self.standing.push_back(Open { id, note });
        }
    }

    /// The effect in doubt that `note` is another run of: the nearest with its key, within `shift` frames.
    fn take_up(&mut self, note: &Note, shift: u32) -> Option<EffectId> {
        let key = note.key.0;
        let nearby =
            (key, note.frame - shift, EffectId::MIN)..=(key, note.frame + shift, EffectId::MAX);
        let candidates = self.in_doubt.range(nearby).map(|(&entry, _)| entry);
        let nearest = candidates.min_by_key(|(_, frame, _)| frame.0.abs_diff(note.frame.0))?;
        self.in_doubt.remove(&nearest);
        Some(nearest.2)
    }
}
