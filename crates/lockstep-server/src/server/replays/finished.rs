//! Looks up whether a match's replay is finished, which is how a restarted relay knows that the match
//! had ended. It has a thread of its own, so that the answer does not wait behind any write.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use lockstep_proto::MatchId;
use lockstep_proto::replay::{FILE_EXTENSION, Record, Replay};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::server::files;

/// While a slow disk keeps this many questions waiting, further matches are taken up unchecked.
const MAX_QUESTIONS: usize = 16_384;

#[derive(Debug)]
pub(super) struct Finished {
    questions: mpsc::SyncSender<MatchId>,
    /// The standard receiver would keep a `Server` from being `Sync`.
    answers: UnboundedReceiver<MatchId>,
}

impl Finished {
    pub(super) fn start(dir: &Path) -> io::Result<Self> {
        let (questions, asked) = mpsc::sync_channel::<MatchId>(MAX_QUESTIONS);
        let (answer, answers) = unbounded_channel();
        let dir = dir.to_owned();
        thread::Builder::new().name("lockstep-endings".into()).spawn(move || {
            for id in asked {
                if has_end(&dir.join(format!("{id}.{FILE_EXTENSION}"))).unwrap_or(false) {
                    _ = answer.send(id);
                }
            }
        })?;
        Ok(Self { questions, answers })
    }

    /// Asks about a match. It never blocks.
    pub(super) fn ask(&self, id: MatchId) {
        _ = self.questions.try_send(id);
    }

    /// A match that was asked about, and has ended.
    pub(super) fn next_ended(&mut self) -> Option<MatchId> {
        self.answers.try_recv().ok()
    }
}

/// Whether a file's last bytes are the record that ends a replay. A player can put those bytes in a
/// command, so a file that has them is then read to see that they are a record.
fn has_end(path: &Path) -> io::Result<bool> {
    let mut end = Vec::new();
    Record::End.append_to(&mut end);
    let (mut file, mut tail) = (File::open(path)?, vec![0; end.len()]);
    file.seek(SeekFrom::End(-(end.len() as i64)))?;
    file.read_exact(&mut tail)?;
    Ok(tail == end
        && Replay::parse(&files::read_replay(path)?).is_ok_and(|replay| !replay.is_cut_short()))
}
