//! Runs the frames before a desync again, a few in each call. It borrows the game for that, and gives it
//! back as it was.

use std::time::Duration;

use lockstep_core::{Checksum, Frame, Simulation};
use lockstep_proto::history::History;
use lockstep_proto::{Adapter, Game, Hooks, Rollback, Runner, Saved, restore_game};

use crate::Transport;

/// A call runs frames for this long, or for twice as long as it took to borrow the game if that is more.
const SLICE: Duration = Duration::from_millis(4);

/// A state that has been put aside.
pub(crate) enum Stash<G: Game> {
    Copy(Saved<G>),
    Bytes(Vec<u8>),
}

impl<G: Game> Stash<G> {
    fn of(game: &G) -> Self {
        if G::Rollback::ENABLED {
            return Self::Copy(G::Rollback::save(game, None));
        }
        let mut state = Vec::new();
        game.write_state(&mut state);
        Self::Bytes(state)
    }

    fn put_back(&self, game: &mut G) -> Result<(), Failed> {
        match self {
            Self::Copy(copy) => Adapter::default().wrap(game).load(copy),
            Self::Bytes(state) => restore_game(game, state).map_err(|_| Failed)?,
        }
        Ok(())
    }
}

/// The state at the checksum before a desync, and the inputs from there on.
pub(crate) struct Lead<G: Game> {
    pub(crate) frame: Frame,
    pub(crate) state: Vec<u8>,
    /// That state, in the form that the game is given it; none if the frames may not be run again.
    pub(crate) start: Option<Stash<G>>,
    pub(crate) history: History,
}

/// The game cannot read a state of its own, or has run out of frames.
#[derive(Debug)]
pub(super) struct Failed;

/// The game, for the length of one call.
pub(crate) struct Loan<'a, G> {
    pub(crate) game: &'a mut G,
    pub(crate) hooks: Hooks<'a>,
    pub(crate) transport: &'a dyn Transport,
}

pub(super) struct Rerun<G: Game> {
    runner: Runner<G>,
    pub(super) until: Frame,
    /// Where the last call has left off.
    reached: Option<Stash<G>>,
    /// The checksum of each state so far, if they are wanted.
    pub(super) trace: Option<Vec<Checksum>>,
    /// The last state that was written. In the end it is the one at `until`.
    pub(super) state: Vec<u8>,
}

impl<G: Game> Rerun<G> {
    pub(super) fn new(lead: &Lead<G>, until: Frame, is_traced: bool) -> Self {
        let mut runner = Runner::confirmed_only(lead.history.tracks().len(), 0);
        runner.restart_at(lead.frame);
        let trace = is_traced.then(|| vec![Checksum::of(&lead.state)]);
        Self { runner, until, reached: None, trace, state: Vec::new() }
    }

    /// Runs some frames, and returns whether they were the last.
    pub(super) fn run(&mut self, lead: &Lead<G>, loan: &mut Loan<'_, G>) -> Result<bool, Failed> {
        let start = loan.transport.now();
        let live = Stash::of(loan.game);
        let outcome = self.run_borrowed(lead, loan, start);
        live.put_back(loan.game).and(outcome)
    }

    fn run_borrowed(
        &mut self,
        lead: &Lead<G>,
        loan: &mut Loan<'_, G>,
        start: Duration,
    ) -> Result<bool, Failed> {
        let Loan { game, hooks, transport } = loan;
        self.reached.as_ref().or(lead.start.as_ref()).ok_or(Failed)?.put_back(game)?;
        let now = transport.now();
        let deadline = now + SLICE.max(now.saturating_sub(start) * 2);
        loop {
            if self.runner.step(game, &lead.history, *hooks) != Ok(true) {
                return Err(Failed);
            }
            let is_last = self.runner.engine().frame() >= self.until;
            if is_last || self.trace.is_some() {
                self.state.clear();
                game.write_state(&mut self.state);
            }
            if let Some(trace) = &mut self.trace {
                trace.push(Checksum::of(&self.state));
            }
            if is_last {
                return Ok(true);
            }
            if transport.now() >= deadline {
                self.reached = Some(Stash::of(game));
                return Ok(false);
            }
        }
    }
}
