//! A client inside a session. Messages go to the history, the history and the local stamps go to the
//! game, and the stamps and checksums go to the relay. Where they conflict, the game is halted.

use lockstep_core::{CommandError, Frame, Pass, Slot, SlotSet};
use lockstep_proto::history::History;
use lockstep_proto::wire::{List, Need, Parcel, Rest, ToClient, ToRelay, decompress};
use lockstep_proto::{Game, MatchInfo, Rollback};

use super::Context;
use super::backlog::{Backlog, Call};
use super::evidence::Evidence;
use super::frame_loop::FrameLoop;
use super::locals::Locals;
use super::mirror::{Conflict, Mirror};
use super::pace::Pace;
use super::peers::Peers;
use super::recorder::Recorder;
use super::request::Position;
use super::resync::Resync;
use super::runner::Runner;
use super::transfers::{Transfers, max_parcel_bytes};
use crate::{Checkpoint, Error, Event, Monitor, Phase};

pub(crate) struct Joined<G: Game> {
    info: MatchInfo,
    slots: SlotSet,
    has_started: bool,
    /// Whether the client has reached the live stream, with the history that it holds now. Until
    /// then it does not know where its own input goes on.
    has_arrived: bool,
    /// The history was discarded, and the recorder has not been told.
    has_forked: bool,
    mirror: Mirror,
    locals: Locals<G>,
    pace: Pace,
    runner: Runner<G>,
    resync: Resync,
    backlog: Backlog,
    peers: Peers,
    transfers: Transfers,
    evidence: Evidence,
    last_checkpoint: Option<Checkpoint>,
}

impl<G: Game> Joined<G> {
    pub(super) fn new(cx: &Context, info: MatchInfo, slots: SlotSet) -> Result<Self, Error> {
        let rules = &info.rules;
        rules.check().map_err(Error::protocol)?;
        if slots.iter().any(|slot| slot.index() >= rules.players()) {
            return Err(Error::protocol("the match does not have the client's slots"));
        }
        let mirror = Mirror::new(rules.players());
        let may_predict = G::Rollback::ENABLED && !slots.is_empty();
        Ok(Self {
            slots,
            has_started: false,
            has_arrived: false,
            has_forked: false,
            locals: Locals::new(slots, rules),
            pace: Pace::new(cx, rules, slots.is_empty()),
            runner: Runner::new(cx.options.engine(rules, may_predict), mirror.history()),
            resync: Resync::default(),
            backlog: Backlog::default(),
            peers: Peers::new(rules.players(), slots),
            transfers: Transfers::default(),
            evidence: Evidence::default(),
            last_checkpoint: None,
            mirror,
            info,
        })
    }

    pub(crate) fn info(&self) -> &MatchInfo {
        &self.info
    }

    pub(crate) fn slots(&self) -> SlotSet {
        self.slots
    }

    pub(crate) fn frame(&self) -> Frame {
        self.runner.engine.frame()
    }

    pub(crate) fn confirmed_frame(&self) -> Frame {
        self.runner.engine.confirmed_frame()
    }

    pub(crate) fn interpolation(&self) -> f32 {
        self.pace.interpolation()
    }

    pub(super) fn has_started(&self) -> bool {
        self.has_started
    }

    /// Whether this is a spectator that has every frame of a finished match.
    pub(super) fn holds_whole_match(&self) -> bool {
        self.slots.is_empty() && self.has_arrived && self.mirror.history().is_over()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.holds_whole_match() && self.frame() >= self.mirror.history().complete()
    }

    pub(super) fn phase(&self) -> Phase {
        let is_in_step = self.mirror.is_live() && !self.runner.is_halted();
        match self.has_started {
            false => Phase::Lobby,
            true if is_in_step && self.frame() >= self.pace.head => Phase::Running,
            true => Phase::CatchingUp,
        }
    }

    pub(super) fn monitor(&self) -> Monitor {
        Monitor {
            frame: self.frame(),
            confirmed_frame: self.confirmed_frame(),
            input_delay_frames: if self.slots.is_empty() {
                0
            } else {
                self.pace.delay_frames(&self.info.rules)
            },
            max_prediction_frames: self.runner.engine.options().max_prediction_frames,
            server_authoritative_local_input: self
                .runner
                .engine
                .options()
                .server_authoritative_local_input,
            run_ahead_frames: self.pace.run_ahead_frames(),
            rate: Some(self.pace.rate()),
            backlog_frames: self.backlog.frames,
            stalled_frames: self.backlog.stalled_frames,
            last_checkpoint: self.last_checkpoint,
            engine: self.runner.engine.stats(),
            players: self.peers.stats(self.mirror.history()),
            ..Monitor::default()
        }
    }

