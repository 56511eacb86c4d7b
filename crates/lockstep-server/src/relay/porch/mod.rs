//! The relay's side of a move: it calls in those who knock, answers the relays whose standby it is, and
//! passes its own standby's answers on.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::ConnectionId;
use lockstep_proto::wire::{self, Rest, ToClient};
use lockstep_proto::{MatchId, Refusal};
use rand_chacha::rand_core::Rng;

use super::directory::Directory;
use super::rematch;
use crate::config::millis;
use crate::connections::Role;
use crate::context::Context;
use crate::member::SessionId;
use crate::moves::{
    Answer, Call, FromPeer, Group, Knock, Knocks, OpenLobby, Order, Pledge, Series, Status, Term,
    ToPeer,
};
use crate::outbox::{Links, Outbox};
use crate::refusals::malformed;
use crate::session::Reception;

/// A standby lets a silent relay have this long to come back, beyond the silence that its players have
/// sat out before they knocked.
const DOUBT: Duration = Duration::from_millis(500);
/// A call is repeated this often, since all the others wait for a player who has missed it.
const CALL_PACE: Duration = Duration::from_millis(25);
/// A session's place is kept for this long after its players have been called.
const ARRIVAL_TIME: Duration = Duration::from_secs(2);
/// The most lobbies that another relay is told of at once.
const MAX_STRAYS: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Porch {
    knocks: Knocks,
    /// The matches that have been called lately, and when.
    expected: VecDeque<(Time, MatchId)>,
}

impl Porch {
    pub(super) fn deadline(&self) -> Time {
        self.knocks.deadline()
    }

    /// Takes the knock of a player with this `pledge`, or of a spectator who is `watching`.
    pub(super) fn take_knock(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        pledge: Option<Pledge>,
        watching: Option<MatchId>,
        is_urged: bool,
    ) {
        let until = cx.now + gathering_time(cx) * 4 + millis(cx.config.limits.join_timeout_ms);
        let Some(visitor) = cx.connections.get_mut(connection) else { return };
        let Some(id) = pledge.as_ref().map(|it| it.term.id).or(watching) else { return };
        let (is_first, first) =
            (visitor.knocked_for.is_none(), *visitor.knocked_for.get_or_insert(id));
        // One link must not have the places of many sessions kept for it.
        if id != first && id != cx.board_key.next_match(first) {
            return;
        }
        if let (true, Role::Visitor { until: deadline, .. }) = (is_first, &mut visitor.role) {
            *deadline = until;
        }
        match pledge {
            Some(pledge) => self.knocks.add(Knock { connection, pledge, is_urged }),
            None if is_first => self.knocks.spectators.push((connection, id)),
            _ => {}
        }
    }

    pub(super) fn poll(&mut self, cx: &mut Context, directory: &Directory) {
        if cx.now < self.deadline() {
            return;
        }
        while self.expected.pop_front_if(|(at, _)| *at + ARRIVAL_TIME <= cx.now).is_some() {}
        let waits = |id| matches!(cx.connections.role(id), Some(Role::Visitor { .. }));
        for series in self.knocks.take_due(cx.now, waits) {
            let Some(promise) = self.decide(cx, directory, series) else { continue };
            for knock in self.knocks.groups.remove(&series).into_iter().flat_map(|it| it.knocks) {
                cx.connections.set_pace(knock.connection, CALL_PACE);
                cx.connections.tell(knock.connection, &ToClient::Come { promise: Rest(&promise) });
            }
        }
        self.knocks.spectators.retain(|&(connection, id)| {
            let is_here = match find(cx, directory, id) {
                Some(session) => directory.get(session).is_sure(),
                None => cx.moves.memory.has_taken(id) == Some(true),
            };
            if is_here {
                cx.connections.tell(connection, &ToClient::Come { promise: Rest(&[]) });
            }
            !is_here
        });
    }

