//! The rollback engine: runs frames on known or guessed input, and replays them when a guess was
//! wrong.

use alloc::borrow::ToOwned;
use alloc::vec::Vec;
use core::fmt;

use crate::checkpoints::Checkpoints;
use crate::timeline::{Extent, Timeline};
use crate::{Checkpoint, Frame, InputError, MAX_SLOTS, Pass, Simulation, Slot, SlotInput, Status};

/// How the engine guesses held input that has not arrived. Commands are never guessed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prediction {
    /// The player still holds what they held.
    #[default]
    RepeatLast,
    /// The player holds nothing.
    Neutral,
    /// The game's own `predict` decides.
    Game,
}

/// How an [`Engine`] behaves.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct EngineOptions {
    /// The most frames run past the last confirmed one before the engine stalls. Each costs a saved
    /// state. With 0 it runs confirmed frames only, and never saves or loads. Default 8, at most
    /// [`Engine::WINDOW_FRAMES`].
    pub max_prediction_frames: u32,
    /// How missing input is guessed. Default: repeat the last.
    pub prediction: Prediction,
    /// The frames between checksums, each of which serializes the state; 0 for none. Default 60.
    pub checksum_interval_frames: u32,
    /// How many confirmed checksum states stay available to [`Engine::state_at`]. Default 4.
    pub kept_states: usize,
    /// A proposal counts as a guess until the relay's version is provided, so that the engine can
    /// always roll back to an override. The engine then predicts about a round trip further.
    /// Default off.
    pub server_authoritative_local_input: bool,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            max_prediction_frames: 8,
            prediction: Prediction::default(),
            checksum_interval_frames: 60,
            kept_states: 4,
            server_authoritative_local_input: false,
        }
    }
}

/// What an [`Engine`] has done so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EngineStats {
    /// Rollbacks, each of which loads one state.
    pub rollbacks: u64,
    /// Frames that were run again.
    pub resimulated_frames: u64,
    /// States saved.
    pub saves: u64,
    /// The depth of the latest rollback.
    pub last_rollback_frames: u32,
    /// The depth of the deepest rollback.
    pub max_rollback_frames: u32,
}

/// Runs a [`Simulation`] whose saved states are `Saved`. The game is borrowed per call.
pub struct Engine<Saved> {
    options: EngineOptions,
    timeline: Timeline,
    frame: Frame,
    confirmed: Frame,
    /// The earliest frame that ran on an input now known to be wrong.
    mispredicted: Option<Frame>,
    /// The state before each frame that ran on a guess, in a ring indexed by frame.
    saves: Vec<Option<Saved>>,
    checkpoints: Checkpoints,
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
            mispredicted: None,
            saves: (0..options.max_prediction_frames).map(|_| None).collect(),
            checkpoints: Checkpoints::default(),
            guess: Vec::new(),
            stats: EngineStats::default(),
            options,
        }
    }

    /// Forgets all input, and goes on from a game whose state the caller has put at `frame`.
    pub fn restart_at(&mut self, frame: Frame) {
        self.timeline = Timeline::new(self.timeline.extents.len(), frame);
        self.checkpoints = Checkpoints::default();
        (self.frame, self.confirmed, self.mispredicted) = (frame, frame, None);
    }

    /// The next frame to run, which is also the frame that the game's state is at.
    #[must_use]
    pub fn frame(&self) -> Frame {
        self.frame
    }

    /// The frames before this one ran on final input, and will never run again.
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

    /// Applies any correction, then runs one new frame unless the prediction cap forbids it or the
    /// game [is over](Simulation::is_over). Returns whether it ran one. `observe` is called after
    /// every frame, new or replayed.
    pub fn advance<S>(&mut self, game: &mut S, mut observe: impl FnMut(&S, Pass)) -> bool
    where
        S: Simulation<Saved = Saved>,
    {
        let known = self.known_until();
        self.roll_back(game, known, self.frame, &mut observe);
        let can_advance =
            self.frame < known + self.options.max_prediction_frames && !game.is_over();
        if can_advance {
            self.save_if_guessing(game, known);
            self.run(game, known, false, &mut observe);
        }
        self.confirm(known);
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
        self.confirm(known);
    }

    /// Appends the state at [`Engine::confirmed_frame`] to `out`, and leaves the game as it was.
    #[doc(hidden)]
    pub fn write_confirmed(&self, game: &mut impl Simulation<Saved = Saved>, out: &mut Vec<u8>) {
        if self.confirmed == self.frame {
            return game.write_state(out);
        }
        let current = game.save(None);
        game.load(self.saved_at(self.confirmed));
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
        let cell = &mut self.timeline.row_mut(frame)[slot.index()];
        if frame >= self.frame {
            cell.clone_from(input);
        } else if cell != input {
            if frame < self.confirmed {
                return Err(InputError::CannotReplay(frame));
            }
            cell.clone_from(input);
            self.mispredicted = Some(self.mispredicted.map_or(frame, |other| other.min(frame)));
        }
        Ok(&mut self.timeline.extents[slot.index()])
    }

    fn known_until(&self) -> Frame {
        self.timeline.known_until(!self.options.server_authoritative_local_input)
    }

    fn saved_at(&self, frame: Frame) -> &Saved {
        let saved = self.saves[frame.0 as usize % self.saves.len()].as_ref();
        saved.expect("an unconfirmed frame ran on a guess, so it was saved")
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
        game.load(self.saved_at(from));
        self.checkpoints.rewind(from);

        let depth = until.since(from);
        self.stats.rollbacks += 1;
        self.stats.resimulated_frames += u64::from(depth);
        self.stats.last_rollback_frames = depth;
        self.stats.max_rollback_frames = self.stats.max_rollback_frames.max(depth);

        self.frame = from;
        while self.frame < until && !game.is_over() {
            // The state at `from` is the one just loaded, so its save still stands.
            if self.frame > from {
                self.save_if_guessing(game, known);
            }
            self.run(game, known, true, observe);
        }
    }

    fn save_if_guessing(&mut self, game: &impl Simulation<Saved = Saved>, known: Frame) {
        if self.frame >= known {
            let index = self.frame.0 as usize % self.saves.len();
            self.saves[index] = Some(game.save(self.saves[index].take()));
            self.stats.saves += 1;
        }
    }

    fn run<S>(
        &mut self,
        game: &mut S,
        known: Frame,
        resimulated: bool,
        observe: &mut impl FnMut(&S, Pass),
    ) where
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

        if self.frame.0.is_multiple_of(self.options.checksum_interval_frames) {
            self.checkpoints.capture(self.frame, |out| game.write_state(out));
        }
        observe(game, Pass { frame, predicted: frame >= known, resimulated });
    }

    fn confirm(&mut self, known: Frame) {
        self.confirmed = self.confirmed.max(known.min(self.frame));
        self.checkpoints.confirm(self.confirmed, self.options.kept_states);
        self.timeline.discard_before(self.confirmed);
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
