//! Before the match: waits for the seats to fill, and then for their players to load.

use std::time::Duration;

use lockstep_core::{Slot, SlotSet, Time};
use lockstep_proto::wire::ToClient;
use lockstep_proto::{Refusal, RefusalReason};

use super::seats::{Roster, Seat};
use crate::config::{SessionConfig, millis};
use crate::outbox::Outbox;
use crate::refusals::everyone_left;

/// Nobody is announced to be loading before this long. Even a player who is ready at once takes a
/// round trip to say so.
const QUIET_LOADING: Duration = Duration::from_secs(1);
/// Links time out while the relay is stopped. Their players get this long afterwards to be back.
const RESPITE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Lobby {
    slots: usize,
    fills_by: Time,
    load_timeout: Duration,
    /// None while a slot is free.
    loading: Option<Loading>,
    /// The seats that are held without a link, and until when.
    held: Vec<(Slot, Time)>,
    respite_until: Time,
}

#[derive(Debug)]
struct Loading {
    since: Time,
    announced: SlotSet,
}

#[derive(Debug)]
pub(super) enum Verdict {
    Wait,
    /// These seats have been held for long enough.
    Release(SlotSet),
    /// Start without the seats that are not ready.
    Start,
    Abandon(Refusal),
}

impl Lobby {
    pub(super) fn new(now: Time, config: &SessionConfig, slots: usize) -> Self {
        let fills_by = now + millis(config.lobby_timeout_ms);
        Self {
            slots,
            fills_by,
            load_timeout: millis(config.load_timeout_ms),
            loading: None,
            held: Vec::new(),
            respite_until: now,
        }
    }

    pub(super) fn is_filling(&self) -> bool {
        self.loading.is_none()
    }

    /// A seat has lost its link. Returns whether it is held, as it is if loading or the relay may be
    /// the cause.
    pub(super) fn hold(&mut self, now: Time, seat: &Seat) -> bool {
        let until = if seat.is_loading() { now + self.load_timeout } else { self.respite_until };
        self.held.retain(|&(name, _)| name != seat.name);
        self.held.push((seat.name, until));
        now < until
    }

    /// The relay has not run for `duration`, up to `now`.
    pub(super) fn postpone(&mut self, now: Time, duration: Duration) {
        self.respite_until = now + RESPITE;
        for (_, until) in &mut self.held {
            *until += duration;
        }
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
        // A full lobby has one deadline for all who are loading.
        let is_released =
            |seat: &Seat| seat.player.is_none() && (taken < wanted || !seat.is_loading());
        let overdue = self
            .held
            .iter()
            .filter(|&&(name, until)| now >= until && roster.seat(name).is_some_and(is_released));
        let overdue: SlotSet = overdue.map(|&(name, _)| name).collect();
        if !overdue.is_empty() {
            return Verdict::Release(overdue);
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
