//! Which refusals are worth another try, and which of them a client ends with.

use std::time::Duration;

use lockstep_core::Time;
use lockstep_proto::limits::RETURN_WINDOW;
use lockstep_proto::{Refusal, RefusalReason as Why};

/// A relay that refused the client this recently is still answering.
const RECENT: Duration = Duration::from_secs(5);
/// How long a spectator asks for a session that the relay does not have. A relay that can tell
/// that the match is over says so first.
const MAX_SESSION_WAIT: Duration = RETURN_WINDOW.saturating_add(RECENT);

/// The client that has been refused.
#[derive(Debug, Clone, Copy)]
pub(super) struct Asker {
    /// None if it never got in.
    pub(super) has_started: Option<bool>,
    pub(super) has_standby: bool,
    pub(super) is_to_watch: bool,
    pub(super) is_token_inherited: bool,
}

/// Whether to ask again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Retry {
    AsBefore,
    ForNewSeat,
    No,
}

/// Refusals for one reason, again and again.
#[derive(Debug)]
struct Streak {
    latest: Refusal,
    since: Time,
    until: Time,
}

/// Those since the client was last let in.
#[derive(Debug, Default)]
pub(crate) struct Refusals {
    streak: Option<Streak>,
    /// Why it lost its seat, while it asks for another.
    lost_seat: Option<Refusal>,
}

impl Refusals {
    /// Why the client is not in, if the relay is answering.
    pub(crate) fn recent(&self, now: Time) -> Option<&Refusal> {
        self.streak.as_ref().filter(|it| now < it.until + RECENT).map(|it| &it.latest)
    }

    /// Whether a refusal shows that no rematch is coming: the session is over, or cannot be found.
    pub(crate) fn is_end_of_session(&self, now: Time, refusal: &Refusal) -> bool {
        match refusal.reason {
            Why::MatchOver | Why::NoMajority => true,
            Why::Moved => self.duration_of(Why::Moved, now) >= RETURN_WINDOW,
            _ => false,
        }
    }

    /// Whether the relay has come back late, and says only after a while what has become of the session.
    pub(crate) fn awaits_verdict(&self, now: Time, is_in_lobby: bool) -> bool {
        match self.recent(now).map(|it| it.reason) {
            Some(Why::NoSuchSession) => true,
            Some(Why::Recovering) => {
                is_in_lobby && self.duration_of(Why::Recovering, now) < RETURN_WINDOW
            }
            _ => false,
        }
    }

    /// The cause to end with. A session is full for a client that has lost its seat in it.
    pub(crate) fn cause_of(&mut self, refusal: Refusal) -> Refusal {
        let is_full = refusal.reason == Why::SessionFull;
        self.lost_seat.take().filter(|_| is_full).unwrap_or(refusal)
    }

    pub(super) fn note(&mut self, now: Time, refusal: &Refusal, asker: Asker) -> Retry {
        let waited = self.duration_of(refusal.reason, now);
        self.streak = Some(Streak { latest: refusal.clone(), since: now - waited, until: now });
        let retry = retry_after(refusal.reason, waited, asker);
        if retry == Retry::ForNewSeat {
            let is_lost = matches!(refusal.reason, Why::SeatReleased | Why::NoMajority);
            self.lost_seat = is_lost.then(|| refusal.clone());
        }
        retry
    }

    /// For how long the client has had no other answer than this.
    pub(crate) fn duration_of(&self, reason: Why, now: Time) -> Duration {
        let streak = self.streak.as_ref().filter(|it| it.latest.reason == reason);
        streak.map_or(Duration::ZERO, |it| now.since(it.since))
    }
}

/// What follows for a client that has been refused for `reason` for so long.
fn retry_after(reason: Why, waited: Duration, asker: Asker) -> Retry {
    match (reason, asker.has_started) {
        (Why::TooManyHandshakes | Why::Backlog | Why::JoinTimeout | Why::Recovering, _) => {
            Retry::AsBefore
        }
        // It knocks at the other relay meanwhile.
        (Why::Moved, _) if asker.has_standby => Retry::AsBefore,
        // A busy relay may have room soon, and a draining one may be replaced.
        (Why::TooManyConnections | Why::TooManyFromAddress, Some(_)) => Retry::AsBefore,
        (Why::TooManySessions | Why::Draining, Some(true)) => Retry::AsBefore,
        // The players of a lobby open another.
        (Why::NoMajority, Some(false)) if asker.is_to_watch => Retry::AsBefore,
        // After a restart, the players may not have brought the match back yet.
        (Why::NoSuchSession, Some(_)) if waited < MAX_SESSION_WAIT => Retry::AsBefore,
        // The relay may still count this spectator's old connection.
        (Why::TooManySpectators, Some(_)) => Retry::AsBefore,
        // A seat in a lobby is not held, but the client can ask for another.
        (Why::SeatReleased | Why::MatchOver | Why::NoMajority, Some(false)) => Retry::ForNewSeat,
        (
            Why::SeatReleased
            | Why::MatchOver
            | Why::BadToken
            | Why::NoSuchSession
            | Why::Moved
            | Why::GameVersion,
            None,
        ) if asker.is_token_inherited => Retry::ForNewSeat,
        _ => Retry::No,
    }
}
