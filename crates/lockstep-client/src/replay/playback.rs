//! Runs a game through a [`Replay`], forwards and backwards, and checks it against the recorded
//! checksums on the way.

use std::fmt;

use lockstep_core::{Checkpoint, Checksum, Frame, StateError};
use lockstep_proto::replay::Replay;
use lockstep_proto::{BadInputs, Effects, Game, Hooks, Note, Runner, restore_game, start_game};

use super::keyframes::Keyframes;
use crate::presentation::Notepad;

/// Why a replay cannot be played, or does not play as it was recorded.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlaybackError {
    /// The game's state is not the recorded one. The game is at that frame, and can go on from it.
    #[error("frame {frame} has the checksum {actual}, and the replay recorded {recorded}")]
    #[non_exhaustive]
    Mismatch {
        /// The state's frame.
        frame: Frame,
        /// The replay's checksum.
        recorded: Checksum,
        /// The game's checksum.
        actual: Checksum,
    },
    /// The replay lacks the inputs that follow its first state.
    #[error("the replay has a state for frame {state}, but its inputs start at frame {inputs}")]
    #[non_exhaustive]
    MissingInputs {
        /// The frame of its snapshot, or 0 if it has none.
        state: Frame,
        /// The frame of its first inputs.
        inputs: Frame,
    },
    /// The match started from a save, and the recording stops before it has that save's state.
    #[error("the replay lacks the saved state that its match started from")]
    MissingSave,
    /// The inputs of this frame are not those of any match.
    #[error("the replay's inputs for frame {0} cannot be run")]
    BadInputs(Frame),
    /// The game could not read the replay's snapshot, or a state that it wrote itself.
    #[error(transparent)]
    State(#[from] StateError),
    /// The client holds no state for an [instant replay](crate::Client::instant_replay) to start from.
    #[error("the client holds no recent state to replay from")]
    NothingToReplay,
}

/// A position in a replay of the game `G`. Pass the same game to every call.
///
/// ```no_run
/// # use lockstep_client::{Game, Playback, Replay};
/// # fn watch<G: Game>(mut game: G, draw: fn(&G)) -> Result<(), Box<dyn std::error::Error>> {
/// let replay = Replay::parse(&std::fs::read("final.replay")?)?;
/// let mut playback = Playback::new(replay, &mut game)?;
/// while playback.step(&mut game)? {
///     draw(&game);
/// }
/// # Ok(()) }
/// ```
pub struct Playback<G: Game> {
    replay: Replay,
    runner: Runner<G>,
    keyframes: Keyframes,
    checkpoint: Option<Checkpoint>,
    /// The latest frame that has been run, and how many recorded checksums up to it were met.
    furthest: Frame,
    verified_checksums: usize,
    /// The effects of the last step.
    notes: Vec<Note>,
}

impl<G: Game> Playback<G> {
    /// Sets `game` up at the replay's first frame, from its snapshot if it has one. Whether
    /// [`Replay::game_version`] is one that `G` can play is for the caller to check.
    ///
    /// # Errors
    /// If the game cannot read the snapshot, or the inputs do not start at the first state.
    pub fn new(replay: Replay, game: &mut G) -> Result<Self, PlaybackError> {
        let info = replay.match_info();
        let first = replay.snapshot().map_or(info.first_frame(), |_| replay.first_frame());
        if let Some(history) = replay.history().filter(|history| history.start() > first) {
            return Err(PlaybackError::MissingInputs { state: first, inputs: history.start() });
        }
        if info.starts_from_save() && replay.origin().or(replay.snapshot()).is_none() {
            return Err(PlaybackError::MissingSave);
        }
        start_game(game, info, replay.origin())?;
        replay.snapshot().map_or(Ok(()), |state| restore_game(game, state))?;

        let mut playback = Self {
            runner: Runner::confirmed_only(replay.match_info().rules.players(), 0),
            replay,
            keyframes: Keyframes::new(first, written(game)),
            checkpoint: None,
            furthest: first,
            verified_checksums: 0,
            notes: Vec::new(),
        };
        playback.restart_at(first);
        playback.check(game, true)?;
        Ok(playback)
    }

