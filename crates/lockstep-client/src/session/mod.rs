//! A client as a state machine: gets into a session, stays in it across reconnects, and leaves.
//! What happens inside the match is [`Joined`]'s business.

mod backlog;
mod evidence;
mod frame_loop;
mod joined;
mod locals;
mod mirror;
mod pace;
mod peers;
mod recorder;
mod request;
mod resync;
mod runner;
mod transfers;

use std::sync::mpsc::SyncSender;

use joined::Joined;
use lockstep_core::{CommandError, Pass, Slot, Time};
use lockstep_link::ConnectError;
use lockstep_proto::wire::{ToClient, ToRelay};
use lockstep_proto::{Game, Refusal, RefusalReason};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;
use recorder::Recorder;
use request::Request;

use crate::event::Events;
use crate::recording::Chunk;
use crate::uplink::{Connection, Loopback, Uplink};
use crate::{Entry, Error, Event, Monitor, Options, Phase, SeatToken};

/// What the parts of a session share.
#[derive(Debug)]
struct Context {
    now: Time,
    options: Options,
    uplink: Uplink,
    events: Events,
}

#[derive(Debug)]
enum Stay {
    Present,
    /// The relay has not let the client in on a live link since this time.
    Absent {
        since: Option<Time>,
    },
    Left,
    Failed(Error),
}

pub(crate) struct Session<G: Game> {
    cx: Context,
    request: Request,
    stay: Stay,
    /// Whether the relay has granted the request on the current link.
    is_welcome: bool,
    is_ready: bool,
    joined: Option<Box<Joined<G>>>,
    recorder: Option<Recorder>,
    input_delay_frames: Option<u32>,
    message: Vec<u8>,
}

impl<G: Game> Session<G> {
    pub(crate) fn new(
        entry: Entry<'_>,
        options: Options,
        entropy: [u8; 32],
    ) -> Result<Self, Error> {
        let mut rng = ChaCha20Rng::from_seed(entropy);
        let request = Request::new(entry, &options, &mut rng)?;
        let uplink = match entry {
            Entry::Offline => Uplink::Offline(Loopback::new(&options, &mut rng)?),
            _ => {
                let pinned = options.server_key.or(request.token().map(|token| token.server_key));
                Uplink::online(Connection::new(pinned, rng))
            }
        };
        let mut session = Self {
            is_ready: !options.wait_for_ready,
            cx: Context { now: Time::ZERO, options, uplink, events: Events::default() },
            request,
            stay: Stay::Absent { since: None },
            is_welcome: false,
            joined: None,
            recorder: None,
            input_delay_frames: None,
            message: Vec::new(),
        };
        session.tell_if_ready();
        Ok(session)
    }

    pub(crate) fn handle_datagram(&mut self, now: Time, datagram: &[u8]) {
        self.cx.now = now;
        let outcome = match self.cx.uplink.receive(now, datagram) {
            Ok(false) => Ok(()),
            Ok(true) => {
                self.is_welcome = false;
                self.joined.iter_mut().for_each(|joined| joined.forget_link());
                self.request.send(
                    &mut self.cx,
                    self.joined.as_ref().map(|it| it.position(self.recorder.is_some())),
                );
                Ok(())
            }
            Err(ConnectError::WrongKey(key)) => Err(Error::WrongServerKey(key)),
            Err(ConnectError::Denied(code)) => {
                let reason = RefusalReason::from_code(code).unwrap_or(RefusalReason::Other);
                self.handle_refusal(Refusal::new(reason, "the relay is at one of its limits"))
            }
            Err(version) => {
                self.handle_refusal(Refusal::new(RefusalReason::ProtocolVersion, version))
            }
        };
        self.end_if_failed(outcome);
    }

    /// Acts on what has arrived, and on the passing of time.
    pub(crate) fn update(&mut self, now: Time) {
        self.cx.now = now;
        if self.is_staying() {
            let outcome = self.handle_messages().and_then(|()| self.watch_link());
            self.end_if_failed(outcome);
        }
    }

