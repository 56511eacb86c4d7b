//! Runs a relay and any number of peers, jumping virtual time from one thing due to the next.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use lockstep_client::{Entry, Frame, Game, MatchId, Options, Phase, PublicKey};
use lockstep_server::{Config, Relay, RelayEvent};

use crate::conditions::Schedule;
use crate::host::Host;
use crate::invariants;
use crate::oracle::{Recovery, Transcript};
use crate::peer::Script;
use crate::{Conditions, Peer, PeerId, Rng, Turn, Violation};

/// The key of the session that [`Sim::join`] and [`Sim::spectate`] enter.
const KEY: &str = "match";
const STEP: Duration = Duration::from_millis(10);
/// What [`Sim::finish`] heals every path to.
const HEALED_ROUND_TRIP_MS: u32 = 4;
/// Full speed is measured over this long, and must come within the limit.
const SPEED_WINDOW: Duration = Duration::from_secs(2);
const HEALING_LIMIT: Duration = Duration::from_secs(300);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    Call(PeerId),
    Datagram(SocketAddr, Vec<u8>),
}

/// A relay and its peers on a seeded network. Index it by a [`PeerId`] to look at a peer or to
/// disturb it.
pub struct Sim<G: Game> {
    now: Duration,
    rng: Rng,
    host: Host,
    peers: Vec<Peer<G>>,
    schedule: Schedule<Due>,
    new_game: Box<dyn Fn() -> G>,
    script: Box<Script<'static, G>>,
    may_command: bool,
    transcripts: BTreeMap<MatchId, Transcript>,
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

    /// Adds a peer that enters in any way. Its first call comes at a random moment of a frame.
    ///
    /// # Panics
    /// If no client can be made with these options.
    pub fn enter(&mut self, entry: Entry<'_>, conditions: Conditions, options: Options) -> PeerId {
        let id = PeerId(self.peers.len());
        let peer = Peer::new(id, (self.new_game)(), entry, conditions, options, &mut self.rng);
        self.peers.push(peer.unwrap_or_else(|error| panic!("the options are not valid: {error}")));
        self.schedule.push(self.now + self.rng.up_to(Duration::from_secs(1) / 60), Due::Call(id));
        id
    }

