//! Where clients of another relay wait: it takes their knocks, and calls them in once enough have come.

mod knocks;

use std::collections::VecDeque;
use std::time::Duration;

use knocks::{Group, Knock, Knocks, Spectator};
use lockstep_core::Time;
use lockstep_link::ConnectionId;
use lockstep_proto::MatchId;
use lockstep_proto::wire::{Rest, ToClient};
use rand_chacha::rand_core::Rng;

use super::directory::Directory;
use super::rematch;
use crate::config::millis;
use crate::connections::Role;
use crate::context::Context;
use crate::member::SessionId;
use crate::moves::{Call, Pledge, Series};
use crate::outbox::Outbox;
use crate::session::Reception;

/// A standby lets a silent relay have this long to come back, beyond the silence that its players have
/// sat out before they knocked.
const DOUBT: Duration = Duration::from_millis(500);
/// A call is repeated this often, since all the others wait for a player who has missed it.
const CALL_PACE: Duration = Duration::from_millis(25);
/// A session's place is kept for this long after its players have been called.
const ARRIVAL_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Porch {
    knocks: Knocks,
    /// The matches that have been called lately, and when.
    expected: VecDeque<(Time, MatchId)>,
}

impl Porch {
    pub(super) fn deadline(&self) -> Time {
        self.knocks.deadline()
    }

    /// Takes the knock of a player with this `pledge`, or of a spectator who is `watching`.
    pub(super) fn take_knock(
        &mut self,
        cx: &mut Context,
        connection: ConnectionId,
        pledge: Option<Pledge>,
        watching: Option<MatchId>,
        is_urged: bool,
    ) {
        let until = cx.now + gathering_time(cx) * 4 + millis(cx.config.limits.join_timeout_ms);
        let Some(visitor) = cx.connections.get_mut(connection) else { return };
        let Some(id) = pledge.as_ref().map(|it| it.term.id).or(watching) else { return };
        let (is_first, first) =
            (visitor.visit.knocked_for.is_none(), *visitor.visit.knocked_for.get_or_insert(id));
        // One link must not have the places of many sessions kept for it.
        if id != first && id != cx.seal_key.next_match(first) {
            return;
        }
        if let (true, Role::Visitor { until: deadline, .. }) = (is_first, &mut visitor.role) {
            *deadline = until;
        }
        match pledge {
            Some(pledge) => self.knocks.add(Knock { connection, pledge, is_urged }),
            None if is_first => {
                self.knocks.spectators.push(Spectator { connection, watching: id, is_urged })
            }
            _ => {}
        }
    }

    pub(super) fn poll(&mut self, cx: &mut Context, directory: &Directory) {
        if cx.now < self.deadline() {
            return;
        }
        while self.expected.pop_front_if(|(at, _)| *at + ARRIVAL_TIME <= cx.now).is_some() {}
        let waits = |id| matches!(cx.connections.role(id), Some(Role::Visitor { .. }));
        for series in self.knocks.take_due(cx.now, waits) {
            let Some(promise) = self.decide(cx, directory, series) else { continue };
            for knock in self.knocks.groups.remove(&series).into_iter().flat_map(|it| it.knocks) {
                cx.connections.set_pace(knock.connection, CALL_PACE);
                cx.connections.tell(knock.connection, &ToClient::Come { promise: Rest(&promise) });
            }
        }
        self.knocks.spectators.retain(|&Spectator { connection, watching: id, is_urged }| {
            let is_here = match find(cx, directory, id).map(|it| directory.get(it)) {
                // One that has lost its relay may soon be told there that the match is over.
                Some(session) => {
                    session.is_sure() || (!is_urged && session.is_slow_takeover(cx.now))
                }
                None => cx.moves.memory.has_taken(id) == Some(true),
            };
            if is_here {
                cx.connections.tell(connection, &ToClient::Come { promise: Rest(&[]) });
            }
            !is_here
        });
    }