    /// None until it is time to call a group in. Then it is the promise to ask of it, which may be empty.
    fn decide(
        &mut self,
        cx: &mut Context,
        directory: &Directory,
        series: Series,
    ) -> Option<Vec<u8>> {
        let group = self.knocks.groups.get_mut(&series)?;
        let (pledge, mut seats) = (group.newest(), group.seats(cx.now, &cx.connections));
        let session = find_any(cx, directory, group);
        let reception = match session {
            Some(session) => directory.get(session).reception(cx, &pledge, &mut seats),
            // Whoever comes is told how the match has ended.
            None if cx.moves.memory.is_here(&pledge.term, cx.boot) => Reception::Open,
            None => match Reception::of_takeover(cx, &pledge, &seats) {
                Reception::Shut if directory.ended().contains(pledge.term.id) => Reception::AsHome,
                reception => reception,
            },
        };
        group.enough_since =
            (reception != Reception::Shut).then(|| group.enough_since.unwrap_or(cx.now));
        let waited = cx.now.since(group.enough_since.unwrap_or(cx.now));
        let is_complete = pledge.term.roll.seats.is_subset(&seats);
        let is_urged = group.knocks.iter().all(|knock| knock.is_urged);
        let under_way =
            cx.moves.memory.call(series).filter(|_| session.is_some()).map(|it| it.epoch);
        let is_due = match reception {
            Reception::Open => true,
            Reception::Shut => false,
            Reception::AsStandby if under_way.is_some() => true,
            Reception::AsStandby if is_complete => is_urged || waited >= DOUBT,
            Reception::AsStandby => waited >= gathering_time(cx),
            // The standby goes first, so that the players do not swap places for ever.
            Reception::AsHome => waited >= gathering_time(cx) * 2,
        };
        if !is_due || reception != Reception::AsStandby {
            return is_due.then(Vec::new);
        }
        let id = pledge.term.id;
        if session.is_none() && self.expected.iter().all(|&(_, it)| it != id) {
            let coming = self.expected.iter().filter(|it| directory.find(it.1).is_none());
            if let Err(refusal) = directory.check_room(cx, id, coming.count()) {
                if !std::mem::replace(&mut group.is_turned_away, true) {
                    tracing::warn!(%id, cause = refusal.detail, "a match cannot move here");
                }
                return None;
            }
            self.expected.push_back((cx.now, id));
        }
        let latest = group.knocks.iter().map(|it| it.pledge.epoch).max()?;
        let epoch =
            under_way.filter(|&it| it >= latest).unwrap_or_else(|| latest.next(cx.rng.next_u32()));
        cx.moves.memory.note_call(&pledge.term, Call { seats, epoch });
        Some(epoch.promise(series, &cx.board_key))
    }

    /// Takes a message from another relay.
    pub(super) fn hear_peer(
        &self,
        cx: &mut Context,
        directory: &mut Directory,
        connection: ConnectionId,
        sealed: &[u8],
    ) -> Result<(), Refusal> {
        let Some(message) = ToPeer::open(sealed, &cx.board_key).map_err(malformed)? else {
            return Ok(());
        };
        if let Some(peer) = cx.connections.get_mut(connection) {
            peer.role = Role::Peer;
        }
        match message {
            ToPeer::Hello { boot, guests } => {
                cx.moves.peers.note(&cx.connections, boot, connection);
                guests.into_iter().for_each(|guest| cx.moves.standby.add_guest(guest));
                let has_room = directory.has_room(cx);
                let status = Status { boot: cx.boot, has_room, web: cx.moves.peers.web };
                tell_peer(cx, connection, &FromPeer::Status(status));
                let strays = directory.sessions().filter(|it| it.has_stray());
                let lobbies =
                    Vec::from_iter(strays.filter_map(|it| it.open_lobby(cx)).take(MAX_STRAYS));
                if !lobbies.is_empty() {
                    tell_peer(cx, connection, &FromPeer::Strays { lobbies });
                }
            }
            ToPeer::Offer { port } => {
                let address =
                    cx.connections.link(connection).map(|it| (it.address().ip(), port).into());
                address.into_iter().for_each(|guest| cx.moves.standby.add_guest(guest));
            }
            ToPeer::Settled { series, id, order } => {
                yield_to(cx, directory, series, id, order);
                cx.moves.memory.raise_floor(series, id, order);
            }
            ToPeer::Ended { id } => {
                if let Some(session) = directory.find(id) {
                    directory.get_mut(session).yield_to_result(cx);
                }
                directory.note_ended(cx, id);
            }
            ToPeer::Ask { series, id, order, would_keep, has_result } => {
                yield_to(cx, directory, series, id, order);
                let answer =
                    self.answer(cx, directory, (series, id, order), would_keep, has_result);
                tell_peer(cx, connection, &FromPeer::Answer { series, id, order, answer });
            }
        }
        Ok(())
    }

