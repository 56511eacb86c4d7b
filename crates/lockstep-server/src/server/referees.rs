//! Runs each match's [`Referee`] on a thread of its own, so that a slow one holds up neither the
//! relay nor another match.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::{fmt, io, thread};

use lockstep_core::Frame;
use lockstep_proto::{Game, MatchId};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use crate::{MatchResult, MatchSetup, Referee, Relay, RelayEvent, Ruling};

/// How far a referee may fall behind: about a minute, at two events a second.
const MAX_QUEUED_EVENTS: usize = 128;

/// Referees one match, from its queue of events, until that closes.
type Follow = dyn Fn(MatchId, Receiver<RelayEvent>, &UnboundedSender<Ruling>, oneshot::Sender<Finding>)
    + Send
    + Sync;

/// How a match came out, by a referee that has played it to its end.
#[derive(Debug)]
#[cfg_attr(not(feature = "results"), expect(dead_code))]
pub(super) struct Finding {
    pub(super) frame: Frame,
    pub(super) outcome: Option<Vec<u8>>,
}

pub(super) struct Referees {
    follow: Arc<Follow>,
    /// The most referee threads. One that is stuck in a game cannot be ended, so it counts against
    /// this for good.
    max_threads: usize,
    queues: HashMap<MatchId, (SyncSender<RelayEvent>, oneshot::Receiver<Finding>)>,
    /// Every thread holds a clone, so the number of clones counts the threads. The channel needs no
    /// limit, since rulings only answer events, whose queues have one.
    rule: UnboundedSender<Ruling>,
    rulings: UnboundedReceiver<Ruling>,
    received: Vec<Ruling>,
}

impl Referees {
    pub(super) fn new<G: Game + 'static>(
        max_threads: usize,
        new_game: impl Fn(&MatchSetup) -> Option<G> + Send + Sync + 'static,
        on_result: impl Fn(MatchResult<G>) + Send + Sync + 'static,
    ) -> Self {
        let new_game = Arc::new(new_game);
        let follow = move |id,
                           events: Receiver<RelayEvent>,
                           rule: &UnboundedSender<Ruling>,
                           found: oneshot::Sender<Finding>| {
            let new_game = Arc::clone(&new_game);
            let mut referee = Referee::new(move |setup| new_game(setup));
            let tell = |ruling| _ = rule.send(ruling);
            let outcome = events.into_iter().find_map(|event| {
                let result = referee.handle(&event, tell);
                (!referee.is_following(id)).then_some(result)
            });
            if let Some(result) = outcome.unwrap_or_else(|| referee.interrupt(id, tell)) {
                match &result.state {
                    Ok(game) => {
                        _ = found.send(Finding { frame: result.frame, outcome: game.outcome() })
                    }
                    Err(cause) => {
                        drop(found);
                        tracing::warn!(%id, %cause, "the referee has no result");
                    }
                }
                on_result(result);
            }
        };
        let (rule, rulings) = unbounded_channel();
        Self {
            follow: Arc::new(follow),
            max_threads,
            queues: HashMap::new(),
            rule,
            rulings,
            received: Vec::new(),
        }
    }

    /// Passes an event to its match's referee, and starts one for a new match. It never blocks: a
    /// referee whose queue is full is dismissed. With a referee's last event, it returns where that
    /// referee's finding will arrive, if it makes one.
    pub(super) fn handle(
        &mut self,
        event: &RelayEvent,
        relay: &mut Relay,
    ) -> Option<oneshot::Receiver<Finding>> {
        let id = event.match_id();
        match event {
            RelayEvent::Agreed { .. } | RelayEvent::Marked { .. } => return None,
            RelayEvent::MatchStarted { .. } => {
                if let Err(cause) = self.start(id) {
                    tracing::warn!(%id, %cause, "the match gets no referee");
                }
            }
            _ => {}
        }
        let (queue, _) = self.queues.get(&id)?;
        let sent = queue.try_send(event.clone());
        if let Err(TrySendError::Full(_)) = sent {
            tracing::warn!(%id, "the referee is too slow, and the match goes on without it");
        }
        if sent.is_ok()
            && !matches!(event, RelayEvent::MatchEnded { .. } | RelayEvent::MatchMoved { .. })
        {
            return None;
        }
        Ruling::dismissal(id).apply(relay);
        self.queues.remove(&id).map(|(_, finding)| finding)
    }

    /// Waits for a ruling, which the next [`Referees::apply_rulings`] applies.
    pub(super) async fn ruled(&mut self) {
        self.rulings.recv_many(&mut self.received, usize::MAX).await;
    }

    /// Applies the rulings that have arrived, except those of referees that have been dismissed.
    pub(super) fn apply_rulings(&mut self, relay: &mut Relay) {
        let waiting = std::iter::from_fn(|| self.rulings.try_recv().ok());
        for ruling in self.received.drain(..).chain(waiting) {
            if self.queues.contains_key(&ruling.match_id()) {
                ruling.apply(relay);
            }
        }
    }

    /// Waits until every referee has handed over its result.
    pub(super) async fn finish(mut self) {
        drop((self.queues, self.rule));
        while self.rulings.recv().await.is_some() {}
    }

    fn start(&mut self, id: MatchId) -> io::Result<()> {
        if self.rule.strong_count() > self.max_threads {
            return Err(io::Error::other("too many referees are running"));
        }
        let (queue, events) = sync_channel(MAX_QUEUED_EVENTS);
        let (found, finding) = oneshot::channel();
        let (follow, rule) = (Arc::clone(&self.follow), self.rule.clone());
        thread::Builder::new()
            .name("lockstep-referee".into())
            .spawn(move || follow(id, events, &rule, found))?;
        self.queues.insert(id, (queue, finding));
        Ok(())
    }
}

impl fmt::Debug for Referees {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Referees").field("matches", &self.queues.len()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Mutex, mpsc};
    use std::time::UNIX_EPOCH;

    use lockstep_proto::{NoRollback, Step};

    use super::*;
    use crate::{Config, RefereeError, SecretKey};

    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Idle;

    impl Game for Idle {
        type Input = ();
        type Command = ();
        type Rollback = NoRollback;
        fn advance(&mut self, _: &Step<'_, Self>) {}
    }

    #[test]
    fn a_stuck_referee_is_dismissed_and_its_thread_still_counts() {
        let ((release, stuck), (report, results)) = (mpsc::channel(), mpsc::channel());
        let stuck = Mutex::new(stuck);
        let new_game = move |_: &MatchSetup| stuck.lock().unwrap().recv().ok();
        let mut referees = Referees::new(1, new_game, move |result| report.send(result).unwrap());
        let key = SecretKey::from_secret([1; 32]);
        let relay = &mut Relay::new(Config::default(), &key, UNIX_EPOCH, [2; 32]).unwrap();

        let id = MatchId(1);
        referees.handle(&RelayEvent::started(id), relay);
        for queued in 1..=MAX_QUEUED_EVENTS + 1 {
            assert!(queued > MAX_QUEUED_EVENTS || referees.queues.contains_key(&id));
            referees.handle(&RelayEvent::StateWanted { id, frame: Frame::ZERO }, relay);
        }
        referees.handle(&RelayEvent::started(MatchId(2)), relay);
        assert!(referees.queues.is_empty());

        release.send(Idle).unwrap();
        assert_eq!(results.recv().unwrap().state, Err(RefereeError::Interrupted));
    }
}
