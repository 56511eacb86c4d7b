//! A client inside a match. The relay's messages go to the history, the history and the local inputs
//! go to the game, and the inputs and checksums go to the relay. This file connects the parts that do
//! so.

mod call;
mod desyncs;
mod direct;
mod end;
mod frame_loop;
mod life;
mod local_input;
mod peers;
mod presence;
mod presentation;
mod recovery;
mod reports;
mod stage;
mod tempo;

use end::End;
use local_input::LocalInput;
use lockstep_core::run_ahead::MAX_RUN_AHEAD_FRAMES;
use lockstep_core::{CommandError, Frame, Slot, SlotSet};
use lockstep_proto::history::History;
use lockstep_proto::wire::{Need, ToClient};
use lockstep_proto::{Action, Directive, Game, Marker, MatchInfo, Rollback, Runner};
use peers::Peers;
use presence::Presence;
use stage::Stage;
use tempo::Tempo;

use crate::connection::{Download, LinkState, Position, Uplink};
use crate::context::Context;
use crate::direct::{Invitation, Paths};
use crate::history::LocalHistory;
use crate::pacing::{Costs, InputDelay, Pace, SaveInterval};
use crate::presentation::EffectTracker;
use crate::sync::{Checksums, Desyncs, Resync, send_offer};
use crate::{Error, Event, Monitor, Phase, PlayerStats};

pub(crate) struct Match<G: Game> {
    info: MatchInfo,
    /// Empty for a spectator.
    slots: SlotSet,
    stage: Stage,
    on_link: LinkState,
    history: LocalHistory,
    inputs: LocalInput<G>,
    presence: Presence,
    pace: Pace,
    runner: Runner<G>,
    costs: Costs,
    saving: SaveInterval,
    effects: EffectTracker,
    confirmed: Frame,
    checksums: Checksums,
    desyncs: Desyncs<G>,
    resync: Resync,
    /// The relay has blamed this client for a desync, and no resync has begun since.
    is_blamed: bool,
    peers: Peers,
    paths: Paths,
    tempo: Tempo,
    /// What the board gives as the first frame of the local players' input.
    plays_from: Option<Frame>,
    end: Option<End>,
}

impl<G: Game> Match<G> {
    pub(crate) fn new(cx: &Context, info: MatchInfo, slots: SlotSet) -> Result<Self, Error> {
        let rules = &info.rules;
        rules.check().map_err(Error::protocol)?;
        if slots.iter().any(|slot| slot.index() >= rules.players()) {
            return Err(Error::protocol("the match does not have the client's slots"));
        }
        let mut runner =
            Runner::new(rules.players(), cx.options.engine::<G>(&info, !slots.is_empty()));
        runner.restart_at(info.first_frame());
        Ok(Self {
            slots,
            stage: Stage::Welcomed,
            on_link: LinkState::default(),
            history: LocalHistory::new(&info),
            inputs: LocalInput::new(slots, rules),
            presence: Presence::default(),
            pace: Pace::new(cx.now, &cx.options, &cx.uplink, &info, slots),
            paths: Paths::new(slots, runner.engine().options()),
            runner,
            costs: Costs::default(),
            saving: SaveInterval::new(G::Rollback::SWAP.is_some()),
            effects: EffectTracker::new(rules.sim_rate_hz, info.first_frame()),
            confirmed: info.first_frame(),
            checksums: Checksums::new(slots.is_empty()),
            desyncs: Desyncs::new(slots),
            resync: Resync::new(cx.options.max_resyncs, info.first_frame()),
            is_blamed: false,
            peers: Peers::new(rules.players(), slots),
            tempo: Tempo::default(),
            plays_from: None,
            end: None,
            info,
        })
    }

    pub(crate) fn info(&self) -> &MatchInfo {
        &self.info
    }

    pub(crate) fn slots(&self) -> SlotSet {
        self.slots
    }

    pub(crate) fn history(&self) -> &History {
        self.history.get()
    }