    /// What to ask for on a new link. A replay cannot skip frames, so a recorder needs the inputs.
    pub(super) fn position(&self, is_recording: bool) -> Position {
        let need =
            if is_recording || !self.resync.is_idle() { Need::Inputs } else { Need::Quickest };
        Position {
            id: self.info.id,
            has_started: self.has_started,
            from: self.mirror.needed_from(),
            need,
        }
    }

    pub(super) fn forget_link(&mut self) {
        self.mirror.forget_link();
        self.locals.forget_link();
        self.pace.forget_link();
        self.resync.forget_link();
    }

    pub(super) fn prepare_link(&self, cx: &mut Context) {
        let Some(link) = cx.uplink.link_mut() else { return };
        link.allow_transfers(Some(max_parcel_bytes(&self.info.rules)));
        if self.pace.has_clock() && !self.slots.is_empty() {
            // Half a frame later than the next input is due, so that it fires only in a stall.
            let rate = self.pace.rate();
            link.set_pace(rate.period() * 3 / 2 + rate.duration_of(self.pace.hold_frames));
        }
    }

    pub(super) fn handle(&mut self, cx: &mut Context, message: ToClient<'_>) -> Result<(), Error> {
        let (rules, history) = (&self.info.rules, self.mirror.history());
        match message {
            ToClient::Inputs { batch } => self.mirror.append(batch.0).map_err(Error::protocol)?,
            ToClient::History { excerpt } => self.merge(cx, excerpt.0, true)?,
            ToClient::Clock { anchor } => {
                self.pace.set_clock(anchor);
                self.prepare_link(cx);
                self.announce_start(cx);
            }
            ToClient::RunAhead { command } => self.pace.take_command(command),
            ToClient::Advice { delay_frames, hold_frames } => {
                self.pace.take_advice(delay_frames, hold_frames);
                self.prepare_link(cx);
            }
            ToClient::Loading { slots } => cx.events.push(Event::WaitingForLoad { slots }),
            ToClient::Away { slots } => self.peers.set_away(slots, &mut cx.events),
            ToClient::Standings { standings } => self.peers.set_standings(standings),
            ToClient::Desync { frame, blamed }
                if self.evidence.is_news(frame, blamed, self.slots) =>
            {
                self.evidence.keep_state(frame, self.runner.engine.state_at(frame));
                cx.events.push(Event::Desync { frame, blamed });
            }
            ToClient::Agreed { checkpoint } if self.evidence.check_agreed(checkpoint) => {
                self.halt(cx, checkpoint.frame)
            }
            ToClient::CannotHeal => self.resync.cannot_heal(),
            ToClient::SendState { frame } => {
                let state = self.runner.engine.state_at(frame).or(self.evidence.state_at(frame));
                self.transfers.send_state(cx, rules, frame, state);
            }
            ToClient::SendHistory { from, until } => {
                self.transfers.send_history(cx, rules, history, from, until)
            }
            ToClient::SendOffer => {
                let (tail, mut list) = (self.mirror.tail(), Vec::new());
                let run_ahead = List::new(self.pace.recent_commands(), &mut list);
                cx.uplink.tell(&ToRelay::Offer {
                    started: self.has_started,
                    oldest: history.start(),
                    run_ahead,
                    tail: Rest(&tail),
                });
            }
            _ => {}
        }
        Ok(())
    }

    /// Acts on the messages that have just been handled, and on any parcel.
    pub(super) fn update(&mut self, cx: &mut Context) -> Result<(), Error> {
        if let Some(parcel) = self.transfers.poll(cx)? {
            Parcel::decode(&parcel)
                .map_err(Error::protocol)?
                .map_or(Ok(()), |parcel| self.handle_parcel(cx, parcel))?;
        }
        if self.mirror.is_live() {
            self.locals.acknowledge(self.mirror.history());
            // The first frames are complete before the countdown ends, even if the game is not called.
            if self.has_started && self.locals.next_frame() == Some(Frame::ZERO) {
                self.locals.fill_neutral(Frame::ZERO + self.pace.delay_frames(&self.info.rules));
                self.send_inputs(cx, true);
            }
        }
        Ok(())
    }

