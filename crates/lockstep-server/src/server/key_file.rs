//! Makes and keeps the server's key.
//!
//! A key file is one line: `lockstep-server-key`, the format's version, and the secret in hexadecimal.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use hex::FromHex;
use lockstep_link::SecretKey;
use tempfile::NamedTempFile;

use super::{ServerError, files};

const LABEL: &str = "lockstep-server-key";
const VERSION: &str = "v1";

/// A new key, for a server whose matches need not outlive it.
///
/// # Errors
/// If the system has no random bytes to give.
pub fn random_key() -> Result<SecretKey, ServerError> {
    Ok(SecretKey::from_secret(random_bytes()?))
}

/// Reads the key from a file. A missing file is created with a new key; on Unix, only its owner can
/// read it.
///
/// # Errors
/// If the file cannot be read or created, is above 1 MiB, or holds no key. It is never
/// overwritten.
pub fn load_or_create_key(path: impl AsRef<Path>) -> Result<SecretKey, ServerError> {
    let path = path.as_ref();
    let load = || {
        if !path.try_exists()? {
            create(path)?;
        }
        parse(&files::read_text(path)?)
    };
    load().map_err(|cause| ServerError::KeyFile { path: path.into(), cause })
}

pub(super) fn random_bytes() -> io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}

/// The file appears whole or not at all. If two servers create it at once, both use the key of the
/// one that finishes first.
fn create(path: &Path) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    writeln!(file, "{LABEL} {VERSION} {}", hex::encode(random_bytes()?))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

/// No error quotes the text, which may be a secret.
fn parse(text: &str) -> io::Result<SecretKey> {
    let invalid = |why| io::Error::new(ErrorKind::InvalidData, why);
    let words: Vec<_> = text.trim_start_matches('\u{feff}').split_whitespace().collect();
    match words[..] {
        [LABEL, VERSION, secret] => FromHex::from_hex(secret)
            .map(SecretKey::from_secret)
            .map_err(|_| invalid("its key is not 64 hexadecimal digits")),
        [LABEL, version, ..] if version != VERSION => {
            Err(invalid("a later release wrote it, and this one reads v1"))
        }
        _ => Err(invalid("it holds no key; name a file that does not exist to have one made")),
    }
}
