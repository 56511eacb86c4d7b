//! One simulated process: a real client, its game, its machine and its path to the relay.

mod controls;
mod direct;

use std::fmt;
use std::net::{Ipv6Addr, SocketAddr};
use std::time::Duration;

pub use controls::Cut;
use lockstep_client::{
    Client, CommandError, EffectReport, Effects, Entry, Error, Event, Frame, Game, MatchId,
    Options, Phase, Save, SaveError, SlotSet,
};
use lockstep_proto::Note;
use lockstep_proto::history::History;
use lockstep_server::SessionConfig;

use crate::conditions::{Direction, Leg};
use crate::direct::Access;
use crate::machine::Machine;
use crate::port::Port;
use crate::progress::fitness::{ABLE_CALL_GAP, Fitness, Load};
use crate::progress::slot_bytes_per_second;
use crate::record::Record;
use crate::tape::Tape;
use crate::turn::{Script, Turn, send};
use crate::{Conditions, Rng, Site};

/// Datagrams that follow one another within this time are recorded as one span.
const HEARD_SPAN: Duration = Duration::from_millis(20);

/// Names a [`Peer`] in its [`Sim`](crate::Sim), which it indexes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(pub(crate) usize);

impl PeerId {
    /// Each peer starts in an IPv6 network of its own.
    fn home(self) -> SocketAddr {
        (Ipv6Addr::from_bits(0x2001_0db8 << 96 | (self.0 as u128) << 64 | 1), 1).into()
    }

    /// Its address behind its router.
    pub(crate) fn inner_address(self) -> SocketAddr {
        (Ipv6Addr::from_bits(0xfd << 120 | self.0 as u128), 7000).into()
    }
}

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "peer {}", self.0)
    }
}

/// Where a peer stood in a match.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    pub(crate) id: MatchId,
    pub(crate) slots: SlotSet,
    pub(crate) confirmed_frame: Frame,
}

/// A simulated process with a real client. It starts at 60 calls a second, on a perfect machine, and
/// its game acts on no event.
pub struct Peer<G: Game> {
    pub(crate) client: Client<G>,
    game: G,
    held: Vec<G::Input>,
    played: Option<Frame>,
    error: Option<Error>,
    /// Of the match that it is in.
    pub(crate) record: Record,
    /// The session's earlier matches that it was in.
    pub(crate) earlier: Vec<(Place, Record)>,
    /// The events of all its matches, once there has been more than one.
    all_events: Option<Vec<(Duration, Event)>>,
    /// The reports of effects, of all its matches.
    effects: Vec<(Duration, EffectReport<Note>)>,
    /// Every match whose lobby or play it has been let into.
    pub(crate) visited: Vec<MatchId>,
    /// After its last call.
    place: Option<Place>,
    /// The peer that first took its seat: itself, or one whose token it has.
    pub(crate) first_holder: PeerId,
    /// The match that the token which it started with is for.
    pub(crate) token_match: Option<MatchId>,
    /// The key of the session that it asked for, or that its token is from.
    pub(crate) key: String,
    pub(crate) options: Options,
    pub(crate) address: SocketAddr,
    pub(crate) conditions: Conditions,
    /// What is lost on top of that, between it and each relay.
    pub(crate) cuts: [Cut; 2],
    pub(crate) access: Access,
    pub(crate) port: Port,
    /// The relay that it has last followed its session to.
    pub(crate) site: Site,
    tape: Option<Tape>,
    up: Leg,
    down: Leg,
    rng: Rng,
    pub(crate) machine: Machine,
    /// The peer in whose network it is, if not in its own.
    pub(crate) neighbour: Option<PeerId>,
    pub(crate) is_killed: bool,
    is_quitting: bool,
    pub(crate) runs_frames: bool,
    /// A datagram or a call that takes this long counts as trouble.
    patience: Duration,
    /// When its fitness is next looked at.
    next_review: Duration,
}