    pub(super) fn hold(&mut self, inputs: &[G::Input]) -> Result<(), Error> {
        // What was pressed in the lobby, or while catching up, is no tap for the first frame.
        if !self.has_arrived || self.pace.head == Frame::ZERO {
            self.locals.forget_taps();
        }
        self.locals.hold(inputs, &self.runner.adapter, &self.info.rules)
    }

    pub(super) fn send_command(
        &mut self,
        slot: Slot,
        command: &G::Command,
    ) -> Result<(), CommandError> {
        // A lobby can be lost and entered anew, and a command must not be lost with it.
        if self.has_started && self.has_arrived {
            self.locals.queue_command(slot, command)
        } else {
            Err(CommandError::NotPlaying)
        }
    }

    pub(super) fn set_input_delay_frames(&mut self, frames: u32) {
        self.pace.set_own_delay(frames);
    }

    pub(super) fn resync(&mut self, cx: &mut Context) {
        let (has_snapshots, is_player) =
            (self.info.rules.snapshot_late_join, !self.slots.is_empty());
        // A spectator has no input to keep up, so it can get its snapshot as a newcomer does.
        if self.resync.begin(cx, has_snapshots && is_player)
            && has_snapshots
            && !is_player
            && self.has_arrived
        {
            self.runner.halt();
            self.start_over(cx);
        }
    }

    pub(super) fn run_frames(
        &mut self,
        cx: &mut Context,
        game: &mut G,
        mut recorder: Option<&mut Recorder>,
        mut on_frame: impl FnMut(&G, Pass),
    ) -> Result<u32, Error> {
        if !self.has_started {
            return Ok(0);
        }
        self.runner.start(game, &self.info);
        if self.resync.poll(cx, game, &mut self.runner, &self.mirror)? {
            self.pace.skip_to(self.frame());
            self.backlog.expect_catch_up();
            self.evidence.forget_own();
        }
        if let Some(frame) = self.runner.feed(self.mirror.history()) {
            cx.events.push(Event::ResyncRequired { frame });
        }

        let frame_loop = FrameLoop {
            rules: &self.info.rules,
            history: self.mirror.history(),
            slots: self.slots,
            has_arrived: self.has_arrived,
            locals: &mut self.locals,
            pace: &mut self.pace,
            runner: &mut self.runner,
        };
        let call = frame_loop.run(cx, game, &mut on_frame);
        self.send_inputs(cx, call.blocked);
        if let Some(recorder) = &mut recorder {
            if std::mem::take(&mut self.has_forked) {
                recorder.cut();
            }
            recorder.poll(cx, &self.info, self.mirror.history());
        }
        self.report(cx, call, recorder);
        Ok(call.frames)
    }

    /// Sends all that is left before leaving. Waiting commands, such as a resignation, get up to a
    /// second of further frames.
    pub(super) fn send_last_inputs(&mut self, cx: &mut Context) {
        let rules = &self.info.rules;
        let allowed = self.mirror.history().complete() + rules.max_frames_ahead;
        let end = self.locals.next_frame().unwrap_or_default() + rules.sim_rate_hz.hz();
        self.locals.stamp_waiting_commands(end.min(allowed), &self.runner.adapter);
        self.send_inputs(cx, true);
    }

    /// Sends the new stamps: all of them if `is_urgent`, and otherwise once they make a group.
    fn send_inputs(&mut self, cx: &mut Context, is_urgent: bool) {
        if self.mirror.is_live() && self.pace.has_clock() {
            let (rules, hold_frames) =
                (&self.info.rules, if is_urgent { 0 } else { self.pace.hold_frames });
            self.locals.send(
                &mut cx.uplink,
                self.mirror.history(),
                rules,
                self.pace.delay_frames(rules),
                hold_frames,
            );
        }
    }

    pub(super) fn finish_recording(&self, cx: &Context, recorder: Recorder) {
        if !self.has_forked {
            recorder.finish(cx, &self.info, self.mirror.history());
        }
    }

