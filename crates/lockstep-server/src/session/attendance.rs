//! Tells the members of a lobby which slots have a player, and how far away each one is.
//!
//! It says so with standings, in which a slot without a player has a round trip of 0. The message for
//! players who are away would make every client report that they have left.

use std::time::Duration;

use lockstep_core::{Slot, SlotSet, Time};
use lockstep_proto::Holdup;
use lockstep_proto::wire::{List, Standing, ToClient};

use super::pacing;
use super::seats::{Roster, Seat};
use crate::outbox::{Links, Outbox};

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Attendance {
    announced: SlotSet,
    next_announcement: Time,
    encoded: Vec<u8>,
}

impl Attendance {
    /// Announces the standings of `slots` slots once a second, and when a player comes or goes.
    pub(super) fn tick(&mut self, now: Time, out: &mut impl Outbox, roster: &Roster, slots: usize) {
        let present = roster.slots(|seat| standing(out, seat).is_some());
        if present == self.announced && now < self.next_announcement {
            return;
        }
        (self.announced, self.next_announcement) = (present, now + INTERVAL);
        let standings = Slot::all(slots).map(|slot| {
            roster.owner_of(slot).and_then(|seat| standing(out, seat)).unwrap_or_default()
        });
        let standings = List::new(standings, &mut self.encoded);
        // A game that blocks while it loads reads nothing, so standings would only pile up for it.
        let is_listening = |id| out.link(id).is_some_and(|it| now < it.last_heard() + INTERVAL);
        let listeners = Vec::from_iter(roster.connections().filter(|&id| is_listening(id)));
        out.queue(listeners, &ToClient::Standings { standings });
    }
}

/// None until the seat has a link whose round trip has been measured.
fn standing(links: &impl Links, seat: &Seat) -> Option<Standing> {
    let player = seat.player.as_ref()?;
    let link = links.link(player.connection).filter(|it| it.round_trip().median().is_some())?;
    let standing = pacing::standing(player, link, Holdup::None);
    Some(Standing { round_trip_ms: standing.round_trip_ms.max(1), ..standing })
}
