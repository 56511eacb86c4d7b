//! Runs a game on a history, for a client, a replay's playback and a referee alike.

use alloc::vec::Vec;
use core::fmt;

use lockstep_core::{
    Checkpoint, Engine, EngineOptions, Frame, InputError, Pass, Slot, SlotInput, Stamper,
};

use crate::history::{History, Reader};
use crate::{Adapter, Game, Hooks, Rollback};

/// A saved state of the game `G`.
#[doc(hidden)]
pub type Saved<G> = <<G as Game>::Rollback as Rollback<G>>::Saved;

/// The history's inputs do not fit what the game has run, from this frame on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub struct BadInputs(pub Frame);

#[derive(Debug)]
enum Source {
    /// The history has not been read since the game was put at this frame.
    Unread(Frame),
    Reading(Reader),
    /// The game's state no longer belongs to the match, so no frame runs.
    Halted,
}

/// An engine for the game `G`, and its place in a [`History`]. Give every call the same game and the
/// same history, until [`Runner::restart_at`].
#[doc(hidden)]
pub struct Runner<G: Game> {
    engine: Engine<Saved<G>>,
    adapter: Adapter<G>,
    source: Source,
}

impl<G: Game> Runner<G> {
    /// A runner for a game whose state is at frame 0.
    #[must_use]
    pub fn new(players: usize, options: EngineOptions) -> Self {
        Self {
            engine: Engine::new(players, options),
            adapter: Adapter::default(),
            source: Source::Unread(Frame::ZERO),
        }
    }

    /// A runner that never predicts, and so never saves the game.
    #[must_use]
    pub fn confirmed_only(players: usize, checksum_interval_frames: u32) -> Self {
        let mut options = EngineOptions::default();
        options.max_prediction_frames = 0;
        options.checksum_interval_frames = checksum_interval_frames;
        Self::new(players, options)
    }

    /// The engine, for its frames, options and kept states.
    #[must_use]
    pub fn engine(&self) -> &Engine<Saved<G>> {
        &self.engine
    }

    /// The engine, to tune it and to take its copies.
    pub fn engine_mut(&mut self) -> &mut Engine<Saved<G>> {
        &mut self.engine
    }

    /// The codec of the game's inputs.
    #[must_use]
    pub fn adapter(&self) -> &Adapter<G> {
        &self.adapter
    }

    /// Whether it runs no frame until [`Runner::restart_at`].
    #[must_use]
    pub fn is_halted(&self) -> bool {
        matches!(self.source, Source::Halted)
    }

    /// Stops running the game, whose state no longer belongs to the match.
    pub fn halt(&mut self) {
        self.source = Source::Halted;
    }

    /// Goes on from a game whose state the caller has put at `frame`.
    pub fn restart_at(&mut self, frame: Frame) {
        self.engine.restart_at(frame);
        self.source = Source::Unread(frame);
    }

    /// Gives the engine the inputs that have been added to `history`.
    ///
    /// # Errors
    /// If one of them contradicts a confirmed frame. The runner is then halted.
    pub fn feed(&mut self, history: &History) -> Result<(), BadInputs> {
        if let Source::Unread(frame) = self.source {
            self.source = Source::Reading(history.reader(frame));
        }
        let Source::Reading(reader) = &mut self.source else { return Ok(()) };
        let Err(error) = reader.feed(history, &mut self.engine) else { return Ok(()) };
        self.halt();
        match error {
            InputError::CannotReplay(frame) => Err(BadInputs(frame)),
            _ => Err(BadInputs(self.engine.confirmed_frame())),
        }
    }

    /// Gives the engine a local player's stamps that it has room for, and does not have yet.
    pub fn propose(&mut self, slot: Slot, stamper: &Stamper) {
        while let Some(frame) = self.engine.next_proposal(slot)
            && let Some(stamp) = stamper.get(frame)
            && self.engine.propose(slot, frame, stamp).is_ok()
        {}
    }

    /// Gives the engine the hints for another player's slot that follow what it has, up to the first gap.
    pub fn hint<'a>(&mut self, slot: Slot, hint: impl Fn(Frame) -> Option<&'a SlotInput>) {
        while let Some(frame) = self.engine.next_hint(slot)
            && let Some(input) = hint(frame)
            && self.engine.hint(slot, frame, input).is_ok()
        {}
    }

    /// Corrects any wrong prediction, and runs one new frame if it can. Returns whether it ran one.
    /// `on_frame` sees the game after every frame, new or run again.
    pub fn advance(
        &mut self,
        game: &mut G,
        hooks: Hooks<'_>,
        on_frame: &mut impl FnMut(&G, Pass),
    ) -> bool {
        if self.is_halted() {
            return false;
        }
        let mut game = self.adapter.wrap_with(game, hooks);
        self.engine.advance(&mut game, |game, pass| on_frame(game.game(), pass))
    }

    /// Corrects any wrong prediction without running a new frame, and undoes the predicted frames from
    /// `until` on.
    pub fn correct(
        &mut self,
        game: &mut G,
        until: Frame,
        hooks: Hooks<'_>,
        on_frame: &mut impl FnMut(&G, Pass),
    ) {
        if !self.is_halted() {
            let mut game = self.adapter.wrap_with(game, hooks);
            self.engine.correct_until(&mut game, until, |game, pass| on_frame(game.game(), pass));
        }
    }

    /// The newest state that no rollback can change, and its frame.
    pub fn confirmed_state(&mut self, game: &mut G) -> (Frame, Vec<u8>) {
        let mut state = Vec::new();
        self.engine.write_confirmed(&mut self.adapter.wrap(game), &mut state);
        (self.engine.confirmed_frame(), state)
    }

    /// Runs the next frame if `history` has all its inputs and the game has no outcome, and returns whether it did.
    ///
    /// # Errors
    /// If the frame cannot be run.
    pub fn step(
        &mut self,
        game: &mut G,
        history: &History,
        hooks: Hooks<'_>,
    ) -> Result<bool, BadInputs> {
        let frame = self.engine.frame();
        if frame >= history.complete() || game.outcome().is_some() {
            return Ok(false);
        }
        let has_run = self.feed(history).is_ok() && self.advance(game, hooks, &mut |_, _| {});
        if has_run { Ok(true) } else { Err(BadInputs(frame)) }
    }

    /// The oldest checksum of a confirmed state that has not been taken yet.
    pub fn take_checkpoint(&mut self) -> Option<Checkpoint> {
        self.engine.take_checkpoint()
    }

    /// Like [`Runner::take_checkpoint`], but it leaves those of states after `frame`.
    pub fn take_checkpoint_until(&mut self, frame: Frame) -> Option<Checkpoint> {
        self.engine.take_checkpoint_until(frame)
    }
}

impl<G: Game> fmt::Debug for Runner<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner").field("engine", &self.engine).finish_non_exhaustive()
    }
}
