//! Seat tokens. One holds all that a relay needs to rebuild its match, and only a relay with the same
//! key can have made it.
//!
//! A token is a version byte, the [`Claims`], the holder's identity if there is one, and an
//! HMAC-SHA-256 of all that. If the session requires features, the version is 2, and they come
//! before the claims. A relay that does not know them then refuses the token. If a slot has
//! changed hands, the version is 3, and the [`Successors`] come between the features and the claims.

use std::collections::BTreeMap;
use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use lockstep_core::{Slot, SlotSet};
use lockstep_link::SecretKey;
pub(crate) use lockstep_proto::session::SeatId;
use lockstep_proto::wire::Features;
use lockstep_proto::{MatchInfo, Refusal, RefusalReason, wire};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

const PLAIN_VERSION: u8 = 1;
const VERSION_WITH_FEATURES: u8 = 2;
const VERSION_WITH_SUCCESSORS: u8 = 3;
const TAG_BYTES: usize = 32;

/// Tells one run of a relay from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BootId(pub(crate) u64);

impl BootId {
    /// Some run before this one.
    pub(crate) const EARLIER: Self = Self(0);
}

/// The newest seat of each slot that has changed hands in the lobby. From any one player's token, a
/// restarted relay learns that the earlier seats were given up.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Successors(BTreeMap<Slot, SeatId>);

impl Successors {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn insert(&mut self, slots: SlotSet, seat: SeatId) {
        for slot in slots.iter() {
            let newest = self.0.entry(slot).or_insert(seat);
            *newest = seat.max(*newest);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (&slot, &seat) in &other.0 {
            self.insert(slot.into(), seat);
        }
    }

    /// Whether a later seat has had any of the `slots` of `seat`.
    pub(crate) fn have_replaced(&self, seat: SeatId, slots: SlotSet) -> bool {
        slots.iter().any(|slot| self.0.get(&slot).is_some_and(|&newest| newest > seat))
    }
}

/// What a relay needs to open a session, and its match.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Charter {
    pub(crate) info: MatchInfo,
    pub(crate) key: String,
    pub(crate) game_version: String,
    /// What every member must support.
    #[serde(skip)]
    pub(crate) features: Features,
}

/// Whoever knows a session's key can join it, so the key is left out.
impl fmt::Debug for Charter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Charter").field("info", &self.info).finish_non_exhaustive()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Claims {
    pub(crate) charter: Charter,
    pub(crate) seat: SeatId,
    pub(crate) slots: SlotSet,
    /// Whom the join ticket named, which a restarted relay has no other way to know.
    #[serde(skip)]
    pub(crate) identity: Option<String>,
    #[serde(skip)]
    pub(crate) successors: Successors,
    pub(crate) boot: BootId,
    pub(crate) expires_unix_ms: u64,
}

/// What it takes to make a token now.
pub(crate) struct Signer<'a> {
    pub(crate) key: &'a TokenKey,
    pub(crate) boot: BootId,
    pub(crate) unix_ms: u64,
    pub(crate) lifetime_ms: u32,
}

pub(crate) struct TokenKey(Hmac<Sha256>);

impl TokenKey {
    pub(crate) fn new(key: &SecretKey) -> Self {
        Self(
            Hmac::new_from_slice(&key.derive("lockstep seat token"))
                .expect("HMAC takes a key of any length"),
        )
    }

    pub(crate) fn sign(&self, claims: &Claims) -> Vec<u8> {
        let features = claims.charter.features.0.to_le_bytes();
        let mut token = Vec::new();
        if !claims.successors.is_empty() {
            token.push(VERSION_WITH_SUCCESSORS);
            token.extend(features);
            let successors = wire::to_vec(&claims.successors);
            token.extend((successors.len() as u16).to_le_bytes());
            token.extend(successors);
        } else if claims.charter.features != Features::NONE {
            token.push(VERSION_WITH_FEATURES);
            token.extend(features);
        } else {
            token.push(PLAIN_VERSION);
        }
        wire::encode(claims, &mut token);
        if let Some(identity) = &claims.identity {
            wire::encode(identity, &mut token);
        }
        let tag = self.0.clone().chain_update(&token).finalize().into_bytes();
        token.extend_from_slice(&tag);
        token
    }

    pub(crate) fn verify(&self, token: &[u8], unix_ms: u64) -> Result<Claims, Refusal> {
        let refuse = |why| Refusal::new(RefusalReason::BadToken, why);
        let (signed, _) = token
            .split_last_chunk::<TAG_BYTES>()
            .filter(|(signed, tag)| self.0.clone().chain_update(signed).verify_slice(*tag).is_ok())
            .ok_or_else(|| refuse("the token is damaged, or a relay with another key made it"))?;
        let claims = decode(signed).ok_or_else(|| refuse("a later release made the token"))?;
        if unix_ms < claims.expires_unix_ms {
            Ok(claims)
        } else {
            Err(refuse("the token has expired"))
        }
    }
}

