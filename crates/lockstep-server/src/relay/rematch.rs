//! Takes a session's members from one match to the next.
//!
//! The next match is a session of its own under the same key, whose lobby starts with the same seats.
//! Each member goes over once it has seen the end, so a spectator behind a broadcast delay misses
//! nothing. A match's ID gives that of the next, so a token finds its way there even after a restart.

use lockstep_proto::wire::ToClient;
use lockstep_proto::{Action, Denial, DenialReason, MatchId, Refusal};

use super::directory::Directory;
use crate::context::Context;
use crate::member::SessionId;
use crate::outbox::Outbox;
use crate::refusals::everyone_left;
use crate::session::{ForRematch, Session};

/// A member who was away can follow its session over this many matches.
const MAX_MATCHES_MISSED: usize = 8;

/// Does in the next match what a member has asked for in the session `from`.
pub(super) fn pass_on(
    cx: &mut Context,
    directory: &mut Directory,
    from: SessionId,
    wish: ForRematch,
) -> Result<(), Refusal> {
    match wish {
        ForRematch::Open(member) => {
            if let Err(Refusal { detail, .. }) = call(cx, directory, from) {
                let denial = Denial::new(Action::Rematch, DenialReason::NotNow, detail);
                cx.connections.tell(member.connection, &ToClient::Denied { denial });
            }
            Ok(())
        }
        ForRematch::Enter(member) => {
            let next = find_or_open(cx, directory, from)?;
            let Some(traveller) = directory.get_mut(from).see_off(cx, member) else {
                return Ok(());
            };
            directory.get_mut(next).receive(cx, traveller)
        }
        ForRematch::Leave(seat) => {
            if let Some(next) = find_after(cx, directory, directory.get(from).match_id()) {
                directory.get_mut(next).give_up(seat);
            }
            Ok(())
        }
    }
}

/// The first session that holds a later match than `id` of the same series.
pub(super) fn find_after(cx: &Context, directory: &Directory, id: MatchId) -> Option<SessionId> {
    let series = std::iter::successors(Some(id), |&id| Some(cx.seal_key.next_match(id)));
    series.skip(1).take(MAX_MATCHES_MISSED).find_map(|id| directory.find(id))
}

/// Opens the lobby that follows the match of `from`, and then has its members go there.
pub(super) fn call(
    cx: &mut Context,
    directory: &mut Directory,
    from: SessionId,
) -> Result<SessionId, Refusal> {
    let next = find_or_open(cx, directory, from)?;
    directory.get_mut(from).mark_succeeded(cx);
    Ok(next)
}

fn find_or_open(
    cx: &mut Context,
    directory: &mut Directory,
    from: SessionId,
) -> Result<SessionId, Refusal> {
    if let Some(next) = find_after(cx, directory, directory.get(from).match_id()) {
        return Ok(next);
    }
    let (charter, board) = directory.get_mut(from).charter_rematch(cx).ok_or_else(everyone_left)?;
    if directory.ended().contains(board.id) {
        return Err(everyone_left());
    }
    let may_have_run = directory.get(from).is_taken_up();
    let inheritance = directory.get(from).bequeath(board.id);
    directory.open(cx, charter, |cx, id, charter| {
        let session = Session::new(cx, id, charter, Some(board)).inheriting(inheritance);
        if may_have_run { session.into_old_lobby(cx) } else { session }
    })
}
