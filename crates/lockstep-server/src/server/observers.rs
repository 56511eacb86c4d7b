//! Passes the relay's events to the threads that write replays, run referees, report outcomes and post
//! results, and passes the referees' rulings back.

use std::time::Duration;

use super::Handle;
use super::outcomes::Outcomes;
use super::referees::Referees;
use super::replays::Replays;
#[cfg(feature = "results")]
use super::results::Results;
use super::setups::Setups;
use crate::Relay;

/// How long a stopping server waits for a disk or a referee that may never answer.
const FINISH_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Observers {
    pub(super) replays: Option<Replays>,
    pub(super) referees: Option<Referees>,
    pub(super) outcomes: Option<Outcomes>,
    #[cfg(feature = "results")]
    pub(super) results: Option<Results>,
    setups: Setups,
}

impl Observers {
    /// Applies the referees' rulings, and hands out the relay's new events. It never blocks.
    pub(super) fn exchange(&mut self, relay: &mut Relay) {
        if let Some(referees) = &mut self.referees {
            referees.apply_rulings(relay);
        }
        if let Some(replays) = &mut self.replays {
            replays.refuse_ended(relay);
        }
        while let Some(event) = relay.next_event() {
            #[cfg_attr(not(feature = "results"), expect(unused_variables))]
            let finding = self.referees.as_mut().and_then(|it| it.handle(&event, relay));
            if let Some((setup, outcome)) = self.setups.handle(&event) {
                #[cfg(feature = "results")]
                if let Some(results) = &self.results {
                    results.post(&setup, outcome.as_ref(), finding);
                }
                if let Some(outcomes) = &self.outcomes {
                    outcomes.report(setup, outcome);
                }
            }
            if let Some(replays) = &mut self.replays {
                replays.handle(event);
            }
        }
    }

    /// Waits until a referee has a ruling for [`Observers::exchange`] to apply.
    pub(super) async fn have_news(&mut self) {
        match &mut self.referees {
            Some(referees) => referees.ruled().await,
            None => std::future::pending().await,
        }
    }

    /// Hands out the relay's last events, and waits until the replays and results are written and
    /// the referees have finished.
    pub(super) async fn finish(mut self, handle: &Handle) {
        handle.stop();
        handle.relay().flush_events();
        self.exchange(&mut handle.relay());
        let replays = async {
            if let Some(replays) = self.replays {
                replays.finish().await;
            }
        };
        let referees = async {
            if let Some(referees) = self.referees {
                referees.finish().await;
            }
        };
        let outcomes = async {
            if let Some(outcomes) = self.outcomes {
                outcomes.finish().await;
            }
        };
        let results = async {
            #[cfg(feature = "results")]
            if let Some(results) = self.results {
                results.finish().await;
            }
        };
        let all = async { tokio::join!(replays, referees, outcomes, results) };
        if tokio::time::timeout(FINISH_TIMEOUT, all).await.is_err() {
            tracing::warn!("stopping with replays or results unwritten, or referees still running");
        }
    }
}
