//! One simulated process: a real client, its game, its machine and its path to the relay.

use std::fmt;
use std::net::{Ipv6Addr, SocketAddr};
use std::time::Duration;

use lockstep_client::{
    Client, CommandError, Entry, Error, Event, Frame, Game, Options, Phase, Slot,
};
use lockstep_proto::Adapter;

use crate::conditions::{Direction, Leg};
use crate::port::Port;
use crate::record::{Command, Record};
use crate::{Conditions, Rng};

/// How many datagrams a socket buffers for a process that is not reading.
const MAX_QUEUED_DATAGRAMS: usize = 512;

/// Names a [`Peer`] in its [`Sim`](crate::Sim), which it indexes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(pub(crate) usize);

impl PeerId {
    /// Each peer has an IPv6 network of its own, and the port changes when it moves.
    pub(crate) fn of(address: SocketAddr) -> Option<Self> {
        let SocketAddr::V6(address) = address else { return None };
        Some(Self((address.ip().to_bits() >> 64) as u32 as usize))
    }

    fn address(self, port: u16) -> SocketAddr {
        (Ipv6Addr::from_bits(0x2001_0db8 << 96 | (self.0 as u128) << 64 | 1), port).into()
    }
}

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "peer {}", self.0)
    }
}

/// One local player's chance to act, which comes whenever its game has reached a new frame.
pub struct Turn<'a, G: Game> {
    slot: Slot,
    game: &'a G,
    held: &'a G::Input,
    client: &'a mut Client<G>,
    rng: &'a mut Rng,
    record: &'a mut Record,
    may_command: bool,
}

impl<G: Game> Turn<'_, G> {
    /// The player's slot.
    #[must_use]
    pub fn slot(&self) -> Slot {
        self.slot
    }

    /// The frame that the game is at.
    #[must_use]
    pub fn frame(&self) -> Frame {
        self.client.frame()
    }

    /// The game, as the player sees it.
    #[must_use]
    pub fn game(&self) -> &G {
        self.game
    }

    /// What the player has held until now.
    #[must_use]
    pub fn held(&self) -> &G::Input {
        self.held
    }

    /// The peer's own generator.
    pub fn rng(&mut self) -> &mut Rng {
        self.rng
    }

    /// Sends a command, and returns whether the client took it. None is taken while the simulation
    /// finishes, so that all those sent can be accounted for.
    pub fn send_command(&mut self, command: &G::Command) -> bool {
        self.may_command && send(self.client, self.record, self.slot, command).is_ok()
    }
}

impl<G: Game> fmt::Debug for Turn<'_, G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("slot", &self.slot)
            .field("frame", &self.frame())
            .finish_non_exhaustive()
    }
}

pub(crate) type Script<'a, G> = dyn FnMut(&mut Turn<'_, G>) -> <G as Game>::Input + 'a;

fn send<G: Game>(
    client: &mut Client<G>,
    record: &mut Record,
    slot: Slot,
    command: &G::Command,
) -> Result<(), CommandError> {
    client.send_command_as(slot, command)?;
    let mut bytes = Vec::new();
    Adapter::<G>::encode_command(command, &mut bytes)?;
    record.commands.push(Command { slot, bytes, published: record.published });
    Ok(())
}

/// A simulated process with a real client. It starts at 60 calls a second, on a perfect machine, and
/// resyncs whenever it is blamed or required to.
pub struct Peer<G: Game> {
    pub(crate) client: Client<G>,
    game: G,
    held: Vec<G::Input>,
    played: Option<Frame>,
    error: Option<Error>,
    pub(crate) record: Record,
    pub(crate) options: Options,
    pub(crate) address: SocketAddr,
    pub(crate) conditions: Conditions,
    port: Port,
    up: Leg,
    down: Leg,
    rng: Rng,
    call_interval: Duration,
    frame_cost: Duration,
    drift_ppm: i64,
    pub(crate) next_call: Duration,
    pub(crate) freeze: Duration,
    pub(crate) is_killed: bool,
    pub(crate) resyncs: bool,
    /// A datagram or a call that takes this long counts as trouble.
    patience: Duration,
}

