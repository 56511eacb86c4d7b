//! Keeps a seat's token in a file that only its owner can read.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use lockstep_client::{Error, RefusalReason, SeatToken};
use lockstep_server::files;
use tempfile::NamedTempFile;

/// The stored token's seat no longer exists.
#[derive(Debug)]
pub(super) struct StaleToken;

impl StaleToken {
    /// Whether `error` means that the seat is gone. A wrong key does: the relay has then been
    /// restarted without its key file, and has lost its matches.
    pub(super) fn explains(error: &Error) -> bool {
        use RefusalReason::{MatchOver, SeatReleased};
        match error {
            Error::Refused(refusal) => matches!(refusal.reason, MatchOver | SeatReleased),
            error => matches!(error, Error::WrongServerKey(_)),
        }
    }
}

impl fmt::Display for StaleToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the stored seat is gone")
    }
}

/// The stored token. A file that is missing or blank has none.
pub(super) fn read(path: &Path) -> Result<Option<SeatToken>> {
    let read = || match files::read_text(path) {
        Ok(text) if text.trim().is_empty() => Ok(None),
        Ok(text) => Ok(Some(text.parse()?)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(anyhow::Error::from(error)),
    };
    read().with_context(|| format!("cannot read the resume file {}", path.display()))
}

/// Replaces the file in one step, so that a bot killed meanwhile leaves a whole token.
pub(super) fn write(path: &Path, token: &SeatToken) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        writeln!(file, "{}", token.to_text())?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write the resume file {}", path.display()))
}
