//! Keeps the results that wait, one to a file, so that they outlive the process.
//!
//! A file is named `<match id>.result`. It has two lines: `lockstep-result` with the format's version, and
//! the body to post.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use lockstep_proto::MatchId;
use serde::de::IgnoredAny;
use tempfile::NamedTempFile;

use crate::server::files;

const EXTENSION: &str = "result";
const FIRST_LINE: &str = "lockstep-result v1";

#[derive(Debug)]
pub(super) struct Folder(PathBuf);

impl Folder {
    /// Creates the directory if it is missing, and checks that files can be made in it.
    pub(super) fn open(dir: &Path) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        tempfile::tempfile_in(dir)?;
        Ok(Self(dir.into()))
    }

    /// The matches that have a file, oldest first.
    pub(super) fn list(&self) -> io::Result<Vec<MatchId>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let path = entry?.path();
            let id = path.file_stem().and_then(|it| u128::from_str_radix(it.to_str()?, 16).ok());
            if let Some(id) = id.map(MatchId).filter(|&id| self.path_of(id) == path) {
                found.push((path.metadata().and_then(|it| it.modified()).ok(), id));
            }
        }
        found.sort_unstable();
        Ok(found.into_iter().map(|(_, id)| id).collect())
    }

    pub(super) fn read(&self, id: MatchId) -> io::Result<String> {
        let invalid = |why| io::Error::new(ErrorKind::InvalidData, why);
        let text = files::read_text(&self.path_of(id))?;
        let mut lines = text.lines();
        if lines.next() != Some(FIRST_LINE) {
            return Err(invalid("it is no result, or a later release wrote it"));
        }
        let body = lines.next().filter(|body| serde_json::from_str::<IgnoredAny>(body).is_ok());
        Ok(body.ok_or_else(|| invalid("it is damaged"))?.into())
    }

    /// The file appears whole or not at all. On Unix only its owner can read it, since it has the
    /// session's key.
    pub(super) fn write(&self, id: MatchId, body: &str) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(&self.0)?;
        file.write_all(format!("{FIRST_LINE}\n{body}\n").as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(self.path_of(id))?;
        // This makes the name outlast a loss of power. Not every system can open a directory.
        let _ = File::open(&self.0).and_then(|dir| dir.sync_all());
        Ok(())
    }

    /// A file that stays only has its result posted once more, after the next start.
    pub(super) fn remove(&self, id: MatchId) {
        let _ = fs::remove_file(self.path_of(id));
    }

    pub(super) fn path_of(&self, id: MatchId) -> PathBuf {
        self.0.join(format!("{id}.{EXTENSION}"))
    }
}
