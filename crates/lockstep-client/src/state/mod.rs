//! A client's life: it gets into a session, stays in it across reconnects, and leaves or fails.
//! What happens inside the match is in `play`, and `moving` follows the session to another relay.

mod moving;

use std::time::Duration;

use lockstep_core::{Pass, Time};
use lockstep_link::ConnectError;
use lockstep_proto::wire::{ToClient, ToRelay};
use lockstep_proto::{Game, MatchInfo, Refusal, RefusalReason};

use crate::context::Context;
use crate::play::Match;
use crate::{Error, Event, Phase, SeatToken, SlotSet, Transport};

/// A client that leaves while it cannot send waits this long for a link, if it has commands to send.
const LEAVE_WAIT: Duration = Duration::from_secs(2);
/// A client that has just reached the relay when its time runs out waits this long for the answer.
const ANSWER_WAIT: Duration = Duration::from_secs(5);

pub(crate) enum State<G: Game> {
    /// The relay has not let the client in yet. It has been trying `since` its first call.
    Connecting { since: Option<Time> },
    /// In a session. While `absent_since` is set, the client is trying to get back in.
    Joined { current: Box<Match<G>>, absent_since: Option<Time> },
    /// The game has left, and its last commands wait for a link `until` this time.
    Leaving { last: Box<Match<G>>, until: Time },
    /// It has left, or has failed with `error`. The game can still ask about the `last` match.
    Ended { last: Option<Box<Match<G>>>, error: Option<Error> },
}

impl<G: Game> State<G> {
    /// The match that the client is in, or was last in.
    pub(crate) fn last_match(&self) -> Option<&Match<G>> {
        match self {
            Self::Connecting { .. } => None,
            Self::Joined { current, .. } => Some(current),
            Self::Leaving { last, .. } => Some(last),
            Self::Ended { last, .. } => last.as_deref(),
        }
    }

    pub(crate) fn last_match_mut(&mut self) -> Option<&mut Match<G>> {
        if let Self::Ended { last, .. } = self { last.as_deref_mut() } else { self.followed() }
    }

    /// The match that the client is in.
    pub(crate) fn current(&mut self) -> Option<&mut Match<G>> {
        if let Self::Joined { current, .. } = self { Some(current) } else { None }
    }

    /// The match whose messages the client takes.
    fn followed(&mut self) -> Option<&mut Match<G>> {
        if let Self::Leaving { last, .. } = self { Some(last) } else { self.current() }
    }

    /// Whether the client has left, or has failed.
    pub(crate) fn is_out(&self) -> bool {
        matches!(self, Self::Leaving { .. } | Self::Ended { .. })
    }

    /// Whether the relay may still hold a seat that the game wants. It may when it was only out of reach.
    pub(crate) fn may_have_seat(&self) -> bool {
        !self.is_out()
            || matches!(self, Self::Ended { error: Some(Error::Unreachable | Error::Io(_)), .. })
    }

