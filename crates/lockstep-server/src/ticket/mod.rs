//! Join tickets: JSON Web Tokens, signed with HS256, by which a game's backend says who may enter
//! which session.

mod jwt;

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lockstep_proto::{Refusal, RefusalReason};
use serde::{Deserialize, Serialize};
use serde_json::Number;

/// The size of a SHA-256 hash. RFC 7518 requires an HS256 key to be at least that long.
const MIN_SECRET_BYTES: usize = 32;
/// The identity is copied into the seat token, which must fit in a request.
const MAX_IDENTITY_BYTES: usize = 256;
/// The end of the year 9999, past which not every library can read a date.
const LATEST_EXPIRY: Duration = Duration::from_secs(253_402_300_799);
/// A ticket is good this long before its `nbf`. Libraries set that to the time of minting, by a clock
/// that may be ahead of the relay's.
const START_LEEWAY: Duration = Duration::from_secs(60);

/// What a ticket lets its holder do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TicketRole {
    /// Take a seat, and create the session if there is none.
    Player,
    /// Watch.
    Spectator,
}

/// What a backend vouches for.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ticket {
    /// The session's key.
    pub session_key: String,
    /// Who the holder is, in at most 256 bytes. One identity gets one seat in a session.
    pub identity: String,
    /// What the holder may do.
    pub role: TicketRole,
    /// When it stops opening the session. A player who is in by then stays, and can reconnect.
    pub expires: SystemTime,
    /// The most slots that the seat may have, for players who share a screen. Default 1.
    pub local_players: u8,
}

impl Ticket {
    /// A ticket for one player or spectator.
    #[must_use]
    pub fn new(session_key: &str, identity: &str, role: TicketRole, expires: SystemTime) -> Self {
        Self {
            session_key: session_key.into(),
            identity: identity.into(),
            role,
            expires,
            local_players: 1,
        }
    }
}

/// Whoever knows a session's key may be able to join it, so the key is left out.
impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket")
            .field("identity", &self.identity)
            .field("role", &self.role)
            .finish_non_exhaustive()
    }
}

/// The claims that a relay reads. Any other, such as `iat`, may hold anything.
#[derive(Serialize, Deserialize)]
struct Claims {
    /// In Unix seconds, which may have a fraction.
    exp: Option<Number>,
    #[serde(skip_serializing)]
    nbf: Option<Number>,
    sub: String,
    session: String,
    role: TicketRole,
    #[serde(default = "one")]
    local_players: u8,
}

fn one() -> u8 {
    1
}

/// A ticket secret is too short to be safe.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a ticket secret needs at least {MIN_SECRET_BYTES} bytes, and this one has {0}")]
pub struct ShortSecret(usize);

/// The secret that a backend and its relays share. `Debug` does not show it.
#[derive(Clone, PartialEq, Eq)]
pub struct TicketSecret(Vec<u8>);

impl TicketSecret {
    /// The secret made of these bytes, which must be random and stay secret.
    ///
    /// # Errors
    /// If there are fewer than 32.
    pub fn new(secret: &[u8]) -> Result<Self, ShortSecret> {
        if secret.len() < MIN_SECRET_BYTES {
            return Err(ShortSecret(secret.len()));
        }
        Ok(Self(secret.into()))
    }

    /// Signs a ticket.
    #[must_use]
    pub fn mint(&self, ticket: &Ticket) -> String {
        let Ticket { session_key: session, identity, role, expires, local_players } =
            ticket.clone();
        let expiry = expires.duration_since(UNIX_EPOCH).unwrap_or_default().min(LATEST_EXPIRY);
        let exp = Some(expiry.as_secs().into());
        jwt::sign(&self.0, &Claims { exp, nbf: None, sub: identity, session, role, local_players })
    }

    /// Checks that `ticket` opens `session` for `role` and for `local_players` slots, and returns
    /// its identity.
    pub(crate) fn check(
        &self,
        ticket: &[u8],
        unix_ms: u64,
        session: &str,
        role: TicketRole,
        local_players: u8,
    ) -> Result<String, Refusal> {
        if ticket.is_empty() {
            return Err(refuse("this relay needs a join ticket"));
        }
        let claims: Claims = jwt::verify(&self.0, ticket).map_err(refuse)?;
        let now = Duration::from_millis(unix_ms);
        let seconds = |claim: Option<Number>| claim?.as_f64();
        let expiry = seconds(claims.exp).ok_or_else(|| refuse("the ticket has no `exp` claim"))?;
        let fault = if now.as_secs_f64() >= expiry {
            "the ticket has expired"
        } else if seconds(claims.nbf).is_some_and(|it| (now + START_LEEWAY).as_secs_f64() < it) {
            "the ticket is not valid yet"
        } else if claims.session != session {
            "the ticket is for another session"
        } else if claims.role != role {
            "the ticket is for another role"
        } else if claims.local_players < local_players {
            "the ticket is for fewer local players"
        } else if claims.sub.len() > MAX_IDENTITY_BYTES {
            return Err(refuse(format_args!(
                "the ticket's `sub` is over {MAX_IDENTITY_BYTES} bytes"
            )));
        } else {
            return Ok(claims.sub);
        };
        Err(refuse(fault))
    }
}

impl fmt::Debug for TicketSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TicketSecret").finish_non_exhaustive()
    }
}

fn refuse(why: impl fmt::Display) -> Refusal {
    Refusal::new(RefusalReason::BadTicket, why)
}
