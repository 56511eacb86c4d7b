//! The public face of a client. It owns the [`Transport`], and moves datagrams between that and the
//! client's state.

mod presentation;
mod session;
mod ways;

use std::fmt;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use lockstep_core::{CommandError, Frame, Pass, Slot, SlotSet, Time};
use lockstep_link::{DirectLink, MAX_DATAGRAM_BYTES};
use lockstep_proto::{Game, MatchInfo};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;
use ways::Ways;

use crate::connection::{Admission, Place, Uplink};
use crate::context::Context;
use crate::event::Events;
use crate::platform::{self, Instant, Page, RelayAddress};
use crate::play::Match;
use crate::presentation::EffectQueue;
use crate::replay::Recorder;
use crate::session::Session;
use crate::state::State;
use crate::transport::NoTransport;
use crate::{
    Choices, Entry, Error, Event, Monitor, Options, Phase, Recording, SeatToken, Transport,
};

/// The most datagrams that one call takes, so that a flood cannot hold the game.
const MAX_DATAGRAMS_PER_CALL: usize = 1024;

/// One machine's part in a match of the game `G`. No call blocks, apart from looking up a host name,
/// and no runtime is needed. It is `Send` and `Sync` if the game's types are.
///
/// Dropping it gives its seat up, with one datagram that may be lost. [`Client::leave`] repeats
/// it until it arrives, and [`Client::disconnect`] keeps the seat.
pub struct Client<G: Game> {
    /// Never locked. It makes the client `Sync`, for an ECS resource, without asking that of a transport.
    ways: Mutex<Ways>,
    cx: Context,
    state: State<G>,
    /// Holds one incoming message or one outgoing datagram at a time.
    buffer: Vec<u8>,
    page: Page,
}

impl<G: Game> Client<G> {
    /// Joins the session `key` on `relay`, creating it if there is none. The match starts when it is
    /// full.
    ///
    /// A native game gives the relay's UDP address, as any [`ToSocketAddrs`](std::net::ToSocketAddrs).
    /// Every address of a name is tried. To have it looked up again after a silence, give
    /// `UdpTransport::connect_by_name` to [`Client::with_transport`].
    ///
    /// In a browser, give the relay's URL as text. A page that is reloaded takes its seat back here.
    ///
    /// # Errors
    /// If no socket can be opened, or the URL is not valid. The relay's answer comes later, as an [`Event`].
    pub fn join(relay: impl RelayAddress, key: &str, options: Options) -> Result<Self, Error> {
        Self::with_transport(platform::connect(relay)?, Entry::Join(key), options)
    }

    /// Watches the existing session `key` on `relay`.
    ///
    /// # Errors
    /// As [`Client::join`].
    pub fn spectate(relay: impl RelayAddress, key: &str, options: Options) -> Result<Self, Error> {
        Self::with_transport(platform::connect(relay)?, Entry::Spectate(key), options)
    }

    /// Takes a seat back with its [`Client::token`], for a game that starts anew.
    ///
    /// # Errors
    /// As [`Client::join`].
    pub fn resume(
        relay: impl RelayAddress,
        token: &SeatToken,
        options: Options,
    ) -> Result<Self, Error> {
        Self::with_transport(platform::connect(relay)?, Entry::Resume(token), options)
    }

    /// Plays without a relay, with [`Options::local_players`] slots and no input delay. Inputs and
    /// commands may be as large as any relay allows, and [`Options::pacing`] only picks the default rate.
    ///
    /// # Errors
    /// If the player count or the rate is out of range.
    pub fn offline(options: Options) -> Result<Self, Error> {
        Self::with_transport(NoTransport(Instant::now()), Entry::Offline, options)
    }

    /// Enters a match over any transport.
    ///
    /// # Errors
    /// If the transport has no randomness, an option is out of range, or a save is of another game.
    pub fn with_transport(
        mut transport: impl Transport + 'static,
        entry: Entry<'_>,
        mut options: Options,
    ) -> Result<Self, Error> {
        if let Some(save) = &options.save {
            save.check_game::<G>(&options.game_version)?;
        }
        let page = Page::enter(entry, &mut options);
        let mut rng = ChaCha20Rng::from_seed(transport.entropy()?);
        let admission =
            Admission::new(entry, &options, transport.relay_address().is_some(), &mut rng)?;
        let mut uplink = Uplink::new(entry, &options, &transport, rng)?;
        admission.say_if_ready(&mut uplink);
        let (events, session) = (Events::default(), Session::new(&options));
        Ok(Self {
            ways: Mutex::new(Ways::new(Box::new(transport))),
            cx: Context {
                now: Time::ZERO,
                options,
                admission,
                uplink,
                events,
                effects: EffectQueue::default(),
                session,
                recorder: None,
                outcome: None,
            },
            state: State::Connecting { since: None },
            buffer: Vec::with_capacity(MAX_DATAGRAM_BYTES),
            page,
        })
    }

