//! The relay as a state machine: routes datagrams to links, and messages to sessions.

mod admission;
mod directory;
mod ended;
mod gate;
mod peers;
mod porch;
mod rematch;
#[cfg(test)]
mod tests;
mod visits;

use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;
use std::time::{SystemTime, UNIX_EPOCH};

use directory::Directory;
use gate::Gate;
use lockstep_core::{Slot, SlotSet, Time};
use lockstep_link::{CloseReason, ConnectionId, SecretKey};
use lockstep_proto::history::History;
use lockstep_proto::wire::{Features, ToRelay};
use lockstep_proto::{MatchId, Refusal, RefusalReason};
use porch::Porch;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::carriers::carrier_of;
use crate::connections::{Connections, Role};
use crate::context::Context;
use crate::moves::{Moves, Standby};
use crate::refusals::malformed;
use crate::report::Events;
use crate::seal_key::SealKey;
use crate::session::{RefereeNews, Session};
use crate::token::{BootId, TokenKey};
use crate::{
    CarrierStats, Config, ConfigError, EndMatchError, KickError, RelayEvent, RelayStats,
    SessionSummary,
};

/// Hosts any number of sessions, without a socket or a clock.
///
/// Give it what has arrived with [`Relay::handle_datagram`], then call [`Relay::poll_transmit`]
/// until it has no more. Do that again at [`Relay::deadline`] if nothing arrives sooner.
pub struct Relay {
    cx: Context,
    gate: Gate,
    directory: Directory,
    porch: Porch,
    /// Replies to handshakes, which belong to no link.
    replies: VecDeque<(SocketAddr, Vec<u8>)>,
    message: Vec<u8>,
}

/// What a datagram has turned out to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Received {
    Junk,
    /// A handshake's request, which gets a reply. Its source may be forged.
    Request,
    /// A request that has proved its source, and opened a link.
    NewLink,
    /// A link has authenticated it.
    OnLink,
}

/// Past this many unsent handshake replies, requests are dropped.
const MAX_REPLIES: usize = 4096;

impl Relay {
    /// A relay whose [`Time::ZERO`] is `origin` on the calendar, by which tokens expire. `entropy`
    /// must be random and secret, and new on every start.
    ///
    /// # Errors
    /// If the config is not valid.
    pub fn new(
        mut config: Config,
        key: &SecretKey,
        origin: SystemTime,
        entropy: [u8; 32],
    ) -> Result<Self, ConfigError> {
        config.validate()?;
        config.correct();
        let mut rng = ChaCha20Rng::from_seed(entropy);
        let gate = Gate::new(key, &mut rng);
        let cx = Context {
            now: Time::ZERO,
            unix_origin: origin.duration_since(UNIX_EPOCH).unwrap_or_default(),
            connections: Connections::new(
                config.limits.max_backlog_bytes as usize,
                config.limits.max_concurrent_transfers as usize,
            ),
            features: Features::SUPPORTED,
            public_key: key.public_key(),
            token_key: TokenKey::new(key),
            seal_key: SealKey::new(key),
            boot: BootId(rng.next_u64()),
            moves: Moves::default(),
            stats: RelayStats::default(),
            events: Events::default(),
            is_draining: false,
            is_overloaded: false,
            config,
            rng,
        };
        Ok(Self {
            cx,
            gate,
            directory: Directory::default(),
            porch: Porch::default(),
            replies: VecDeque::new(),
            message: Vec::new(),
        })
    }

    /// Takes one datagram. Any bytes are safe.
    pub fn handle_datagram(&mut self, now: Time, from: SocketAddr, datagram: &[u8]) {
        self.receive(now, from, datagram);
    }

    /// [`Relay::handle_datagram`] that also says what the datagram was.
    pub(crate) fn receive(&mut self, now: Time, from: SocketAddr, datagram: &[u8]) -> Received {
        self.cx.now = now;
        let traffic = self.cx.connections.per_carrier.of(carrier_of(from));
        traffic.datagrams_received += 1;
        traffic.bytes_received += datagram.len() as u64;
        let mut received = match ConnectionId::of(datagram) {
            Some(id) if self.handle_link_datagram(id, from, datagram) => Received::OnLink,
            Some(_) => Received::Junk,
            None => self.handle_handshake(from, datagram),
        };
        if received == Received::Junk && self.cx.moves.standby.receive(now, datagram) {
            peers::poll_standby(&mut self.cx, &mut self.directory);
            received = Received::OnLink;
        }
        self.cx.stats.datagrams_dropped += u64::from(received == Received::Junk);
        received
    }

