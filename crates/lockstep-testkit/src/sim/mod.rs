//! Runs a relay and any number of peers, jumping virtual time from one thing due to the next.

mod direct;
mod judging;
mod relays;

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use lockstep_client::{Entry, Game, MatchId, Options, Phase};
use lockstep_server::{Config, Relay, SessionPhase, SessionSummary};

use crate::conditions::Schedule;
use crate::direct::Flight;
use crate::host::Host;
use crate::port::Port;
use crate::progress;
use crate::progress::fitness::{self, Load};
use crate::transcript::Transcript;
use crate::turn::Script;
use crate::{Conditions, Peer, PeerId, Rng, Site, Turn};

/// The key of the session that [`Sim::join`] and [`Sim::spectate`] enter.
const KEY: &str = "match";
/// The time that a datagram takes from one relay to the other.
const BETWEEN_RELAYS: Duration = Duration::from_millis(5);
const STEP: Duration = Duration::from_millis(10);
/// A player's return to a restarted relay takes about this many datagrams, one after another. A path
/// on which they would outlast the relay's wait counts as a fault.
const DATAGRAMS_TO_RETURN: u32 = 10;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    Call(PeerId),
    Datagram(Site, SocketAddr, Vec<u8>),
    Direct(Flight),
}

/// A relay and its peers on a seeded network. Index it by a [`PeerId`] to look at a peer or to
/// disturb it.
pub struct Sim<G: Game> {
    now: Duration,
    rng: Rng,
    pub(crate) host: Host,
    peers: Vec<Peer<G>>,
    /// Who has sent from each address.
    routes: BTreeMap<SocketAddr, PeerId>,
    schedule: Schedule<Due>,
    new_game: Box<dyn Fn() -> G>,
    script: Box<Script<'static, G>>,
    may_command: bool,
    pub(crate) transcripts: BTreeMap<MatchId, Transcript>,
}

impl<G: Game> Sim<G> {
    /// A relay with `config`, and no peers yet. `script` plays every player: it returns what that
    /// one holds, and may send commands.
    ///
    /// # Panics
    /// If the config is not valid.
    pub fn new(
        seed: u64,
        config: Config,
        new_game: impl Fn() -> G + 'static,
        script: impl FnMut(&mut Turn<'_, G>) -> G::Input + 'static,
    ) -> Self {
        let mut rng = Rng::new(seed);
        Self {
            now: Duration::ZERO,
            host: Host::new(config, rng.fork()),
            rng,
            peers: Vec::new(),
            routes: BTreeMap::new(),
            schedule: Schedule::new(),
            new_game: Box::new(new_game),
            script: Box::new(script),
            may_command: true,
            transcripts: BTreeMap::new(),
        }
    }

    /// Adds a player with default options to the session `match`.
    pub fn join(&mut self, conditions: Conditions) -> PeerId {
        self.join_with(conditions, Options::default())
    }

    /// Adds a player to the session `match`.
    pub fn join_with(&mut self, conditions: Conditions, options: Options) -> PeerId {
        self.enter(Entry::Join(KEY), conditions, options)
    }

    /// Adds a spectator with default options to the session `match`.
    pub fn spectate(&mut self, conditions: Conditions) -> PeerId {
        self.enter(Entry::Spectate(KEY), conditions, Options::default())
    }

    /// Adds a peer that enters any session in any way. Every session is checked. Its first call comes at a random moment of a frame.
    ///
    /// # Panics
    /// If no client can be made with these options.
    pub fn enter(&mut self, entry: Entry<'_>, conditions: Conditions, options: Options) -> PeerId {
        self.enter_at(self.site_for(entry), entry, conditions, options)
    }

    /// [`Sim::enter`] for a peer that has been given the address of this relay, wherever its session is.
    ///
    /// # Panics
    /// If no client can be made with these options.
    pub fn enter_at(
        &mut self,
        site: Site,
        entry: Entry<'_>,
        conditions: Conditions,
        options: Options,
    ) -> PeerId {
        let id = PeerId(self.peers.len());
        let wait = Duration::from_millis(self.host.config.session.recovery_wait_ms.into());
        let (game, times) = ((self.new_game)(), (self.now, wait / DATAGRAMS_TO_RETURN));
        let port = Port::new(self.rng.entropy(), site, self.host.has_second());
        let peer = Peer::new((id, port), game, entry, conditions, options, &mut self.rng, times);
        let mut peer = peer.unwrap_or_else(|error| panic!("the options are not valid: {error}"));
        peer.key = match entry {
            Entry::Join(key) | Entry::Spectate(key) => key.into(),
            Entry::Resume(token) => {
                let holder = self.peers.iter().find(|it| it.client.token() == Some(token));
                holder.map_or(KEY, |it| &it.key).into()
            }
            _ => String::new(),
        };
        if let Entry::Resume(token) = entry
            && let Some(holder) = self.peers.iter().find(|it| it.client.token() == Some(token))
        {
            peer.first_holder = holder.first_holder;
            peer.token_match = holder.client.match_info().map(|it| it.id).or(holder.token_match);
        }
        self.peers.push(peer);
        self.schedule.push(self.now + self.rng.up_to(Duration::from_secs(1) / 60), Due::Call(id));
        id
    }

    /// The relay that a newcomer is given: the one with its session, as a friend or a backend would say. A
    /// process that takes a seat back has the address that the seat's first one had.
    fn site_for(&self, entry: Entry<'_>) -> Site {
        let found = match entry {
            Entry::Join(key) | Entry::Spectate(key) if self.host.has_second() => {
                let members = self.peers.iter().filter(|it| it.key == key && it.is_active());
                let ids = Vec::from_iter(members.filter_map(|it| Some(it.client.match_info()?.id)));
                let has_it = |relay: &Relay| ids.iter().any(|&id| relay.history(id).is_some());
                self.host.sites().find(|&site| self.relay_at(site).is_some_and(has_it))
            }
            Entry::Resume(token) => {
                self.peers.iter().find(|it| it.client.token() == Some(token)).map(|it| it.port.site)
            }
            _ => None,
        };
        found.unwrap_or(Site::First)
    }

    /// Kills a player's process, and starts a new one that takes the seat back with its token.
    ///
    /// # Panics
    /// If the player has no token yet.
    pub fn restart(&mut self, peer: PeerId) -> PeerId {
        let old = &mut self[peer];
        old.kill();
        let token = old.client.token().expect("only a player that has joined has a token").clone();
        let (conditions, options, neighbour) = (old.conditions, old.options.clone(), old.neighbour);
        let (cuts, nat, direct) = (old.cuts, old.access.nat, old.access.conditions);
        let successor = self.enter(Entry::Resume(&token), conditions, options);
        self[successor].set_nat(nat).set_direct_conditions(direct).cuts = cuts;
        if let Some(neighbour) = neighbour {
            self[successor].share_address_with(neighbour);
        }
        successor
    }

    /// Every peer that has been added.
    pub fn peers(&self) -> impl Iterator<Item = PeerId> + Clone + use<G> {
        (0..self.peers.len()).map(PeerId)
    }

    /// The time since the simulation began.
    #[must_use]
    pub fn now(&self) -> Duration {
        self.now
    }

    /// Lets `duration` pass.
    pub fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        self.host.note_contact(self.now, end);
        while let Some(due) = self
            .schedule
            .next_due()
            .into_iter()
            .chain(self.host.deadline())
            .min()
            .filter(|&due| due <= end)
        {
            self.now = self.now.max(due);
            self.step();
        }
        self.now = end;
    }

