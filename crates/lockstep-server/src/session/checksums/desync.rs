//! Tells the members and the host what the vote has found.

use lockstep_core::Slot;
use lockstep_proto::MatchId;
use lockstep_proto::wire::ToClient;

use super::vote::{Finding, Vote};
use crate::outbox::Outbox;
use crate::report::{Events, RelayEvent};
use crate::session::seats::Roster;

/// Everyone hears of a desync. An agreed checksum goes to the host's record.
pub(crate) fn announce(
    out: &mut impl Outbox,
    events: &mut Events,
    roster: &Roster,
    vote: &Vote,
    id: MatchId,
    finding: Finding,
) {
    match finding {
        Finding::Agreed(checkpoint) => {
            events.emit(|| RelayEvent::Agreed { id, checkpoint });
        }
        Finding::Desync { blamed: seats, sides } => {
            let frame = sides[0].checkpoint.frame;
            let blamed = seats | roster.slots(|seat| seats.contains(seat.name));
            tracing::warn!(%id, %frame, ?blamed, "desync");
            out.announce(roster.connections(), &ToClient::Desync { frame, blamed });
        }
        Finding::StillSplit(seats) => {
            for seat in seats.iter() {
                remind(out, roster, vote, seat);
            }
        }
    }
}

/// Repeats a desync that `seat` is still part of, which may have been announced while it was away.
pub(crate) fn remind(out: &mut impl Outbox, roster: &Roster, vote: &Vote, seat: Slot) {
    let (Some((frame, is_blamed)), Some(player)) = (vote.desync_of(seat), roster.player(seat))
    else {
        return;
    };
    let blamed = roster.slots(|other| is_blamed && other.name == seat);
    out.tell(player.connection, &ToClient::Desync { frame, blamed });
}
