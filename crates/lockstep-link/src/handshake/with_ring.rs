//! Hands ring's AES-GCM to snow. snow's own feature for that cannot be left out for one target alone,
//! and a browser's build must not have ring.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, Tag, UnboundKey};
use snow::types::Cipher;

use crate::cipher::TAG_BYTES;

#[derive(Default)]
pub(super) struct AesGcm(Option<LessSafeKey>);

impl AesGcm {
    fn key(&self) -> &LessSafeKey {
        self.0.as_ref().expect("snow sets a key before it uses a cipher")
    }
}

/// Noise puts 32 zero bits before the big-endian count.
fn nonce_of(count: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&count.to_be_bytes());
    Nonce::assume_unique_for_key(nonce)
}

impl Cipher for AesGcm {
    fn name(&self) -> &'static str {
        "AESGCM"
    }

    fn set(&mut self, key: &[u8; 32]) {
        let key = UnboundKey::new(&AES_256_GCM, key).expect("an AES-256 key has 32 bytes");
        self.0 = Some(LessSafeKey::new(key));
    }

    fn encrypt(&self, count: u64, associated: &[u8], plain: &[u8], out: &mut [u8]) -> usize {
        let (body, rest) = out.split_at_mut(plain.len());
        body.copy_from_slice(plain);
        let tag =
            self.key().seal_in_place_separate_tag(nonce_of(count), Aad::from(associated), body);
        rest[..TAG_BYTES].copy_from_slice(tag.expect("a datagram is small enough").as_ref());
        plain.len() + TAG_BYTES
    }

    fn decrypt(
        &self,
        count: u64,
        associated: &[u8],
        sealed: &[u8],
        out: &mut [u8],
    ) -> Result<usize, snow::Error> {
        let (body, &tag) = sealed.split_last_chunk::<TAG_BYTES>().ok_or(snow::Error::Decrypt)?;
        let out = out.get_mut(..body.len()).ok_or(snow::Error::Decrypt)?;
        out.copy_from_slice(body);
        let (nonce, associated) = (nonce_of(count), Aad::from(associated));
        let opened =
            self.key().open_in_place_separate_tag(nonce, associated, Tag::from(tag), out, 0..);
        opened.map(|plain| plain.len()).map_err(|_| snow::Error::Decrypt)
    }
}

#[cfg(test)]
mod tests {
    use snow::params::CipherChoice;
    use snow::resolvers::{CryptoResolver, DefaultResolver};

    use super::*;

    #[test]
    fn it_seals_and_opens_as_the_cipher_without_ring_does() {
        let mut theirs = DefaultResolver.resolve_cipher(&CipherChoice::AESGCM).unwrap();
        let mut ours = AesGcm::default();
        theirs.set(&[7; 32]);
        ours.set(&[7; 32]);
        for (count, plain) in [(0, &[][..]), (0x0102_0304_0506_0708, &[9; 1178])] {
            let (mut expected, mut sealed, mut opened) = ([0; 1200], [0; 1200], [0; 1200]);
            let len = theirs.encrypt(count, b"header", plain, &mut expected);
            assert_eq!(
                (ours.encrypt(count, b"header", plain, &mut sealed), sealed),
                (len, expected)
            );

            assert_eq!(
                ours.decrypt(count, b"header", &sealed[..len], &mut opened),
                Ok(plain.len())
            );
            assert_eq!(opened[..plain.len()], *plain);
            assert!(ours.decrypt(count + 1, b"header", &sealed[..len], &mut opened).is_err());
            assert!(ours.decrypt(count, b"other", &sealed[..len], &mut opened).is_err());
            assert!(ours.decrypt(count, b"header", &sealed[..len - 1], &mut opened).is_err());
        }
    }
}
