//! Seals boards and pledges, and derives the values that must be the same after a restart and that no member may
//! be able to work out. Each is an HMAC-SHA-256 under a key from the relay's own.

use hmac::{Hmac, KeyInit, Mac};
use lockstep_link::SecretKey;
use lockstep_proto::session::{Board, SEAL_BYTES, Voice};
use lockstep_proto::wire::ClientId;
use lockstep_proto::{MatchId, wire};
use sha2::Sha256;

pub(crate) struct SealKey(Hmac<Sha256>);

impl SealKey {
    pub(crate) fn new(key: &SecretKey) -> Self {
        Self(
            Hmac::new_from_slice(&key.derive("lockstep board"))
                .expect("HMAC takes a key of any length"),
        )
    }

    pub(crate) fn seal(&self, board: &Board) -> Vec<u8> {
        self.seal_bytes(b"seal", board.pack())
    }

    /// None unless a relay with this key has sealed it.
    pub(crate) fn open(&self, sealed: &[u8]) -> Option<Board> {
        self.open_bytes(b"seal", sealed)?;
        Board::unpack(sealed).ok()
    }

    /// Adds a seal that is good for one `purpose`.
    pub(crate) fn seal_bytes(&self, purpose: &[u8; 4], mut bytes: Vec<u8>) -> Vec<u8> {
        bytes.extend(self.mac(purpose, &bytes).finalize().into_bytes());
        bytes
    }

    /// The bytes without their seal, if that is good.
    pub(crate) fn open_bytes<'a>(&self, purpose: &[u8; 4], sealed: &'a [u8]) -> Option<&'a [u8]> {
        let (bytes, seal) = sealed.split_last_chunk::<SEAL_BYTES>()?;
        self.mac(purpose, bytes).verify_slice(seal).ok().map(|()| bytes)
    }

    /// The ID of the match that follows `id` in its session.
    pub(crate) fn next_match(&self, id: MatchId) -> MatchId {
        MatchId(self.derive(b"next", &id.0.to_le_bytes()))
    }

    pub(crate) fn seed_of(&self, id: MatchId) -> u64 {
        self.derive(b"seed", &id.0.to_le_bytes()) as u64
    }

    pub(crate) fn voice_of(&self, client: ClientId) -> Voice {
        Voice(self.derive(b"says", &client.0.to_le_bytes()) as u64)
    }

    /// Stands for a ticket's identity in one session, whose other members must not learn it.
    pub(crate) fn pseudonym(&self, session_key: &str, identity: &str) -> u64 {
        self.derive(b"name", &wire::to_vec(&(session_key, identity))) as u64
    }

    /// Lets relays with one key tell whether they have equal things, without showing them.
    pub(crate) fn fingerprint(&self, thing: &impl serde::Serialize) -> u64 {
        self.derive(b"kind", &wire::to_vec(thing)) as u64
    }

    fn derive(&self, purpose: &[u8; 4], from: &[u8]) -> u128 {
        let tag = self.mac(purpose, from).finalize().into_bytes();
        u128::from_le_bytes(std::array::from_fn(|at| tag[at]))
    }

    fn mac(&self, purpose: &[u8; 4], bytes: &[u8]) -> Hmac<Sha256> {
        self.0.clone().chain_update(purpose).chain_update(bytes)
    }
}