impl<G: Game> Peer<G> {
    pub(crate) fn new(
        (id, port): (PeerId, Port),
        game: G,
        entry: Entry<'_>,
        conditions: Conditions,
        options: Options,
        rng: &mut Rng,
        (now, patience): (Duration, Duration),
    ) -> Result<Self, Error> {
        // No two machines' clocks start together.
        port.wires().local_time = rng.up_to(Duration::from_secs(3600));
        port.wires().direct_addresses = Some(vec![id.inner_address()]);
        Ok(Self {
            client: Client::with_transport(port.clone(), entry, options.clone())?,
            game,
            held: Vec::new(),
            played: None,
            error: None,
            record: Record::new(now),
            earlier: Vec::new(),
            all_events: None,
            effects: Vec::new(),
            visited: Vec::new(),
            place: None,
            first_holder: id,
            token_match: None,
            key: String::new(),
            options,
            address: id.home(),
            conditions,
            cuts: Default::default(),
            access: Access::new(id, rng.clone()),
            machine: Machine::new(now, port.clone(), rng.clone()),
            site: port.site,
            port,
            tape: None,
            up: Leg::new(Direction::Up, rng.fork()),
            down: Leg::new(Direction::Down, rng.fork()),
            rng: rng.fork(),
            neighbour: None,
            is_killed: false,
            is_quitting: false,
            runs_frames: true,
            patience,
            next_review: now,
        })
    }

    /// The client.
    #[must_use]
    pub fn client(&self) -> &Client<G> {
        &self.client
    }

    /// The client, to call as a game would. Send commands with [`Peer::send_command`] instead.
    pub fn client_mut(&mut self) -> &mut Client<G> {
        &mut self.client
    }

    /// The game.
    #[must_use]
    pub fn game(&self) -> &G {
        &self.game
    }

    /// Every event so far, each with the simulation's time.
    #[must_use]
    pub fn events(&self) -> &[(Duration, Event)] {
        self.all_events.as_ref().unwrap_or(&self.record.events)
    }

    /// How often the client has been called, which is how many pictures the game has drawn.
    #[must_use]
    #[doc(hidden)]
    pub fn calls(&self) -> u64 {
        self.machine.calls
    }

    /// The latest error that running frames gave.
    #[must_use]
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Takes the error, as one that the test expects. [`Sim::finish`](crate::Sim::finish) fails on any other.
    pub fn take_error(&mut self) -> Option<Error> {
        self.error.take()
    }

    /// Sends a command from the lowest local slot.
    ///
    /// # Errors
    /// If the client refuses it.
    pub fn send_command(&mut self, command: &G::Command) -> Result<(), CommandError> {
        let slot = self.client.slot().ok_or(CommandError::NotPlaying)?;
        send(&mut self.client, &mut self.record, slot, command)
    }

    /// Has the client record a replay. Once its match has ended, that must have every frame that it
    /// confirmed.
    ///
    /// # Errors
    /// As [`Client::record`].
    pub fn record_replay(&mut self) -> Result<(), Error> {
        self.tape = Some(Tape::start(&mut self.client)?);
        Ok(())
    }

    /// Saves the peer's match, for [`Options::start_from`].
    ///
    /// # Errors
    /// As [`Client::save`].
    pub fn save(&mut self) -> Result<Save, SaveError> {
        self.client.save(&mut self.game)
    }

    /// Whether the process still runs, and its client has not ended.
    #[must_use]
    pub fn is_active(&self) -> bool {
        !self.is_killed && self.client.phase() != Phase::Ended
    }

    pub(crate) fn deliver(&mut self, now: Duration, from: Site, to: SocketAddr, datagram: &[u8]) {
        self.fill_socket(now);
        let mut first_arrival = Duration::MAX;
        if to == self.address && !self.is_killed && self.cuts[from as usize].lets_down() {
            let arrivals = self.down.arrivals(&self.conditions, now, datagram.len());
            for at in arrivals.filter(|&at| at >= self.machine.asleep_until) {
                first_arrival = first_arrival.min(at);
                self.port.wires().incoming.push(at, (from, (datagram.into(), None)));
                self.record.heard.add(now, now + HEARD_SPAN);
            }
        }
        note_passage(&mut self.record, self.patience, now, first_arrival);
    }

