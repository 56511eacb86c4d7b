//! Keeps a seat's token in a file that only its owner can read.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use lockstep_client::SeatToken;
use lockstep_server::files;
use tempfile::NamedTempFile;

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