    /// Lets time pass until `is_done`, which is asked every 10 ms. Returns how long that took, or
    /// `None` after `limit`.
    pub fn run_until(
        &mut self,
        limit: Duration,
        mut is_done: impl FnMut(&Self) -> bool,
    ) -> Option<Duration> {
        let start = self.now;
        while !is_done(self) {
            if self.now - start >= limit {
                return None;
            }
            self.run(STEP);
        }
        Some(self.now - start)
    }

    fn step(&mut self) {
        let now = self.now;
        while let Some(due) = self.schedule.pop_due(now) {
            match due {
                Due::Datagram(site, from, datagram) => {
                    if let Some(&sender) = self.routes.get(&from) {
                        self.note_vacancy(sender);
                    }
                    self.host.deliver(site, now, from, datagram);
                }
                Due::Direct(flight) => self.land(flight),
                Due::Call(id) => self.call(id),
            }
        }
        for site in self.host.sites() {
            if self.host.is_due(site, now) {
                self.run_relay(site);
            }
            while let Some(event) =
                self.host.at_mut(site).relay.as_mut().and_then(Relay::next_event)
            {
                self.transcribe(site, &event);
            }
        }
    }

    fn run_relay(&mut self, site: Site) {
        let now = self.now;
        self.host.run(site, now, |to, datagram| {
            if let Some(other) = Site::at(to) {
                let due = Due::Datagram(other, site.address(), datagram.into());
                self.schedule.push(now + BETWEEN_RELAYS, due);
            } else if let Some(id) = self.routes.get(&to) {
                self.peers[id.0].deliver(now, site, to, datagram);
            }
        });
        if self.host.has_second() {
            self.copy_histories(site);
        }
    }

