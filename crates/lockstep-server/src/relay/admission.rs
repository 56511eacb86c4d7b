//! Answers a visitor's request: finds or creates its session, and checks that it may enter.

use lockstep_core::Rate;
use lockstep_link::ConnectionId;
use lockstep_proto::limits::MAX_FIRST_FRAME;
use lockstep_proto::session::Board;
use lockstep_proto::wire::{FeatureSets, ToClient, ToRelay, Wishes};
use lockstep_proto::{MatchId, MatchInfo, Refusal, RefusalReason, Rules};
use rand_chacha::rand_core::Rng;

use super::directory::Directory;
use super::rematch;
use crate::Config;
use crate::context::Context;
use crate::member::SessionId;
use crate::moves::{Pledge, Reach};
use crate::outbox::Outbox;
use crate::refusals::{
    draining, everyone_left, malformed, moved, not_allowed, not_brought_back, recovering,
};
use crate::session::{Age, Introduction, Joiner, Position, Returner, Session, Terms};
use crate::token::{Charter, Claims};

const MAX_GAME_VERSION_BYTES: usize = 128;
/// The most slots of one client.
const MAX_LOCAL_PLAYERS: u8 = 8;

/// A client that has not been let into a session.
#[derive(Debug, Clone, Copy)]
pub(super) struct Visitor<'a> {
    pub(super) connection: ConnectionId,
    /// None if it has said nothing of its features.
    pub(super) features: Option<FeatureSets>,
    pub(super) pledge: Option<&'a Pledge>,
    pub(super) has_strayed: bool,
}

