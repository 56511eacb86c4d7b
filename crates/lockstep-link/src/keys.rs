//! The server's long-term key.

use std::fmt;
use std::str::FromStr;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::handshake::public_key_of;

/// Text is not a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a key is 64 hexadecimal digits")]
#[non_exhaustive]
pub struct InvalidKey;

/// What a client pins to be sure of its server. As text it is 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PublicKey(pub [u8; 32]);

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({self})")
    }
}

impl FromStr for PublicKey {
    type Err = InvalidKey;
    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        hex::FromHex::from_hex(text.trim()).map(Self).map_err(|_| InvalidKey)
    }
}

/// A server's secret. Its Noise key, and any other key that must outlive a restart, derive from it.
/// `Debug` shows only the public key.
#[derive(Clone)]
pub struct SecretKey([u8; 32]);

impl SecretKey {
    /// The key made of these bytes, which must be random and stay secret.
    #[must_use]
    pub fn from_secret(secret: [u8; 32]) -> Self {
        Self(secret)
    }

    /// What clients may pin.
    #[must_use]
    pub fn public_key(&self) -> PublicKey {
        public_key_of(&self.noise_key())
    }

    /// A secret key for one `purpose`: the HMAC-SHA-256 of its name.
    #[must_use]
    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        mac(&self.0).chain_update(purpose).finalize().into_bytes().into()
    }

    pub(crate) fn noise_key(&self) -> [u8; 32] {
        self.derive("lockstep noise")
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SecretKey").field(&self.public_key()).finish()
    }
}

pub(crate) fn mac(key: &[u8; 32]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}