fn decode(signed: &[u8]) -> Option<Claims> {
    let (&version, mut bytes) = signed.split_first()?;
    if !(PLAIN_VERSION..=VERSION_WITH_SUCCESSORS).contains(&version) {
        return None;
    }
    let (mut features, mut successors) = (Features::NONE, Successors::default());
    if version >= VERSION_WITH_FEATURES {
        features = Features(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?));
    }
    if version >= VERSION_WITH_SUCCESSORS {
        let len = u16::from_le_bytes(bytes.split_off(..2)?.try_into().ok()?);
        successors = wire::decode(bytes.split_off(..len.into())?).ok()?;
    }
    let mut claims = match wire::decode::<(Claims, String)>(bytes) {
        Ok((claims, identity)) => Claims { identity: Some(identity), ..claims },
        Err(_) => wire::decode(bytes).ok()?,
    };
    (claims.charter.features, claims.successors) = (features, successors);
    Some(claims)
}

#[cfg(test)]
mod tests {
    use lockstep_proto::MatchId;

    use super::*;

    const FIXTURE: &str = include_str!("../tests/fixtures/v1.token");
    const EXPIRY_MS: u64 = 1_900_000_000_000;

    fn key(byte: u8) -> TokenKey {
        TokenKey::new(&SecretKey::from_secret([byte; 32]))
    }

    fn fixture() -> Vec<u8> {
        hex::decode(FIXTURE.trim()).unwrap()
    }

    #[test]
    fn the_first_releases_token_is_read_and_written_alike() {
        let claims = key(1).verify(&fixture(), EXPIRY_MS - 1).unwrap();
        let Charter { info, key: session, game_version, features } = &claims.charter;
        assert_eq!((info.id, info.seed, &info.settings[..]), (MatchId(7), 8, &b"map"[..]));
        assert_eq!((info.rules.players(), info.rules.seat_hold_ms), (2, 120_000));
        assert_eq!((session.as_str(), game_version.as_str()), ("arena", "1.0"));
        assert_eq!(
            (claims.seat, claims.slots, claims.boot),
            (SeatId(9), Slot::new(1).into(), BootId(10))
        );
        assert_eq!((&claims.identity, *features), (&None, Features::NONE));
        assert_eq!(key(1).sign(&claims), fixture());
    }

    #[test]
    fn the_first_releases_token_with_an_identity_is_read_and_written_alike() {
        let token =
            hex::decode(include_str!("../tests/fixtures/v1-identity.token").trim()).unwrap();
        let claims = key(1).verify(&token, 0).unwrap();
        assert_eq!(claims.identity.as_deref(), Some("ada"));
        assert_eq!(key(1).sign(&claims), token);
    }

    #[test]
    fn a_token_with_features_is_read_and_written_alike() {
        let token = hex::decode(include_str!("../tests/fixtures/v2.token").trim()).unwrap();
        let claims = key(1).verify(&token, 0).unwrap();
        assert_eq!((claims.charter.features, claims.seat), (Features(1 << 40), SeatId(9)));
        assert_eq!(key(1).sign(&claims), token);
    }

    #[test]
    fn a_token_keeps_its_successors_beside_its_features_and_identity() {
        let mut claims = key(1).verify(&fixture(), 0).unwrap();
        claims.successors.insert(Slot::new(0).into(), SeatId(3));
        (claims.charter.features, claims.identity) = (Features(4), Some("ada".into()));
        let token = key(1).sign(&claims);
        assert_eq!(hex::encode(&token), include_str!("../tests/fixtures/v3.token").trim());
        let read = key(1).verify(&token, 0).unwrap();
        assert_eq!((read.charter, read.identity), (claims.charter, claims.identity));
        assert_eq!(read.successors, claims.successors);
    }

    #[test]
    fn an_expired_foreign_cut_or_altered_token_is_refused() {
        let token = fixture();
        assert!(key(1).verify(&token, EXPIRY_MS).unwrap_err().detail.contains("expired"));
        assert!(key(2).verify(&token, 0).is_err());
        for at in 0..token.len() {
            let mut altered = token.clone();
            altered[at] ^= 1;
            assert!(key(1).verify(&altered, 0).is_err() && key(1).verify(&token[..at], 0).is_err());
        }
    }
}
