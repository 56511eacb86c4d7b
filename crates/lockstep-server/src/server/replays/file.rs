//! Writes one match's replay file, and continues it after a restart.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use lockstep_core::{Checkpoint, Frame};
use lockstep_proto::MatchInfo;
use lockstep_proto::history::{History, JoinError};
use lockstep_proto::replay::{FILE_EXTENSION, Record, Replay, ReplayError};
use lockstep_proto::wire::Rest;

/// The file is opened anew for each write, so the system's limit on open files does not limit the
/// number of matches. After an error, it must not be written again.
#[derive(Debug)]
pub(super) struct ReplayFile {
    path: PathBuf,
    header: Vec<u8>,
    /// What the file held before a restart. New inputs are checked against it, until they go past
    /// its end.
    earlier: Option<Earlier>,
}

#[derive(Debug)]
struct Earlier {
    history: History,
    checkpoints: Vec<Checkpoint>,
}

impl ReplayFile {
    pub(super) fn open(dir: &Path, info: &MatchInfo, game_version: &str) -> io::Result<Self> {
        let path = dir.join(format!("{}.{FILE_EXTENSION}", info.id));
        let mut file = Self { path, header: Vec::new(), earlier: None };
        Record::Header { info: info.clone(), game_version }.append_to(&mut file.header);
        let bytes = match fs::read(&file.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        match Replay::parse(&bytes) {
            Ok(replay) => file.take_up(&replay)?,
            Err(error) if error == ReplayError::NoHeader || bytes.is_empty() => {
                fs::write(&file.path, &file.header)?;
            }
            Err(error) => file.start_over(error)?,
        }
        Ok(file)
    }

    pub(super) fn add_inputs(&mut self, excerpt: &[u8]) -> io::Result<()> {
        let Some(mut earlier) = self.earlier.take() else {
            return self.append(&Record::Inputs { excerpt: Rest(excerpt) });
        };
        let part = History::from_excerpt(earlier.history.tracks().len(), excerpt)
            .map_err(io::Error::other)?;
        let written = earlier.history.complete();
        match earlier.history.extend(&part) {
            Ok(()) if earlier.history.complete() == written => self.earlier = Some(earlier),
            Ok(()) => self.append_frames(&earlier.history, written, earlier.history.complete())?,
            // No player who had the file's last frames returned, so those were played again with
            // other inputs. A new file gets the frames before them.
            Err(conflict @ JoinError::Conflict(frame)) => {
                self.start_over(conflict)?;
                self.append_frames(&earlier.history, earlier.history.start(), part.start())?;
                for checkpoint in earlier.checkpoints.into_iter().filter(|it| it.frame <= frame) {
                    self.append(&Record::Checksum { checkpoint })?;
                }
                self.add_inputs(excerpt)?;
            }
            Err(gap) => return Err(io::Error::other(gap)),
        }
        Ok(())
    }

    pub(super) fn append(&self, record: &Record<'_>) -> io::Result<()> {
        let mut bytes = Vec::new();
        record.append_to(&mut bytes);
        OpenOptions::new().append(true).open(&self.path)?.write_all(&bytes)
    }

    /// Continues a file from before a restart. A finished file is refused: a token can revive a
    /// match that has ended, but must not change its replay.
    fn take_up(&mut self, replay: &Replay) -> io::Result<()> {
        if !replay.is_cut_short() {
            return Err(io::Error::other("the file holds this match to its end already"));
        }
        OpenOptions::new().write(true).open(&self.path)?.set_len(replay.whole_bytes() as u64)?;
        self.earlier = replay.history().map(|history| Earlier {
            history: history.clone(),
            checkpoints: replay.checkpoints().into(),
        });
        Ok(())
    }

    /// Keeps the file under another name, and begins a new one.
    fn start_over(&self, cause: impl std::fmt::Display) -> io::Result<()> {
        let aside = (1..u32::MAX)
            .map(|count| self.path.with_extension(format!("old{count}")))
            .find(|path| !path.exists())
            .ok_or(ErrorKind::AlreadyExists)?;
        tracing::warn!(%cause, kept_as = ?aside, "a replay is begun again");
        fs::rename(&self.path, aside)?;
        fs::write(&self.path, &self.header)
    }

    fn append_frames(&self, history: &History, from: Frame, until: Frame) -> io::Result<()> {
        (from.0..until.0).step_by(history.max_excerpt_frames() as usize).try_for_each(|from| {
            self.append(&Record::Inputs { excerpt: Rest(&history.excerpt(Frame(from), until)) })
        })
    }
}