pub(super) fn admit(
    cx: &mut Context,
    directory: &mut Directory,
    visitor: Visitor<'_>,
    introduction: Introduction<'_>,
    request: ToRelay<'_>,
) -> Result<(), Refusal> {
    let (connection, required) =
        (visitor.connection, visitor.features.unwrap_or_default().required);
    required.check_relay(cx.features)?;
    match request {
        ToRelay::Join { key, game_version, ticket, client, local_players, wishes, settings } => {
            check_names(&cx.config, key, game_version)?;
            if !(1..=MAX_LOCAL_PLAYERS).contains(&local_players) {
                return Err(not_allowed(format_args!(
                    "one client has from 1 to {MAX_LOCAL_PLAYERS} players"
                )));
            }
            let identity = check_ticket(cx, ticket.0, key, Some(local_players))?;
            let mut session = match directory.find_key(key) {
                Some(session) => session,
                None => {
                    let mut info = new_match(cx, wishes, settings)?;
                    let board = required
                        .has_board()
                        .then(|| new_board(&mut info, &introduction))
                        .transpose()?;
                    let charter = Charter {
                        info,
                        key: key.into(),
                        game_version: game_version.into(),
                        features: required,
                    };
                    directory.open_new(cx, charter, board)?
                }
            };
            agree(cx, visitor, directory.get(session).terms(), game_version)?;
            let joiner =
                Joiner { connection, client, identity, slots: local_players.into(), introduction };
            if directory.get(session).awaits_rematch() {
                directory.get(session).check_place_for(cx, &joiner)?;
                session = rematch::call(cx, directory, session)?;
            }
            directory.get_mut(session).join(cx, joiner)?;
            if visitor.has_strayed {
                directory.get_mut(session).note_stray();
            }
            Ok(())
        }
        ToRelay::Spectate { key, game_version, ticket, watching, from, need } => {
            check_names(&cx.config, key, game_version)?;
            check_ticket(cx, ticket.0, key, None)?;
            check_room_to_watch(cx, directory)?;
            let found = watching
                .map_or_else(
                    || directory.find_key(key),
                    |id| directory.find(id).or_else(|| rematch::find_after(cx, directory, id)),
                )
                .filter(|&session| directory.get(session).terms().key == key);
            let session = match found {
                Some(session) => session,
                None if watching.is_some_and(|id| cx.moves.memory.has_taken(id) == Some(false)) => {
                    return Err(send_onward(cx, connection));
                }
                None if watching.is_some() && !directory.expects_returns(cx.now) => {
                    return Err(not_brought_back());
                }
                None if watching.is_none() && directory.has_dormant(key) => {
                    return Err(recovering());
                }
                None => {
                    let detail = "nobody is playing under this key";
                    return Err(Refusal::new(RefusalReason::NoSuchSession, detail));
                }
            };
            agree(cx, visitor, directory.get(session).terms(), game_version)?;
            let is_same_match = watching.is_none_or(|id| id == directory.get(session).match_id());
            if is_same_match && watching.is_some() && directory.get(session).may_have_started(cx) {
                return Err(recovering());
            }
            let position = Position { from, need, may_predate_restart: watching.is_some() };
            let position = if is_same_match { position } else { Position::START };
            directory.get_mut(session).spectate(cx, connection, introduction.holds, position)
        }
        ToRelay::Resume { token, game_version, client, takes_over, from, need } => {
            let claims = cx.token_key.verify(token.0, cx.unix_ms())?;
            check_version(&claims.charter.game_version, game_version)?;
            claims.charter.features.check_relay(cx.features)?;
            let id = claims.charter.info.id;
            let board = introduction.board.filter(|board| board.id == id);
            let pledge = visitor.pledge.filter(|it| is_pledge_for(cx, it, &claims));
            let session =
                find_match(cx, directory, &claims, board.as_ref(), pledge).map_err(|refusal| {
                    if refusal.reason == RefusalReason::Moved {
                        send_onward(cx, connection)
                    } else {
                        refusal
                    }
                })?;
            agree(cx, visitor, directory.get(session).terms(), game_version)?;
            let age =
                pledge.map(|it| directory.get_mut(session).take_pledge(cx, it)).transpose()?;
            let mut position = Position::START;
            if directory.get(session).match_id() == id {
                let may_predate_restart = claims.boot != cx.boot
                    || age == Some(Age::Earlier)
                    || directory.get(session).is_candidate();
                position = Position { from, need, may_predate_restart };
                if let Some(board) = board {
                    directory.get_mut(session).consider(cx, &claims.charter, board, age);
                }
            }
            let (holds, epoch) = (introduction.holds, pledge.map(|it| it.term.order.epoch));
            let returner = Returner { connection, client, takes_over, holds, position, epoch };
            directory.get_mut(session).resume(cx, &claims, returner)
        }
        _ => Err(malformed("the first message must ask for a session")),
    }
}

/// The refusal for a client whose match has moved. It may not know where to, so it is told first.
fn send_onward(cx: &mut Context, to: ConnectionId) -> Refusal {
    let reach = Reach::of(&cx.connections, to);
    if let Some(address) = cx.moves.standby.last_contact().and_then(|it| reach.address(it)) {
        cx.connections.queue([to], &ToClient::Standby { address });
    }
    moved()
}

/// A pledge and a token come apart, so one of them may be for the session's next match.
fn is_pledge_for(cx: &Context, pledge: &Pledge, claims: &Claims) -> bool {
    let (ours, theirs) = (claims.charter.info.id, pledge.term.id);
    let follows = |earlier, later| cx.seal_key.next_match(earlier) == later;
    pledge.seat == claims.seat && (ours == theirs || follows(ours, theirs) || follows(theirs, ours))
}

