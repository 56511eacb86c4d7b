//! Join tickets: JSON Web Tokens, signed with HS256, by which a game's backend says who may enter
//! which session.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jwt_compact::alg::{Hs256, Hs256Key};
use jwt_compact::{AlgorithmExt, Claims, Header, UntrustedToken, ValidationError};
use lockstep_proto::{Refusal, RefusalReason};
use serde::{Deserialize, Serialize};

/// The size of a SHA-256 hash. RFC 7518 requires an HS256 key to be at least that long.
const MIN_SECRET_BYTES: usize = 32;
/// The identity is copied into the seat token, which must fit in a request.
const MAX_IDENTITY_BYTES: usize = 256;
/// The end of the year 9999, past which not every library can read a date.
const LATEST_EXPIRY: Duration = Duration::from_secs(253_402_300_799);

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

/// The claims that lockstep defines. The JWT library reads and writes `exp` and `nbf`.
#[derive(Serialize, Deserialize)]
struct Grant {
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
        let mut claims = Claims::new(Grant { sub: identity, session, role, local_players });
        claims.expiration = Some(expires.clamp(UNIX_EPOCH, UNIX_EPOCH + LATEST_EXPIRY).into());
        Hs256
            .token(&Header::empty().with_token_type("JWT"), &claims, &Hs256Key::new(&self.0))
            .expect("strings and numbers can be written as JSON")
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
        let claims = self.verify(ticket)?;
        let (grant, now) = (claims.custom, unix_ms as i64);
        let expiry = claims.expiration.ok_or_else(|| refuse("the ticket has no `exp` claim"))?;
        let fault = if now >= expiry.timestamp_millis() {
            "the ticket has expired"
        } else if claims.not_before.is_some_and(|start| now < start.timestamp_millis()) {
            "the ticket is not valid yet"
        } else if grant.session != session {
            "the ticket is for another session"
        } else if grant.role != role {
            "the ticket is for another role"
        } else if grant.local_players < local_players {
            "the ticket is for fewer local players"
        } else if grant.sub.len() > MAX_IDENTITY_BYTES {
            return Err(refuse(format_args!(
                "the ticket's `sub` is over {MAX_IDENTITY_BYTES} bytes"
            )));
        } else {
            return Ok(grant.sub);
        };
        Err(refuse(fault))
    }

    fn verify(&self, ticket: &[u8]) -> Result<Claims<Grant>, Refusal> {
        if ticket.is_empty() {
            return Err(refuse("this relay needs a join ticket"));
        }
        let token = str::from_utf8(ticket)
            .ok()
            .and_then(|text| UntrustedToken::new(text.trim()).ok())
            .ok_or_else(|| refuse("the ticket is not a JSON Web Token"))?;
        match Hs256.validator(&Hs256Key::new(&self.0)).validate(&token) {
            Ok(token) => Ok(token.into_parts().1),
            Err(ValidationError::AlgorithmMismatch { .. }) => {
                Err(refuse("the ticket is not signed with HS256"))
            }
            Err(ValidationError::MalformedClaims(cause)) => Err(refuse(format_args!(
                "the ticket's claims are wrong: {:.200}",
                cause.to_string()
            ))),
            Err(_) => Err(refuse("the ticket is damaged, or was signed with another secret")),
        }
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