    fn call(&mut self, id: PeerId) {
        let peer = &mut self.peers[id.0];
        if peer.is_killed {
            return;
        }
        // Behind a shared address, another peer may have the port.
        while *self.routes.entry(peer.address).or_insert(id) != id {
            peer.change_address();
        }
        let address = peer.address;
        let next = peer.run(self.now, &mut *self.script, self.may_command, |at, site, datagram| {
            self.schedule.push(at, Due::Datagram(site, address, datagram))
        });
        peer.send_direct(self.now, |at, flight| self.schedule.push(at, Due::Direct(flight)));
        peer.note_pause(self.now, next);
        // Only on a lossy path does the size of the stream bear on being on time.
        let lossy_in = peer.client.match_info().filter(|_| peer.conditions.loss_percent > 0);
        let history =
            lossy_in.and_then(|it| self.host.relays().find_map(|relay| relay.history(it.id)));
        peer.note_fitness(self.now, &self.host.config.session, history);
        let transcript = peer.client.match_info().and_then(|it| self.transcripts.get_mut(&it.id));
        if let Some(transcript) = transcript {
            note_position(peer, transcript, &self.host, self.now);
        }
        if peer.record.has_failed
            && let Some(transcript) = transcript_of(&self.transcripts, peer)
        {
            let history = self.host.history(transcript).unwrap_or(&transcript.latest().history);
            peer.record.failed_at_frame = history.complete();
            let rules = &transcript.info.rules;
            let slot_bytes_per_second = progress::slot_bytes_per_second(history, rules);
            let load = Load { session: &self.host.config.session, rules, slot_bytes_per_second };
            peer.record.had_no_room = !fitness::has_room(peer, load);
        }
        if peer.is_active() {
            self.schedule.push(next, Due::Call(id));
        }
        self.note_vacancy(id);
    }

    /// Notes whether the relay has the session that a spectator asks for.
    fn note_vacancy(&mut self, id: PeerId) {
        let Peer { client, key, site, .. } = &self.peers[id.0];
        let Some(relay) = self.relay_at(*site) else { return };
        if !client.is_spectating() || client.phase() == Phase::Ended {
            return;
        }
        let is_it = |session: SessionSummary| {
            let members = self.peers.iter().filter(|it| it.key == *key);
            let mut ids = members.filter_map(|it| Some(it.client.match_info()?.id));
            session.phase != SessionPhase::Over && ids.any(|id| id == session.id)
        };
        let is_asking = matches!(client.phase(), Phase::Connecting | Phase::Reconnecting);
        match is_asking && !relay.sessions().any(is_it) {
            true => self.peers[id.0].record.met_no_session = true,
            false => self.peers[id.0].record.met_session_at = self.now,
        }
    }
}

/// The peer's match, if that has started. One that was never let in, and has no token, is taken to mean the newest
/// with its key.
fn transcript_of<'a, G: Game>(
    transcripts: &'a BTreeMap<MatchId, Transcript>,
    peer: &Peer<G>,
) -> Option<&'a Transcript> {
    match peer.client.match_info().map(|info| info.id).or(peer.token_match) {
        Some(id) => transcripts.get(&id),
        None => {
            let with_key = transcripts.values().filter(|it| it.key == peer.key);
            with_key.max_by_key(|it| it.versions[0].started_at)
        }
    }
}

/// Compares how far a peer has got with how far the relay has published its match.
fn note_position<G: Game>(
    Peer { client, record, .. }: &mut Peer<G>,
    transcript: &mut Transcript,
    host: &Host,
    now: Duration,
) {
    let history = host.history(transcript);
    transcript.note_complete(now, history.unwrap_or(&transcript.latest().history).complete());
    if let (Some(history), Some(slot)) = (history, client.slot()) {
        record.note_track(now, history.track(slot));
    }
    let confirmed = client.confirmed_frame();
    if confirmed > transcript.furthest() {
        record.confirmed_early.get_or_insert(confirmed);
    }
    let delay = Duration::from_millis(host.config.session.spectator_delay_ms.into());
    // A delay that is counted in frames may be short by the rounding.
    let (frame, age) =
        (client.frame(), delay.saturating_sub(transcript.info.rules.sim_rate_hz.period()));
    if client.is_spectating()
        && frame > transcript.info.first_frame()
        && !transcript.has_aged(frame, age, now)
    {
        record.seen_early.get_or_insert(frame);
    }
}

impl<G: Game> Index<PeerId> for Sim<G> {
    type Output = Peer<G>;
    fn index(&self, id: PeerId) -> &Peer<G> {
        &self.peers[id.0]
    }
}

impl<G: Game> IndexMut<PeerId> for Sim<G> {
    fn index_mut(&mut self, id: PeerId) -> &mut Peer<G> {
        &mut self.peers[id.0]
    }
}

impl<G: Game> fmt::Debug for Sim<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sim")
            .field("now", &self.now)
            .field("peers", &self.peers)
            .finish_non_exhaustive()
    }
}
