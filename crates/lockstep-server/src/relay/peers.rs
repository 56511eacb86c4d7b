//! The talk between relays: this one answers those whose standby it is, and passes its own standby's answers to
//! the sessions.

use lockstep_link::ConnectionId;
use lockstep_proto::wire::{self, Rest, ToClient};
use lockstep_proto::{MatchId, Refusal};

use super::directory::Directory;
use super::porch::Porch;
use crate::connections::Role;
use crate::context::Context;
use crate::moves::{Answer, FromPeer, OpenLobby, Series, Status, Term, TermNumber, ToPeer};
use crate::outbox::{Links, Outbox};
use crate::refusals::malformed;

/// The most lobbies that another relay is told of at once.
const MAX_STRAYS: usize = 512;

/// Takes a message from another relay.
pub(super) fn hear_peer(
    cx: &mut Context,
    directory: &mut Directory,
    porch: &Porch,
    connection: ConnectionId,
    sealed: &[u8],
) -> Result<(), Refusal> {
    let Some(message) = ToPeer::open(sealed, &cx.seal_key).map_err(malformed)? else {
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
            if let Some(link) = cx.connections.link(connection) {
                cx.moves.standby.add_guest((link.address().ip(), port).into());
            }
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
            let answer = answer(cx, directory, porch, (series, id, order), would_keep, has_result);
            tell_peer(cx, connection, &FromPeer::Answer { series, id, order, answer });
        }
    }
    Ok(())
}

fn answer(
    cx: &mut Context,
    directory: &Directory,
    porch: &Porch,
    (series, id, order): (Series, MatchId, TermNumber),
    would_keep: bool,
    has_result: bool,
) -> Answer {
    if let Some(epoch) = cx.moves.memory.taken(series).filter(|&it| it > order.epoch) {
        return Answer::Taken(epoch);
    }
    if !has_result && directory.ended().contains(id) {
        return Answer::Ended;
    }
    let is_wanted = porch.is_wanted(cx, directory, series, id);
    let is_kept = would_keep && !is_wanted && cx.moves.memory.leave_to(series, id, order);
    if is_kept { Answer::Kept } else { Answer::Open }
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
            // The watch on the standby has taken it.
            FromPeer::Status(_) => {}
        }
    }
    cx.moves.standby.poll(cx.now, (cx.boot, cx.public_key, &cx.seal_key), &mut cx.rng);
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
    order: TermNumber,
) {
    let is_earlier = |term: &Term| term.series == series && term.order.epoch < order.epoch;
    if let Some(session) = directory.find(id)
        && directory.get(session).term().is_some_and(is_earlier)
    {
        directory.get_mut(session).yield_to(cx, order.epoch);
    }
}
