//! The simulated machines that run the relays, which can pause, crash and start again.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, SystemTime};

use lockstep_core::Time;
use lockstep_proto::history::{History, JoinError};
use lockstep_server::{Config, Relay, SecretKey, Standby};

use crate::Rng;
use crate::port::SOCKET_DATAGRAMS;
use crate::record::Spans;
use crate::transcript::{Transcript, Version};

/// The Unix time at which the simulation starts.
const START: Duration = Duration::from_secs(1_800_000_000);

/// A relay that has just started has met the other within this time.
const MEETING_TIME: Duration = Duration::from_secs(2);

/// One of a [`Sim`](crate::Sim)'s relays.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Site {
    /// The one that sessions are opened at.
    First,
    /// The one from [`Sim::add_standby`](crate::Sim::add_standby).
    Second,
}

impl Site {
    pub(crate) const BOTH: [Self; 2] = [Self::First, Self::Second];

    /// The address that clients know it by.
    #[must_use]
    pub fn address(self) -> SocketAddr {
        (Ipv4Addr::new(192, 0, 2, 1 + self as u8), 7777).into()
    }

    pub(crate) fn at(address: SocketAddr) -> Option<Self> {
        Self::BOTH.into_iter().find(|site| site.address() == address)
    }

    fn other(self) -> Self {
        if self == Self::First { Self::Second } else { Self::First }
    }
}

/// What has happened to the relays, for the checker. Of the second, it has only what happened while that
/// had a session.
#[derive(Debug, Default)]
pub(crate) struct HostLog {
    pub(crate) has_standby: bool,
    pub(crate) paused: Spans,
    /// When one was down. A restart in place is a span of no length, and so is a takeover.
    pub(crate) down: Spans,
    /// When one relay could not reach the other, or could not hand it a session.
    pub(crate) apart: Spans,
    /// For each relay, the part of that which was not for its own restart.
    pub(crate) alone: [Spans; 2],
    /// When one of two was draining.
    pub(crate) draining: Spans,
}

impl HostLog {
    /// Whether a relay was down or paused at some time in this span.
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

/// One machine.
#[derive(Debug)]
pub(crate) struct Station {
    /// None while it is down.
    pub(crate) relay: Option<Relay>,
    pub(crate) booted_at: Duration,
    paused_until: Duration,
    pub(crate) is_draining: bool,
    /// What it sends to the other relay is lost.
    pub(crate) is_cut_off: bool,
    down_since: Option<Duration>,
    waking: Waking,
    inbox: VecDeque<(SocketAddr, Vec<u8>)>,
}

impl Station {
    fn new(now: Duration) -> Self {
        Self {
            relay: None,
            booted_at: now,
            paused_until: now,
            is_draining: false,
            is_cut_off: false,
            down_since: None,
            waking: Waking::SocketFirst,
            inbox: VecDeque::new(),
        }
    }

    /// The relay's clock, which starts with its process.
    fn clock(&self, now: Duration) -> Time {
        Time::ZERO + (now - self.booted_at)
    }

    fn deadline(&self) -> Option<Duration> {
        let due = self.relay.as_ref()?.deadline();
        let due = if self.inbox.is_empty() { due } else { Time::ZERO };
        (due < Time::NEVER).then(|| (self.booted_at + due.since(Time::ZERO)).max(self.paused_until))
    }

    pub(crate) fn has_sessions(&self) -> bool {
        self.relay.as_ref().is_some_and(|relay| relay.sessions().next().is_some())
    }
}

#[derive(Debug)]
pub(crate) struct Host {
    pub(crate) log: HostLog,
    pub(crate) config: Config,
    pub(crate) key: SecretKey,
    rng: Rng,
    stations: Vec<Station>,
    datagram: Vec<u8>,
}

impl Host {
    pub(crate) fn new(config: Config, mut rng: Rng) -> Self {
        let (key, log) = (SecretKey::from_secret(rng.entropy()), HostLog::default());
        let stations = vec![Station::new(Duration::ZERO)];
        let mut host = Self { log, config, key, rng, stations, datagram: Vec::new() };
        host.boot(Site::First, Duration::ZERO);
        host
    }

    /// Starts the second relay, and makes each the other's standby.
    pub(crate) fn add_second(&mut self, now: Duration) {
        if !self.has_second() {
            self.log.has_standby = true;
            self.stations.push(Station::new(now));
            self.boot(Site::Second, now);
            self.name_standby(Site::First, now);
        }
    }

    pub(crate) fn has_second(&self) -> bool {
        self.stations.len() > 1
    }

    pub(crate) fn sites(&self) -> impl Iterator<Item = Site> + Clone + use<> {
        Site::BOTH.into_iter().take(self.stations.len())
    }

    pub(crate) fn at(&self, site: Site) -> &Station {
        self.stations.get(site as usize).expect("`Sim::add_standby` starts the second relay")
    }

    pub(crate) fn at_mut(&mut self, site: Site) -> &mut Station {
        self.stations.get_mut(site as usize).expect("`Sim::add_standby` starts the second relay")
    }

    /// The relays that are up.
    pub(crate) fn relays(&self) -> impl Iterator<Item = &Relay> {
        self.stations.iter().filter_map(|station| station.relay.as_ref())
    }

    pub(crate) fn relays_mut(&mut self) -> impl Iterator<Item = &mut Relay> {
        self.stations.iter_mut().filter_map(|station| station.relay.as_mut())
    }

    /// When the last pause ends.
    pub(crate) fn paused_until(&self) -> Duration {
        self.stations.iter().map(|station| station.paused_until).max().unwrap_or_default()
    }

