//! Signs results as Standard Webhooks, for which most languages have a library.

use std::fmt;
use std::str::FromStr;

use base64ct::{Base64, Base64Unpadded, Encoding};
use hmac::{Hmac, KeyInit, Mac};
use lockstep_link::SecretKey;
use sha2::Sha256;

const PREFIX: &str = "whsec_";
/// The least that Standard Webhooks allows.
const MIN_SECRET_BYTES: usize = 24;

/// The secret with which a relay signs results, and its backend checks them. `Debug` does not show it.
///
/// It is parsed from the text that a Standard Webhooks library takes: at least 24 random bytes in
/// base64, with or without `whsec_` in front.
#[derive(Clone)]
pub struct ResultSecret(Vec<u8>);

/// Why a text is no [`ResultSecret`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct InvalidResultSecret(Fault);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
enum Fault {
    #[error("a result secret is one line of base64, with or without {PREFIX} in front")]
    Encoding,
    #[error("a result secret needs at least {MIN_SECRET_BYTES} bytes, and this one decodes to {0}")]
    Short(usize),
}

impl ResultSecret {
    /// The secret that follows from a relay's key. It gives nothing of the key away.
    #[must_use]
    pub fn from_key(key: &SecretKey) -> Self {
        Self(key.derive("lockstep results").into())
    }

    /// The text to give to the backend's library.
    #[must_use]
    pub fn reveal(&self) -> String {
        format!("{PREFIX}{}", Base64::encode_string(&self.0))
    }

    /// The value of the header `webhook-signature`.
    pub(super) fn sign(&self, id: &str, unix_seconds: u64, body: &[u8]) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        let mac = mac.chain_update(format!("{id}.{unix_seconds}.")).chain_update(body);
        format!("v1,{}", Base64::encode_string(&mac.finalize().into_bytes()))
    }
}

impl FromStr for ResultSecret {
    type Err = InvalidResultSecret;

    fn from_str(text: &str) -> Result<Self, InvalidResultSecret> {
        let digits = text.trim().trim_start_matches(PREFIX).trim_end_matches('=');
        match Base64Unpadded::decode_vec(digits) {
            Ok(bytes) if bytes.len() >= MIN_SECRET_BYTES => Ok(Self(bytes)),
            Ok(bytes) => Err(InvalidResultSecret(Fault::Short(bytes.len()))),
            Err(_) => Err(InvalidResultSecret(Fault::Encoding)),
        }
    }
}

impl fmt::Debug for ResultSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultSecret").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_is_the_one_that_pythons_standardwebhooks_makes() {
        let secret: ResultSecret =
            "whsec_nPiRWO0D183CY6eo8Y3YaVHJJQbewU0mXHMwaGQo7V8=".parse().unwrap();
        assert_eq!(
            secret.sign("0a", 1_900_000_000, br#"{"id":"0a"}"#),
            "v1,/rKO/b1OCceHTTghmjVs/36iTRA/Im0MDBnFzuXA2A0="
        );
    }

    #[test]
    fn the_secret_of_a_key_is_pinned_and_reads_back() {
        let text = ResultSecret::from_key(&SecretKey::from_secret([1; 32])).reveal();
        assert_eq!(text, "whsec_nPiRWO0D183CY6eo8Y3YaVHJJQbewU0mXHMwaGQo7V8=");
        for form in [&text, &text[PREFIX.len()..], text.trim_end_matches('=')] {
            assert_eq!(form.parse::<ResultSecret>().unwrap().reveal(), text);
        }
    }

    #[test]
    fn a_short_or_garbled_secret_is_refused_and_not_quoted() {
        let fault = |text: &str| text.parse::<ResultSecret>().unwrap_err().0;
        assert_eq!(fault(&Base64::encode_string(&[7; 23])), Fault::Short(23));
        assert_eq!(fault(""), Fault::Short(0));
        assert_eq!(fault("a long phrase of many words, which is no base64"), Fault::Encoding);
    }
}
