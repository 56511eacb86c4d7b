//! The rollback engine: runs frames on known or guessed input, and replays them when a guess was
//! wrong.

mod checkpoints;
mod options;
mod saves;

use alloc::borrow::ToOwned;
use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;

pub use checkpoints::Checkpoint;
use checkpoints::Checkpoints;
pub use options::{EngineOptions, EngineStats, Prediction};
use saves::Saves;

use crate::timeline::{Extent, Timeline};
use crate::{Frame, InputError, MAX_SLOTS, Pass, Simulation, Slot, SlotInput, Status};

/// Runs a [`Simulation`] whose saved states are `Saved`. The game is borrowed per call.
pub struct Engine<Saved> {
    options: EngineOptions,
    timeline: Timeline,
    frame: Frame,
    confirmed: Frame,
    /// The first frame that has never been run.
    furthest: Frame,
    /// The earliest frame that ran on an input now known to be wrong.
    mispredicted: Option<Frame>,
    /// How many frames beyond the prediction cap may run.
    lead_frames: u32,
    saves: Saves<Saved>,
    checkpoints: Checkpoints<Saved>,
    guess: Vec<u8>,
    stats: EngineStats,
}

impl<Saved> Engine<Saved> {
    /// How far ahead of [`Engine::frame`] the engine takes input.
    pub const WINDOW_FRAMES: u32 = 512;

    /// An engine for a game of `slots` players whose state is at frame 0.
    ///
    /// # Panics
    /// If `slots` is not from 1 to [`MAX_SLOTS`].
    #[must_use]
    pub fn new(slots: usize, mut options: EngineOptions) -> Self {
        assert!((1..=MAX_SLOTS).contains(&slots), "a match has from 1 to 128 slots");
        options.max_prediction_frames = options.max_prediction_frames.min(Self::WINDOW_FRAMES);
        Self {
            timeline: Timeline::new(slots, Frame::ZERO),
            frame: Frame::ZERO,
            confirmed: Frame::ZERO,
            furthest: Frame::ZERO,
            mispredicted: None,
            lead_frames: 0,
            saves: Saves::new(options.max_prediction_frames),
            checkpoints: Checkpoints::new(&options),
            guess: Vec::new(),
            stats: EngineStats::default(),
            options,
        }
    }

    /// Forgets all input, and goes on from a game whose state the caller has put at `frame`.
    pub fn restart_at(&mut self, frame: Frame) {
        self.timeline = Timeline::new(self.timeline.extents.len(), frame);
        self.saves.clear();
        self.checkpoints = Checkpoints::new(&self.options);
        (self.frame, self.confirmed, self.furthest) = (frame, frame, frame);
        self.mispredicted = None;
    }

    /// Saves only every so many frames, and replays those between when a rollback needs them.
    #[doc(hidden)]
    pub fn set_save_interval(&mut self, frames: u32) {
        self.saves.set_interval(frames);
    }

    /// Raises the prediction cap by the frames on which hints stand in for final inputs.
    #[doc(hidden)]
    pub fn set_lead_frames(&mut self, frames: u32) {
        self.lead_frames = frames;
    }

    /// The next frame to run, which is also the frame that the game's state is at.
    #[must_use]
    pub fn frame(&self) -> Frame {
        self.frame
    }

    /// The frames before this one ran on final input, and will never be rolled back.
    #[must_use]
    pub fn confirmed_frame(&self) -> Frame {
        self.confirmed
    }

    /// What the engine has done so far.
    #[must_use]
    pub fn stats(&self) -> EngineStats {
        self.stats
    }

    /// The options that the engine runs with.
    #[must_use]
    pub fn options(&self) -> &EngineOptions {
        &self.options
    }

    /// Takes a slot's final input for its next frame. A rollback that this causes happens in the
    /// next [`Engine::advance`] or [`Engine::correct`].
    ///
    /// # Errors
    /// See [`InputError`].
    pub fn provide(
        &mut self,
        slot: Slot,
        frame: Frame,
        input: &SlotInput,
    ) -> Result<(), InputError> {
        let extent = self.write(slot, frame, input, |extent| extent.provided)?;
        extent.provided = frame + 1;
        extent.gone = input.is_last();
        // Leaving withdraws whatever was proposed for later.
        extent.proposed = if extent.gone { frame + 1 } else { extent.proposed.max(frame + 1) };
        Ok(())
    }

    /// Takes a local player's input for [`Engine::next_proposal`], which a relay may yet override.
    /// The relay's version must follow through [`Engine::provide`].
    ///
    /// # Errors
    /// See [`InputError`].
    pub fn propose(
        &mut self,
        slot: Slot,
        frame: Frame,
        input: &SlotInput,
    ) -> Result<(), InputError> {
        self.write(slot, frame, input, |extent| extent.proposed)?.proposed = frame + 1;
        Ok(())
    }

