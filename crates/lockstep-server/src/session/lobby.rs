//! Before the match: waits for the seats to fill, and then for their players to load.

use std::time::Duration;

use lockstep_core::{Slot, SlotSet, Time};
use lockstep_proto::wire::ToClient;
use lockstep_proto::{Refusal, RefusalReason, Rules};

use super::roster::Roster;
use crate::config::millis;
use crate::context::Context;

/// A player who is ready at once still takes a round trip to say so, and is not named for that.
const QUIET_LOADING: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Lobby {
    fills_by: Time,
    /// While it is full: since when, and who was last announced to be loading.
    loading: Option<(Time, SlotSet)>,
}

#[derive(Debug)]
pub(super) enum Verdict {
    Wait,
    /// Without the seats that are not ready.
    Start,
    Abandon(Refusal),
}

impl Lobby {
    pub(super) fn new(cx: &Context) -> Self {
        Self { fills_by: cx.now + millis(cx.config.session.lobby_timeout_ms), loading: None }
    }

    pub(super) fn is_filling(&self) -> bool {
        self.loading.is_none()
    }

    pub(super) fn poll(&mut self, cx: &mut Context, rules: &Rules, roster: &Roster) -> Verdict {
        let (taken, wanted) = (roster.slots(|_| true).len(), rules.players());
        if taken == 0 {
            return Verdict::Abandon(Refusal::new(
                RefusalReason::MatchOver,
                "every player has left",
            ));
        }
        if taken < wanted {
            self.loading = None;
            if cx.now < self.fills_by {
                return Verdict::Wait;
            }
            let detail = format_args!("only {taken} of {wanted} players came");
            return Verdict::Abandon(Refusal::new(RefusalReason::LobbyTimeout, detail));
        }
        let slots = roster.slots(|seat| !seat.ready);
        let (since, announced) = self.loading.get_or_insert((cx.now, SlotSet::EMPTY));
        let waited = cx.now.since(*since);
        if slots.is_empty() || waited >= millis(cx.config.session.load_timeout_ms) {
            return Verdict::Start;
        }
        if waited >= QUIET_LOADING && std::mem::replace(announced, slots) != slots {
            cx.connections.announce(roster.connections(), &ToClient::Loading { slots });
        }
        Verdict::Wait
    }
}

/// The lowest `count` free slots.
pub(super) fn free_slots(rules: &Rules, roster: &Roster, count: usize) -> Result<SlotSet, Refusal> {
    let free = Slot::all(rules.players()).collect::<SlotSet>() - roster.slots(|_| true);
    if free.len() < count {
        let detail = format_args!("{} of its {} slots are free", free.len(), rules.players());
        return Err(Refusal::new(RefusalReason::SessionFull, detail));
    }
    Ok(free.iter().take(count).collect())
}
