//! Writes the frames of the slots that newcomers can take.
//!
//! The relay keeps such a slot's frames ahead of the players', so nobody ever waits for them. A newcomer
//! takes over where they end, and that lead is its time to get its first input here.

use std::time::Duration;

use lockstep_core::{Frame, Rate, SlotInput, SlotSet};

use super::publisher::Publisher;
use crate::outbox::Links;
use crate::session::seats::{Part, Roster};

/// The lead is the longest round trip and this, which covers a few lost datagrams.
const MARGIN: Duration = Duration::from_millis(250);
const MAX_ROUND_TRIP: Duration = Duration::from_secs(2);

/// Keeps every slot that nobody plays ahead of the match, whose frames pass at `rate`.
pub(crate) fn fill(links: &impl Links, roster: &Roster, rate: Rate, publisher: &mut Publisher) {
    let open = publisher.open_slots();
    if roster.seats().is_empty() {
        return publisher.close(open);
    }
    let vacant = open - roster.slots(|seat| seat.part == Part::Playing);
    if vacant.is_empty() {
        return;
    }
    let leads = roster.players().map(|player| {
        let round_trip = links.link(player.connection).and_then(|link| link.round_trip().high());
        // The inputs of those who play are ahead by their delays already.
        let is_playing = roster.seat(player.seat).is_some_and(|seat| seat.part == Part::Playing);
        let delay_frames = if is_playing { 0 } else { player.delay_frames };
        rate.frames_covering(round_trip.unwrap_or_default().min(MAX_ROUND_TRIP) + MARGIN)
            + delay_frames
    });
    fill_until(
        roster.leading_end(publisher.history()) + leads.max().unwrap_or(0),
        vacant,
        publisher,
    );
}

/// Publishes the first frame of a newcomer with `slots`, which are vacant. Returns the frame after it.
pub(crate) fn admit(slots: SlotSet, data: &[u8], publisher: &mut Publisher) -> Frame {
    let frame =
        slots.iter().map(|slot| publisher.history().track(slot).end()).max().unwrap_or_default();
    fill_until(frame, slots, publisher);
    for slot in slots.iter() {
        publisher.publish(slot, &SlotInput::arrival(data));
    }
    frame + 1
}

fn fill_until(end: Frame, slots: SlotSet, publisher: &mut Publisher) {
    for slot in slots.iter() {
        for _ in publisher.history().track(slot).end().until(end) {
            publisher.publish(slot, &SlotInput::vacant());
        }
    }
}
