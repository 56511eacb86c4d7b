//! Before the match: waits for the seats to fill, and then for their players to load.

use std::time::Duration;

use lockstep_core::{SlotSet, Time};
use lockstep_proto::wire::ToClient;
use lockstep_proto::{Refusal, RefusalReason};

use super::seats::Roster;
use crate::config::{SessionConfig, millis};
use crate::outbox::Outbox;
use crate::refusals::everyone_left;

/// Nobody is announced to be loading before this long. Even a player who is ready at once takes a
/// round trip to say so.
const QUIET_LOADING: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Lobby {
    slots: usize,
    fills_by: Time,
    load_timeout: Duration,
    /// None while a slot is free.
    loading: Option<Loading>,
}

#[derive(Debug)]
struct Loading {
    since: Time,
    announced: SlotSet,
}

#[derive(Debug)]
pub(super) enum Verdict {
    Wait,
    /// Start without the seats that are not ready.
    Start,
    Abandon(Refusal),
}

impl Lobby {
    pub(super) fn new(now: Time, config: &SessionConfig, slots: usize) -> Self {
        let fills_by = now + millis(config.lobby_timeout_ms);
        Self { slots, fills_by, load_timeout: millis(config.load_timeout_ms), loading: None }
    }

    pub(super) fn is_filling(&self) -> bool {
        self.loading.is_none()
    }

    /// Moves its deadlines back by `duration`.
    pub(super) fn postpone(&mut self, duration: Duration) {
        self.fills_by += duration;
        if let Some(loading) = &mut self.loading {
            loading.since += duration;
        }
    }

    pub(super) fn poll(&mut self, now: Time, out: &mut impl Outbox, roster: &Roster) -> Verdict {
        let (taken, wanted) = (roster.taken().len(), self.slots);
        if taken == 0 {
            return Verdict::Abandon(everyone_left());
        }
        if taken < wanted {
            self.loading = None;
            if now < self.fills_by {
                return Verdict::Wait;
            }
            let detail = format_args!("only {taken} of {wanted} players came");
            return Verdict::Abandon(Refusal::new(RefusalReason::LobbyTimeout, detail));
        }
        let slots = roster.slots(|seat| !seat.is_ready());
        let loading = self.loading.get_or_insert(Loading { since: now, announced: SlotSet::EMPTY });
        let waited = now.since(loading.since);
        if slots.is_empty() || waited >= self.load_timeout {
            return Verdict::Start;
        }
        if waited >= QUIET_LOADING && slots != loading.announced {
            loading.announced = slots;
            out.announce(roster.player_connections(), &ToClient::Loading { slots });
        }
        Verdict::Wait
    }
}