    /// Does what is due, replaces `out` by the next datagram, and returns where to send it.
    pub fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> Option<SocketAddr> {
        self.cx.now = now;
        self.directory.poll(&mut self.cx, self.gate.is_crowded(now));
        self.porch.poll(&mut self.cx, &self.directory);
        let has_standby_work = now >= self.cx.moves.standby.deadline();
        if has_standby_work {
            peers::poll_standby(&mut self.cx, &mut self.directory);
        }
        let destination = match self.replies.pop_front() {
            Some((to, reply)) => {
                reply.clone_into(out);
                to
            }
            None => has_standby_work
                .then(|| self.cx.moves.standby.poll_transmit(now, out))
                .flatten()
                .or_else(|| self.cx.connections.poll_transmit(now, out))?,
        };
        let traffic = self.cx.connections.per_carrier.of(carrier_of(destination));
        traffic.datagrams_sent += 1;
        traffic.bytes_sent += out.len() as u64;
        Some(destination)
    }

    /// When [`Relay::poll_transmit`] next has something to do; [`Time::NEVER`] on an idle relay.
    #[must_use]
    pub fn deadline(&self) -> Time {
        if self.replies.is_empty() {
            let moves = self.porch.deadline().min(self.cx.moves.standby.deadline());
            self.directory.deadline().min(self.cx.connections.deadline()).min(moves)
        } else {
            Time::ZERO
        }
    }

    /// Has the relay report every match from now on through [`Relay::next_event`], which the host
    /// must then keep calling.
    pub fn enable_events(&mut self) {
        self.cx.events.enable();
    }

    /// The oldest event that has not been taken.
    pub fn next_event(&mut self) -> Option<RelayEvent> {
        self.cx.events.pop()
    }

    /// Names the relay that sessions move to if this one dies or drains. While it does not answer, or has
    /// another key, they stay here and the log says why. It can be changed at any time.
    pub fn set_standby(&mut self, now: Time, standby: Option<Standby>) {
        self.cx.now = now;
        self.cx.moves.standby.set(now, standby);
    }

    /// Stops starting sessions, and hands those that can move over to the [standby](Relay::set_standby). Of
    /// the others, those that are not full are closed. Running matches go on, and still take reconnects
    /// and spectators.
    pub fn drain(&mut self, now: Time) {
        self.cx.now = now;
        self.directory.drain(&mut self.cx);
    }

    /// While the host has little time to spare, the relay refuses new sessions.
    #[cfg(any(test, feature = "tokio"))]
    pub(crate) fn set_overloaded(&mut self, is_overloaded: bool) {
        self.cx.is_overloaded = is_overloaded;
    }

    /// Whether a drain is over: no session is left, and none that has failed to move may be about to come back.
    #[must_use]
    pub fn is_drained(&self) -> bool {
        self.directory.is_drained(&self.cx)
    }

    /// Kicks the player of a slot, in a lobby or a match of any session. It is gone from one frame on for
    /// everyone, and its token does not get back in.
    ///
    /// # Errors
    /// See [`KickError`].
    pub fn kick(&mut self, id: MatchId, slot: Slot) -> Result<(), KickError> {
        let session = self.directory.find(id).ok_or(KickError::NoSuchMatch)?;
        self.directory.get_mut(session).kick(&mut self.cx, slot)
    }

    /// Ends a match without an outcome, or closes its lobby. Every player is told so, and its token does
    /// not get back in.
    ///
    /// # Errors
    /// See [`EndMatchError`].
    pub fn end_match(&mut self, id: MatchId) -> Result<(), EndMatchError> {
        let session = self.directory.find(id).ok_or(EndMatchError::NoSuchMatch)?;
        self.directory.get_mut(session).end_by_order(&mut self.cx)
    }

    /// Reports the inputs that it has held back, before the relay is dropped with matches still
    /// running. Their players take them up again if a relay with the same key appears.
    pub fn flush_events(&mut self) {
        self.directory.sessions_mut().for_each(|session| session.flush_events(&mut self.cx));
    }

    /// What the relay holds and has counted.
    #[must_use]
    pub fn stats(&self) -> RelayStats {
        let carriers = self.cx.connections.per_carrier.to_map();
        let total = |figure: fn(&CarrierStats) -> u64| carriers.values().map(figure).sum();
        RelayStats {
            datagrams_received: total(|it| it.datagrams_received),
            datagrams_sent: total(|it| it.datagrams_sent),
            bytes_received: total(|it| it.bytes_received),
            bytes_sent: total(|it| it.bytes_sent),
            carriers,
            connections: self.cx.connections.len(),
            sessions: self.directory.len(),
            transfers: self.cx.connections.running_transfers(),
            refusals: self.cx.connections.refusals().clone(),
            is_standby_ready: self.cx.moves.standby.contact().is_some_and(|it| it.has_room),
            is_overloaded: self.cx.is_overloaded,
            ..self.cx.stats
        }
    }

    /// Every session.
    pub fn sessions(&self) -> impl Iterator<Item = SessionSummary> {
        self.directory.sessions().map(Session::summary)
    }

