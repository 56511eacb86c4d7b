//! One call's frames. First the game catches up to the head. Then the head moves on as frames fall
//! due, and local input is stamped at each. A game with a time budget may trail the head throughout.

use std::time::Duration;

use lockstep_core::{Frame, Pass, Slot, SlotSet};
use lockstep_proto::history::{History, Reader};
use lockstep_proto::{BadInputs, Game, Hooks, Rules, Runner};

use super::local_input::LocalInput;
use super::presence::{Presence, is_near};
use crate::Event;
use crate::connection::LinkState;
use crate::direct::Paths;
use crate::event::Events;
use crate::pacing::{Call, CallLimit, Pace};

/// The engine is given only the next inputs, so a long call feeds it again after this many frames.
const FEED_INTERVAL_FRAMES: u32 = Reader::FEED_AHEAD_FRAMES / 2;
/// Hints let the game run this much further past the relay's history. If they are false, all that is run again.
const MAX_LEAD: Duration = Duration::from_millis(500);

/// What the loop works with, for the length of one call.
pub(super) struct FrameLoop<'a, G: Game> {
    pub(super) rules: &'a Rules,
    pub(super) history: &'a History,
    pub(super) link: &'a LinkState,
    pub(super) paths: &'a Paths,
    pub(super) slots: SlotSet,
    /// Until the client has reached the live stream, it only runs what it has been sent.
    pub(super) is_playing: bool,
    /// Without them, a player follows the match as far as its inputs are complete.
    pub(super) has_slots_in_play: bool,
    /// The frame that the game must not run.
    pub(super) stop: Frame,
    pub(super) presence: &'a Presence,
    pub(super) limit: CallLimit<'a>,
    pub(super) hooks: Hooks<'a>,
    pub(super) inputs: &'a mut LocalInput<G>,
    pub(super) pace: &'a mut Pace,
    pub(super) runner: &'a mut Runner<G>,
    pub(super) events: &'a mut Events,
}

