//! Decides, for a browser, when to open which carrier. It has no I/O of its own.
//!
//! A *call* first asks the relay over HTTP for its certificate's hashes. That also shows a wrong URL or
//! origin, which a browser hides from a failed carrier. Then it opens WebTransport, and a WebSocket too if
//! that is slow or fails. The first to open is used, and WebTransport replaces a WebSocket.

#[cfg(test)]
mod tests;

use std::io::{self, ErrorKind};
use std::time::Duration;

use lockstep_link::Carrier;

/// How long WebTransport is tried alone.
const HEAD_START: Duration = Duration::from_millis(500);
/// How long the question, and then the carriers, may take.
const STEP_TIMEOUT: Duration = Duration::from_secs(6);
/// The pause after a call that has failed.
const RETRY_PAUSE: Duration = Duration::from_millis(300);
/// A carrier that leaves a datagram unanswered this long may be dead, so another call is made beside it.
const SILENCE: Duration = Duration::from_millis(1500);
/// The relay sends on a replaced carrier until the new one has answered its challenge.
const OVERLAP: Duration = Duration::from_secs(2);

/// The SHA-256 of a certificate that the relay has made itself.
pub(crate) type CertificateHash = [u8; 32];

/// What a dialer needs of a browser.
pub(crate) trait Browser {
    type Question: Question;
    type Pipe: Pipe;

    /// Whether WebTransport is to be tried.
    fn has_web_transport(&self) -> bool;
    fn ask(&self) -> Self::Question;
    fn open_web_transport(&self, hashes: &[CertificateHash]) -> Self::Pipe;
    fn open_web_socket(&self) -> Self::Pipe;
    /// The error for a relay to which no way opens.
    fn unreachable(&self, cause: &str) -> Failure;
}

/// The HTTP request that begins a call.
pub(crate) trait Question {
    fn take_answer(&mut self) -> Option<Result<Vec<CertificateHash>, Failure>>;
}

/// One connection of a carrier. Dropping it closes it.
pub(crate) trait Pipe {
    fn carrier(&self) -> Carrier;
    fn state(&self) -> PipeState;
    fn send(&self, datagram: &[u8]);
    fn receive(&self) -> Option<Vec<u8>>;
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum PipeState {
    #[default]
    Opening,
    Open,
    /// With the cause, as far as the browser tells it.
    Closed(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) kind: ErrorKind,
    pub(crate) detail: String,
}

enum Call<B: Browser> {
    Idle {
        until: Duration,
    },
    Asking {
        since: Duration,
        question: B::Question,
    },
    Opening {
        since: Duration,
        web_transport: Option<B::Pipe>,
        web_socket: Option<B::Pipe>,
    },
    /// Its WebSocket is in use, and WebTransport may yet open.
    Upgrading {
        since: Duration,
        web_transport: B::Pipe,
    },
}

struct InUse<P> {
    pipe: P,
    /// When the oldest datagram left that nothing has arrived after.
    unanswered_since: Option<Duration>,
    has_heard: bool,
}

impl<P: Pipe> InUse<P> {
    fn is_mute_web_transport(&self) -> bool {
        !self.has_heard && self.pipe.carrier() == Carrier::WebTransport
    }
}

pub(crate) struct Dialer<B: Browser> {
    browser: B,
    call: Call<B>,
    in_use: Option<InUse<B::Pipe>>,
    /// The pipe that was in use before, and until when it is read.
    replaced: Option<(B::Pipe, Duration)>,
    /// WebTransport has opened, and then carried nothing. It is left out until a WebSocket fails to open.
    is_web_transport_mute: bool,
    failure: Option<Failure>,
}

impl<B: Browser> Dialer<B> {
    /// Makes the first call at once.
    pub(crate) fn new(browser: B) -> Self {
        Self {
            call: Call::Asking { since: Duration::ZERO, question: browser.ask() },
            browser,
            in_use: None,
            replaced: None,
            is_web_transport_mute: false,
            failure: None,
        }
    }

    pub(crate) fn current_carrier(&self) -> Option<Carrier> {
        self.in_use.as_ref().map(|it| it.pipe.carrier())
    }

    /// Why a call last failed, unless a datagram has arrived since.
    pub(crate) fn unreachable_cause(&self) -> Option<io::Error> {
        self.failure.as_ref().map(|it| io::Error::new(it.kind, it.detail.clone()))
    }

