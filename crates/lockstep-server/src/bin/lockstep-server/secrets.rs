//! Reads the files that hold a secret.

use std::io;
use std::path::Path;

use lockstep_server::files;

/// The file's text, without a byte-order mark or the white space around it.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    Ok(files::read_text(path)?.trim_start_matches('\u{feff}').trim().into())
}

#[cfg(unix)]
pub(crate) fn warn_if_public(secret: &Path) {
    use std::os::unix::fs::PermissionsExt;
    const OTHERS: u32 = 0o007;
    if secret.metadata().is_ok_and(|file| file.permissions().mode() & OTHERS != 0) {
        tracing::warn!(file = ?secret, "the secret is open to every user of this machine; chmod 600 it");
    }
}

/// Outside Unix there is no mode to check: a file gets its permissions from its directory.
#[cfg(not(unix))]
pub(crate) fn warn_if_public(_: &Path) {}