    /// The inputs that the relay has published in a match, as far back as it holds them.
    #[doc(hidden)]
    #[must_use]
    pub fn history(&self, id: MatchId) -> Option<&History> {
        self.directory.find(id).map(|session| self.directory.get(session).history())
    }

    /// For a match that was taken up again after a restart, the slots whose players came back in time
    /// to offer their histories. The match's past rests on their word.
    #[doc(hidden)]
    #[must_use]
    pub fn restored_from(&self, id: MatchId) -> Option<SlotSet> {
        self.directory.get(self.directory.find(id)?).restored_from()
    }

    pub(crate) fn hear_referee(&mut self, id: MatchId, news: RefereeNews<'_>) {
        if let Some(session) = self.directory.find(id) {
            self.directory.get_mut(session).hear_referee(self.cx.now, news);
        }
    }

    /// The matches from before a restart that tokens have asked for since the last call.
    #[cfg(feature = "tokio")]
    pub(crate) fn take_returning(&mut self) -> impl Iterator<Item = MatchId> {
        self.directory.take_returning().into_iter()
    }

    /// The host knows that this match had ended before the restart.
    #[cfg(feature = "tokio")]
    pub(crate) fn note_ended(&mut self, id: MatchId) {
        self.directory.note_ended(&mut self.cx, id);
    }

    fn handle_handshake(&mut self, from: SocketAddr, datagram: &[u8]) -> Received {
        if self.replies.len() >= MAX_REPLIES {
            return Received::Junk;
        }
        let Some((reply, received)) = self.gate.receive(&mut self.cx, from, datagram) else {
            return Received::Junk;
        };
        self.replies.push_back((from, reply));
        received
    }

    /// Returns whether the link has accepted the datagram.
    fn handle_link_datagram(
        &mut self,
        id: ConnectionId,
        from: SocketAddr,
        datagram: &[u8],
    ) -> bool {
        let (now, limit) = (self.cx.now, self.cx.config.limits.max_bytes_per_second);
        let Some(connection) = self.cx.connections.get_mut(id) else { return false };
        let before = connection.link.stats().live_bytes_received;
        if !connection.link.receive(now, from, datagram) {
            return false;
        }

        let bytes = connection.link.stats().live_bytes_received - before;
        let outcome = if connection.role == Role::Peer || connection.charge(now, bytes, limit) {
            if let Role::Member(session, member) = connection.role {
                let session = self.directory.get_mut(session);
                session.hear(now, member);
                if connection.link.close_reason() == Some(CloseReason::Goodbye) {
                    session.hear_goodbye(member);
                }
            }
            self.handle_messages(id)
        } else {
            Err(Refusal::new(
                RefusalReason::TooManyBytes,
                format_args!("the limit is {limit} bytes a second"),
            ))
        };
        if let Err(refusal) = outcome {
            self.cx.connections.refuse(now, id, refusal);
        }
        true
    }

    fn handle_messages(&mut self, id: ConnectionId) -> Result<(), Refusal> {
        while let Some(connection) = self.cx.connections.get_mut(id) {
            let Some(bytes) = connection.link.next_message().map_err(malformed)? else { break };
            bytes.clone_into(&mut self.message);
            let Some(message) = ToRelay::decode(&self.message).map_err(malformed)? else {
                continue;
            };
            match (connection.role, message) {
                (Role::Visitor { .. } | Role::Peer, ToRelay::Peer { sealed }) => {
                    peers::hear_peer(&mut self.cx, &mut self.directory, &self.porch, id, sealed.0)?;
                }
                (Role::Visitor { .. }, message) => {
                    visits::hear(&mut self.cx, &mut self.directory, &mut self.porch, id, message)?;
                }
                (Role::Member(session, member), message) => {
                    if let Some(wish) =
                        self.directory.get_mut(session).handle(&mut self.cx, member, message)?
                    {
                        rematch::pass_on(&mut self.cx, &mut self.directory, session, wish)?;
                    }
                }
                (Role::Peer | Role::Closing, _) => {}
            }
        }
        Ok(())
    }
}

/// What a `Server` tells its relay about itself.
#[cfg(feature = "tokio")]
impl Relay {
    pub(crate) fn note_socket(&mut self, address: SocketAddr) {
        self.cx.moves.standby.is_ipv6 = address.is_ipv6();
    }

    /// Has the relays whose standby this one is send their browsers to this port.
    #[cfg(feature = "web")]
    pub(crate) fn note_web_port(&mut self, port: u16, is_secure: bool) {
        self.cx.moves.peers.web = Some(crate::moves::WebPort { port, is_secure });
    }

    pub(crate) fn enter_party(&mut self) {
        self.cx.moves.standby.enter_party();
    }

    /// [`Relay::set_standby`], at the time of the relay's last turn.
    pub(crate) fn change_standby(&mut self, standby: Option<Standby>) {
        self.cx.moves.standby.set(self.cx.now, standby);
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