impl<G: Game> FrameLoop<'_, G> {
    /// Moves the head on past frames that nobody waits for this client on.
    pub(super) fn place_head(&mut self) {
        if !self.is_playing || self.is_sidelined() || self.inputs.is_substituted(self.history) {
            self.pace.clock_mut().skip_to(self.history.complete());
        } else if self.slots.is_empty() {
            self.pace.clock_mut().stay_close_to(self.history.complete());
        }
    }

    /// The head, if the frames before it are too old to be shown. Those before `seen` have been.
    pub(super) fn catching_up_to(&self, seen: Frame) -> Option<Frame> {
        let (frame, head) = (self.runner.engine().frame().max(seen), self.head().min(self.stop));
        let is_live = self.is_playing && is_near(frame, head, self.pace.clock().rate());
        (!is_live).then_some(head)
    }

    pub(super) fn run(mut self, game: &mut G, on_frame: &mut impl FnMut(&G, Pass)) -> Call {
        let mut call = Call::default();
        self.feed();
        if self.head() > self.stop {
            self.runner.correct(game, self.stop, self.hooks, on_frame);
            self.pace.clock_mut().restart_at(self.stop);
        }
        self.run_until(self.pace.goal(), game, on_frame, &mut call);
        if self.is_playing && !self.is_sidelined() {
            if self.pace.clock().is_head_due() {
                self.move_head(game, on_frame, &mut call);
            } else if self.inputs.is_substituted(self.history) {
                self.stamp_after_skip();
            }
        }
        // A game that trails a head which cannot move closes up, as far as that takes no guess.
        if call.frames == 0 && (call.is_blocked || self.is_sidelined() || self.head() >= self.stop)
        {
            let end = self.head().min(self.history.complete());
            self.run_until(end.min(self.runner.engine().frame() + 1), game, on_frame, &mut call);
        }
        if call.frames == 0 {
            self.runner.correct(game, Frame::MAX, self.hooks, on_frame);
        }
        // A game that waits for its outcome to be confirmed is waiting for input.
        call.is_blocked |= self.is_sidelined() || game.outcome().is_some();

        if !self.runner.is_halted() {
            call.behind_head = self.pace.goal().since(self.runner.engine().frame());
        }
        call.behind_clock = self.pace.clock().frames_due().since(self.head());
        call
    }

    fn run_until(
        &mut self,
        end: Frame,
        game: &mut G,
        on_frame: &mut impl FnMut(&G, Pass),
        call: &mut Call,
    ) {
        while self.runner.engine().frame() < end && self.advance(game, on_frame, call) {}
    }

    fn move_head(&mut self, game: &mut G, on_frame: &mut impl FnMut(&G, Pass), call: &mut Call) {
        let (complete, others_end) = (self.history.complete(), self.others_end());
        let max_prediction_frames = self.runner.engine().options().max_prediction_frames;
        let unguessed_end = self.published_end(others_end).map(|end| end + self.lead_frames());

        let end = self.head() + self.limit.max_head_frames();
        while self.pace.clock().is_head_due() && self.head() < self.stop && self.may_move_head() {
            self.pace.apply_directives(self.events);
            let (head, delay_frames) = (self.head(), self.pace.delay().frames(self.link));
            call.is_blocked = head + delay_frames >= complete + self.rules.max_frames_ahead;
            if call.is_blocked {
                return;
            }
            self.inputs.stamp(head, delay_frames, self.runner.adapter());
            self.propose();
            let known_end =
                unguessed_end.into_iter().chain(self.inputs.next_frame()).min().unwrap_or(complete);
            call.is_blocked = head >= known_end + max_prediction_frames;
            if call.is_blocked {
                return;
            }
            // A game that is halted, or still catching up, does not hold the head back.
            let is_at_goal = self.runner.engine().frame() + self.pace.trail_frames() == head;
            if is_at_goal
                && !self.runner.is_halted()
                && (head >= end || !self.advance(game, on_frame, call))
            {
                return;
            }
            // The clock brakes only for the others' inputs. Braking lets them get ahead, but it
            // cannot bring this client's own input back sooner.
            call.has_braked |= self.pace.clock_mut().tick(others_end.unwrap_or(Frame::MAX));
            call.has_moved_head = true;
            call.guessed_frames = self.head().since(known_end);
        }
    }

    /// Substitutes can keep the head ahead of the clock for good. Input must be stamped although no frame falls due.
    fn stamp_after_skip(&mut self) {
        // Without any delay, the input would be for a frame that has been substituted already.
        let (head, delay_frames) = (self.head(), self.pace.delay().frames(self.link).max(1));
        let has_room = head + delay_frames <= self.history.complete() + self.rules.max_frames_ahead;
        if has_room && head < self.stop && self.may_move_head() {
            self.inputs.stamp(head - 1, delay_frames, self.runner.adapter());
            self.propose();
        }
    }

    /// Runs one new frame if the call has room for it, and returns whether it did.
    fn advance(
        &mut self,
        game: &mut G,
        on_frame: &mut impl FnMut(&G, Pass),
        call: &mut Call,
    ) -> bool {
        if !self.limit.allows_more(call.frames) || !self.runner.advance(game, self.hooks, on_frame)
        {
            return false;
        }
        call.frames += 1;
        if call.frames.is_multiple_of(FEED_INTERVAL_FRAMES) {
            self.feed();
        }
        true
    }

    fn feed(&mut self) {
        if let Err(BadInputs(frame)) = self.runner.feed(self.history) {
            self.events.push(Event::ResyncRequired { frame });
        }
        self.propose();
        self.paths.feed(self.runner, self.history);
        let lead_frames = self.lead_frames();
        self.runner.engine_mut().set_lead_frames(lead_frames);
    }

    /// An engine that trusts the local input would need a resync for each substitute of a streak.
    fn propose(&mut self) {
        let can_roll_back = self.runner.engine().options().server_authoritative_local_input;
        if can_roll_back || !self.inputs.is_substituted(self.history) {
            self.inputs.propose(self.runner);
        }
    }

    fn may_move_head(&self) -> bool {
        let (frame, rate) = (self.runner.engine().frame(), self.pace.clock().rate());
        self.slots.is_empty() || self.presence.takes_part(frame, self.head(), rate)
    }

    fn is_sidelined(&self) -> bool {
        !self.slots.is_empty() && !self.has_slots_in_play
    }

    fn head(&self) -> Frame {
        self.pace.clock().head()
    }

    /// The first frame that lacks an input which the engine needs from the relay. None if it needs none.
    fn published_end(&self, others_end: Option<Frame>) -> Option<Frame> {
        let needs_own = self.runner.engine().options().server_authoritative_local_input;
        if needs_own { Some(self.history.complete()) } else { others_end }
    }

    /// On how many frames from there on the other players' inputs are known, if only from hints.
    fn lead_frames(&self) -> u32 {
        if !self.paths.are_in_use() {
            return 0;
        }
        let end = self.others().map(|slot| self.paths.end_of(slot, self.history)).min();
        let published_end = self.published_end(self.others_end());
        let lead_frames = end.zip(published_end).map_or(0, |(end, published)| end.since(published));
        lead_frames.min(self.rules.sim_rate_hz.frames_in(MAX_LEAD))
    }

    /// How far all the other players have got.
    fn others_end(&self) -> Option<Frame> {
        self.others().map(|slot| self.history.track(slot).end()).min()
    }

    /// The other players' slots that are still in the match.
    fn others(&self) -> impl Iterator<Item = Slot> {
        let is_other =
            |&slot: &Slot| !self.slots.contains(slot) && !self.history.track(slot).is_gone();
        Slot::all(self.rules.players()).filter(is_other)
    }
}