    /// Whether the session is about to be taken over here.
    pub(super) fn is_wanted(
        &self,
        cx: &Context,
        directory: &Directory,
        series: Series,
        id: MatchId,
    ) -> bool {
        let is_gathering = |group: &Group| {
            let seats = group.seats(cx.now, &cx.connections);
            !group.is_turned_away
                && Reception::of_takeover(cx, &group.newest(), &seats) != Reception::Shut
        };
        self.knocks.groups.get(&series).is_some_and(is_gathering)
            || self.expected.iter().any(|&(at, it)| it == id && cx.now < at + ARRIVAL_TIME)
            || find(cx, directory, id).is_some_and(|it| directory.get(it).is_taking_over(cx))
    }

    /// None until it is time to call a group in. Then it is the promise to ask of it, which may be empty.
    fn decide(
        &mut self,
        cx: &mut Context,
        directory: &Directory,
        series: Series,
    ) -> Option<Vec<u8>> {
        let group = self.knocks.groups.get_mut(&series)?;
        let (pledge, mut seats) = (group.newest(), group.seats(cx.now, &cx.connections));
        let session = find_any(cx, directory, group);
        let is_urged = group.knocks.iter().all(|knock| knock.is_urged);
        let reception = match session {
            Some(session) => directory.get(session).reception(cx, &pledge, &mut seats),
            // Whoever comes is told how the match has ended.
            None if cx.moves.memory.is_here(&pledge.term, cx.boot) => Reception::Open,
            None => match Reception::of_takeover(cx, &pledge, &seats) {
                // Urged players still have a relay, which tells them of the end. A call could pass them between
                // the two relays for ever.
                Reception::Shut if !is_urged && directory.ended().contains(pledge.term.id) => {
                    Reception::AsHome
                }
                reception => reception,
            },
        };
        group.enough_since =
            (reception != Reception::Shut).then(|| group.enough_since.unwrap_or(cx.now));
        let waited = cx.now.since(group.enough_since.unwrap_or(cx.now));
        let is_complete = pledge.term.roll.seats.is_subset(&seats);
        let under_way =
            cx.moves.memory.call(series).filter(|_| session.is_some()).map(|it| it.epoch);
        let is_due = match reception {
            Reception::Open => true,
            Reception::Shut => false,
            Reception::AsStandby if under_way.is_some() => true,
            Reception::AsStandby if is_complete => is_urged || waited >= DOUBT,
            Reception::AsStandby => waited >= gathering_time(cx),
            // The standby goes first, so that the players do not swap places for ever.
            Reception::AsHome => waited >= gathering_time(cx) * 2,
        };
        if !is_due || reception != Reception::AsStandby {
            return is_due.then(Vec::new);
        }
        let id = pledge.term.id;
        if session.is_none() && self.expected.iter().all(|&(_, it)| it != id) {
            let coming = self.expected.iter().filter(|it| directory.find(it.1).is_none());
            if let Err(refusal) = directory.check_room(cx, id, coming.count()) {
                if !std::mem::replace(&mut group.is_turned_away, true) {
                    tracing::warn!(%id, cause = refusal.detail, "a match cannot move here");
                }
                return None;
            }
            self.expected.push_back((cx.now, id));
        }
        let latest = group.knocks.iter().map(|it| it.pledge.epoch).max()?;
        let epoch =
            under_way.filter(|&it| it >= latest).unwrap_or_else(|| latest.next(cx.rng.next_u32()));
        cx.moves.memory.note_call(&pledge.term, Call { seats, epoch });
        Some(epoch.promise(series, &cx.seal_key))
    }
}

/// The session of a match, or of the rematch that has followed it.
fn find(cx: &Context, directory: &Directory, id: MatchId) -> Option<SessionId> {
    rematch::find_after(cx, directory, id).or_else(|| directory.find(id))
}

fn find_any(cx: &Context, directory: &Directory, group: &Group) -> Option<SessionId> {
    let earlier = || group.knocks.iter().find_map(|it| directory.find(it.pledge.term.id));
    find(cx, directory, group.newest().term.id).or_else(earlier)
}

/// How long a majority waits for the other players. The rest of the usual wait is their silence.
fn gathering_time(cx: &Context) -> Duration {
    millis(cx.config.session.recovery_wait_ms) * 3 / 4
}
