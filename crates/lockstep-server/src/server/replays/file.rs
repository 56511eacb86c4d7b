//! Writes one match's replay file, and continues it after a restart.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use lockstep_core::{Checkpoint, Frame};
use lockstep_proto::history::{History, JoinError};
use lockstep_proto::replay::{FILE_EXTENSION, Record, Replay, ReplayError};
use lockstep_proto::wire::{Rest, compress};
use lockstep_proto::{Marker, MatchInfo};

use super::Failure;
use crate::server::files;

/// Records are added in memory, and [`ReplayFile::flush`] writes them. The file is opened anew each
/// time, so the system's limit on open files does not limit the number of matches.
#[derive(Debug)]
pub(super) struct ReplayFile {
    path: PathBuf,
    /// What a new file starts with. That includes the state of the match's save, once it is known.
    header: Vec<u8>,
    has_origin: bool,
    /// Why the file that is there must be kept under another name before anything is written.
    to_set_aside: Option<String>,
    /// Where `unwritten` belongs in the file.
    written_bytes: u64,
    unwritten: Vec<u8>,
    /// The file ends at `written_bytes`: this relay has written all of it, and no write has failed since.
    is_whole: bool,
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
    pub(super) fn open(dir: &Path, info: &MatchInfo, game_version: &str) -> Result<Self, Failure> {
        let mut header = Vec::new();
        Record::Header { info: info.clone(), game_version }.append_to(&mut header);
        let mut file = Self {
            path: dir.join(format!("{}.{FILE_EXTENSION}", info.id)),
            unwritten: header.clone(),
            header,
            has_origin: false,
            to_set_aside: None,
            written_bytes: 0,
            is_whole: false,
            earlier: None,
        };
        match files::read_replay(&file.path) {
            Ok(bytes) => match Replay::parse(&bytes) {
                // A crash lost the start before any player heard of it, and the lobby has started anew.
                Ok(replay) if replay.is_cut_short() && replay.match_info() != info => {
                    file.start_over("the match has started anew, with other players or settings");
                }
                Ok(replay) => file.take_up(&replay)?,
                Err(error) if error == ReplayError::NoHeader || bytes.is_empty() => {}
                Err(error) => file.start_over(error),
            },
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) if error.kind() == ErrorKind::FileTooLarge => file.start_over(error),
            Err(error) => return Err(error.into()),
        }
        Ok(file)
    }

    pub(super) fn add_inputs(&mut self, excerpt: &[u8]) -> Result<(), Failure> {
        let Some(mut earlier) = self.earlier.take() else {
            self.add(&Record::Inputs { excerpt: Rest(excerpt) });
            return Ok(());
        };
        let part = History::from_excerpt(earlier.history.tracks().len(), excerpt)
            .map_err(Failure::lasting)?;
        let written = earlier.history.complete();
        match earlier.history.extend(&part) {
            Ok(()) if earlier.history.complete() == written => self.earlier = Some(earlier),
            Ok(()) => self.add_frames(&earlier.history, written, earlier.history.complete()),
            // No player who had the file's last frames returned, so those were played again with
            // other inputs. A new file gets the frames before them.
            Err(conflict @ JoinError::Conflict(frame)) => {
                self.start_over(conflict);
                self.add_frames(&earlier.history, earlier.history.start(), part.start());
                for checkpoint in earlier.checkpoints.into_iter().filter(|it| it.frame <= frame) {
                    self.add(&Record::Checksum { checkpoint });
                }
                self.add(&Record::Inputs { excerpt: Rest(excerpt) });
            }
            Err(gap) => return Err(Failure::lasting(gap)),
        }
        Ok(())
    }

    pub(super) fn add(&mut self, record: &Record<'_>) {
        record.append_to(&mut self.unwritten);
    }

    pub(super) fn add_marker(&mut self, marker: &Marker) {
        Record::append_marker(marker, &mut self.unwritten);
    }

    /// Adds the state of the match's save, unless the file has it from before a restart.
    pub(super) fn add_origin(&mut self, state: &[u8]) {
        let start = self.header.len();
        Record::Origin { state: Rest(&compress(state)) }.append_to(&mut self.header);
        if !self.has_origin {
            self.unwritten.extend_from_slice(&self.header[start..]);
        }
    }

    /// Writes what has been added. After an error it can be called again: it writes the same bytes to
    /// the same place, over any part of them that got there.
    pub(super) fn flush(&mut self) -> Result<(), Failure> {
        if let Some(cause) = &self.to_set_aside {
            let aside = (1..u32::MAX)
                .map(|count| self.path.with_extension(format!("old{count}")))
                .find(|path| !path.exists())
                .ok_or(io::Error::from(ErrorKind::AlreadyExists))?;
            fs::rename(&self.path, &aside)?;
            tracing::warn!(%cause, kept_as = ?aside, "a replay is begun again");
            self.to_set_aside = None;
        }
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let (is_new, was_whole) = (self.written_bytes == 0, std::mem::take(&mut self.is_whole));
        let mut file =
            OpenOptions::new().write(true).create(is_new).truncate(is_new).open(&self.path)?;
        let len = file.metadata()?.len();
        if len < self.written_bytes {
            return Err(io::Error::other("the file has lost bytes that were written to it").into());
        }
        // Two relays may share the directory, and the one that a match has left may not know that yet.
        if len > self.written_bytes && was_whole {
            return Err(Failure::lasting("another relay has taken the file up"));
        }
        file.set_len(self.written_bytes)?;
        file.seek(SeekFrom::Start(self.written_bytes))?;
        file.write_all(&self.unwritten)?;
        self.is_whole = true;
        self.written_bytes += std::mem::take(&mut self.unwritten).len() as u64;
        Ok(())
    }

    /// Continues a file from before a restart. A finished file is refused: a token can revive a
    /// match that has ended, but must not change its replay.
    fn take_up(&mut self, replay: &Replay) -> Result<(), Failure> {
        if !replay.is_cut_short() {
            return Err(Failure::lasting("the file holds this match to its end already"));
        }
        (self.written_bytes, self.unwritten) = (replay.whole_bytes() as u64, Vec::new());
        OpenOptions::new().write(true).open(&self.path)?.set_len(self.written_bytes)?;
        self.has_origin = replay.origin().is_some();
        self.earlier = replay.history().map(|history| Earlier {
            history: history.clone(),
            checkpoints: replay.checkpoints().into(),
        });
        Ok(())
    }

    /// Has the file kept under another name, and a new one begun.
    fn start_over(&mut self, cause: impl ToString) {
        self.to_set_aside = Some(cause.to_string());
        (self.written_bytes, self.unwritten) = (0, self.header.clone());
    }

    fn add_frames(&mut self, history: &History, from: Frame, until: Frame) {
        for from in (from.0..until.0).step_by(history.max_excerpt_frames() as usize) {
            self.add(&Record::Inputs { excerpt: Rest(&history.excerpt(Frame(from), until)) });
        }
    }
}