    pub(crate) fn run_frames(
        &mut self,
        now: Time,
        game: &mut G,
        inputs: Option<&[G::Input]>,
        on_frame: impl FnMut(&G, Pass),
    ) -> Result<u32, Error> {
        self.cx.now = now;
        self.check()?;
        let is_staying = self.is_staying();
        let Some(joined) = self.joined.as_mut().filter(|_| is_staying) else { return Ok(0) };
        inputs.map_or(Ok(()), |inputs| joined.hold(inputs))?;
        if let Some(frames) = self.input_delay_frames.take() {
            joined.set_input_delay_frames(frames);
        }
        let outcome = joined.run_frames(&mut self.cx, game, self.recorder.as_mut(), on_frame);
        if joined.has_ended() {
            self.cx.events.push(Event::MatchEnded { frame: joined.frame() });
            self.leave(now, true);
        }
        self.end_if_failed(outcome.clone().map(drop));
        outcome
    }

    pub(crate) fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> bool {
        self.cx.uplink.poll_transmit(now, out)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if let Stay::Failed(error) = &self.stay { Err(error.clone()) } else { Ok(()) }
    }

    pub(crate) fn next_event(&mut self) -> Option<Event> {
        self.cx.events.pop()
    }

    pub(crate) fn send_command(
        &mut self,
        slot: Slot,
        command: &G::Command,
    ) -> Result<(), CommandError> {
        let is_staying = self.is_staying();
        self.joined
            .as_mut()
            .filter(|_| is_staying)
            .ok_or(CommandError::NotPlaying)?
            .send_command(slot, command)
    }

    pub(crate) fn set_ready(&mut self) {
        self.is_ready = true;
        self.tell_if_ready();
    }

    pub(crate) fn set_input_delay_frames(&mut self, frames: u32) {
        self.input_delay_frames = Some(frames);
    }

    pub(crate) fn resync(&mut self, now: Time) {
        self.cx.now = now;
        self.joined.iter_mut().for_each(|joined| joined.resync(&mut self.cx));
    }

    pub(crate) fn record(&mut self, chunks: SyncSender<Chunk>) {
        self.recorder = Some(Recorder::new(chunks));
    }

    pub(crate) fn leave(&mut self, now: Time, gives_seat_up: bool) {
        self.cx.now = now;
        if self.is_staying() {
            self.joined.iter_mut().for_each(|joined| joined.send_last_inputs(&mut self.cx));
            if gives_seat_up {
                self.cx.uplink.tell(&ToRelay::Leave);
            }
            self.end(Stay::Left);
        }
    }

    pub(crate) fn joined(&self) -> Option<&Joined<G>> {
        self.joined.as_deref()
    }

    pub(crate) fn token(&self) -> Option<&SeatToken> {
        self.request.token()
    }

    pub(crate) fn is_spectating(&self) -> bool {
        self.request.is_to_watch()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.is_staying() && self.joined().is_some_and(Joined::has_started)
    }

    pub(crate) fn phase(&self) -> Phase {
        match (&self.stay, self.joined()) {
            (Stay::Left, _)
                if self.cx.uplink.link().is_some_and(|link| link.close_reason().is_none()) =>
            {
                Phase::Leaving
            }
            (Stay::Left | Stay::Failed(_), _) => Phase::Ended,
            (_, None) => Phase::Connecting,
            (Stay::Absent { .. }, _) => Phase::Reconnecting,
            (Stay::Present, Some(joined)) => joined.phase(),
        }
    }

    pub(crate) fn monitor(&self) -> Monitor {
        let monitor = self.joined().map(Joined::monitor).unwrap_or_default();
        Monitor { phase: self.phase(), network: self.cx.uplink.stats(), ..monitor }
    }

    /// A match must not start before this client has the token that would get it back in.
    fn tell_if_ready(&mut self) {
        if self.is_ready && (self.token().is_some() || self.cx.uplink.is_offline()) {
            self.cx.uplink.tell(&ToRelay::Ready);
        }
    }