    pub(crate) fn frame(&self) -> Frame {
        self.runner.engine().frame()
    }

    /// The engine may trust the local input, but a frame is safe only once the relay has that too.
    pub(crate) fn confirmed_frame(&self) -> Frame {
        self.confirmed
    }

    pub(crate) fn interpolation(&self) -> f32 {
        self.pace.clock().interpolation()
    }

    pub(crate) fn has_started(&self) -> bool {
        self.stage.has_started()
    }

    /// Whether the match has started, and the client has got any of it. A newcomer hears of the start first.
    pub(crate) fn has_frames(&self) -> bool {
        self.stage == Stage::Playing
            || (self.has_started() && self.history().end() > self.info.first_frame())
    }

    pub(crate) fn is_welcome(&self) -> bool {
        self.on_link.is_welcome
    }

    /// Whether the client has every frame of a finished match, and waits for no rematch.
    pub(crate) fn needs_no_relay(&self) -> bool {
        self.stage.has_reached_stream() && self.history().is_over() && !self.info.policy().rematch
    }

    pub(crate) fn phase(&self) -> Phase {
        let is_newcomer =
            self.info.setup.is_some() && !self.slots.is_empty() && !self.has_slots_in_play();
        match self.stage {
            _ if self.has_ended() => Phase::Over,
            Stage::Welcomed | Stage::Lobby => Phase::Lobby,
            _ if self.is_in_step() && self.tempo.has_stopped() => Phase::Paused,
            _ if self.is_in_step() && !is_newcomer => Phase::Running,
            Stage::Fetching | Stage::Playing => Phase::CatchingUp,
        }
    }

    /// Whether the game shows the live match.
    fn is_in_step(&self) -> bool {
        // A game that waits for its own substitutes cannot get as far as the head.
        let reach =
            self.history().complete() + self.runner.engine().options().max_prediction_frames;
        self.stage == Stage::Playing
            && self.on_link.is_live()
            && !self.runner.is_halted()
            && self.frame() >= self.pace.goal().min(reach)
    }

    pub(crate) fn players(&self) -> Vec<PlayerStats> {
        self.peers.stats(self.history(), &self.paths, self.has_started())
    }

    pub(crate) fn monitor(&self) -> Monitor {
        let (engine, delay) = (self.runner.engine(), self.pace.delay());
        let trail_frames = self.pace.trail_frames();
        Monitor {
            frame: engine.frame(),
            confirmed_frame: self.confirmed,
            input_delay_frames: if self.slots.is_empty() {
                0
            } else {
                delay.frames(&self.on_link) + trail_frames
            },
            budget_delay_frames: trail_frames,
            save_interval_frames: self.saving.frames(),
            max_prediction_frames: engine.options().max_prediction_frames,
            server_authoritative_local_input: engine.options().server_authoritative_local_input,
            run_ahead_frames: delay.run_ahead_frames(),
            rate: Some(self.pace.clock().base_rate()),
            backlog_frames: self.pace.load().backlog_frames(),
            stalled_frames: self.pace.load().stalled_frames(),
            last_checkpoint: self.checksums.last(),
            engine: engine.stats(),
            players: self.players(),
            ..Monitor::default()
        }
    }

    /// A new link has opened. Returns what to ask for on it.
    pub(crate) fn begin_link(&mut self, is_recording: bool) -> Position {
        self.on_link = LinkState::default();
        self.paths.close_all();
        self.desyncs.forget_promised_state();
        // A replay cannot skip frames, and a resync brings a state of its own.
        let needs_inputs = is_recording || !self.resync.is_idle();
        Position {
            id: self.info.id,
            has_started: self.has_started(),
            has_frames: self.has_frames(),
            from: self.history.needed_from(),
            need: if needs_inputs { Need::Inputs } else { Need::Quickest },
        }
    }

