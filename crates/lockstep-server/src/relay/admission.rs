//! Answers a visitor's request: finds or creates its session, and checks that it may enter.

use lockstep_core::Rate;
use lockstep_link::ConnectionId;
use lockstep_proto::wire::{FeatureSets, ToClient, ToRelay, Wishes};
use lockstep_proto::{MatchId, MatchInfo, Refusal, RefusalReason, Rules};
use rand_chacha::rand_core::Rng;

use super::directory::Directory;
use crate::Config;
use crate::context::Context;
use crate::outbox::Outbox;
use crate::refusals::{everyone_left, malformed, not_brought_back, recovering};
use crate::session::{Position, Session, Terms};
use crate::token::Charter;

const MAX_GAME_VERSION_BYTES: usize = 128;
/// The most slots of one client.
const MAX_LOCAL_PLAYERS: u8 = 8;

/// A client that has not been let into a session.
#[derive(Debug, Clone, Copy)]
pub(super) struct Visitor {
    pub(super) connection: ConnectionId,
    /// None if it has said nothing of its features.
    pub(super) features: Option<FeatureSets>,
}

pub(super) fn admit(
    cx: &mut Context,
    directory: &mut Directory,
    visitor: Visitor,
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
            let session = match directory.find_key(key) {
                Some(session) => session,
                None => {
                    let info = new_match(cx, wishes, settings)?;
                    let charter = Charter {
                        info,
                        key: key.into(),
                        game_version: game_version.into(),
                        features: required,
                    };
                    directory.open(cx, charter, Session::new)?
                }
            };
            agree(cx, visitor, directory.get(session).terms(), game_version)?;
            directory.get_mut(session).join(cx, connection, client, identity, local_players.into())
        }
        ToRelay::Spectate { key, game_version, ticket, watching, from, need } => {
            check_names(&cx.config, key, game_version)?;
            check_ticket(cx, ticket.0, key, None)?;
            check_room_to_watch(cx, directory)?;
            let found = watching
                .map_or_else(|| directory.find_key(key), |id| directory.find(id))
                .filter(|&session| directory.get(session).terms().key == key);
            let session = match found {
                Some(session) => session,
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
            let position = Position { from, need, may_predate_restart: watching.is_some() };
            directory.get_mut(session).spectate(cx, connection, position)
        }
        ToRelay::Resume { token, game_version, client, takes_over, from, need } => {
            let claims = cx.token_key.verify(token.0, cx.unix_ms())?;
            check_version(&claims.charter.game_version, game_version)?;
            claims.charter.features.check_relay(cx.features)?;
            let (id, is_from_earlier_run) = (claims.charter.info.id, claims.boot != cx.boot);
            let session = match (directory.find(id), directory.ended().refusal(id, claims.seat)) {
                (Some(session), _) => session,
                (None, Some(refusal)) => return Err(refusal),
                (None, None) if is_from_earlier_run => {
                    directory.reopen(cx, claims.charter.clone())?
                }
                (None, None) => return Err(everyone_left()),
            };
            agree(cx, visitor, directory.get(session).terms(), game_version)?;
            let position = Position { from, need, may_predate_restart: is_from_earlier_run };
            directory.get_mut(session).resume(cx, connection, &claims, client, takes_over, position)
        }
        _ => Err(malformed("the first message must ask for a session")),
    }
}

/// A spectator may not take a connection that a player needs to return to its seat.
fn check_room_to_watch(cx: &Context, directory: &Directory) -> Result<(), Refusal> {
    let held: usize = directory.sessions().map(Session::held_seats).sum();
    if cx.connections.len() + held <= cx.config.limits.max_connections as usize {
        return Ok(());
    }
    let detail = "the relay keeps its last connections for players who are away";
    Err(Refusal::new(RefusalReason::TooManyConnections, detail))
}

/// Checks that the visitor can play what the session does, and answers what it said of its features.
fn agree(
    cx: &mut Context,
    visitor: Visitor,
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

fn not_allowed(detail: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalReason::OptionsNotAllowed, detail)
}