    /// Whether any relay has started later than the simulation.
    pub(crate) fn has_restarted(&self) -> bool {
        self.stations.iter().any(|station| !station.booted_at.is_zero())
    }

    pub(crate) fn pause(&mut self, site: Site, now: Duration, duration: Duration, waking: Waking) {
        let station = self.at_mut(site);
        (station.paused_until, station.waking) = (now + duration, waking);
        if self.is_in_use(site) {
            self.log.paused.add(now, now + duration);
        }
    }

    pub(crate) fn drain(&mut self, site: Site, now: Duration) {
        let station = self.at_mut(site);
        let clock = station.clock(now);
        if let Some(relay) = &mut station.relay {
            relay.drain(clock);
        }
        station.is_draining = true;
    }

    pub(crate) fn crash(&mut self, site: Site, now: Duration) {
        let is_in_use = self.is_in_use(site);
        let station = self.at_mut(site);
        station.relay = None;
        station.down_since = station.down_since.or(is_in_use.then_some(now));
    }

    pub(crate) fn boot(&mut self, site: Site, now: Duration) {
        if let Some(since) = self.at_mut(site).down_since.take() {
            self.log.down.add(since, now);
        }
        let origin = SystemTime::UNIX_EPOCH + START + now;
        let relay = Relay::new(self.config.clone(), &self.key, origin, self.rng.entropy());
        let mut relay = relay.unwrap_or_else(|error| panic!("the config is not valid: {error}"));
        relay.enable_events();
        let station = self.at_mut(site);
        *station =
            Station { relay: Some(relay), is_cut_off: station.is_cut_off, ..Station::new(now) };
        if self.has_second() {
            self.name_standby(site, now);
        }
    }

    /// Notes whether the two relays can reach each other, and whether one drains, from `now` to `until`.
    pub(crate) fn note_contact(&mut self, now: Duration, until: Duration) {
        let is_out = |it: &Station| {
            it.relay.is_none()
                || now < it.booted_at + MEETING_TIME
                || it.is_cut_off
                || now < it.paused_until
        };
        let are_both_draining = self.stations.iter().all(|it| it.is_draining);
        if self.has_second() && (self.stations.iter().any(is_out) || are_both_draining) {
            self.log.apart.add(now, until);
        }
        for site in self.sites().filter(|_| self.has_second()).collect::<Vec<_>>() {
            let own = self.at(site);
            let has_just_woken =
                own.paused_until > own.booted_at && now < own.paused_until + MEETING_TIME;
            if own.is_cut_off || has_just_woken || is_out(self.at(site.other())) {
                self.log.alone[site as usize].add(now, until);
            }
        }
        if self.has_second() && self.stations.iter().any(|it| it.is_draining && it.relay.is_some())
        {
            self.log.draining.add(now, until);
        }
    }

    /// What a relay holds of a version of a match, while it is running that.
    pub(crate) fn history_of(
        &self,
        transcript: &Transcript,
        version: &Version,
    ) -> Option<&History> {
        let station = self.at(version.site);
        let history = station.relay.as_ref()?.history(transcript.info.id)?;
        // While it waits for the players after a restart, it holds an empty one. A match that had ended
        // by then is not put on record again.
        let is_on_record = version.process == station.booted_at && !version.is_given_up;
        (is_on_record && history.end() > transcript.info.first_frame()).then_some(history)
    }

    /// The same for the latest version.
    pub(crate) fn history(&self, transcript: &Transcript) -> Option<&History> {
        self.history_of(transcript, transcript.latest())
    }

    /// The match from its first frame. The relay is ahead of what it has put on record.
    pub(crate) fn whole_history(&self, transcript: &Transcript) -> Result<History, JoinError> {
        let mut history = transcript.latest().history.clone();
        if let Some(live) = self.history(transcript) {
            history.extend(live)?;
        }
        Ok(history)
    }

    pub(crate) fn deliver(
        &mut self,
        site: Site,
        now: Duration,
        from: SocketAddr,
        datagram: Vec<u8>,
    ) {
        let station = self.at_mut(site);
        let has_room = now >= station.paused_until || station.inbox.len() < SOCKET_DATAGRAMS;
        if station.relay.is_some() && has_room {
            station.inbox.push_back((from, datagram));
        }
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.stations.iter().filter_map(Station::deadline).min()
    }

    pub(crate) fn is_due(&self, site: Site, now: Duration) -> bool {
        self.at(site).deadline().is_some_and(|due| due <= now)
    }

    /// Runs one turn of a relay.
    pub(crate) fn run(
        &mut self,
        site: Site,
        now: Duration,
        mut send: impl FnMut(SocketAddr, &[u8]),
    ) {
        let station = &mut self.stations[site as usize];
        let clock = station.clock(now);
        let Some(relay) = &mut station.relay else { return };
        let count = match std::mem::replace(&mut station.waking, Waking::SocketFirst) {
            Waking::TimersFirst => 0,
            Waking::SocketFirst => station.inbox.len(),
        };
        for (from, datagram) in station.inbox.drain(..count) {
            relay.handle_datagram(clock, from, &datagram);
        }
        while let Some(to) = relay.poll_transmit(clock, &mut self.datagram) {
            if !station.is_cut_off || Site::at(to).is_none() {
                send(to, &self.datagram);
            }
        }
    }

    fn is_in_use(&self, site: Site) -> bool {
        site == Site::First || self.at(site).has_sessions()
    }

    fn name_standby(&mut self, site: Site, now: Duration) {
        let station = self.at_mut(site);
        let (clock, standby) = (station.clock(now), Standby::new(site.other().address()));
        if let Some(it) = &mut station.relay {
            it.set_standby(clock, Some(standby.clone()));
        }
    }
}