    /// The relay has granted the request on the current link.
    pub(crate) fn welcome(&mut self, cx: &mut Context) {
        self.on_link.is_welcome = true;
        self.presence.set_relay(cx.admission.features().is_first_release());
        if let Some(link) = cx.uplink.link_mut() {
            Download::allow(link, &self.info.rules);
        }
    }

    pub(crate) fn handle(&mut self, cx: &mut Context, message: ToClient<'_>) -> Result<(), Error> {
        let (uplink, events) = (&mut cx.uplink, &mut cx.events);
        let (rules, history) = (&self.info.rules, self.history.get());
        match message {
            ToClient::Inputs { batch } => {
                let check = |slot, frame, input: &_| self.paths.check(cx.now, slot, frame, input);
                self.history.append(&mut self.on_link, batch.0, check)?;
            }
            ToClient::History { excerpt } => self.join_stream(cx, excerpt.0)?,
            ToClient::Clock { anchor } => {
                self.on_link.clock = Some(anchor);
                self.inputs.set_link_pace(uplink, &self.on_link, self.pace.clock().rate());
                if !self.has_started() {
                    self.stage.start();
                    cx.outcome = None;
                    events.push(Event::Started);
                    self.pace.announce_start(events);
                }
            }
            ToClient::Advice { delay_frames, hold_frames } => {
                self.on_link.advised_delay_frames = delay_frames;
                self.on_link.hold_frames = hold_frames.min(MAX_RUN_AHEAD_FRAMES);
                self.inputs.set_link_pace(uplink, &self.on_link, self.pace.clock().rate());
            }
            ToClient::Loading { slots } => events.push(Event::WaitingForLoad { slots }),
            ToClient::Away { slots } => self.peers.set_away(slots, events),
            ToClient::Stopped { .. } if self.end.is_some() => {}
            ToClient::Stopped { has_stopped } => self.peers.set_stopped(has_stopped, events),
            ToClient::Standings { standings } => self.peers.set_standings(standings),
            ToClient::Desync { frame, blamed } => self.handle_desync(cx, frame, blamed),
            ToClient::Agreed { checkpoint } => {
                self.checksums.handle_agreed(events, &mut self.runner, checkpoint);
            }
            ToClient::CannotHeal => self.resync.handle_cannot_heal(&self.on_link),
            ToClient::SendState { frame } => self.send_state(cx, frame),
            ToClient::SendTrace { frame } => self.send_trace(cx, frame),
            ToClient::SendHistory { from, until } => {
                self.desyncs.forget_promised_state();
                self.on_link.upload.send_history(uplink, rules, history, from, until);
            }
            ToClient::SendOrigin => {
                self.desyncs.forget_promised_state();
                self.on_link.upload.send_origin(uplink, rules, cx.session.origin.of(&self.info))
            }
            ToClient::Board { sealed } => self.handle_board(cx, sealed.0)?,
            ToClient::Denied { denial } => {
                match denial.action {
                    Action::Pause => self.tempo.settle_request(),
                    Action::Rematch => cx.session.forget_rematch(),
                    _ => {}
                }
                events.push(Event::Denied { denial });
            }
            ToClient::Message { voice, number, from, is_to_all, bytes }
                if cx.session.is_new_message(voice, number) =>
            {
                events.push(Event::Message { from, is_to_all, bytes: bytes.0.into() });
                if let Some(from) = from.filter(|_| is_to_all && !self.has_ended()) {
                    cx.record(&Marker::message(self.confirmed, from, bytes.0));
                }
            }
            ToClient::OpenPath { path, slots, secret, addresses } => {
                self.paths.open(
                    uplink,
                    rules,
                    history,
                    Invitation { id: path, slots, secret, addresses },
                );
            }
            ToClient::ClosePath { slot } => self.paths.close(slot),
            ToClient::SendOffer => {
                send_offer(uplink, self.has_started(), history, self.pace.directives())
            }
            other => {
                if let Some(directive) = Directive::from_message(&other) {
                    self.pace.take_directive(directive);
                }
            }
        }
        Ok(())
    }

