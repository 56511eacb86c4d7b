//! Finds the end of a match, tells the game and the relay, and takes an end back that the match has lost.

use lockstep_core::{Frame, SlotSet, Time};
use lockstep_proto::limits::MAX_OUTCOME_BYTES;
use lockstep_proto::wire::{Rest, ToRelay};
use lockstep_proto::{Game, Outcome};

use super::Match;
use crate::context::Context;
use crate::{Error, Event};

/// How a match has ended for this client.
#[derive(Debug, Clone)]
pub(super) struct End {
    frame: Frame,
    outcome: Option<Vec<u8>>,
    /// The outcome is this player's own, so the relay is to hear of it.
    is_claim: bool,
}

impl<G: Game> Match<G> {
    pub(crate) fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// The frame on which the match has ended for this game.
    pub(super) fn end_frame(&self) -> Option<Frame> {
        self.end.as_ref().map(|end| end.frame)
    }

    /// Ends the match if the game has confirmed its last state, and returns whether it has.
    pub(crate) fn notice_end(&mut self, cx: &mut Context, game: &G) -> Result<bool, Error> {
        let Some(end) = self.find_end(cx, game) else { return Ok(false) };
        let End { frame, outcome, .. } = end.clone();
        self.tempo.tell(Time::NEVER, frame, &mut cx.events);
        self.cancel_effects(cx);
        self.close_paths(cx);
        cx.outcome.clone_from(&outcome);
        cx.events.push(Event::MatchEnded { frame, outcome: outcome.clone() });
        if let Some(bytes) = outcome.as_ref().map(Vec::len).filter(|&it| it > MAX_OUTCOME_BYTES) {
            return Err(Error::OutcomeTooLarge { bytes, limit: MAX_OUTCOME_BYTES });
        }
        let agreed = if end.is_claim { self.slots } else { SlotSet::EMPTY };
        self.finish_replay(
            cx,
            outcome.map(|bytes| Outcome::new(frame, bytes, agreed, SlotSet::EMPTY)),
        );
        self.end = Some(end);
        self.report_outcome(cx);
        Ok(true)
    }

    fn find_end(&self, cx: &Context, game: &G) -> Option<End> {
        let (frame, history) = (self.frame(), self.history());
        let is_sound = self.resync.has_first_state() && !self.runner.is_halted();
        if self.has_ended() || !is_sound || self.confirmed < frame {
            return None;
        }
        // A game that has diverged may miss the end that most players have seen.
        let reported =
            cx.session.board().and_then(|it| it.outcome.as_ref()).filter(|it| it.0 <= frame);
        if let Some((frame, outcome)) = reported {
            return Some(End { frame: *frame, outcome: Some(outcome.clone()), is_claim: false });
        }
        let outcome = game.outcome();
        let has_run_out =
            self.stage.has_reached_stream() && history.is_over() && frame >= history.complete();
        let is_claim = outcome.is_some() && !self.slots.is_empty();
        (outcome.is_some() || has_run_out).then_some(End { frame, outcome, is_claim })
    }

    /// The relay's history is another from the frame `lost` on. If the end was among those frames, and the
    /// others play on or have seen another, a client that waits for a rematch goes back into the match.
    /// Returns whether it does.
    pub(super) fn take_back_end(&mut self, cx: &mut Context, lost: Frame) -> bool {
        let Some(board) = cx.session.board().filter(|_| self.info.policy().rematch) else {
            return false;
        };
        let is_wrong = |end: &mut End| match &board.outcome {
            Some((frame, outcome)) => (*frame, Some(outcome)) != (end.frame, end.outcome.as_ref()),
            None => !board.stage.has_ended(),
        };
        let is_lost = self.end.take_if(|end| lost < end.frame && is_wrong(end)).is_some();
        if is_lost {
            cx.outcome = None;
            cx.session.forget_rematch();
        }
        is_lost
    }

    /// Whether the relay has yet to be told this player's outcome on the current link.
    pub(super) fn owes_outcome(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.is_claim) && !self.on_link.has_told_outcome
    }

    /// A relay that has restarted takes it only once the match runs again. An end that could be taken back
    /// is first compared with that relay's history.
    pub(super) fn report_outcome(&mut self, cx: &mut Context) {
        let stands =
            !self.info.policy().rematch || self.on_link.is_live() || self.on_link.keeps_own_end;
        let is_heard = self.on_link.clock.is_some() && cx.uplink.is_alive(cx.now);
        let is_due = self.owes_outcome() && stands && is_heard;
        if let Some(End { frame, outcome: Some(outcome), .. }) =
            self.end.as_ref().filter(|_| is_due)
        {
            cx.uplink.tell(&ToRelay::Outcome { frame: *frame, outcome: Rest(outcome) });
            self.on_link.has_told_outcome = true;
        }
    }
}