    /// Tells the game, the relay and the recorder what the frames just run have shown.
    fn report(&mut self, cx: &mut Context, call: Call, mut recorder: Option<&mut Recorder>) {
        let is_heard = self.mirror.is_live() && !self.slots.is_empty();
        while let Some(checkpoint) = self.runner.engine.take_checkpoint() {
            let Checkpoint { frame, checksum } = checkpoint;
            self.last_checkpoint = Some(checkpoint);
            cx.events.push(Event::Checksum { frame, checksum });
            if let Some(recorder) = &mut recorder {
                recorder.checkpoint(
                    cx,
                    &self.info,
                    self.mirror.history(),
                    checkpoint,
                    self.runner.engine.state_at(frame),
                );
            }
            if is_heard {
                cx.uplink.queue(&ToRelay::Checksum { checkpoint });
            } else if self.slots.is_empty() && self.evidence.check_own(checkpoint) {
                self.halt(cx, frame);
            }
        }
        self.peers.notice_releases(self.mirror.history(), self.confirmed_frame(), &mut cx.events);

        if !self.has_arrived || !self.pace.has_clock() {
            return;
        }
        let rate = self.pace.rate();
        self.backlog.observe(cx, rate, call);
        if let Some(report) = self.backlog.report(cx.now, rate, self.peers.blames_local_cpu()) {
            self.mirror.trim(cx.options.max_history_bytes, self.confirmed_frame() - 1);
            if is_heard {
                cx.uplink.queue(&ToRelay::Report { report });
            }
        }
    }

    fn announce_start(&mut self, cx: &mut Context) {
        if !std::mem::replace(&mut self.has_started, true) {
            cx.events.push(Event::Started);
            if let Some(run_ahead_frames) = self.pace.run_ahead_frames() {
                cx.events.push(Event::RunAheadChanged {
                    frame: Frame::ZERO,
                    run_ahead_frames,
                    rate: self.pace.rate(),
                });
            }
        }
    }

    fn handle_parcel(&mut self, cx: &mut Context, parcel: Parcel<'_>) -> Result<(), Error> {
        let rules = &self.info.rules;
        let max_bytes = rules.max_snapshot_bytes as usize;
        match parcel {
            Parcel::History { excerpt } if !self.mirror.is_live() => {
                self.merge(cx, excerpt.0, false)?;
            }
            Parcel::Snapshot { checkpoint, state } => {
                self.resync.take_snapshot(
                    checkpoint,
                    decompress(state.0, max_bytes).map_err(Error::protocol)?,
                );
                if !self.mirror.is_live() {
                    // The frames in between are not coming, so the old state has nothing to go on with.
                    self.runner.halt();
                    self.mirror.skip_to(checkpoint.frame);
                    cx.uplink.tell(&ToRelay::Follow { from: checkpoint.frame, need: Need::Inputs });
                }
            }
            Parcel::Evidence { frame, slot, state } => {
                let report = self.evidence.report(
                    frame,
                    slot,
                    decompress(state.0, max_bytes).map_err(Error::protocol)?,
                );
                report
                    .into_iter()
                    .for_each(|report| cx.events.push(Event::DesyncReport { report }));
            }
            _ => {}
        }
        Ok(())
    }

    fn merge(&mut self, cx: &mut Context, excerpt: &[u8], goes_live: bool) -> Result<(), Error> {
        let part =
            History::from_excerpt(self.info.rules.players(), excerpt).map_err(Error::protocol)?;
        let from = part.complete();
        match self.mirror.merge(part, goes_live) {
            Ok(()) if !goes_live => cx.uplink.tell(&ToRelay::Follow { from, need: Need::Inputs }),
            Ok(()) if !std::mem::replace(&mut self.has_arrived, true) => {
                self.pace.skip_to(from);
                self.backlog.expect_catch_up();
            }
            Ok(()) => self.vote_again(cx),
            Err(Conflict(frame)) => {
                self.runner.halt();
                cx.events.push(Event::ResyncRequired { frame });
                self.start_over(cx);
            }
        }
        Ok(())
    }

    /// A restarted relay knows no checksum, and can serve no snapshot until it has one.
    fn vote_again(&self, cx: &mut Context) {
        let is_held = |it: &Checkpoint| self.runner.engine.state_at(it.frame).is_some();
        let is_voter = !self.slots.is_empty() && !self.runner.is_halted();
        if let Some(checkpoint) = self.last_checkpoint.filter(|it| is_voter && is_held(it)) {
            cx.uplink.queue(&ToRelay::Checksum { checkpoint });
        }
    }

    fn halt(&mut self, cx: &mut Context, frame: Frame) {
        if !self.runner.is_halted() {
            self.runner.halt();
            cx.events.push(Event::ResyncRequired { frame });
        }
    }

    /// Discards the history, and asks for the match as a newcomer would. The game must be halted.
    fn start_over(&mut self, cx: &mut Context) {
        self.mirror = Mirror::new(self.info.rules.players());
        (self.has_arrived, self.has_forked) = (false, true);
        self.locals.withdraw();
        self.resync.forget_history();
        cx.uplink.tell(&ToRelay::Follow { from: Frame::ZERO, need: Need::Quickest });
    }
}
