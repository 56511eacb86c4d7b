//! Replaces the game's state: with a snapshot that has arrived, or because the game asked to.

use std::time::Duration;

use lockstep_core::{Checkpoint, Frame, Time};
use lockstep_proto::Game;
use lockstep_proto::wire::ToRelay;

use super::Context;
use super::mirror::Mirror;
use super::runner::Runner;
use crate::{Error, Event};

/// After this long without a resync, the earlier ones are forgotten.
const FORGIVEN_AFTER: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
enum Step {
    #[default]
    Idle,
    /// A snapshot is wanted, and the relay has not been asked on the current link.
    Wanted,
    Asked,
    /// Waits until the history has what follows it.
    Adopt(Checkpoint, Vec<u8>),
    /// Waits until the history is live, to see whether it goes back to frame 0.
    Rewind,
    GiveUp,
}

#[derive(Debug, Default)]
pub(super) struct Resync {
    step: Step,
    attempts: u32,
    last_attempt: Time,
    /// The relay has not been told of the new state.
    is_untold: bool,
}

impl Resync {
    pub(super) fn is_idle(&self) -> bool {
        matches!(self.step, Step::Idle)
    }

    /// Starts a resync, and returns whether it did.
    pub(super) fn begin(&mut self, cx: &Context, asks_relay: bool) -> bool {
        if !self.is_idle() {
            return false;
        }
        let earlier = if cx.now >= self.last_attempt + FORGIVEN_AFTER { 0 } else { self.attempts };
        (self.attempts, self.last_attempt) = (earlier.saturating_add(1), cx.now);
        let may_try = self.attempts <= cx.options.max_resyncs;
        self.step = match (may_try, asks_relay) {
            (false, _) => Step::GiveUp,
            (true, true) => Step::Wanted,
            (true, false) => Step::Rewind,
        };
        may_try
    }

    pub(super) fn take_snapshot(&mut self, checkpoint: Checkpoint, state: Vec<u8>) {
        self.step = Step::Adopt(checkpoint, state);
    }

    /// A snapshot that was waiting for a history that has been discarded is of no use.
    pub(super) fn forget_history(&mut self) {
        if matches!(self.step, Step::Adopt(..)) {
            self.step = Step::Idle;
        }
    }

    pub(super) fn cannot_heal(&mut self) {
        if matches!(self.step, Step::Asked) {
            self.step = Step::Rewind;
        }
    }

    pub(super) fn forget_link(&mut self) {
        if matches!(self.step, Step::Asked) {
            self.step = Step::Wanted;
        }
    }

    /// Takes the next step, and returns whether the game has a new state.
    pub(super) fn poll<G: Game>(
        &mut self,
        cx: &mut Context,
        game: &mut G,
        runner: &mut Runner<G>,
        mirror: &Mirror,
    ) -> Result<bool, Error> {
        let history = mirror.history();
        let event = match &self.step {
            Step::Wanted if mirror.is_live() => {
                cx.uplink.tell(&ToRelay::Heal);
                self.step = Step::Asked;
                None
            }
            Step::Adopt(checkpoint, state) if mirror.covers(checkpoint.frame) => {
                runner.adopt(game, *checkpoint, state, history)?;
                Some(Event::ResumedFromSnapshot { frame: checkpoint.frame })
            }
            Step::Rewind if mirror.is_live() && history.start() == Frame::ZERO => {
                runner.rewind(game, history)?;
                Some(Event::ResumedFromStart)
            }
            Step::Adopt(checkpoint, _)
                if mirror.is_live() && checkpoint.frame < history.start() =>
            {
                return self.fail(cx, runner);
            }
            Step::Rewind if mirror.is_live() => return self.fail(cx, runner),
            Step::GiveUp => return self.fail(cx, runner),
            _ => None,
        };
        let is_replaced = event.map(|event| cx.events.push(event)).is_some();
        if is_replaced {
            (self.step, self.is_untold) = (Step::Idle, true);
        }
        if self.is_untold && mirror.is_live() {
            self.is_untold = false;
            cx.uplink.queue(&ToRelay::Healed);
        }
        Ok(is_replaced)
    }

    /// A game that is only blamed may play on. One that is halted cannot.
    fn fail<G: Game>(&mut self, cx: &mut Context, runner: &Runner<G>) -> Result<bool, Error> {
        self.step = Step::Idle;
        cx.events.push(Event::ResyncFailed);
        if runner.is_halted() { Err(Error::ResyncFailed) } else { Ok(false) }
    }
}
