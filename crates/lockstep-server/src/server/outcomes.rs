//! Hands each match's end to the host's function, on a thread of its own.

use std::collections::HashMap;
use std::sync::mpsc::{self, SyncSender};
use std::{io, thread};

use lockstep_proto::{MatchId, Outcome};
use tokio::sync::oneshot;

use crate::{MatchSetup, RelayEvent};

/// The most ends that may wait for a function that is slow. Past this they are only logged.
const MAX_WAITING: usize = 16_384;

#[derive(Debug)]
pub(super) struct Outcomes {
    running: HashMap<MatchId, MatchSetup>,
    ends: SyncSender<Box<(MatchSetup, Option<Outcome>)>>,
    handed_over: oneshot::Receiver<()>,
}

impl Outcomes {
    pub(super) fn start(
        mut on_end: impl FnMut(MatchSetup, Option<Outcome>) + Send + 'static,
    ) -> io::Result<Self> {
        let (ends, queue) = mpsc::sync_channel::<Box<(_, _)>>(MAX_WAITING);
        let (done, handed_over) = oneshot::channel();
        thread::Builder::new().name("lockstep-outcomes".into()).spawn(move || {
            for end in queue {
                on_end(end.0, end.1);
            }
            drop(done);
        })?;
        Ok(Self { running: HashMap::new(), ends, handed_over })
    }

    /// Takes the relay's next event. It never blocks.
    pub(super) fn handle(&mut self, event: &RelayEvent) {
        let id = event.match_id();
        match event {
            RelayEvent::MatchStarted { setup } => _ = self.running.insert(id, setup.clone()),
            RelayEvent::Identified { slots, identity, .. } => {
                if let Some(setup) = self.running.get_mut(&id) {
                    setup.identities.extend(slots.iter().map(|slot| (slot, identity.clone())));
                }
            }
            RelayEvent::MatchEnded { outcome, .. } => {
                let end = self.running.remove(&id).map(|setup| Box::new((setup, outcome.clone())));
                if end.is_some_and(|end| self.ends.try_send(end).is_err()) {
                    tracing::warn!(%id, "the end of a match is not reported: the function is too slow, or has panicked");
                }
            }
            _ => {}
        }
    }

    /// Waits until every end has been handed over.
    pub(super) async fn finish(self) {
        drop(self.ends);
        let _ = self.handed_over.await;
    }
}
