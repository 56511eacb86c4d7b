//! The clients that are waiting to be called in. A knock binds nobody, so a client goes on with its
//! own relay meanwhile, and a takeover that fails has cost it nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::ConnectionId;
use lockstep_proto::MatchId;

use crate::moves::{Pledge, Seats, Series};
use crate::outbox::Links;

/// How often the knocks are looked at while none is new.
const INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(super) struct Knock {
    pub(super) connection: ConnectionId,
    pub(super) pledge: Pledge,
    /// Its relay has sent it.
    pub(super) is_urged: bool,
}

/// A spectator's knock.
#[derive(Debug, Clone, Copy)]
pub(super) struct Spectator {
    pub(super) connection: ConnectionId,
    pub(super) watching: MatchId,
    /// Its relay has sent it.
    pub(super) is_urged: bool,
}

/// The players of one session.
#[derive(Debug)]
pub(super) struct Group {
    /// Since when they have been enough to be called in.
    pub(super) enough_since: Option<Time>,
    /// Never empty.
    pub(super) knocks: Vec<Knock>,
    /// The log has said that there is no room for it.
    pub(super) is_turned_away: bool,
}

impl Group {
    /// The pledge with the latest term, as a holder's if any of them is one.
    pub(super) fn newest(&self) -> Pledge {
        let pledges = self.knocks.iter().map(|knock| &knock.pledge);
        let is_holder = pledges.clone().any(|it| it.is_holder);
        let newest = pledges.clone().max_by_key(|it| (it.term.order, it.is_home));
        let mut newest = Pledge { is_holder, ..newest.expect("a group is never empty").clone() };
        let order = newest.term.order;
        newest
            .term
            .settle(|seat| pledges.clone().any(|it| (it.seat, it.term.order) == (seat, order)));
        newest
    }

    /// The seats whose players have been heard lately.
    pub(super) fn seats(&self, now: Time, links: &impl Links) -> Seats {
        let heard = self.knocks.iter().filter(|knock| links.is_heard(knock.connection, now));
        heard.map(|knock| knock.pledge.seat).collect()
    }
}

#[derive(Debug, Default)]
pub(super) struct Knocks {
    pub(super) groups: BTreeMap<Series, Group>,
    pub(super) spectators: Vec<Spectator>,
    /// The groups that have changed since the last look.
    changed: Vec<Series>,
    next_look: Time,
}

impl Knocks {
    /// Takes a player's knock, in place of any earlier one in its session from its seat or its connection.
    pub(super) fn add(&mut self, knock: Knock) {
        let series = knock.pledge.term.series;
        let new = || Group { enough_since: None, knocks: Vec::new(), is_turned_away: false };
        let knocks = &mut self.groups.entry(series).or_insert_with(new).knocks;
        knocks
            .retain(|it| it.connection != knock.connection && it.pledge.seat != knock.pledge.seat);
        knocks.push(knock);
        self.changed.push(series);
    }

    pub(super) fn deadline(&self) -> Time {
        match self {
            _ if !self.changed.is_empty() => Time::ZERO,
            _ if self.groups.is_empty() && self.spectators.is_empty() => Time::NEVER,
            _ => self.next_look,
        }
    }

    /// The groups to look at now. The knocks of clients that no longer `wait` are dropped first.
    pub(super) fn take_due(
        &mut self,
        now: Time,
        waits: impl Fn(ConnectionId) -> bool,
    ) -> Vec<Series> {
        let mut due = std::mem::take(&mut self.changed);
        if now >= self.next_look {
            self.next_look = now + INTERVAL;
            self.spectators.retain(|it| waits(it.connection));
            due = self.groups.keys().copied().collect();
        }
        due.retain(|series| {
            let Some(group) = self.groups.get_mut(series) else { return false };
            group.knocks.retain(|knock| waits(knock.connection));
            !group.knocks.is_empty() || self.groups.remove(series).is_none()
        });
        due
    }
}