    /// Acts on the messages that have just been handled, and on any parcel.
    pub(crate) fn update(&mut self, cx: &mut Context) -> Result<(), Error> {
        if let Some(link) = cx.uplink.link_mut() {
            self.on_link.upload.watch(cx.now, link);
            let rules = &self.info.rules;
            if let Some(arrival) =
                self.on_link.download.poll(cx.now, link, &mut cx.events, rules)?
            {
                self.handle_arrival(cx, arrival);
            }
        }
        if self.on_link.is_live() {
            self.inputs.acknowledge(self.history.get(), &self.on_link);
            // The first frames are complete before the countdown ends, even if the game is not called.
            let first = self.info.first_frame();
            if self.has_started()
                && self.inputs.next_frame() == Some(first)
                && self.has_slots_in_play()
            {
                self.inputs.fill_neutral(first + self.pace.delay().frames(&self.on_link));
                self.send_inputs(&mut cx.uplink, 0);
            }
        }
        self.paths.update(cx.now, cx.uplink.link(), self.history.get(), &mut cx.events);
        self.tempo.tell(cx.now, self.confirmed, &mut cx.events);
        self.report_outcome(cx);
        Ok(())
    }

    /// Takes what the local players hold now.
    pub(crate) fn take_input(&mut self, inputs: &[G::Input]) -> Result<(), Error> {
        // What was pressed in the lobby, in a pause or while fetching the match must not count later.
        let is_waiting =
            self.pace.clock().is_at_start() || self.tempo.is_paused() || !self.has_slots_in_play();
        if !self.stage.has_reached_stream() || is_waiting {
            self.inputs.forget_taps();
        }
        self.inputs.take(inputs, self.runner.adapter(), &self.info.rules)
    }

    pub(crate) fn send_command(
        &mut self,
        slot: Slot,
        command: &G::Command,
    ) -> Result<(), CommandError> {
        // A lobby can be lost and entered anew, and a command would be lost with it.
        if self.stage != Stage::Playing || self.has_ended() || !self.has_slots_in_play() {
            return Err(CommandError::NotPlaying);
        }
        self.inputs.queue_command(slot, command)
    }

    pub(crate) fn input_delay(&mut self) -> &mut InputDelay {
        self.pace.delay_mut()
    }

    /// Whether there are commands that have not been published, or an outcome that has not been sent.
    pub(crate) fn has_last_words(&self) -> bool {
        if self.has_ended() { self.owes_outcome() } else { self.inputs.has_commands() }
    }

    /// Sends all that is left before leaving. Waiting commands, such as a resignation, get up to a
    /// second of further frames.
    pub(crate) fn send_last_inputs(&mut self, uplink: &mut Uplink) {
        if self.has_ended() || !self.has_slots_in_play() {
            return;
        }
        let rules = &self.info.rules;
        let allowed = self.history().complete() + rules.max_frames_ahead;
        let end = self.inputs.next_frame().unwrap_or_default() + rules.sim_rate_hz.hz();
        self.inputs.stamp_waiting_commands(end.min(allowed), self.runner.adapter());
        self.send_inputs(uplink, 0);
    }

    /// Whether the relay takes inputs on the current link.
    pub(crate) fn can_send(&self) -> bool {
        self.on_link.is_live() && self.on_link.clock.is_some()
    }

    /// Sends the new stamps, if there are more than `hold_frames` of them.
    fn send_inputs(&mut self, uplink: &mut Uplink, hold_frames: u32) {
        if self.can_send() {
            let (history, rules) = (self.history.get(), &self.info.rules);
            if self.inputs.is_send_due(&mut self.on_link, history, hold_frames) {
                let delay_frames = self.pace.delay().frames(&self.on_link);
                self.inputs.send(
                    uplink,
                    &mut self.on_link,
                    history,
                    rules,
                    delay_frames,
                    self.paths.outgoing(),
                );
            }
        }
    }
}