    /// The replay, which says what the match is, where it ends and whether it was cut short.
    #[must_use]
    pub fn replay(&self) -> &Replay {
        &self.replay
    }

    /// The frame that the game's state is at.
    #[must_use]
    pub fn frame(&self) -> Frame {
        self.runner.engine().frame()
    }

    /// The game's own checksum, if the last step ended on one of the match's checksum frames.
    #[must_use]
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.checkpoint
    }

    /// How many of the recorded checksums the game has met so far, each counted once.
    #[must_use]
    pub fn verified_checksums(&self) -> usize {
        self.verified_checksums
    }

    /// Runs one frame, and returns false instead at the replay's end.
    ///
    /// # Errors
    /// See [`PlaybackError`].
    pub fn step(&mut self, game: &mut G) -> Result<bool, PlaybackError> {
        let Some(history) = self.replay.history() else { return Ok(false) };
        let bad_inputs = |BadInputs(frame)| PlaybackError::BadInputs(frame);
        let notepad = Notepad::default();
        let hooks = Hooks { stopwatch: None, notes: Some(&|note| notepad.add(note)) };
        let has_run = self.runner.step(game, history, hooks).map_err(bad_inputs)?;
        self.notes = notepad.take();
        if !has_run {
            return Ok(false);
        }
        self.keyframes.offer(self.frame(), || written(game));
        let is_new = self.frame() > self.furthest;
        self.furthest = self.furthest.max(self.frame());
        self.check(game, is_new).map(|()| true)
    }

    /// Puts the game at `frame`, or at the nearer end of the replay. It runs the frames from the
    /// closest state that it has kept, of which there are at most 256, in at most 64 MiB.
    ///
    /// # Errors
    /// As [`Playback::step`]. It stops at the frame that failed.
    pub fn seek(&mut self, game: &mut G, frame: Frame) -> Result<(), PlaybackError> {
        let (start, state) = self.keyframes.before(frame);
        if !(start..=frame).contains(&self.frame()) {
            restore_game(game, state)?;
            self.restart_at(start);
        }
        while self.frame() < frame && self.step(game)? {}
        self.notes.clear();
        Ok(())
    }

    /// Runs the whole replay from its first frame, and returns how many recorded checksums it met.
    ///
    /// # Errors
    /// With the first checksum that differs, or as [`Playback::step`].
    pub fn verify(&mut self, game: &mut G) -> Result<usize, PlaybackError> {
        self.seek(game, Frame::ZERO)?;
        while self.step(game)? {}
        Ok(self.verified_checksums)
    }

    fn restart_at(&mut self, frame: Frame) {
        self.runner.restart_at(frame);
        self.checkpoint = None;
    }

    fn check(&mut self, game: &G, is_new: bool) -> Result<(), PlaybackError> {
        let (frame, recorded) = (self.frame(), self.replay.checkpoints());
        let recorded =
            recorded.binary_search_by_key(&frame, |it| it.frame).map(|at| recorded[at].checksum);
        let interval = self.replay.match_info().rules.checksum_interval_frames;
        let is_due = recorded.is_ok() || (frame > Frame::ZERO && frame.0.is_multiple_of(interval));
        let actual = is_due.then(|| Checksum::of(&written(game)));
        self.checkpoint = actual.map(|checksum| Checkpoint { frame, checksum });
        let (Ok(recorded), Some(actual)) = (recorded, actual) else { return Ok(()) };
        if recorded != actual {
            return Err(PlaybackError::Mismatch { frame, recorded, actual });
        }
        self.verified_checksums += usize::from(is_new);
        Ok(())
    }
}

impl<G: Effects> Playback<G> {
    /// The effects of the frame that the last [`Playback::step`] ran. A seek has none.
    ///
    /// # Panics
    /// If the effect's type cannot be read without field names.
    pub fn effects(&self) -> impl Iterator<Item = G::Effect> {
        self.notes.iter().map(Note::read::<G>)
    }
}

impl<G: Game> fmt::Debug for Playback<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Playback").field("frame", &self.frame()).finish_non_exhaustive()
    }
}

fn written<G: Game>(game: &G) -> Vec<u8> {
    let mut state = Vec::new();
    game.write_state(&mut state);
    state
}