    /// Talks to the relay, corrects any wrong prediction, and runs the frames that are due, with
    /// `input` as what the local player holds. Returns how many new frames it ran: as many as
    /// [`Options::max_frames_per_call`] allows, and none before the match starts.
    ///
    /// Call it once per rendered frame, always with the same game. The render rate need not be the
    /// match's, and may be as low as one call a second. A spectator's input is ignored.
    ///
    /// # Errors
    /// See [`Error`].
    pub fn run_frames(&mut self, game: &mut G, input: G::Input) -> Result<u32, Error> {
        self.run_frames_with(game, &[input], |_, _| {})
    }

    /// [`Client::run_frames`] with one input for each of [`Client::slots`], in order. While there are
    /// none, any number is ignored. `on_frame` sees the game after every frame, new or run again, which
    /// is the place to feed a [`Smoother`](crate::Smoother).
    ///
    /// # Errors
    /// See [`Error`].
    pub fn run_frames_with(
        &mut self,
        game: &mut G,
        inputs: &[G::Input],
        on_frame: impl FnMut(&G, Pass),
    ) -> Result<u32, Error> {
        let known = self.slots().len();
        self.read_clock();
        // This comes before the new events, so that the game has had a look at the state that is replaced.
        if let Some(current) = self.state.current() {
            current.resync_if_needed(&mut self.cx);
        }
        self.receive();
        // The caller cannot have known of slots that this very call has brought.
        let slots = self.slots().len();
        let inputs = (slots == known || slots == inputs.len()).then_some(inputs);
        let transport = &*inside(&mut self.ways).first;
        let frames = self.state.run_frames(&mut self.cx, game, inputs, on_frame, transport);
        self.transmit();
        frames
    }

    /// Talks to the relay without running the game: while it loads, and while leaving.
    ///
    /// # Errors
    /// See [`Error`].
    pub fn poll(&mut self) -> Result<(), Error> {
        self.read_clock();
        self.receive();
        self.transmit();
        self.state.check()
    }

    /// Has `command` run exactly once, on the same frame everywhere, after those sent before it.
    ///
    /// # Errors
    /// See [`CommandError`].
    pub fn send_command(&mut self, command: &G::Command) -> Result<(), CommandError> {
        self.send_command_as(self.slot().ok_or(CommandError::NotPlaying)?, command)
    }

    /// [`Client::send_command`] for one of several local slots.
    ///
    /// # Errors
    /// See [`CommandError`].
    pub fn send_command_as(
        &mut self,
        slot: Slot,
        command: &G::Command,
    ) -> Result<(), CommandError> {
        self.state.current().ok_or(CommandError::NotPlaying)?.send_command(slot, command)
    }

    /// The oldest event that has not been taken. Unlike [`Client::events`], it leaves the client free
    /// to act on each.
    pub fn next_event(&mut self) -> Option<Event> {
        self.cx.events.pop()
    }

    /// Takes the events, oldest first.
    pub fn events(&mut self) -> impl Iterator<Item = Event> {
        std::iter::from_fn(|| self.next_event())
    }

    /// Says that the game has loaded, and its player is ready. See [`Options::wait_for_ready`]. After
    /// the end of a match, it counts for the rematch.
    pub fn set_ready(&mut self) {
        if self.state.last_match().is_some_and(|it| it.has_ended()) {
            self.cx.admission.set_ready_for_any_match();
        }
        self.cx.admission.set_ready(&mut self.cx.uplink);
    }

    /// Under rollback, replaces the session's input delay for this client, and ends any adaptive
    /// delay. The relay may still ask for more.
    pub fn set_input_delay_frames(&mut self, frames: u32) {
        self.cx.options.input_delay_frames = Some(frames);
        if let Some(current) = self.state.current() {
            current.input_delay().set_fixed(frames);
        }
    }

    /// Replaces a diverged state without leaving the match: by a snapshot if the session has them,
    /// and otherwise by running the match again from its start. The player's input goes on counting.
    /// It ends in [`Event::ResumedFromSnapshot`], [`Event::ResumedFromStart`] or
    /// [`Event::ResyncFailed`].
    pub fn resync(&mut self) {
        self.read_clock();
        if let Some(current) = self.state.current() {
            current.resync(&mut self.cx);
        }
    }

    /// Changes [`Options::auto_resync`], for the testkit.
    #[doc(hidden)]
    pub fn set_auto_resync(&mut self, on: bool) {
        self.cx.options.auto_resync = on;
    }

