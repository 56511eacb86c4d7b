//! One call to run frames: the game gets a state to go on from, the frame loop runs, and its results are
//! passed on.

use lockstep_core::{Frame, Pass, Time};
use lockstep_proto::wire::ToClient;
use lockstep_proto::{Game, Hooks, Work};

use super::Match;
use super::frame_loop::FrameLoop;
use super::stage::Stage;
use crate::context::Context;
use crate::pacing::{Call, CallLimit, Guessing, Meter};
use crate::presentation::Notepad;
use crate::{Error, Transport};

impl<G: Game> Match<G> {
    pub(crate) fn run_frames(
        &mut self,
        cx: &mut Context,
        game: &mut G,
        on_frame: impl FnMut(&G, Pass),
        transport: &dyn Transport,
    ) -> Result<u32, Error> {
        self.investigate(cx, game, transport);
        if !self.has_started() || self.has_ended() || cx.session.origin.is_lacking_for(&self.info) {
            return Ok(0);
        }
        if !self.resync.has_first_state() {
            cx.session.start_game(game, &self.info, self.slots.is_empty())?;
            self.resync.keep_first_state(game);
        }
        if self.resync.take_need_to_start_over(
            &self.on_link,
            &self.history,
            self.runner.is_halted(),
        ) {
            self.start_over(cx);
        }
        let (runner, link) = (&mut self.runner, &mut self.on_link);
        if self.resync.poll(&mut cx.uplink, &mut cx.events, link, &self.history, runner, game)? {
            self.pace.catch_up_to(self.frame());
            self.checksums.forget_own();
            self.effects.undo_from(Frame::ZERO);
            self.confirmed = self.frame();
            self.peers.skip_to(self.confirmed);
        }

        let direct_trip = self.paths.longest_trip(self.history.get());
        self.pace.begin_call(cx.now, &mut cx.uplink, self.on_link.clock, direct_trip);
        let call = self.run_loop(cx, game, on_frame, transport);
        self.tune(cx, call);
        // The others may be waiting for these inputs, as this client is for theirs.
        self.send_inputs(
            &mut cx.uplink,
            if call.is_blocked { 0 } else { self.on_link.hold_frames },
        );

        self.take_offline_echo(cx)?;

        self.confirm(cx);
        self.report_checksums(cx);
        self.vote_for_snapshot(cx);
        if !self.runner.is_halted() {
            self.peers.follow(&self.info, self.history.get(), self.confirmed, &mut cx.events);
        }
        self.tempo.tell(cx.now, self.confirmed, &mut cx.events);
        self.report_presence(cx, call);
        let has_second_passed = self.report_load(cx, call);
        if has_second_passed {
            self.history.trim(cx.options.max_history_bytes, self.confirmed - 1);
        }
        Ok(call.frames)
    }

    fn run_loop(
        &mut self,
        cx: &mut Context,
        game: &mut G,
        mut on_frame: impl FnMut(&G, Pass),
        transport: &dyn Transport,
    ) -> Call {
        let frame_cost = self.costs.of(Work::Frame);
        let limit = CallLimit::new(cx.now, &cx.options, self.pace.clock(), frame_cost, transport);
        let (has_slots_in_play, stop) = (self.has_slots_in_play(), self.stop(cx));
        let (meter, notepad) = (Meter::new(transport, &mut self.costs), Notepad::default());
        let add_note = |note| notepad.add(note);
        let mut frame_loop = FrameLoop {
            rules: &self.info.rules,
            history: self.history.get(),
            link: &self.on_link,
            paths: &self.paths,
            slots: self.slots,
            is_playing: self.stage == Stage::Playing,
            has_slots_in_play,
            stop,
            presence: &self.presence,
            limit,
            hooks: Hooks { stopwatch: Some(&meter), notes: Some(&add_note) },
            inputs: &mut self.inputs,
            pace: &mut self.pace,
            runner: &mut self.runner,
            events: &mut cx.events,
        };
        let effects = &mut self.effects;
        frame_loop.place_head();
        if let Some(head) = frame_loop.catching_up_to(effects.settled_until()) {
            effects.silence_until(head);
        }
        let call = frame_loop.run(game, &mut |game, pass| {
            effects.observe(pass.frame, notepad.take());
            on_frame(game, pass);
        });
        Call { busy: (Time::ZERO + transport.now()).since(cx.now), ..call }
    }

    /// Fits the saves and the trail to what the game's work costs.
    fn tune(&mut self, cx: &Context, call: Call) {
        let (costs, rollbacks) = (&self.costs, self.runner.engine().stats().rollbacks);
        self.saving.review(costs, call, self.pace.trail_frames(), rollbacks);
        self.runner.engine_mut().set_save_interval(self.saving.frames());
        if call.has_moved_head {
            let guessing = Guessing {
                depth_frames: call.guessed_frames,
                rollbacks,
                costs,
                saving: &self.saving,
            };
            self.pace.fit_trail(cx.now, &cx.options, guessing);
        }
    }

    /// Offline, inputs are published as soon as they are sent.
    fn take_offline_echo(&mut self, cx: &mut Context) -> Result<(), Error> {
        let mut bytes = Vec::new();
        while cx.uplink.online().is_none() && cx.uplink.next_message(&mut bytes)? {
            if let Some(message) = ToClient::decode(&bytes).map_err(Error::protocol)? {
                self.handle(cx, message)?;
            }
        }
        Ok(())
    }

    fn confirm(&mut self, cx: &mut Context) {
        // A halted game's frames belong to a history that may have been replaced.
        if !self.runner.is_halted() {
            let run = self.runner.engine().confirmed_frame();
            self.confirmed = self.confirmed.max(run.min(self.history().complete()));
            self.effects.settle(self.confirmed, self.frame(), &mut cx.effects);
        }
    }
}
