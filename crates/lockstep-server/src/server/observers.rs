//! Passes the relay's events to the threads that write replays, run referees and report outcomes, and
//! passes the referees' rulings back.

use std::time::Duration;

use super::Handle;
use super::outcomes::Outcomes;
use super::referees::Referees;
use super::replays::Replays;
use crate::Relay;

/// How long a stopping server waits for a disk or a referee that may never answer.
const FINISH_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Observers {
    pub(super) replays: Option<Replays>,
    pub(super) referees: Option<Referees>,
    pub(super) outcomes: Option<Outcomes>,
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
            if let Some(referees) = &mut self.referees {
                referees.handle(&event, relay);
            }
            if let Some(outcomes) = &mut self.outcomes {
                outcomes.handle(&event);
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

    /// Hands out the relay's last events, and waits until the replays are written and the referees
    /// have finished.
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
        let all = async { tokio::join!(replays, referees, outcomes) };
        if tokio::time::timeout(FINISH_TIMEOUT, all).await.is_err() {
            tracing::warn!("stopping with replays unwritten or referees still running");
        }
    }
}
