//! Runs the game: feeds the engine from the history and the local stamps, and restarts it from a
//! snapshot or from frame 0.

use lockstep_core::{
    Checkpoint, Checksum, Engine, EngineOptions, Frame, InputError, Pass, Slot, Stamper, StateError,
};
use lockstep_proto::history::{History, Reader};
use lockstep_proto::{Adapter, Game, MatchInfo, Rollback};

type Saved<G> = <<G as Game>::Rollback as Rollback<G>>::Saved;

pub(super) struct Runner<G: Game> {
    pub(super) engine: Engine<Saved<G>>,
    pub(super) adapter: Adapter<G>,
    /// None while the game is halted, because its state has left the match.
    reader: Option<Reader>,
    /// The state at frame 0, once the game has been set up.
    first_state: Option<Vec<u8>>,
}

impl<G: Game> Runner<G> {
    pub(super) fn new(options: EngineOptions, history: &History) -> Self {
        Self {
            engine: Engine::new(history.tracks().len(), options),
            adapter: Adapter::default(),
            reader: Some(history.reader(Frame::ZERO)),
            first_state: None,
        }
    }

    pub(super) fn is_halted(&self) -> bool {
        self.reader.is_none()
    }

    pub(super) fn halt(&mut self) {
        self.reader = None;
    }

    /// Sets the game up, the first time.
    pub(super) fn start(&mut self, game: &mut G, info: &MatchInfo) {
        self.first_state.get_or_insert_with(|| {
            game.start(info);
            let mut state = Vec::new();
            game.write_state(&mut state);
            state
        });
    }

    /// Gives the game `state`, and checks that it then writes the state that was agreed on.
    pub(super) fn adopt(
        &mut self,
        game: &mut G,
        checkpoint: Checkpoint,
        state: &[u8],
        history: &History,
    ) -> Result<(), StateError> {
        game.read_state(state)?;
        let mut written = Vec::with_capacity(state.len());
        game.write_state(&mut written);
        if Checksum::of(&written) != checkpoint.checksum {
            let place = G::differences(state, &written)
                .first()
                .map(ToString::to_string)
                .unwrap_or_default();
            return Err(StateError::new(format_args!(
                "the game does not write back the snapshot that it read ({place})"
            )));
        }
        self.restart_at(checkpoint.frame, history);
        Ok(())
    }

    /// Puts the game back to frame 0, where `history` must start.
    pub(super) fn rewind(&mut self, game: &mut G, history: &History) -> Result<(), StateError> {
        self.first_state.as_ref().map_or(Ok(()), |state| game.read_state(state))?;
        self.restart_at(Frame::ZERO, history);
        Ok(())
    }

    /// Provides what has been published. If that overrides a confirmed frame, the game is halted, and
    /// this returns the frame.
    pub(super) fn feed(&mut self, history: &History) -> Option<Frame> {
        let error = self.reader.as_mut()?.feed(history, &mut self.engine).err()?;
        self.halt();
        Some(if let InputError::CannotReplay(frame) = error {
            frame
        } else {
            self.engine.confirmed_frame()
        })
    }

    /// Proposes the stamps that the engine has reached, and has not been given.
    pub(super) fn propose<'a>(&mut self, stampers: impl Iterator<Item = (Slot, &'a Stamper)>) {
        for (slot, stamper) in stampers {
            while let Some((frame, stamp)) =
                self.engine.next_proposal(slot).and_then(|it| Some((it, stamper.get(it)?)))
            {
                if self.engine.propose(slot, frame, stamp).is_err() {
                    break;
                }
            }
        }
    }

    /// Runs one new frame, if it can.
    pub(super) fn advance(&mut self, game: &mut G, on_frame: &mut impl FnMut(&G, Pass)) -> bool {
        !self.is_halted()
            && self
                .engine
                .advance(&mut self.adapter.wrap(game), |typed, pass| on_frame(typed.game(), pass))
    }

    pub(super) fn correct(&mut self, game: &mut G, on_frame: &mut impl FnMut(&G, Pass)) {
        if !self.is_halted() {
            self.engine
                .correct(&mut self.adapter.wrap(game), |typed, pass| on_frame(typed.game(), pass));
        }
    }

    fn restart_at(&mut self, frame: Frame, history: &History) {
        self.engine.restart_at(frame);
        self.reader = Some(history.reader(frame));
    }
}
