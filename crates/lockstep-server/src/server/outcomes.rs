//! Hands each match's end to the host's function, on a thread of its own.

use std::sync::mpsc::{self, SyncSender};
use std::{io, thread};

use lockstep_proto::Outcome;
use tokio::sync::oneshot;

use crate::{MatchEnd, MatchSetup};

/// The most ends that may wait for a function that is slow. Past this they are only logged.
const MAX_WAITING: usize = 16_384;

#[derive(Debug)]
pub(super) struct Outcomes {
    ends: SyncSender<Box<MatchEnd>>,
    handed_over: oneshot::Receiver<()>,
}

impl Outcomes {
    pub(super) fn start(mut on_end: impl FnMut(MatchEnd) + Send + 'static) -> io::Result<Self> {
        let (ends, queue) = mpsc::sync_channel::<Box<MatchEnd>>(MAX_WAITING);
        let (done, handed_over) = oneshot::channel();
        thread::Builder::new().name("lockstep-outcomes".into()).spawn(move || {
            for end in queue {
                on_end(*end);
            }
            drop(done);
        })?;
        Ok(Self { ends, handed_over })
    }

    /// Queues the end of a match. It never blocks.
    pub(super) fn report(&self, setup: MatchSetup, outcome: Option<Outcome>) {
        let id = setup.info.id;
        if self.ends.try_send(Box::new(MatchEnd { setup, outcome })).is_err() {
            tracing::warn!(%id, "the end of a match is not reported: the function is too slow, or has panicked");
        }
    }

    /// Waits until every end has been handed over.
    pub(super) async fn finish(self) {
        drop(self.ends);
        let _ = self.handed_over.await;
    }
}