/// The session of a token's match, or of the rematch that has followed it. After a restart or a move it
/// is opened again, which takes the `board` if it had one.
fn find_match(
    cx: &mut Context,
    directory: &mut Directory,
    claims: &Claims,
    board: Option<&Board>,
    pledge: Option<&Pledge>,
) -> Result<SessionId, Refusal> {
    let (id, has_board) = (claims.charter.info.id, claims.charter.features.has_board());
    if directory.has_drained(id) {
        return Err(draining());
    }
    let later = || has_board.then(|| rematch::find_after(cx, directory, id)).flatten();
    if let Some(session) = directory.find(id).or_else(later) {
        return Ok(session);
    }
    // Those who know that the match has ended may still be waiting for the next.
    let awaits_rematch = board.is_some_and(|it| it.stage.has_ended() && it.setup.policy.rematch);
    let is_returning = |directory: &mut Directory| match pledge {
        Some(pledge) => !cx.moves.memory.is_here(&pledge.term, cx.boot),
        None => claims.boot != cx.boot && directory.expects_returns(cx.now),
    };
    if let Some(refusal) = directory.ended().refusal(id, claims.seat)
        && !(awaits_rematch && is_returning(directory))
    {
        return Err(refusal);
    }
    let (memory, peers) = (&cx.moves.memory, &cx.moves.peers);
    let (has_ended_here, is_elsewhere) = match pledge {
        Some(Pledge { term, .. }) => (memory.is_here(term, cx.boot), memory.is_outdated(term)),
        None => match memory.has_taken(id) {
            Some(is_here) => (is_here, !is_here),
            None => {
                (claims.boot == cx.boot, peers.is_running(cx.now, &cx.connections, claims.boot))
            }
        },
    };
    if has_ended_here {
        return Err(everyone_left());
    }
    if is_elsewhere {
        return Err(moved());
    }
    if has_board && board.is_none() {
        let may_have_moved =
            pledge.is_some_and(|it| cx.moves.memory.expects_return(cx.now, &it.term));
        return Err(if directory.expects_returns(cx.now) || may_have_moved {
            recovering()
        } else {
            not_brought_back()
        });
    }
    directory.reopen(cx, claims.charter.clone(), board.cloned())
}

/// A spectator may not take a connection that a player needs to return to its seat.
fn check_room_to_watch(cx: &Context, directory: &Directory) -> Result<(), Refusal> {
    let held: usize = directory.sessions().map(Session::held_seats).sum();
    let fits = |connections| connections + held <= cx.config.limits.max_connections as usize;
    // The second count takes a look at every connection.
    if fits(cx.connections.len()) || fits(cx.connections.staying()) {
        return Ok(());
    }
    let detail = "the relay keeps its last connections for players who are away";
    Err(Refusal::new(RefusalReason::TooManyConnections, detail))
}

/// Checks that the visitor can play what the session does, and answers what it said of its features.
fn agree(
    cx: &mut Context,
    visitor: Visitor<'_>,
    terms: &Terms,
    game_version: &str,
) -> Result<(), Refusal> {
    check_version(&terms.game_version, game_version)?;
    terms.features.check_client(visitor.features.unwrap_or_default().supported)?;
    if visitor.features.is_some() {
        let features = FeatureSets { supported: cx.features, required: terms.features };
        cx.connections.queue([visitor.connection], &ToClient::Features { features });
    }
    Ok(())
}

/// Checks the ticket of so many `players`, or of a spectator, if the relay needs one.
#[cfg(feature = "tickets")]
fn check_ticket(
    cx: &Context,
    ticket: &[u8],
    key: &str,
    players: Option<u8>,
) -> Result<Option<String>, Refusal> {
    use crate::TicketRole::{Player, Spectator};

    let Some(ticket_secret) = &cx.config.ticket_secret else { return Ok(None) };
    let role = if players.is_some() { Player } else { Spectator };
    ticket_secret.check(ticket, cx.unix_ms(), key, role, players.unwrap_or(0)).map(Some)
}

#[cfg(not(feature = "tickets"))]
fn check_ticket(_: &Context, _: &[u8], _: &str, _: Option<u8>) -> Result<Option<String>, Refusal> {
    Ok(None)
}

