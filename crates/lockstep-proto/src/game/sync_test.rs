//! The sync test for a typed game.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt;

use lockstep_core::{CommandId, DivergenceCause, Frame, MAX_SLOTS, Slot, SlotInput, Status};

use crate::{Adapter, Comparison, Difference, Game, MatchId, MatchInfo, Rollback, Rules};

/// Looks for non-determinism offline, in a game's own unit test. Every frame is run again after a
/// rollback, and once more in a fresh game that was given a snapshot. All three must agree.
#[derive(Debug, Clone)]
#[must_use]
pub struct SyncTest {
    info: MatchInfo,
    frames: u32,
    rollback_frames: usize,
}

/// The first frame of a [`SyncTest`] that gave another state when it was run again.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SyncError {
    /// The frame whose result differs.
    pub frame: Frame,
    /// How it was run the second time.
    pub cause: DivergenceCause,
    /// Where the first result, on the left, differs from the second.
    pub differences: Vec<Difference>,
    /// The same, summed up by field. This is what the error prints.
    comparison: Comparison,
}

impl SyncTest {
    /// A test of `frames` frames with `players` slots. After each frame it rolls back by 8.
    ///
    /// # Panics
    /// If `players` is not from 1 to 128.
    pub fn new(players: usize, frames: u32) -> Self {
        assert!((1..=MAX_SLOTS).contains(&players), "a match has from 1 to 128 slots");
        let rules = Rules { players_per_session: players as u8, ..Rules::default() };
        Self { info: MatchInfo::new(MatchId(0), rules, 1, Vec::new()), frames, rollback_frames: 8 }
    }

    /// The seed that [`Game::start`] sees. Default 1.
    pub fn seed(mut self, seed: u64) -> Self {
        self.info.seed = seed;
        self
    }

    /// The settings that [`Game::start`] sees. Default none.
    pub fn settings(mut self, settings: impl Into<Vec<u8>>) -> Self {
        self.info.settings = settings.into();
        self
    }

    /// How deep each rollback goes.
    pub fn rollback_frames(mut self, frames: usize) -> Self {
        self.rollback_frames = frames;
        self
    }

    /// Runs the test on games from `new_game`. `play` chooses each frame's inputs and commands.
    ///
    /// # Errors
    /// With the first frame that differs, and the fields in which it does.
    pub fn run<G: Game>(
        &self,
        mut new_game: impl FnMut() -> G,
        mut play: impl FnMut(&mut SyncTestInputs<G>),
    ) -> Result<(), SyncError> {
        let mut started = || {
            let mut game = new_game();
            game.start(&self.info);
            game
        };
        let depth = if G::Rollback::ENABLED { self.rollback_frames } else { 0 };
        let mut test = lockstep_core::SyncTest::new(depth);
        let (mut game, mut adapter) = (started(), Adapter::default());
        let row = Slot::all(self.info.rules.players()).map(|_| SlotInput::default()).collect();
        let mut inputs = SyncTestInputs { frame: Frame::ZERO, row, adapter: Adapter::default() };

        for frame in Frame::ZERO.until(Frame(self.frames)) {
            inputs.frame = frame;
            inputs.row.iter_mut().for_each(|input| input.repeat_as(input.status()));
            play(&mut inputs);
            let mut fresh = started();
            let (game, fresh) =
                (&mut adapter.wrap(&mut game), &mut inputs.adapter.wrap(&mut fresh));
            test.check(game, fresh, &inputs.row).map_err(|found| {
                let differences = G::differences(&found.expected, &found.actual);
                let comparison = G::compare(&found.expected, &found.actual);
                SyncError { frame: found.frame, cause: found.cause, differences, comparison }
            })?;
        }
        Ok(())
    }
}

/// The inputs of one frame of a [`SyncTest`]. Held input and status stay until they are set again.
/// Its methods panic on a slot that the test does not have, and on a value that cannot be read back.
#[derive(Debug)]
pub struct SyncTestInputs<G: Game> {
    frame: Frame,
    row: Vec<SlotInput>,
    adapter: Adapter<G>,
}

impl<G: Game> SyncTestInputs<G> {
    /// The frame about to run.
    #[must_use]
    pub fn frame(&self) -> Frame {
        self.frame
    }

    /// The test's slots, in order.
    pub fn slots(&self) -> impl Iterator<Item = Slot> + Clone + use<G> {
        Slot::all(self.row.len())
    }

    /// Sets a slot's held input.
    pub fn hold(&mut self, slot: Slot, input: &G::Input) {
        let mut held = Vec::new();
        self.adapter.encode_input(input, &mut held);
        Adapter::<G>::decode_input(&held).expect("the input cannot be read back");
        self.replace(slot, self.row[slot.index()].status(), &held);
    }

    /// Sets a slot's status.
    pub fn set_status(&mut self, slot: Slot, status: Status) {
        let held = self.row[slot.index()].held().to_vec();
        self.replace(slot, status, &held);
    }

    /// Adds a command to this frame.
    pub fn send_command(&mut self, slot: Slot, command: &G::Command) {
        let mut bytes = Vec::new();
        Adapter::<G>::encode_command(command, &mut bytes).expect("the command cannot be read back");
        self.row[slot.index()].push_command(CommandId::default(), &bytes);
    }

    fn replace(&mut self, slot: Slot, status: Status, held: &[u8]) {
        let input = &mut self.row[slot.index()];
        let old = core::mem::replace(input, SlotInput::new(status, held));
        old.commands().for_each(|(id, command)| input.push_command(id, command));
    }
}

impl fmt::Display for SyncError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "frame {} gives another state {}", self.frame, self.cause)?;
        if self.comparison.is_empty() {
            return Ok(());
        }
        self.comparison.to_string().lines().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

/// The same as `Display`, because a failed `unwrap` in a test prints this form.
impl fmt::Debug for SyncError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for SyncError {}
