//! The refusals that the relay gives in more than one place.

use std::fmt::Display;

use lockstep_proto::{Refusal, RefusalReason};

pub(crate) fn malformed(cause: impl Display) -> Refusal {
    Refusal::new(RefusalReason::Malformed, cause)
}

/// The session may turn out to be a match or only a lobby, so a newcomer cannot be answered yet.
pub(crate) fn recovering() -> Refusal {
    Refusal::new(
        RefusalReason::Recovering,
        "the relay has restarted, and waits for the session's players",
    )
}

pub(crate) fn moved() -> Refusal {
    let detail = "the match has moved to another relay, which this client has not reached";
    Refusal::new(RefusalReason::Moved, detail)
}

pub(crate) fn everyone_left() -> Refusal {
    Refusal::new(RefusalReason::MatchOver, "every player has left")
}

pub(crate) fn seat_released() -> Refusal {
    Refusal::new(RefusalReason::SeatReleased, "the seat is no longer held")
}

pub(crate) fn replaced() -> Refusal {
    Refusal::new(RefusalReason::Replaced, "another client has taken the seat with its token")
}

pub(crate) fn load_timeout() -> Refusal {
    Refusal::new(RefusalReason::LoadTimeout, "the game did not finish loading in time")
}

pub(crate) fn not_brought_back() -> Refusal {
    let detail = "the match has ended, or no player has brought it back since the relay restarted";
    Refusal::new(RefusalReason::MatchOver, detail)
}

pub(crate) fn draining() -> Refusal {
    Refusal::new(RefusalReason::Draining, "the relay is shutting down")
}

pub(crate) fn kicked() -> Refusal {
    Refusal::new(RefusalReason::Kicked, "the player has been kicked from the session")
}

pub(crate) fn ended_by_order(reason: RefusalReason) -> Refusal {
    Refusal::new(reason, "the relay's operator has ended the match")
}

pub(crate) fn not_allowed(detail: impl Display) -> Refusal {
    Refusal::new(RefusalReason::OptionsNotAllowed, detail)
}

pub(crate) fn seated_already() -> Refusal {
    Refusal::new(RefusalReason::BadTicket, "the ticket's holder has a seat in this session already")
}
