//! The envelope of a JSON Web Token that is signed with HS256, as in RFC 7515. The crates for this refuse
//! headers and claims that backends do write, or bring every other algorithm with them.

use base64ct::{Base64UrlUnpadded, Encoding};
use hmac::{Hmac, KeyInit, Mac};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

const HEADER: &str = r#"{"alg":"HS256","typ":"JWT"}"#;

/// The fields of a header that a reader may not ignore.
#[derive(Deserialize)]
struct Header {
    alg: String,
    /// The extensions that a reader must know. A relay knows none.
    crit: Option<IgnoredAny>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("the ticket is not a JSON Web Token")]
    Form,
    #[error("the ticket is not signed with HS256")]
    Algorithm,
    #[error("the ticket is damaged, or was signed with another secret")]
    Signature,
    #[error("the ticket's header has `crit`, and the relay knows no extension")]
    Extension,
    #[error("the ticket's claims are wrong: {0:.200}")]
    Claims(String),
}

pub(super) fn sign(secret: &[u8], claims: &impl Serialize) -> String {
    let claims = serde_json::to_vec(claims).expect("strings and numbers can be written as JSON");
    let signed = [HEADER.as_bytes(), &claims].map(Base64UrlUnpadded::encode_string).join(".");
    let signature = mac(secret, &signed).finalize().into_bytes();
    format!("{signed}.{}", Base64UrlUnpadded::encode_string(&signature))
}

/// The claims are read only once the signature is known to be right.
pub(super) fn verify<C: DeserializeOwned>(secret: &[u8], token: &[u8]) -> Result<C, Fault> {
    let token = str::from_utf8(token).map_err(|_| Fault::Form)?.trim();
    let (signed, signature) = token.rsplit_once('.').ok_or(Fault::Form)?;
    let (header, claims) = signed.split_once('.').ok_or(Fault::Form)?;
    let (header, claims, signature) = (decode(header)?, decode(claims)?, decode(signature)?);

    let header: Header = serde_json::from_slice(&header).map_err(|_| Fault::Form)?;
    if header.alg != "HS256" {
        return Err(Fault::Algorithm);
    }
    mac(secret, signed).verify_slice(&signature).map_err(|_| Fault::Signature)?;
    if header.crit.is_some() {
        return Err(Fault::Extension);
    }
    serde_json::from_slice(&claims).map_err(|cause| Fault::Claims(cause.to_string()))
}

fn decode(part: &str) -> Result<Vec<u8>, Fault> {
    Base64UrlUnpadded::decode_vec(part).map_err(|_| Fault::Form)
}

fn mac(secret: &[u8], signed: &str) -> Hmac<Sha256> {
    Hmac::new_from_slice(secret).expect("HMAC takes a key of any length").chain_update(signed)
}