impl<G: Game> Peer<G> {
    pub(crate) fn new(
        id: PeerId,
        game: G,
        entry: Entry<'_>,
        conditions: Conditions,
        options: Options,
        rng: &mut Rng,
        (now, patience): (Duration, Duration),
    ) -> Result<Self, Error> {
        let port = Port::new(rng.entropy());
        // No two machines' clocks start together.
        port.wires().local_time = rng.up_to(Duration::from_secs(3600));
        Ok(Self {
            client: Client::with_transport(port.clone(), entry, options.clone())?,
            game,
            held: Vec::new(),
            played: None,
            error: None,
            record: Record::new(now),
            options,
            address: id.address(1),
            conditions,
            port,
            up: Leg::new(Direction::Up, rng.fork()),
            down: Leg::new(Direction::Down, rng.fork()),
            rng: rng.fork(),
            call_interval: Duration::from_secs(1) / 60,
            frame_cost: Duration::ZERO,
            drift_ppm: 0,
            next_call: now,
            freeze: Duration::ZERO,
            is_killed: false,
            resyncs: true,
            patience,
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
        &self.record.events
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

    /// The path to the relay.
    pub fn conditions(&self) -> Conditions {
        self.conditions
    }

    /// Changes the path to the relay, for datagrams sent from now on.
    pub fn set_conditions(&mut self, conditions: Conditions) -> &mut Self {
        self.conditions = conditions;
        self
    }

    /// Sets the time between calls to the client, by the peer's own clock.
    pub fn set_call_interval(&mut self, interval: Duration) -> &mut Self {
        self.call_interval = interval.max(Duration::from_micros(100));
        self
    }

    /// Sets how long the machine takes to run one frame.
    pub fn set_frame_cost(&mut self, cost: Duration) -> &mut Self {
        self.frame_cost = cost;
        self
    }

    /// Makes the clock run fast, or if negative slow, by this many parts in a million, up to 10%.
    pub fn set_clock_drift_ppm(&mut self, ppm: i32) -> &mut Self {
        self.drift_ppm = ppm.clamp(-100_000, 100_000).into();
        self
    }

    /// Sets whether the peer resyncs by itself.
    pub fn set_resyncs(&mut self, resyncs: bool) -> &mut Self {
        self.resyncs = resyncs;
        self
    }

    /// Puts the next call to the client off by `duration`.
    pub fn freeze(&mut self, duration: Duration) {
        self.freeze += duration;
    }

    /// Stops the process without a word. [`Sim::restart`](crate::Sim::restart) starts another.
    pub fn kill(&mut self) {
        self.is_killed = true;
    }

    /// Goes on from another address. What is sent to the old one is lost.
    pub fn change_address(&mut self) {
        self.address.set_port(self.address.port().wrapping_add(1));
    }

    /// Changes the game behind the engine's back, so that a desync is expected of this peer. A
    /// rollback may undo the change, unless it is to a flag that `Clone` and serde leave alone.
    ///
    /// A change to the serialized state excuses the states that follow from it, until the next
    /// resync. Any other change excuses all of this peer's later states.
    pub fn corrupt(&mut self, change: impl FnOnce(&mut G)) {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        self.game.write_state(&mut before);
        change(&mut self.game);
        self.game.write_state(&mut after);
        // A resync from the start goes back to the state at frame 0, with any change made to that.
        if before == after || self.client.frame() == Frame::ZERO {
            self.record.flawed_from.get_or_insert(self.record.stretches.len() - 1);
        } else {
            self.record.stretch_mut().corrupted_at.push(self.client.frame());
        }
    }

    /// Whether the process still runs, and its client has not ended.
    #[must_use]
    pub fn is_active(&self) -> bool {
        !self.is_killed && self.client.phase() != Phase::Ended
    }

    pub(crate) fn deliver(&mut self, now: Duration, to: SocketAddr, datagram: &[u8]) {
        let inbox = &mut self.port.wires().inbox;
        let mut first_arrival = Duration::MAX;
        if to == self.address && !self.is_killed && inbox.len() < MAX_QUEUED_DATAGRAMS {
            for at in self.down.arrivals(&self.conditions, now, datagram.len()) {
                first_arrival = first_arrival.min(at);
                inbox.push(at, datagram.into());
            }
        }
        note_passage(&mut self.record, self.patience, now, first_arrival);
    }

    /// Notes that the client will not be called again before `next`.
    pub(crate) fn note_pause(&mut self, now: Duration, next: Duration) {
        note_passage(&mut self.record, self.patience, now, next);
        let is_in_match = matches!(self.record.phase, Phase::Running | Phase::CatchingUp);
        if !is_in_match || next >= now + self.patience {
            self.record.absences.add(now, next);
        }
        self.next_call = next;
    }

    /// Calls the client once, passes on what it sends, and returns when to call it again.
    pub(crate) fn run(
        &mut self,
        now: Duration,
        script: &mut Script<'_, G>,
        may_command: bool,
        mut send: impl FnMut(Duration, Vec<u8>),
    ) -> Duration {
        {
            let mut wires = self.port.wires();
            let elapsed = now - std::mem::replace(&mut wires.sim_time, now);
            wires.local_time += scale(elapsed, 1_000_000 + self.drift_ppm, 1_000_000);
        }
        self.record.note_leave(self.client.phase());
        self.play(script, may_command);

        let mut frames = 0;
        let outcome = self.client.run_frames_with(&mut self.game, &self.held, |game, pass| {
            frames += 1;
            self.record.observe(game, pass);
        });
        (self.record.last_call, self.record.phase) = (now, self.client.phase());
        self.record.has_failed = outcome.is_err() && self.record.phase == Phase::Ended;
        self.error = outcome.err().or(self.error.take());
        self.take_events(now);
        self.record.confirm(now, self.client.confirmed_frame());

        let busy = self.frame_cost * frames;
        for datagram in self.port.wires().outbox.drain(..) {
            let mut first_arrival = Duration::MAX;
            for at in self.up.arrivals(&self.conditions, now + busy, datagram.len()) {
                first_arrival = first_arrival.min(at);
                send(at, datagram.clone());
            }
            note_passage(&mut self.record, self.patience, now, first_arrival);
        }
        now + busy.max(scale(self.call_interval, 1_000_000, 1_000_000 + self.drift_ppm))
    }

    fn play(&mut self, script: &mut Script<'_, G>, may_command: bool) {
        self.held.resize_with(self.client.slots().len(), G::Input::default);
        let frame = self.client.frame();
        if frame == Frame::ZERO || self.played.replace(frame) == Some(frame) {
            return;
        }
        let Self { game, held, client, rng, record, .. } = self;
        for (held, slot) in held.iter_mut().zip(client.slots().iter()) {
            *held = script(&mut Turn { slot, game, held, client, rng, record, may_command });
        }
    }

    fn take_events(&mut self, now: Duration) {
        while let Some(event) = self.client.next_event() {
            match event {
                Event::ResyncRequired { .. } if self.resyncs => self.client.resync(),
                Event::Desync { blamed, .. }
                    if self.resyncs && !(blamed & self.client.slots()).is_empty() =>
                {
                    self.client.resync()
                }
                _ => {}
            }
            self.record.add_event(now, event);
        }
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

fn scale(duration: Duration, numerator: i64, denominator: i64) -> Duration {
    Duration::from_nanos((duration.as_nanos() * numerator as u128 / denominator as u128) as u64)
}