    fn fill_socket(&mut self, now: Duration) {
        if !self.port.wires().fill_socket(now) {
            note_passage(&mut self.record, self.patience, now, Duration::MAX);
        }
    }

    /// Notes that the client will not be called again before `next`.
    pub(crate) fn note_pause(&mut self, now: Duration, next: Duration) {
        note_passage(&mut self.record, self.patience, now, next);
        let is_in_match = self.runs_frames
            && matches!(self.record.phase, Phase::Running | Phase::CatchingUp | Phase::Paused);
        if !is_in_match || next >= now + self.patience {
            self.record.absences.add(now, next);
        }
        self.machine.next_call = next;
    }

    /// Notes whether the peer is itself to blame if its input is late before its next call.
    pub(crate) fn note_fitness(
        &mut self,
        now: Duration,
        session: &SessionConfig,
        history: Option<&History>,
    ) {
        let until = self.machine.next_call.max(now + ABLE_CALL_GAP);
        if now < self.next_review && until == now + ABLE_CALL_GAP {
            return;
        }
        self.next_review = until;
        let is_parted = self.cuts != [Cut::None; 2];
        if is_parted {
            self.record.troubles.add(now, until);
        }
        if self.conditions.is_cut() || is_parted || self.machine.is_paused(now) {
            self.record.cut_off.add(now, until);
        }
        let Some(info) = self.client.match_info() else { return };
        let slot_bytes_per_second = history.map_or(0, |it| slot_bytes_per_second(it, &info.rules));
        let load = Load { session, rules: &info.rules, slot_bytes_per_second };
        // In a match that waits for everyone, no input comes too late.
        let needed = if info.rules.substitutes() { Fitness::Sound } else { Fitness::Able };
        let is_congested =
            !self.conditions.longest_queue().is_zero() && self.record.troubles.overlaps(now, now);
        if !self.runs_frames {
            self.record.idle.add(now, until);
        }
        if is_congested
            || is_parted
            || until > now + ABLE_CALL_GAP
            || Fitness::of(self, now, load) < needed
        {
            self.record.unfit.add(now, until);
        }
    }

    /// Calls the client once, passes on what it sends, and returns when to call it again.
    pub(crate) fn run(
        &mut self,
        now: Duration,
        script: &mut Script<'_, G>,
        may_command: bool,
        mut send: impl FnMut(Duration, Site, Vec<u8>),
    ) -> Duration {
        self.fill_socket(now);
        self.record.note_leave(self.client.phase());
        if let Some(end) = self.machine.begin_pause(now) {
            return end;
        }
        self.port.wires().run_clock(now);
        if self.is_quitting {
            self.client.leave();
            self.is_killed = true;
            self.record.note_leave(self.client.phase());
        }

        let outcome = if self.runs_frames && !self.is_quitting {
            self.play(script, may_command);
            let on_frame = |game: &G, pass| self.record.observe(game, pass);
            self.client.run_frames_with(&mut self.game, &self.held, on_frame).map(drop)
        } else {
            self.client.poll()
        };
        (self.record.last_call, self.record.phase) = (now, self.client.phase());
        self.record.has_failed = outcome.is_err() && self.record.phase == Phase::Ended;
        self.error = outcome.err().or(self.error.take());
        self.take_events(now);
        self.take_effects(now);
        self.record.confirm(now, self.client.confirmed_frame());
        if let Some(pause) = self.client.paused().filter(|it| self.client.frame() > it.frame)
            && self.runs_frames
            && self.record.phase == Phase::Paused
        {
            self.record.ran_past_pause.get_or_insert(pause.frame);
        }
        if let Some(tape) =
            self.tape.take_if(|_| matches!(self.record.phase, Phase::Ended | Phase::Over))
        {
            self.record.replay_end = tape.finish();
        }

        for (sent_at, site, datagram) in self.port.wires().outbox.drain(..) {
            let mut first_arrival = Duration::MAX;
            let arrivals = self.up.arrivals(&self.conditions, sent_at.max(now), datagram.len());
            for at in arrivals.filter(|_| self.cuts[site as usize].lets_up()) {
                first_arrival = first_arrival.min(at);
                send(at, site, datagram.clone());
            }
            note_passage(&mut self.record, self.patience, now, first_arrival);
        }
        self.machine.end_call(now)
    }