    fn is_staying(&self) -> bool {
        matches!(self.stay, Stay::Present | Stay::Absent { .. })
    }

    fn handle_messages(&mut self) -> Result<(), Error> {
        let mut bytes = std::mem::take(&mut self.message);
        while self.cx.uplink.next_message(&mut bytes)? {
            ToClient::decode(&bytes)
                .map_err(Error::protocol)?
                .map_or(Ok(()), |message| self.handle(message))?;
        }
        self.message = bytes;
        self.joined.as_mut().map_or(Ok(()), |joined| joined.update(&mut self.cx))
    }

    fn handle(&mut self, message: ToClient<'_>) -> Result<(), Error> {
        match (message, &mut self.joined) {
            (ToClient::Refused { refusal }, _) => return self.handle_refusal(refusal),
            (ToClient::Welcome { info, slots }, joined) => {
                // A lobby that was lost is entered anew. A match that has started is only ever resumed.
                if joined.as_ref().is_none_or(|it| {
                    !it.has_started() && (it.info().id, it.slots()) != (info.id, slots)
                }) {
                    self.cx.options.wish_for(&info);
                    *joined = Some(Box::new(Joined::new(&self.cx, info, slots)?));
                    self.cx.events.push(Event::Joined { slot: slots.first() });
                    self.stay = Stay::Present;
                }
                joined.iter().for_each(|joined| joined.prepare_link(&mut self.cx));
                self.is_welcome = true;
            }
            (ToClient::Token { token }, _) => {
                if let Some(server_key) = self.cx.uplink.server_key() {
                    self.request.keep(SeatToken { server_key, bytes: token.0.into() });
                    self.cx.events.push(Event::TokenIssued);
                    self.tell_if_ready();
                }
            }
            (message, Some(joined)) => return joined.handle(&mut self.cx, message),
            (_, None) => return Err(Error::protocol("a message came before the welcome")),
        }
        Ok(())
    }

    fn handle_refusal(&mut self, refusal: Refusal) -> Result<(), Error> {
        let joined = self.joined();
        // A spectator who holds the whole match can play it out alone.
        if joined.is_some_and(Joined::holds_whole_match) {
            self.cx.uplink.close(self.cx.now);
        } else if self.request.may_retry(refusal.reason, joined.map(Joined::has_started)) {
            self.is_welcome = false;
            self.cx.uplink.retry(self.cx.now);
        } else {
            self.cx.events.push(Event::Refused { refusal: refusal.clone() });
            return Err(Error::Refused(refusal));
        }
        Ok(())
    }

    fn watch_link(&mut self) -> Result<(), Error> {
        let Context { now, options, uplink, events } = &mut self.cx;
        let joined = self.joined.as_deref();
        let is_present = (uplink.maintain(*now) && self.is_welcome)
            || joined.is_some_and(Joined::holds_whole_match);
        match (&mut self.stay, is_present) {
            (Stay::Present, false) => {
                events.push(Event::Reconnecting);
                self.stay = Stay::Absent { since: Some(*now) };
            }
            (Stay::Absent { .. }, true) => {
                events.push(Event::Reconnected);
                self.stay = Stay::Present;
            }
            (Stay::Absent { since }, false) => {
                let timeout = joined.map_or(options.connect_timeout, |it| {
                    options.reconnect_timeout_for(&it.info().rules)
                });
                if now.since(*since.get_or_insert(*now)) >= timeout {
                    return Err(Error::Unreachable);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn end_if_failed(&mut self, outcome: Result<(), Error>) {
        if let (Err(error), true) = (outcome, self.is_staying()) {
            self.end(Stay::Failed(error));
        }
    }

    fn end(&mut self, stay: Stay) {
        if let (Some(recorder), Some(joined)) = (self.recorder.take(), &self.joined) {
            joined.finish_recording(&self.cx, recorder);
        }
        self.cx.uplink.close(self.cx.now);
        self.stay = stay;
    }
}