    /// The first frame on which `slot` has neither a final input nor a proposal.
    #[must_use]
    pub fn next_proposal(&self, slot: Slot) -> Option<Frame> {
        self.timeline.extents.get(slot.index()).filter(|it| !it.gone).map(|it| it.proposed)
    }

    /// Takes another player's word for its input on [`Engine::next_hint`], as a better guess. If a final
    /// input differs from its hint, the later hints are dropped.
    ///
    /// # Errors
    /// See [`InputError`].
    #[doc(hidden)]
    pub fn hint(&mut self, slot: Slot, frame: Frame, input: &SlotInput) -> Result<(), InputError> {
        self.write(slot, frame, input, Extent::guessed)?.hinted = frame + 1;
        Ok(())
    }

    /// The first frame on which `slot`'s input has to be guessed.
    #[doc(hidden)]
    #[must_use]
    pub fn next_hint(&self, slot: Slot) -> Option<Frame> {
        self.timeline.extents.get(slot.index()).filter(|it| !it.gone).map(Extent::guessed)
    }

    /// Applies any correction, then runs one new frame unless the prediction cap forbids it or the
    /// game [is over](Simulation::is_over). Returns whether it ran one. `observe` is called after
    /// every frame, new or replayed.
    pub fn advance<S>(&mut self, game: &mut S, mut observe: impl FnMut(&S, Pass)) -> bool
    where
        S: Simulation<Saved = Saved>,
    {
        let known = self.known_until();
        self.roll_back(game, known, self.frame, &mut observe);
        let end = known + self.options.max_prediction_frames + self.lead_frames;
        let can_advance = self.frame < end && !game.is_over();
        if can_advance {
            self.checkpoints.copy_first(self.frame, game);
            self.save_if_due(game, known);
            self.run(game, known, &mut observe);
        }
        self.confirm(game, known);
        can_advance
    }

    /// Applies any correction without running a new frame.
    pub fn correct<S>(&mut self, game: &mut S, observe: impl FnMut(&S, Pass))
    where
        S: Simulation<Saved = Saved>,
    {
        self.correct_until(game, Frame::MAX, observe);
    }

    /// Like [`Engine::correct`], but it also undoes the frames from `until` on, unless they are confirmed.
    #[doc(hidden)]
    pub fn correct_until<S>(
        &mut self,
        game: &mut S,
        until: Frame,
        mut observe: impl FnMut(&S, Pass),
    ) where
        S: Simulation<Saved = Saved>,
    {
        let (known, until) = (self.known_until(), until.clamp(self.confirmed, self.frame));
        if until < self.frame {
            self.mispredicted = Some(self.mispredicted.map_or(until, |frame| frame.min(until)));
        }
        self.roll_back(game, known, until, &mut observe);
        self.confirm(game, known);
    }

    /// Appends the state at [`Engine::confirmed_frame`] to `out`, and leaves the game as it was.
    #[doc(hidden)]
    pub fn write_confirmed(
        &mut self,
        game: &mut impl Simulation<Saved = Saved>,
        out: &mut Vec<u8>,
    ) {
        if self.confirmed == self.frame {
            return game.write_state(out);
        }
        let (current, (base, saved)) = (game.save(None), self.saves.oldest());
        game.load(saved);
        for frame in base.until(self.confirmed) {
            game.replay(frame, self.timeline.row_mut(frame));
        }
        game.write_state(out);
        game.load(&current);
    }

    /// The oldest checksum of a confirmed state that has not been taken yet.
    pub fn take_checkpoint(&mut self) -> Option<Checkpoint> {
        self.take_checkpoint_until(Frame::MAX)
    }

    /// Like [`Engine::take_checkpoint`], but it leaves those of states after `frame`.
    #[doc(hidden)]
    pub fn take_checkpoint_until(&mut self, frame: Frame) -> Option<Checkpoint> {
        self.checkpoints.take_until(frame)
    }

    /// The serialized state at a recent confirmed checksum frame.
    #[must_use]
    pub fn state_at(&self, frame: Frame) -> Option<&[u8]> {
        self.checkpoints.state_at(frame)
    }

    /// The states that [`Engine::state_at`] has, oldest first.
    #[doc(hidden)]
    pub fn kept_states(&self) -> impl Iterator<Item = (Frame, &[u8])> {
        self.checkpoints.kept_states()
    }

    /// Takes the saved state at a recent confirmed checksum frame, or at the frame that the engine
    /// started from. See [`EngineOptions::kept_copies`].
    #[doc(hidden)]
    pub fn take_copy(&mut self, frame: Frame) -> Option<Saved> {
        self.checkpoints.take_copy(frame)
    }