    fn answer(
        &self,
        cx: &mut Context,
        directory: &Directory,
        (series, id, order): (Series, MatchId, Order),
        would_keep: bool,
        has_result: bool,
    ) -> Answer {
        if let Some(epoch) = cx.moves.memory.taken(series).filter(|&it| it > order.epoch) {
            return Answer::Taken(epoch);
        }
        if !has_result && directory.ended().contains(id) {
            return Answer::Ended;
        }
        let is_gathering = |group: &Group| {
            let seats = group.seats(cx.now, &cx.connections);
            !group.is_turned_away
                && Reception::of_takeover(cx, &group.newest(), &seats) != Reception::Shut
        };
        let is_wanted = self.knocks.groups.get(&series).is_some_and(is_gathering)
            || self.expected.iter().any(|&(at, it)| it == id && cx.now < at + ARRIVAL_TIME)
            || find(cx, directory, id).is_some_and(|it| directory.get(it).is_taking_over(cx));
        let is_kept = would_keep && !is_wanted && cx.moves.memory.leave_to(series, id, order);
        if is_kept { Answer::Kept } else { Answer::Open }
    }
}

/// What a `Server` tells its relay about itself.
#[cfg(feature = "tokio")]
impl super::Relay {
    pub(crate) fn note_socket(&mut self, address: std::net::SocketAddr) {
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

    /// [`Relay::set_standby`](super::Relay::set_standby), at the time of the relay's last turn.
    pub(crate) fn change_standby(&mut self, standby: Option<crate::Standby>) {
        self.cx.moves.standby.set(self.cx.now, standby);
    }
}

/// Takes the standby's answers to their sessions, and keeps in touch with it.
pub(super) fn poll_standby(cx: &mut Context, directory: &mut Directory) {
    while let Some(message) = cx.moves.standby.next_message(cx.now, cx.boot) {
        match message {
            FromPeer::Answer { series, id, order, answer } => {
                let Some(session) = directory.find(id) else { continue };
                directory.get_mut(session).hear_standby(cx, series, order, answer);
                if answer == Answer::Ended {
                    directory.note_ended(cx, id);
                }
            }
            FromPeer::Strays { lobbies } => follow_strays(cx, directory, &lobbies),
            FromPeer::Status(_) => {}
        }
    }
    cx.moves.standby.poll(cx.now, (cx.boot, cx.public_key, &cx.board_key), &mut cx.rng);
}

/// Hands over the lobbies whose other players wait at the standby. If each relay has some who came from
/// the other, only one of the two does.
fn follow_strays(cx: &Context, directory: &mut Directory, lobbies: &[OpenLobby]) {
    let gives_way = cx.moves.standby.contact().is_some_and(|it| cx.boot.0 < it.boot.0);
    for session in directory.sessions_mut().filter(|it| gives_way || !it.has_stray()) {
        if session.open_lobby(cx).is_some_and(|own| lobbies.iter().any(|it| own.fits_into(it))) {
            session.follow_strays(cx.now);
        }
    }
}

fn tell_peer(cx: &mut Context, to: ConnectionId, message: &FromPeer) {
    let bytes = wire::to_vec(message);
    cx.connections.tell(to, &ToClient::Peer { message: Rest(&bytes) });
}

/// Another relay has the session at `order`. A copy of an earlier epoch is dropped.
fn yield_to(
    cx: &mut Context,
    directory: &mut Directory,
    series: Series,
    id: MatchId,
    order: Order,
) {
    let is_earlier = |term: &Term| term.series == series && term.order.epoch < order.epoch;
    if let Some(session) = directory.find(id)
        && directory.get(session).term().is_some_and(is_earlier)
    {
        directory.get_mut(session).yield_to(cx, order.epoch);
    }
}

/// The session of a match, or of the rematch that has followed it.
fn find(cx: &Context, directory: &Directory, id: MatchId) -> Option<SessionId> {
    rematch::find_after(cx, directory, id).or_else(|| directory.find(id))
}

fn find_any(cx: &Context, directory: &Directory, group: &Group) -> Option<SessionId> {
    let earlier = || group.knocks.iter().find_map(|it| directory.find(it.pledge.term.id));
    find(cx, directory, group.newest().term.id).or_else(earlier)
}

/// How long a majority waits for the other players. The rest of the usual wait is their silence.
fn gathering_time(cx: &Context) -> Duration {
    millis(cx.config.session.recovery_wait_ms) * 3 / 4
}