fn check_names(config: &Config, key: &str, game_version: &str) -> Result<(), Refusal> {
    let limit = config.session.max_key_length;
    if key.len() > limit as usize {
        let detail = format_args!("the key has {} bytes, and the limit is {limit}", key.len());
        return Err(Refusal::new(RefusalReason::KeyTooLong, detail));
    }
    if game_version.len() > MAX_GAME_VERSION_BYTES {
        let detail = format_args!("a game version has at most {MAX_GAME_VERSION_BYTES} bytes");
        return Err(Refusal::new(RefusalReason::GameVersion, detail));
    }
    Ok(())
}

fn check_version(theirs: &str, game_version: &str) -> Result<(), Refusal> {
    if theirs == game_version {
        return Ok(());
    }
    let detail =
        format_args!("the session plays version {theirs:?}, and this client {game_version:.128?}");
    Err(Refusal::new(RefusalReason::GameVersion, detail))
}

fn new_match(cx: &mut Context, wishes: Wishes, settings: &[u8]) -> Result<MatchInfo, Refusal> {
    let limit = cx.config.creators.max_settings_bytes;
    if settings.len() > limit as usize {
        return Err(not_allowed(format_args!(
            "the settings have {} bytes, and the limit is {limit}",
            settings.len()
        )));
    }
    let rules = rules_for(&cx.config, wishes)?;
    let id = MatchId(u128::from(cx.rng.next_u64()) << 64 | u128::from(cx.rng.next_u64()));
    Ok(MatchInfo::new(id, rules, cx.rng.next_u64(), settings.into()))
}

/// The board of a new session. It also fits `info` to the creator's policy and save.
fn new_board(info: &mut MatchInfo, creator: &Introduction<'_>) -> Result<Board, Refusal> {
    creator.policy.check()?;
    // A match that runs for days cannot be caught up with from its start.
    info.rules.snapshot_late_join |=
        creator.policy.drop_in && info.rules.checksum_interval_frames > 0;
    if let Some(save) = creator.save {
        let limit = info.rules.max_snapshot_bytes;
        if save.bytes > limit.into() {
            return Err(not_allowed(format_args!(
                "the save's state has {} bytes, and the limit is {limit}",
                save.bytes
            )));
        }
        if save.origin.frame > MAX_FIRST_FRAME {
            return Err(not_allowed(format_args!("a match starts by frame {MAX_FIRST_FRAME}")));
        }
        info.seed = save.seed.unwrap_or(info.seed);
    }
    let board = Board::new(info, creator.policy, creator.save.map(|save| save.origin));
    Ok(Board { saved_slots: creator.saved_slots.clone(), ..board })
}

fn rules_for(config: &Config, wishes: Wishes) -> Result<Rules, Refusal> {
    let (mut session, limits) = (config.session.clone(), &config.creators);
    if let Some(pacing) = wishes.pacing {
        if pacing != session.pacing && !limits.pacings.contains(&pacing) {
            return Err(not_allowed(format_args!("this relay does not offer {pacing} pacing")));
        }
        session.pacing = pacing;
    }
    // What the relay would choose itself is allowed, whatever the limits for creators.
    let usual = session.rules();
    if let Some(players) = wishes.players.filter(|&it| it != u32::from(usual.players_per_session)) {
        let max = limits.max_players;
        session.players_per_session = u8::try_from(players)
            .ok()
            .filter(|players| (1..=max).contains(players))
            .ok_or_else(|| {
                not_allowed(format_args!("a session has from 1 to {max} players, not {players}"))
            })?;
    }
    if let Some(hz) = wishes.sim_rate_hz.filter(|&hz| hz != usual.sim_rate_hz.hz()) {
        let (min, max) = (Rate::MIN, limits.max_sim_rate_hz);
        let rate = Rate::try_from(hz).ok().filter(|&rate| rate <= max);
        session.sim_rate_hz = Some(rate.ok_or_else(|| {
            not_allowed(format_args!("a session runs at {min} to {max}, not {hz} Hz"))
        })?);
    }
    Ok(session.rules())
}