    #[inline]
    fn write(
        &mut self,
        slot: Slot,
        frame: Frame,
        input: &SlotInput,
        next: impl Fn(&Extent) -> Frame,
    ) -> Result<&mut Extent, InputError> {
        let extent =
            self.timeline.extents.get(slot.index()).ok_or(InputError::UnknownSlot(slot))?;
        if extent.gone {
            return Err(InputError::SlotGone(slot));
        }
        if frame != next(extent) {
            return Err(InputError::OutOfOrder { expected: next(extent), got: frame });
        }
        if frame >= self.frame + Self::WINDOW_FRAMES {
            return Err(InputError::TooFarAhead(frame));
        }
        let has_hint = frame < extent.hinted;
        let cell = &mut self.timeline.row_mut(frame)[slot.index()];
        let refutes_hint = has_hint && cell != input;
        if frame >= self.frame {
            cell.clone_from(input);
        } else if cell != input {
            if frame < self.confirmed {
                return Err(InputError::CannotReplay(frame));
            }
            cell.clone_from(input);
            self.mispredicted = Some(self.mispredicted.map_or(frame, |other| other.min(frame)));
        }
        let extent = &mut self.timeline.extents[slot.index()];
        if refutes_hint {
            extent.hinted = frame;
        }
        Ok(extent)
    }

    fn known_until(&self) -> Frame {
        self.timeline.known_until(!self.options.server_authoritative_local_input)
    }

    /// Goes back to any wrong guess, and runs the frames from there up to `until` again.
    fn roll_back<S>(
        &mut self,
        game: &mut S,
        known: Frame,
        until: Frame,
        observe: &mut impl FnMut(&S, Pass),
    ) where
        S: Simulation<Saved = Saved>,
    {
        let Some(from) = self.mispredicted.take() else { return };
        let depth = until.since(from);
        self.stats.rollbacks += 1;
        self.stats.resimulated_frames += u64::from(depth);
        self.stats.last_rollback_frames = depth;
        self.stats.max_rollback_frames = self.stats.max_rollback_frames.max(depth);

        self.checkpoints.rewind(from);
        let (base, mut saved) = self.saves.take_last_until(from);
        self.frame = base;
        // The frames that are final run on the saved state itself, before it is loaded. So one copy
        // both loads it and brings it up to date.
        let settled = known.min(until);
        if self.saves.is_sparse() && base < settled && game.swap(&mut saved) {
            self.run_again(game, known, from..settled, observe);
            game.swap(&mut saved);
        }
        game.load(&saved);
        self.saves.put(self.frame, saved);
        self.run_again(game, known, from..until, observe);
    }

    /// Runs the frames up to the end of `changed`. Those before its start run as they did before.
    fn run_again<S>(
        &mut self,
        game: &mut S,
        known: Frame,
        changed: Range<Frame>,
        observe: &mut impl FnMut(&S, Pass),
    ) where
        S: Simulation<Saved = Saved>,
    {
        while self.frame < changed.end && !game.is_over() {
            self.save_if_due(game, known);
            if self.frame < changed.start {
                game.replay(self.frame, self.timeline.row_mut(self.frame));
                self.frame += 1;
                self.stats.lead_in_frames += 1;
            } else {
                self.run(game, known, observe);
            }
        }
    }

    fn save_if_due(&mut self, game: &impl Simulation<Saved = Saved>, known: Frame) {
        if self.frame >= known && self.saves.is_due(self.frame) {
            self.saves.save(self.frame, game);
            self.stats.saves += 1;
        }
    }

    fn run<S>(&mut self, game: &mut S, known: Frame, observe: &mut impl FnMut(&S, Pass))
    where
        S: Simulation<Saved = Saved>,
    {
        let frame = self.frame;
        let (prediction, guess) = (self.options.prediction, &mut self.guess);
        let inputs = self.timeline.complete_row(frame, |slot, last, cell| match prediction {
            Prediction::RepeatLast => cell.set(Status::Present, last),
            Prediction::Neutral => cell.set(Status::Present, &[]),
            Prediction::Game => {
                last.clone_into(guess);
                game.predict(slot, guess);
                cell.set(Status::Present, guess);
            }
        });
        game.advance(frame, inputs);
        self.frame += 1;

        let pass = Pass { frame, predicted: frame >= known, resimulated: frame < self.furthest };
        self.furthest = self.furthest.max(self.frame);
        if self.frame.0.is_multiple_of(self.options.checksum_interval_frames) {
            self.checkpoints.capture(self.frame, game, pass.predicted);
        }
        observe(game, pass);
    }

    fn confirm(&mut self, game: &mut impl Simulation<Saved = Saved>, known: Frame) {
        self.confirmed = self.confirmed.max(known.min(self.frame));
        self.checkpoints.confirm(game, self.confirmed);
        let needed = self.saves.confirm(self.confirmed, self.frame);
        self.timeline.discard_before(needed);
    }
}

impl<Saved> fmt::Debug for Engine<Saved> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("frame", &self.frame)
            .field("confirmed", &self.confirmed)
            .field("stats", &self.stats)
            .finish_non_exhaustive()
    }
}