    /// The error that the client has ended with.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if let Self::Ended { error: Some(error), .. } = self { Err(error.clone()) } else { Ok(()) }
    }

    pub(crate) fn phase(&self, cx: &Context) -> Phase {
        let is_link_open = || cx.uplink.link().is_some_and(|link| link.close_reason().is_none());
        match self {
            Self::Connecting { .. } => Phase::Connecting,
            Self::Joined { absent_since: Some(_), .. } => Phase::Reconnecting,
            Self::Joined { current, .. } => current.phase(),
            Self::Leaving { .. } => Phase::Leaving,
            Self::Ended { error: None, .. } if is_link_open() => Phase::Leaving,
            Self::Ended { .. } => Phase::Ended,
        }
    }

    pub(crate) fn handle_datagram(
        &mut self,
        cx: &mut Context,
        datagram: &[u8],
        try_another_address: impl FnOnce() -> bool,
    ) {
        let Some(online) = cx.uplink.online_mut() else { return };
        let outcome = match online.receive(cx.now, datagram) {
            Ok(false) => return,
            Ok(true) => return self.begin_link(cx),
            Err(ConnectError::WrongKey(_)) if try_another_address() => Ok(()),
            Err(ConnectError::WrongKey(key)) => Err(Error::WrongServerKey(key)),
            Err(ConnectError::Denied(code)) => {
                let reason = RefusalReason::from_code(code).unwrap_or(RefusalReason::Other);
                self.handle_refusal(cx, Refusal::new(reason, "the relay is at one of its limits"))
            }
            Err(version) => {
                self.handle_refusal(cx, Refusal::new(RefusalReason::ProtocolVersion, version))
            }
        };
        if let Err(error) = outcome {
            self.end(cx, Some(error));
        }
    }

    fn begin_link(&mut self, cx: &mut Context) {
        let is_recording = cx.recorder.is_some();
        let position = self.followed().map(|current| current.begin_link(is_recording));
        cx.admission.send(&mut cx.uplink, &cx.options, &mut cx.session, position);
    }

    /// Acts on the messages that have arrived, and on the passing of time.
    pub(crate) fn update(&mut self, cx: &mut Context, buffer: &mut Vec<u8>) {
        if matches!(self, Self::Ended { .. }) {
            return;
        }
        cx.uplink.pass_time(cx.now);
        if let Err(error) = self.handle_messages(cx, buffer).and_then(|()| self.watch_link(cx)) {
            self.end(cx, Some(error));
        }
        self.update_session(cx);
        self.knock(cx);
        if self.is_time_to_leave(cx) {
            self.leave_now(cx);
        }
    }

    /// Asks for whatever the session's board shows to be outstanding.
    pub(crate) fn update_session(&mut self, cx: &mut Context) {
        if let Some(current) = self.current().filter(|_| cx.session.is_current()) {
            let standing = current.standing(cx);
            cx.session.update(cx.now, &mut cx.uplink, &cx.options, standing);
        }
    }

    /// Runs the frames that are due, with `inputs` as what the local players hold.
    pub(crate) fn run_frames(
        &mut self,
        cx: &mut Context,
        game: &mut G,
        inputs: Option<&[G::Input]>,
        on_frame: impl FnMut(&G, Pass),
        transport: &dyn Transport,
    ) -> Result<u32, Error> {
        let Some(current) = self.current() else { return self.check().map(|()| 0) };
        // A bad input is the game's mistake, and does not end the client.
        if let Some(inputs) = inputs {
            current.take_input(inputs)?;
        }
        let outcome = current.run_frames(cx, game, on_frame, transport);
        let outcome = outcome.inspect_err(|error| self.end(cx, Some(error.clone())))?;
        self.notice_end(cx, game).map(|()| outcome)
    }

    /// At the match's end the client leaves, or waits for a rematch that its game has yet to agree to.
    fn notice_end(&mut self, cx: &mut Context, game: &G) -> Result<(), Error> {
        let Some(current) = self.current() else { return Ok(()) };
        match current.notice_end(cx, game) {
            Ok(false) => {}
            Ok(true) if current.info().policy().rematch => cx.admission.set_unready(&mut cx.uplink),
            Ok(true) => self.leave(cx),
            Err(error) => {
                cx.uplink.tell(&ToRelay::Leave);
                self.end(cx, Some(error));
            }
        }
        self.check()
    }

    /// Gives the seat up for good, after the input given so far. If commands are waiting and the link
    /// is down, that is put off for a while.
    pub(crate) fn leave(&mut self, cx: &mut Context) {
        if !self.followed().is_some_and(|it| it.has_last_words()) || self.can_send(cx) {
            return self.leave_now(cx);
        }
        self.finish_replay(cx);
        if let Some(online) = cx.uplink.online_mut() {
            online.note_call(cx.now);
        }
        *self = match std::mem::replace(self, Self::Connecting { since: None }) {
            Self::Joined { current, .. } => {
                Self::Leaving { last: current, until: cx.now + LEAVE_WAIT }
            }
            leaving => leaving,
        };
    }

    /// Gives the seat up with whatever can be sent now.
    pub(crate) fn leave_now(&mut self, cx: &mut Context) {
        if let Some(current) = self.followed() {
            current.send_last_inputs(&mut cx.uplink);
        }
        if !matches!(self, Self::Ended { .. }) {
            cx.uplink.tell(&ToRelay::Leave);
        }
        self.end(cx, None);
    }

    /// Closes the link after the input given so far, and leaves the seat held.
    pub(crate) fn disconnect(&mut self, cx: &mut Context) {
        if let Some(current) = self.current() {
            current.send_last_inputs(&mut cx.uplink);
        }
        self.end(cx, None);
    }

    /// Whether a leaving client can send its last commands, or has waited long enough for that.
    fn is_time_to_leave(&self, cx: &Context) -> bool {
        let Self::Leaving { until, .. } = *self else { return false };
        let extra = if cx.uplink.is_alive(cx.now) { ANSWER_WAIT } else { Duration::ZERO };
        self.can_send(cx) || cx.now >= until + extra
    }

    fn can_send(&self, cx: &Context) -> bool {
        cx.uplink.is_alive(cx.now) && self.last_match().is_some_and(Match::can_send)
    }

    fn handle_messages(&mut self, cx: &mut Context, buffer: &mut Vec<u8>) -> Result<(), Error> {
        while cx.uplink.next_message(buffer)? {
            if let Some(message) = ToClient::decode(buffer).map_err(Error::protocol)? {
                self.handle(cx, message)?;
            }
        }
        self.followed().map_or(Ok(()), |current| current.update(cx))
    }

    fn handle(&mut self, cx: &mut Context, message: ToClient<'_>) -> Result<(), Error> {
        match message {
            ToClient::Refused { refusal } => self.handle_refusal(cx, refusal),
            ToClient::Features { features } => {
                cx.admission.features().hear(features);
                Ok(())
            }
            ToClient::Welcome { info, slots } => match cx.admission.features().conclude() {
                Ok(()) => self.handle_welcome(cx, info, slots),
                Err(refusal) => Err(cx.refused(refusal)),
            },
            ToClient::Token { token } => {
                if let Some(online) = cx.uplink.online()
                    && let Some(server_key) = online.server_key()
                {
                    let (bytes, forwarding) = (token.0.into(), online.whereabouts.forwarding());
                    cx.admission.keep(&mut cx.uplink, SeatToken { server_key, bytes, forwarding });
                    cx.events.push(Event::TokenIssued);
                }
                Ok(())
            }
            ToClient::Pledge { .. }
            | ToClient::Promise { .. }
            | ToClient::Standby { .. }
            | ToClient::Urge { .. } => {
                self.handle_notice(cx, &message);
                Ok(())
            }
            // It answers a knock that was repeated.
            ToClient::Come { .. } => Ok(()),
            message => match self.followed() {
                Some(current) => current.handle(cx, message),
                None => Err(Error::protocol("a message came before the welcome")),
            },
        }
    }

    fn handle_welcome(
        &mut self,
        cx: &mut Context,
        info: MatchInfo,
        slots: SlotSet,
    ) -> Result<(), Error> {
        cx.admission.welcome(info.id);
        cx.session.welcome(&info);
        if let Some(online) = cx.uplink.online_mut() {
            online.whereabouts.note_welcome();
        }
        let is_left_behind = |it: &&mut Match<G>| {
            it.has_started() && it.info().id != info.id && it.info().policy().rematch
        };
        let mut left_behind = self.current().filter(is_left_behind);
        if let Some(last) = left_behind.as_mut().filter(|it| !it.has_ended()) {
            last.cancel_effects(cx);
            last.close_paths(cx);
            last.finish_replay(cx, None);
            cx.admission.set_unready(&mut cx.uplink);
        }
        // A lobby that was lost is entered anew. A match that has started is only ever resumed.
        let is_same = |it: &Match<G>| (it.info().id, it.slots()) == (info.id, slots);
        if left_behind.is_some()
            || !self.last_match().is_some_and(|it| it.has_started() || is_same(it))
        {
            if cx.uplink.online().is_some() {
                cx.options.wish_for(&info);
            }
            let current = Box::new(Match::new(cx, info, slots)?);
            *self = Self::Joined { current, absent_since: None };
            cx.events.push(Event::Joined { slot: slots.first() });
        }
        if let Some(current) = self.followed() {
            current.welcome(cx);
        }
        Ok(())
    }

    fn handle_refusal(&mut self, cx: &mut Context, refusal: Refusal) -> Result<(), Error> {
        let (current, Some(online)) = (self.last_match(), cx.uplink.online_mut()) else {
            return Ok(());
        };
        // Between two matches, a seat is worth no more than one in a lobby.
        let has_started = current.map(|it| it.has_started() && !it.has_ended());
        let had_token = cx.admission.token().is_some();
        if current.is_some_and(Match::needs_no_relay) {
            online.close(cx.now);
        } else if current.is_some_and(Match::has_ended)
            && cx.admission.refusals.is_end_of_session(cx.now, &refusal)
        {
            self.end(cx, None);
        } else if cx.admission.take_refusal(
            cx.now,
            &refusal,
            has_started,
            online.whereabouts.other().is_some(),
        ) {
            online.retry(cx.now);
            moving::reroute(cx.now, online, &cx.admission, refusal.reason, has_started);
            // The time that it had to get its seat back does not count against asking for another.
            if let Self::Joined { absent_since: Some(since), .. } = self
                && had_token
                && cx.admission.token().is_none()
            {
                *since = cx.now;
            }
        } else {
            let cause = cx.admission.refusals.cause_of(refusal);
            return Err(cx.refused(cause));
        }
        Ok(())
    }

    /// Tells the game when the relay is lost and found, and gives up after the timeout.
    fn watch_link(&mut self, cx: &mut Context) -> Result<(), Error> {
        let is_alive = cx.uplink.online_mut().is_none_or(|online| online.maintain(cx.now));
        let idle = cx.uplink.online_mut().map_or(Duration::ZERO, |it| it.note_call(cx.now));
        if let Self::Connecting { since: Some(time) }
        | Self::Joined { absent_since: Some(time), .. }
        | Self::Leaving { until: time, .. } = self
        {
            *time += idle;
        }
        let (since, timeout) = match self {
            Self::Connecting { since } => {
                (*since.get_or_insert(cx.now), cx.options.connect_timeout)
            }
            Self::Joined { current, absent_since } => {
                let is_present = (is_alive && current.is_welcome()) || current.needs_no_relay();
                match (*absent_since, is_present) {
                    (Some(since), false) => {
                        (since, cx.options.reconnect_timeout_for(current.info()))
                    }
                    (None, true) => return Ok(()),
                    _ => {
                        *absent_since = (!is_present).then_some(cx.now);
                        cx.events.push(if is_present {
                            Event::Reconnected
                        } else {
                            Event::Reconnecting
                        });
                        return Ok(());
                    }
                }
            }
            Self::Leaving { .. } | Self::Ended { .. } => return Ok(()),
        };
        let refusal = cx.admission.refusals.recent(cx.now);
        let is_getting_in = is_alive && refusal.is_none();
        let extra = if is_getting_in { ANSWER_WAIT } else { Duration::ZERO };
        let is_shut_out = cx.uplink.online().is_some_and(|it| it.is_shut_out());
        let is_in_lobby = self.last_match().is_some_and(|it| !it.has_started());
        let awaits_verdict = cx.admission.refusals.awaits_verdict(cx.now, is_in_lobby)
            && !cx.options.has_reconnect_timeout();
        if (cx.now.since(since) < timeout.saturating_add(extra) || awaits_verdict) && !is_shut_out {
            return Ok(());
        }
        let refusal = refusal.cloned();
        let error = cx.uplink.online_mut().map_or(Error::Unreachable, |it| it.why_unreachable());
        Err(refusal.map_or(error, |refusal| cx.refused(refusal)))
    }

    /// Finishes the replay and closes the link, unless the client has ended already.
    fn end(&mut self, cx: &mut Context, error: Option<Error>) {
        if matches!(self, Self::Ended { .. }) {
            return;
        }
        self.finish_replay(cx);
        if let Some(last) = self.followed() {
            last.cancel_effects(cx);
            last.close_paths(cx);
        }
        if let Some(online) = cx.uplink.online_mut() {
            online.close(cx.now);
        }
        *self = match std::mem::replace(self, Self::Connecting { since: None }) {
            Self::Joined { current, .. } => Self::Ended { last: Some(current), error },
            Self::Leaving { last, .. } => Self::Ended { last: Some(last), error: None },
            _ => Self::Ended { last: None, error },
        };
    }

    fn finish_replay(&self, cx: &mut Context) {
        if let Some(current) = self.last_match() {
            current.finish_replay(cx, None);
        }
        cx.recorder = None;
    }
}
