//! Records each match of a session to a file of its own: `a.replay`, then `a-2.replay`, and so on.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockstep_client::{Client, Game, MatchId, Recording};

#[derive(Debug, Default)]
pub(crate) struct Recordings {
    /// The first match's file; none if nothing is recorded.
    path: Option<PathBuf>,
    current: Option<Recording>,
    /// The latest match that has started, and how many have.
    latest: Option<MatchId>,
    matches: u32,
}

impl Recordings {
    /// Starts recording, if there is a file to record to.
    pub(crate) fn start<G: Game>(client: &mut Client<G>, path: Option<&PathBuf>) -> Result<Self> {
        let current = path.map(|path| record(client, path)).transpose()?;
        Ok(Self { path: path.cloned(), current, ..Self::default() })
    }

    /// Goes on to the next file once a rematch has started.
    pub(crate) fn follow<G: Game>(&mut self, client: &mut Client<G>) -> Result<()> {
        let id = client.match_info().map(|info| info.id);
        if !client.is_running() || id == self.latest {
            return Ok(());
        }
        self.latest = id;
        self.matches += 1;
        let Some(path) = self.path.as_ref().filter(|_| self.matches > 1) else { return Ok(()) };
        let next = record(client, &numbered(path, self.matches))?;
        finish(self.current.replace(next))
    }

    /// Waits until the last file is written. The client must have ended.
    pub(crate) fn finish(self) -> Result<()> {
        finish(self.current)
    }
}

fn record<G: Game>(client: &mut Client<G>, path: &Path) -> Result<Recording> {
    let file = File::create(path).with_context(|| format!("cannot create {}", path.display()))?;
    Ok(client.record(file)?)
}

fn finish(recording: Option<Recording>) -> Result<()> {
    recording.map_or(Ok(()), Recording::finish).context("cannot write the recording")
}

fn numbered(path: &Path, number: u32) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number}"));
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}