    /// The first frame for which the client lacks some input, for the testkit.
    #[doc(hidden)]
    #[must_use]
    pub fn received_frame(&self) -> Frame {
        self.state.last_match().map_or(Frame::ZERO, |last| last.history().complete())
    }

    /// What the game has chosen, for the testkit.
    #[doc(hidden)]
    #[must_use]
    pub fn choices(&self) -> Choices {
        self.cx.options.choices()
    }

    /// Records the match to `out` from its start; or, after a late join, from the next checksum. The
    /// recording ends with the match, so call this again for a rematch. A thread does the writing, except in
    /// a browser: give a [`ReplayBuffer`](crate::ReplayBuffer) there.
    ///
    /// # Errors
    /// If the thread that writes cannot be started.
    pub fn record(&mut self, out: impl Write + Send + 'static) -> Result<Recording, Error> {
        let (recording, chunks) = Recording::start(out)?;
        self.cx.recorder = Some(Recorder::new(chunks, self.cx.options.game_version.clone()));
        Ok(recording)
    }

    /// Gives the seat up for good, after the input and commands given so far. Go on polling until
    /// the phase is [`Phase::Ended`], which takes a round trip, and at most 2 s on a bad path.
    ///
    /// A client that has commands to send while it is reconnecting first waits up to 2 s more for the
    /// relay, and up to 7 s once that answers. If it stays cut off, they are lost, and its seat may stay
    /// held. So are commands that the session's limits would hold for over a second.
    pub fn leave(&mut self) {
        self.read_clock();
        self.state.leave(&mut self.cx);
        self.transmit();
    }

    /// Closes the connection, and leaves the seat held for [`Client::resume`]. In a browser, a seat that
    /// the tab got by [`Client::join`] also goes to its next `join` of that session.
    pub fn disconnect(mut self) {
        self.read_clock();
        self.close_and_keep_seat();
    }

    /// Where the client is in its life.
    #[must_use]
    pub fn phase(&self) -> Phase {
        self.state.phase(&self.cx)
    }

    /// Whether the match has started and not ended, and the client is still in it.
    #[must_use]
    pub fn is_running(&self) -> bool {
        matches!(&self.state, State::Joined { current, .. } if current.has_started() && !current.has_ended())
    }

    /// Whether the client only watches.
    #[must_use]
    pub fn is_spectating(&self) -> bool {
        self.cx.admission.is_to_watch()
    }

    /// The local player's slot, or the lowest of several. None for a spectator, and before joining.
    #[must_use]
    pub fn slot(&self) -> Option<Slot> {
        self.slots().first()
    }

    /// All the local slots.
    #[must_use]
    pub fn slots(&self) -> SlotSet {
        self.state.last_match().map_or(SlotSet::EMPTY, Match::slots)
    }

    /// The session's options, seed and settings, once the client has joined.
    #[must_use]
    pub fn match_info(&self) -> Option<&MatchInfo> {
        self.state.last_match().map(Match::info)
    }

    /// The secret that takes this seat back from a new process.
    #[must_use]
    pub fn token(&self) -> Option<&SeatToken> {
        self.cx.admission.token()
    }

    /// The frame that the game's state is at.
    #[must_use]
    pub fn frame(&self) -> Frame {
        self.state.last_match().map_or(Frame::ZERO, Match::frame)
    }

    /// The frames before this one will never be rolled back. The relay has published them, so they are
    /// in this client's replay, and the other members get them even if this one now leaves.
    #[must_use]
    pub fn confirmed_frame(&self) -> Frame {
        self.state.last_match().map_or(Frame::ZERO, Match::confirmed_frame)
    }

    /// How far the last call was from the latest frame to the next, from 0 to 1, for drawing between
    /// two states.
    #[must_use]
    pub fn interpolation(&self) -> f32 {
        self.state.last_match().map_or(0.0, Match::interpolation)
    }

    /// Frames, delays, rollbacks, the link and the other players, for a HUD.
    #[must_use]
    pub fn monitor(&self) -> Monitor {
        let monitor = self.state.last_match().map(Match::monitor).unwrap_or_default();
        let network = self.cx.uplink.online().map(|online| online.stats()).unwrap_or_default();
        let mut monitor = Monitor { phase: self.phase(), network, ..monitor };
        // A relay of the first release reports no round trips in a lobby.
        for own in monitor.players.iter_mut().filter(|it| it.is_local && it.round_trip.is_zero()) {
            own.round_trip = network.round_trip.unwrap_or_default();
        }
        if let Some(board) = self.cx.session.board() {
            for player in &mut monitor.players {
                player.is_connected = board.seat_at(player.slot).is_some_and(|it| it.is_connected);
            }
        }
        monitor
    }

