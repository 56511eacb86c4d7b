//! One call's frames: the game catches up to the head, and then the head moves on as frames fall due,
//! with input stamped at each.

use lockstep_core::{Frame, Pass, Slot, SlotSet};
use lockstep_proto::history::History;
use lockstep_proto::{Game, Rules};

use super::Context;
use super::backlog::Call;
use super::locals::Locals;
use super::pace::Pace;
use super::runner::Runner;

pub(super) struct FrameLoop<'a, G: Game> {
    pub(super) rules: &'a Rules,
    pub(super) history: &'a History,
    pub(super) slots: SlotSet,
    /// Until the client has reached the live stream, it only runs what it has been sent.
    pub(super) has_arrived: bool,
    pub(super) locals: &'a mut Locals<G>,
    pub(super) pace: &'a mut Pace,
    pub(super) runner: &'a mut Runner<G>,
}

impl<G: Game> FrameLoop<'_, G> {
    pub(super) fn run(
        mut self,
        cx: &mut Context,
        game: &mut G,
        on_frame: &mut impl FnMut(&G, Pass),
    ) -> Call {
        self.pace.begin_call(cx);
        if !self.has_arrived || self.locals.is_substituted(self.history) {
            self.pace.skip_to(self.history.complete());
        } else if self.slots.is_empty() {
            self.pace.follow(self.history.complete());
        }

        let (mut call, budget) = (Call::default(), cx.options.max_frames_per_call);
        self.runner.propose(self.locals.stampers());
        while call.frames < budget
            && self.runner.engine.frame() < self.pace.head
            && self.runner.advance(game, on_frame)
        {
            call.frames += 1;
        }
        if self.has_arrived && self.pace.is_head_due() {
            self.move_head(cx, game, on_frame, &mut call);
        }
        if call.frames == 0 {
            self.runner.correct(game, on_frame);
        }

        let frame =
            if self.runner.is_halted() { self.pace.head } else { self.runner.engine.frame() };
        call.behind_head = self.pace.head.since(frame);
        call.behind_clock = self.pace.frames_due().since(self.pace.head);
        call
    }

    fn move_head(
        &mut self,
        cx: &mut Context,
        game: &mut G,
        on_frame: &mut impl FnMut(&G, Pass),
        call: &mut Call,
    ) {
        let complete = self.history.complete();
        let others_end =
            self.end_of(Slot::all(self.rules.players()).filter(|&slot| !self.slots.contains(slot)));
        let options = self.runner.engine.options();
        let cap = options.max_prediction_frames;
        let published_end =
            if options.server_authoritative_local_input { Some(complete) } else { others_end };

        while self.pace.is_head_due() {
            self.pace.apply_commands(cx);
            let (head, delay_frames) = (self.pace.head, self.pace.delay_frames(self.rules));
            if head + delay_frames < complete + self.rules.max_frames_ahead {
                self.locals.stamp(head, delay_frames, &self.runner.adapter);
                self.runner.propose(self.locals.stampers());
            }
            let settled =
                published_end.into_iter().chain(self.locals.next_frame()).min().unwrap_or(complete);
            call.blocked = head >= settled + cap;
            if call.blocked {
                return;
            }
            if self.runner.engine.frame() == head && !self.runner.is_halted() {
                if call.frames == cx.options.max_frames_per_call
                    || !self.runner.advance(game, on_frame)
                {
                    return;
                }
                call.frames += 1;
            }
            // Braking lets the others get ahead. It cannot bring this client's own input back sooner.
            call.self_slugged |= self.pace.tick(others_end.unwrap_or(Frame::MAX));
            call.advanced = true;
        }
    }

    /// How far all of `slots` that are still in the match have got.
    fn end_of(&self, slots: impl Iterator<Item = Slot>) -> Option<Frame> {
        slots
            .map(|slot| self.history.track(slot))
            .filter(|track| !track.is_gone())
            .map(|track| track.end())
            .min()
    }
}
