//! The simulated machine that runs the relay, which can pause, crash and start again.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use lockstep_core::Time;
use lockstep_proto::history::{History, JoinError};
use lockstep_server::{Config, Relay, SecretKey};

use crate::Rng;
use crate::port::SOCKET_DATAGRAMS;
use crate::record::Spans;
use crate::transcript::Transcript;

/// The Unix time at which the simulation starts.
const START: Duration = Duration::from_secs(1_800_000_000);

/// What has happened to the relay, for the checker.
#[derive(Debug, Default)]
pub(crate) struct HostLog {
    pub(crate) paused: Spans,
    /// When it was down. A restart in place is a span of no length.
    pub(crate) down: Spans,
    down_since: Option<Duration>,
}

impl HostLog {
    /// Whether the relay was down or paused at some time in this span.
    pub(crate) fn was_out(&self, from: Duration, until: Duration) -> bool {
        self.paused.overlaps(from, until) || self.down.overlaps(from, until)
    }
}

/// What a relay does first after a pause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waking {
    /// A signal has interrupted its wait, which therefore reports no datagram.
    TimersFirst,
    SocketFirst,
}

#[derive(Debug)]
pub(crate) struct Host {
    pub(crate) log: HostLog,
    pub(crate) config: Config,
    pub(crate) key: SecretKey,
    rng: Rng,
    /// None while it is down.
    pub(crate) relay: Option<Relay>,
    pub(crate) booted_at: Duration,
    pub(crate) paused_until: Duration,
    waking: Waking,
    inbox: VecDeque<(SocketAddr, Vec<u8>)>,
    datagram: Vec<u8>,
}

impl Host {
    pub(crate) fn new(config: Config, mut rng: Rng) -> Self {
        let key = SecretKey::from_secret(rng.entropy());
        let (booted_at, paused_until) = (Duration::ZERO, Duration::ZERO);
        let mut host = Self {
            log: HostLog::default(),
            config,
            key,
            rng,
            relay: None,
            booted_at,
            paused_until,
            waking: Waking::SocketFirst,
            inbox: VecDeque::new(),
            datagram: Vec::new(),
        };
        host.boot(Duration::ZERO);
        host
    }

    pub(crate) fn pause(&mut self, now: Duration, duration: Duration, waking: Waking) {
        (self.paused_until, self.waking) = (now + duration, waking);
        self.log.paused.add(now, self.paused_until);
    }

    pub(crate) fn crash(&mut self, now: Duration) {
        self.relay = None;
        self.log.down_since.get_or_insert(now);
    }

    pub(crate) fn boot(&mut self, now: Duration) {
        if let Some(since) = self.log.down_since.take() {
            self.log.down.add(since, now);
        }
        let origin = SystemTime::UNIX_EPOCH + START + now;
        let relay = Relay::new(self.config.clone(), &self.key, origin, self.rng.entropy());
        let mut relay = relay.unwrap_or_else(|error| panic!("the config is not valid: {error}"));
        relay.enable_events();
        (self.relay, self.booted_at, self.paused_until) = (Some(relay), now, now);
        self.inbox.clear();
    }

    /// The relay's clock, which starts with its process.
    pub(crate) fn clock(&self, now: Duration) -> Time {
        Time::ZERO + (now - self.booted_at)
    }

    /// What the relay holds of a match, if it is running that match.
    pub(crate) fn history(&self, transcript: &Transcript) -> Option<&History> {
        let history = self.relay.as_ref()?.history(transcript.info.id)?;
        // While it waits for the players after a restart, it holds an empty one. A match that had ended
        // by then is not put on record again.
        let is_on_record = transcript.latest().booted_at == self.booted_at;
        (is_on_record && history.end() > transcript.info.first_frame()).then_some(history)
    }

    /// The match from its first frame. The relay is ahead of what it has put on record.
    pub(crate) fn whole_history(&self, transcript: &Transcript) -> Result<History, JoinError> {
        let mut history = transcript.latest().history.clone();
        if let Some(live) = self.history(transcript) {
            history.extend(live)?;
        }
        Ok(history)
    }

    pub(crate) fn deliver(&mut self, now: Duration, from: SocketAddr, datagram: Vec<u8>) {
        let has_room = now >= self.paused_until || self.inbox.len() < SOCKET_DATAGRAMS;
        if self.relay.is_some() && has_room {
            self.inbox.push_back((from, datagram));
        }
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        let due = self.relay.as_ref()?.deadline();
        let due = if self.inbox.is_empty() { due } else { Time::ZERO };
        (due < Time::NEVER).then(|| (self.booted_at + due.since(Time::ZERO)).max(self.paused_until))
    }

    /// Runs one turn of the relay, if it has anything to do.
    pub(crate) fn run(&mut self, now: Duration, mut send: impl FnMut(SocketAddr, &[u8])) {
        let (is_due, clock) = (self.deadline().is_some_and(|due| due <= now), self.clock(now));
        let Some(relay) = self.relay.as_mut().filter(|_| is_due) else { return };
        let count = match std::mem::replace(&mut self.waking, Waking::SocketFirst) {
            Waking::TimersFirst => 0,
            Waking::SocketFirst => self.inbox.len(),
        };
        for (from, datagram) in self.inbox.drain(..count) {
            relay.handle_datagram(clock, from, &datagram);
        }
        while let Some(to) = relay.poll_transmit(clock, &mut self.datagram) {
            send(to, &self.datagram);
        }
    }
}