    fn read_clock(&mut self) {
        self.cx.now = Time::ZERO + inside(&mut self.ways).first.now();
    }

    fn receive(&mut self) {
        let (mut datagram, ways) = ([0; MAX_DATAGRAM_BYTES], inside(&mut self.ways));
        let main = self.cx.uplink.online().map_or(&Place::First, |it| it.whereabouts.main());
        if let Some(transport) = ways.to(main) {
            for _ in 0..MAX_DATAGRAMS_PER_CALL {
                let Some((len, from)) = transport.receive_with_source(&mut datagram) else { break };
                let datagram = &datagram[..len.min(MAX_DATAGRAM_BYTES)];
                if DirectLink::id_of(datagram).is_none() {
                    self.state.handle_datagram(&mut self.cx, datagram, || {
                        transport.try_another_address()
                    });
                } else if let Some((current, from)) = self.state.current().zip(from) {
                    current.receive_direct(self.cx.now, from, datagram);
                }
            }
            if let Some(online) = self.cx.uplink.online_mut() {
                online.observe(transport);
            }
        }
        // All that its own relay has said is taken first, so that the client has it when it moves.
        self.state.update(&mut self.cx, &mut self.buffer);
        if self.receive_from_standby(&mut datagram) {
            self.state.update(&mut self.cx, &mut self.buffer);
        }
        self.report_move();
    }

    /// Returns whether anything has come.
    fn receive_from_standby(&mut self, buffer: &mut [u8]) -> bool {
        let side = self.cx.uplink.online().and_then(|it| it.knocking_at());
        let Some(transport) = side.and_then(|it| inside(&mut self.ways).to(it)) else {
            return false;
        };
        for count in 0..MAX_DATAGRAMS_PER_CALL {
            let Some(len) = transport.receive(buffer) else { return count > 0 };
            let datagram = &buffer[..len.min(buffer.len())];
            if self.state.handle_standby_datagram(&mut self.cx, datagram) {
                break;
            }
        }
        true
    }

    /// Tells the game of a move, once the new relay has let the client in.
    fn report_move(&mut self) {
        let is_in = self.state.last_match().is_some_and(Match::is_welcome);
        let Some(online) = self.cx.uplink.online_mut().filter(|_| is_in) else { return };
        if online.whereabouts.take_move() {
            let first = || inside(&mut self.ways).first.relay_address();
            let address = online.whereabouts.main().address().or_else(first).unwrap_or_default();
            self.cx.events.push(Event::RelayChanged { address });
        }
    }

    fn close_and_keep_seat(&mut self) {
        self.update_page(true);
        self.state.disconnect(&mut self.cx);
    }

    fn update_page(&mut self, has_ended: bool) {
        let token = self.cx.admission.token().filter(|_| self.state.may_have_seat());
        self.page.update(token, has_ended);
    }

    fn transmit_direct(&mut self) {
        let Some(online) = self.cx.uplink.online().filter(|_| self.cx.options.direct_paths) else {
            return;
        };
        let transport = inside(&mut self.ways).to(online.whereabouts.main());
        if let Some((current, transport)) = self.state.current().zip(transport) {
            current.transmit_direct(&mut self.cx, transport, &mut self.buffer);
        }
    }

    fn transmit(&mut self) {
        self.update_page(self.phase() == Phase::Ended);
        let Some(online) = self.cx.uplink.online_mut() else { return };
        let (now, ways) = (self.cx.now, inside(&mut self.ways));
        while online.poll_transmit(now, &mut self.buffer) {
            ways.send(Some(online.whereabouts.main()), &self.buffer);
        }
        while online.poll_transmit_to_standby(now, &mut self.buffer) {
            ways.send(online.knocking_at(), &self.buffer);
        }
        ways.keep_only([Some(online.whereabouts.main()), online.knocking_at()]);
        // On a thin line, hints must not get ahead of the relay's stream.
        self.transmit_direct();
    }
}

fn inside<T>(mutex: &mut Mutex<T>) -> &mut T {
    mutex.get_mut().unwrap_or_else(PoisonError::into_inner)
}

/// A game that panics keeps its seat, as it would in any other crash. So does a page that is unloaded.
impl<G: Game> Drop for Client<G> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        self.read_clock();
        if Page::is_unloading() && !self.state.is_out() {
            self.close_and_keep_seat();
        } else {
            self.state.leave_now(&mut self.cx);
        }
        self.transmit();
    }
}

impl<G: Game> fmt::Debug for Client<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("phase", &self.phase())
            .field("slots", &self.slots())
            .field("frame", &self.frame())
            .finish_non_exhaustive()
    }
}