    fn play(&mut self, script: &mut Script<'_, G>, may_command: bool) {
        self.held.resize_with(self.client.slots().len(), G::Input::default);
        let frame = self.client.frame();
        if self.is_at_start() || self.played.replace(frame) == Some(frame) {
            return;
        }
        let Self { game, held, client, rng, record, .. } = self;
        for (held, slot) in held.iter_mut().zip(client.slots().iter()) {
            *held = script(&mut Turn { slot, game, held, client, rng, record, may_command });
        }
    }

    fn is_at_start(&self) -> bool {
        self.client.match_info().is_none_or(|info| self.client.frame() == info.first_frame())
    }

    fn take_effects(&mut self, now: Duration) {
        let reports: Vec<_> = std::iter::from_fn(|| self.client.next_note()).collect();
        // A match that was left behind has had its last effects cancelled.
        let mut own = reports.as_slice();
        if let Some((place, earlier)) = self.earlier.last_mut() {
            own = earlier.hearing.take_last(place.confirmed_frame, own);
        }
        self.record.hearing.note_call(&self.client, own);
        self.effects.extend(reports.into_iter().map(|report| (now, report)));
    }

    fn take_events(&mut self, now: Duration) {
        let (slots, confirmed_frame) = (self.client.slots(), self.client.confirmed_frame());
        let place =
            self.client.match_info().map(|info| Place { id: info.id, slots, confirmed_frame });
        self.visited.extend(place.map(|it| it.id).filter(|id| self.visited.last() != Some(id)));
        let mut left = std::mem::replace(&mut self.place, place)
            .filter(|it| Some(it.id) != place.map(|it| it.id));
        while let Some(event) = self.client.next_event() {
            if let Some(left) =
                left.take_if(|_| matches!(event, Event::Joined { .. }) && self.record.has_started())
            {
                self.all_events.get_or_insert_with(|| self.record.events.clone());
                let next = self.record.hand_over();
                self.earlier.push((left, std::mem::replace(&mut self.record, next)));
                self.tape = None;
            }
            if let Event::RelayChanged { address, .. } = &event {
                self.site = address.parse().ok().and_then(Site::at).unwrap_or(self.site);
            }
            if let Some(all) = &mut self.all_events {
                all.push((now, event.clone()));
            }
            self.record.add_event(now, event);
        }
    }
}

impl<G: Effects> Peer<G> {
    /// Every report of an effect so far, each with the simulation's time.
    pub fn effects(&self) -> impl Iterator<Item = (Duration, EffectReport<G::Effect>)> {
        self.effects.iter().map(|(time, report)| (*time, report.read::<G>()))
    }
}

impl<G: Game> fmt::Debug for Peer<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer")
            .field("client", &self.client)
            .field("error", &self.error)
            .finish_non_exhaustive()
    }
}

/// Notes trouble if a datagram or a pause that began `now` ends too late. A lost datagram ends at
/// [`Duration::MAX`].
fn note_passage(record: &mut Record, patience: Duration, now: Duration, end: Duration) {
    if end == Duration::MAX {
        record.troubles.add(now, now + patience);
    } else if end >= now + patience {
        record.troubles.add(now, end);
    }
}