    /// Only this moves a call on, so a client that has ended makes no more.
    pub(crate) fn send(&mut self, now: Duration, datagram: &[u8]) {
        let closed = self.in_use.take_if(|it| it.pipe.state() != PipeState::Open);
        self.is_web_transport_mute |= closed.is_some_and(|it| it.is_mute_web_transport());
        self.replaced.take_if(|(_, until)| now >= *until);
        let call = std::mem::replace(&mut self.call, Call::Idle { until: now });
        self.call = self.advance(now, call);
        if let Some(in_use) = &mut self.in_use {
            in_use.unanswered_since.get_or_insert(now);
            in_use.pipe.send(datagram);
        }
    }

    pub(crate) fn receive(&mut self) -> Option<Vec<u8>> {
        if let Some(datagram) = self.replaced.as_ref().and_then(|(pipe, _)| pipe.receive()) {
            return Some(datagram);
        }
        let in_use = self.in_use.as_mut()?;
        let datagram = in_use.pipe.receive()?;
        (in_use.unanswered_since, in_use.has_heard, self.failure) = (None, true, None);
        Some(datagram)
    }

    fn needs_pipe(&self, now: Duration) -> bool {
        let is_silent = |it: &InUse<_>| it.unanswered_since.is_some_and(|at| now >= at + SILENCE);
        self.in_use.as_ref().is_none_or(is_silent)
    }

    fn advance(&mut self, now: Duration, call: Call<B>) -> Call<B> {
        let idle = Call::Idle { until: now };
        match call {
            Call::Upgrading { since, web_transport } => match web_transport.state() {
                PipeState::Open => {
                    self.adopt(now, web_transport);
                    idle
                }
                PipeState::Opening if now < since + STEP_TIMEOUT && !self.needs_pipe(now) => {
                    Call::Upgrading { since, web_transport }
                }
                _ => idle,
            },
            _ if !self.needs_pipe(now) => idle,
            Call::Idle { until } if now < until => call,
            Call::Idle { .. } => Call::Asking { since: now, question: self.browser.ask() },
            Call::Asking { since, mut question } => match question.take_answer() {
                Some(Ok(hashes)) => self.open(now, &hashes),
                Some(Err(failure)) => self.fail(now, failure),
                None if now < since + STEP_TIMEOUT => Call::Asking { since, question },
                None => self.fail(now, self.browser.unreachable("it does not answer")),
            },
            Call::Opening { since, web_transport, web_socket } => {
                self.choose(now, since, web_transport, web_socket)
            }
        }
    }

    fn open(&mut self, now: Duration, hashes: &[CertificateHash]) -> Call<B> {
        self.is_web_transport_mute |=
            self.in_use.as_ref().is_some_and(InUse::is_mute_web_transport);
        let is_tried = self.browser.has_web_transport() && !self.is_web_transport_mute;
        self.choose(now, now, is_tried.then(|| self.browser.open_web_transport(hashes)), None)
    }

    fn choose(
        &mut self,
        now: Duration,
        since: Duration,
        mut web_transport: Option<B::Pipe>,
        mut web_socket: Option<B::Pipe>,
    ) -> Call<B> {
        let is_open = |pipe: &mut B::Pipe| pipe.state() == PipeState::Open;
        if let Some(pipe) = web_transport.take_if(is_open).or_else(|| web_socket.take_if(is_open)) {
            self.adopt(now, pipe);
            let upgrade = |web_transport| Call::Upgrading { since, web_transport };
            return web_transport.map_or(Call::Idle { until: now }, upgrade);
        }
        let is_opening = |pipe: &B::Pipe| pipe.state() == PipeState::Opening;
        if now >= since + HEAD_START || !web_transport.as_ref().is_some_and(is_opening) {
            web_socket.get_or_insert_with(|| self.browser.open_web_socket());
        }
        let pipes = || web_transport.iter().chain(&web_socket);
        if now < since + STEP_TIMEOUT && pipes().any(is_opening) {
            return Call::Opening { since, web_transport, web_socket };
        }
        let causes: Vec<_> = pipes()
            .map(|pipe| match pipe.state() {
                PipeState::Closed(cause) => format!("{}: {cause}", pipe.carrier()),
                _ => format!("{}: no answer", pipe.carrier()),
            })
            .collect();
        self.in_use.take_if(|it| it.is_mute_web_transport());
        self.is_web_transport_mute = false;
        let cause = format!("it answers HTTP, but no carrier opens ({})", causes.join("; "));
        self.fail(now, self.browser.unreachable(&cause))
    }

    fn adopt(&mut self, now: Duration, pipe: B::Pipe) {
        let earlier = self.in_use.replace(InUse { pipe, unanswered_since: None, has_heard: false });
        self.replaced = earlier.map(|it| (it.pipe, now + OVERLAP));
    }

    fn fail(&mut self, now: Duration, failure: Failure) -> Call<B> {
        self.failure = Some(failure);
        Call::Idle { until: now + RETRY_PAUSE }
    }
}