    /// Kills a player's process, and starts a new one that takes the seat back with its token.
    ///
    /// # Panics
    /// If the player has no token yet.
    pub fn restart(&mut self, peer: PeerId) -> PeerId {
        let old = &mut self[peer];
        old.kill();
        let token = old.client.token().expect("only a player that has joined has a token").clone();
        let (conditions, options) = (old.conditions, old.options.clone());
        self.enter(Entry::Resume(&token), conditions, options)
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

    /// The relay, unless it is down.
    #[must_use]
    pub fn relay(&self) -> Option<&Relay> {
        self.host.relay.as_ref()
    }

    /// The relay's public key.
    #[must_use]
    pub fn server_key(&self) -> PublicKey {
        self.host.key.public_key()
    }

    /// Has the relay drain.
    pub fn drain_relay(&mut self) {
        let clock = self.host.clock(self.now);
        self.host.relay.iter_mut().for_each(|relay| relay.drain(clock));
    }

    /// Stops the relay's process for `duration`, while datagrams queue for it.
    pub fn pause_relay(&mut self, duration: Duration) {
        self.host.paused_until = self.now + duration;
    }

    /// Kills the relay.
    pub fn crash_relay(&mut self) {
        self.host.relay = None;
    }

    /// Starts a new relay with the same key, in place of any that runs.
    pub fn restart_relay(&mut self) {
        self.host.boot(self.now);
    }

    /// The replay that a server would have written of a match so far.
    #[must_use]
    pub fn replay(&self, id: MatchId) -> Option<&[u8]> {
        self.transcripts.get(&id).map(|transcript| transcript.replay.as_slice())
    }

    /// Lets `duration` pass.
    pub fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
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

    /// Checks what must hold at any moment: confirmed states, desyncs, the history, the order of
    /// commands, and the frames of leaves.
    ///
    /// # Errors
    /// With the first thing that does not.
    pub fn check(&self) -> Result<(), Violation> {
        self.check_matches(false)
    }

    /// Heals every path and machine, restarts the relay if it is down, and waits until every peer
    /// that is still in a match runs at full speed. Then it checks all that [`Sim::check`] does, that
    /// every command has run, that every peer that diverged was told, and that none has an error
    /// that [`Peer::take_error`] has not taken.
    ///
    /// # Errors
    /// With the first thing that does not hold.
    pub fn finish(&mut self) -> Result<(), Violation> {
        self.check()?;
        if self.host.relay.is_none() {
            self.restart_relay();
        }
        for peer in &mut self.peers {
            peer.set_conditions(Conditions::round_trip_ms(HEALED_ROUND_TRIP_MS))
                .set_frame_cost(Duration::ZERO);
            peer.set_call_interval(Duration::from_millis(4));
        }
        self.may_command = false;
        // Twice, so that what was under way during the first window has been confirmed and voted on.
        let outcome = self.await_full_speed().and_then(|()| self.await_full_speed());
        self.may_command = true;
        self.check_matches(outcome.is_ok())?;
        let failed = self.peers().find_map(|peer| Some((peer, self[peer].error()?.to_string())));
        failed.map_or(outcome, |(peer, error)| Err(Violation::Failed { peer, error }))
    }

    fn step(&mut self) {
        let now = self.now;
        while let Some(due) = self.schedule.pop_due(now) {
            match due {
                Due::Datagram(from, datagram) => self.host.deliver(from, datagram),
                Due::Call(id) => self.call(id),
            }
        }
        self.host.run(now, |to, datagram| {
            if let Some(peer) = PeerId::of(to).and_then(|id| self.peers.get_mut(id.0)) {
                peer.deliver(now, to, datagram);
            }
        });
        while let Some(event) = self.host.relay.as_mut().and_then(Relay::next_event) {
            self.transcribe(&event);
        }
    }

    fn call(&mut self, id: PeerId) {
        let peer = &mut self.peers[id.0];
        let (address, freeze) = (peer.address, std::mem::take(&mut peer.freeze));
        if peer.is_killed {
            return;
        }
        let next = if freeze.is_zero() {
            peer.run(self.now, &mut *self.script, self.may_command, |at, datagram| {
                self.schedule.push(at, Due::Datagram(address, datagram))
            })
        } else {
            self.now + freeze
        };
        let history =
            peer.client.match_info().and_then(|info| self.host.relay.as_ref()?.history(info.id));
        if let (Some(history), Some(slot)) = (history, peer.client.slot()) {
            let track = history.track(slot);
            peer.record.published = track.end() - u32::from(track.is_gone());
        }
        if peer.is_active() {
            self.schedule.push(next, Due::Call(id));
        }
    }

    fn transcribe(&mut self, event: &RelayEvent) {
        match event {
            RelayEvent::MatchStarted { setup, .. } => {
                let (info, game_version) = (&setup.info, &setup.game_version);
                let restored_from = self.relay().and_then(|relay| relay.restored_from(info.id));
                let transcript = self
                    .transcripts
                    .entry(info.id)
                    .or_insert_with(|| Transcript::new(self.now, info, game_version));
                let (restart, taken_up) = (self.host.booted_at, self.now);
                transcript.recoveries.extend(restored_from.map(|slots| Recovery {
                    restart,
                    taken_up,
                    slots,
                }));
            }
            RelayEvent::Inputs { id, .. }
            | RelayEvent::Agreed { id, .. }
            | RelayEvent::MatchEnded { id, .. } => {
                self.transcripts
                    .get_mut(id)
                    .into_iter()
                    .for_each(|transcript| transcript.add(event));
            }
            _ => {}
        }
    }

    fn await_full_speed(&mut self) -> Result<(), Violation> {
        let limit = self.now + HEALING_LIMIT;
        loop {
            let before: Vec<_> = self
                .peers
                .iter()
                .map(|peer| (peer.client.phase(), peer.client.confirmed_frame()))
                .collect();
            self.run(SPEED_WINDOW);
            let slow = self
                .peers()
                .zip(before)
                .find(|&(id, (phase, frame))| !is_at_full_speed(&self[id], phase, frame));
            match slow {
                None => return Ok(()),
                Some((peer, _)) if self.now >= limit => {
                    return Err(Violation::Stuck {
                        peer,
                        state: format!("{:?}", self[peer].client.monitor()),
                    });
                }
                Some(_) => {}
            }
        }
    }

    fn check_matches(&self, is_settled: bool) -> Result<(), Violation> {
        self.transcripts.values().try_for_each(|transcript| {
            let live = self.relay().and_then(|relay| relay.history(transcript.info.id));
            let peers = self.peers().zip(&self.peers);
            invariants::check(transcript, (self.new_game)(), live, peers, is_settled)
        })
    }
}

/// Whether a peer that was in `phase` at `frame` has run a window of frames at nearly its rate.
fn is_at_full_speed<G: Game>(peer: &Peer<G>, phase: Phase, frame: Frame) -> bool {
    let (Some(info), true) = (peer.client.match_info(), peer.is_active()) else {
        return !peer.is_active();
    };
    let expected = info.rules.sim_rate_hz.frames_in(SPEED_WINDOW);
    let monitor = peer.client.monitor();
    let is_present = monitor
        .players
        .iter()
        .all(|it| !it.is_local || it.status == lockstep_client::Status::Present);
    let ran = peer.client.confirmed_frame().since(frame);
    phase == Phase::Running
        && monitor.phase == Phase::Running
        && is_present
        && ran + 1 >= expected * 19 / 20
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
