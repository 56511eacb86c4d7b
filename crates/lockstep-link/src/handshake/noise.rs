//! Sets up snow, the Noise library, with randomness that the caller supplies.

use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use snow::params::{CipherChoice, DHChoice, HashChoice};
use snow::resolvers::{CryptoResolver, DefaultResolver};
use snow::types::{Cipher, Dh, Hash, Random};
use snow::{Builder, HandshakeState};

use crate::PublicKey;

/// On datagrams this small, AES-GCM takes much less time than ChaCha20-Poly1305.
const PATTERN: &str = "Noise_NX_25519_AESGCM_SHA256";
/// Room for either of the pattern's messages.
pub(super) const MESSAGE_BYTES: usize = 128;

/// A handshake bound to `prologue`: the server's if `server_key` is given, else the client's.
pub(super) fn handshake(
    prologue: &[u8],
    server_key: Option<&[u8; 32]>,
    rng: &mut impl Rng,
) -> HandshakeState {
    let mut seed = [0; 32];
    rng.fill_bytes(&mut seed);
    let build = || {
        let builder = Builder::with_resolver(PATTERN.parse()?, Box::new(Resolver { seed }))
            .prologue(prologue)?;
        match server_key {
            Some(key) => builder.local_private_key(key)?.build_responder(),
            None => builder.build_initiator(),
        }
    };
    build().expect("snow is built with the pattern's primitives")
}

pub(crate) fn public_key_of(private_key: &[u8; 32]) -> PublicKey {
    let mut dh =
        DefaultResolver.resolve_dh(&DHChoice::Curve25519).expect("snow is built with X25519");
    dh.set(private_key);
    PublicKey(dh.pubkey().try_into().expect("an X25519 key has 32 bytes"))
}

/// The cipher that a handshake would set up, under a key from elsewhere.
pub(crate) fn aes_gcm(key: &[u8; 32]) -> Box<dyn Cipher> {
    let cipher = Resolver { seed: [0; 32] }.resolve_cipher(&CipherChoice::AESGCM);
    let mut cipher = cipher.expect("snow is built with AES-GCM");
    cipher.set(key);
    cipher
}

struct Resolver {
    seed: [u8; 32],
}

impl CryptoResolver for Resolver {
    fn resolve_rng(&self) -> Option<Box<dyn Random>> {
        Some(Box::new(Seeded(ChaCha20Rng::from_seed(self.seed))))
    }

    fn resolve_dh(&self, choice: &DHChoice) -> Option<Box<dyn Dh>> {
        DefaultResolver.resolve_dh(choice)
    }

    fn resolve_hash(&self, choice: &HashChoice) -> Option<Box<dyn Hash>> {
        DefaultResolver.resolve_hash(choice)
    }

    fn resolve_cipher(&self, choice: &CipherChoice) -> Option<Box<dyn Cipher>> {
        #[cfg(all(feature = "ring", not(all(target_family = "wasm", target_os = "unknown"))))]
        if *choice == CipherChoice::AESGCM {
            return Some(Box::new(super::with_ring::AesGcm::default()));
        }
        DefaultResolver.resolve_cipher(choice)
    }
}

struct Seeded(ChaCha20Rng);

impl Random for Seeded {
    fn try_fill_bytes(&mut self, dest: &mut [u8]) -> Result<(), snow::Error> {
        self.0.fill_bytes(dest);
        Ok(())
    }
}
