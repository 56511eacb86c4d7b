//! Counts the time that a seat has kept the others waiting, or playing on without it.
//!
//! Only a player's own fault costs its seat. So time counts only as far as another player is known to
//! have waited, and not while the relay is bringing the player up to date.

use std::time::Duration;

use lockstep_core::{Frame, Status, Time};
use lockstep_proto::history::History;
use lockstep_proto::limits::LINK_SILENCE;
use lockstep_proto::{Refusal, RefusalReason};

use super::roster::{Part, Roster, Seat};
use crate::outbox::Links;

/// A game that runs frames sends an input or a report every second, even while it is stalled. After
/// this long without either, it no longer waits for anyone.
const IDLE_AFTER: Duration = Duration::from_secs(3);
/// However short the hold, a connected player gets this long, since anyone is awaited for a moment.
const MIN_CONNECTED_HOLD: Duration = Duration::from_secs(2);
/// A player may start to come back this often without sending an input. After that, neither a new
/// link nor a download keeps its seat, so that it cannot hold the match up for ever with them.
const MAX_ATTEMPTS: u32 = 8;

/// One seat's account, since its last input that counted.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hold {
    used: Duration,
    /// The time before this has been counted or forgiven.
    settled_until: Time,
    /// When its game was last known to be running frames.
    ran_at: Option<Time>,
    /// It has lost its link since, so it has not been waiting for anyone.
    has_been_away: bool,
    attempts: u32,
    /// The first frame that it last asked for.
    asked_from: Frame,
    closest: Option<Approach>,
    lapse: Lapse,
}

/// What a player was last seen to do in place of playing.
#[derive(Debug, Clone, Copy)]
enum Lapse {
    Nothing,
    SendingLate,
    CatchingUp,
}

/// The closest that a game which is catching up has come to the match.
#[derive(Debug, Clone, Copy)]
struct Approach {
    frame: Frame,
    behind_frames: u32,
    /// How much of the hold it had used by then.
    used: Duration,
}

impl Hold {
    pub(super) fn new(now: Time) -> Self {
        Self {
            used: Duration::ZERO,
            settled_until: now,
            ran_at: None,
            has_been_away: false,
            attempts: 0,
            asked_from: Frame::ZERO,
            closest: None,
            lapse: Lapse::Nothing,
        }
    }

    /// Whether the others have been waiting for this player, or playing on without it, for a while.
    pub(crate) fn is_missed(&self) -> bool {
        self.used >= MIN_CONNECTED_HOLD
    }

    /// Whether its game has lately been running frames, or trying to.
    pub(crate) fn is_running(&self, now: Time) -> bool {
        self.ran_at.is_some_and(|at| now < at + IDLE_AFTER)
    }

    /// The player has sent a new input. One that a substitute has replaced does not keep the seat.
    pub(crate) fn note_input(&mut self, now: Time, is_in_time: bool) {
        if is_in_time {
            *self = Self::new(now);
        } else {
            self.lapse = Lapse::SendingLate;
        }
        self.note_running(now);
    }

    /// The player's game is running frames, or trying to.
    pub(crate) fn note_running(&mut self, now: Time) {
        (self.ran_at, self.has_been_away) = (Some(now), false);
    }

    /// The player starts anew to get the match, or a state of it.
    pub(crate) fn note_attempt(&mut self) {
        self.attempts = self.attempts.saturating_add(1);
        (self.asked_from, self.closest) = (Frame::ZERO, None);
    }

    /// The player asks for the frames from `from` on.
    pub(crate) fn note_request(&mut self, from: Frame) {
        if from <= self.asked_from {
            self.note_attempt();
        }
        self.asked_from = from;
    }

    /// The player's game has reached `frame`, and the match `complete`. Time in which it has gained on
    /// the match is given back.
    pub(crate) fn note_catching_up(&mut self, frame: Frame, complete: Frame) {
        if self.closest.is_some_and(|closest| frame < closest.frame) {
            self.note_attempt();
        }
        self.lapse = Lapse::CatchingUp;
        let behind_frames = complete.since(frame);
        if let Some(closest) = self.closest {
            if behind_frames >= closest.behind_frames || !self.may_try() {
                return;
            }
            self.used = closest.used;
        }
        self.closest = Some(Approach { frame, behind_frames, used: self.used });
    }

    /// The player has connected, or lost its link. The hold starts again.
    pub(super) fn restart(&mut self, now: Time) {
        self.has_been_away = true;
        if self.may_try() {
            (self.used, self.settled_until, self.closest) = (Duration::ZERO, now, None);
        }
    }

    /// None of the time before `now` that is still open will count.
    pub(super) fn forgive(&mut self, now: Time) {
        self.settled_until = now;
    }

    /// Brings the account up to `now`.
    pub(super) fn settle(&mut self, now: Time, absence: Absence) {
        match absence {
            Absence::Unnoticed => {
                self.attempts = 0;
                self.forgive(now);
            }
            Absence::Served { .. } if self.may_try() => {
                // The match moves on during a download, so gains are measured anew after it.
                self.closest = None;
                self.forgive(now);
            }
            Absence::Felt { until } | Absence::Served { until } => {
                self.used += until.since(self.settled_until);
                self.settled_until = self.settled_until.max(until);
            }
        }
    }

    /// Why the seat is to be released, once it has used up its `limit`.
    pub(super) fn verdict(&self, limit: Duration, is_connected: bool) -> Option<Refusal> {
        let limit = if is_connected { limit.max(MIN_CONNECTED_HOLD) } else { limit };
        if self.used.is_zero() || self.used < limit {
            return None;
        }
        let cause = match self.lapse {
            _ if !self.may_try() => "the player started over again and again, and did not play",
            Lapse::Nothing => "the player sent no input",
            Lapse::SendingLate => "the player's inputs arrived too late to count",
            Lapse::CatchingUp => "the player's machine was too slow to gain on the match",
        };
        let detail = format_args!("{cause}, for as long as a seat is held");
        Some(Refusal::new(RefusalReason::SeatReleased, detail))
    }

    fn may_try(&self) -> bool {
        self.attempts <= MAX_ATTEMPTS
    }
}

/// What a seat's missing input means to the others.
#[derive(Debug, Clone, Copy)]
pub(super) enum Absence {
    /// Nobody is known to miss it.
    Unnoticed,
    /// Another player is known to have missed it up to this time.
    Felt { until: Time },
    /// The same, but the player itself is waiting for the relay.
    Served { until: Time },
}

/// Finds out, for one moment, whose absence is felt.
pub(super) struct Census<'a> {
    now: Time,
    roster: &'a Roster,
    history: &'a History,
    complete: Frame,
    /// The frames before this are due by the players' shared clock, if they have one.
    due: Option<Frame>,
    /// When the relay last heard any player.
    heard_at: Option<Time>,
}

impl<'a> Census<'a> {
    pub(super) fn new(
        now: Time,
        links: &impl Links,
        roster: &'a Roster,
        history: &'a History,
        due: Option<Frame>,
    ) -> Self {
        let heard = roster.player_connections().filter_map(|id| Some(links.link(id)?.last_heard()));
        Self { now, roster, history, complete: history.complete(), due, heard_at: heard.max() }
    }

    /// `is_served` is asked only of a connected player who is missed.
    pub(super) fn absence_of(&self, seat: &Seat, is_served: impl FnOnce() -> bool) -> Absence {
        if seat.part == Part::Done {
            return Absence::Unnoticed;
        }
        if seat.player.is_none() {
            // A game may well stop running frames while a player is away, and still be waiting.
            let is_missed = self.heard_at.is_some_and(|at| self.now < at + LINK_SILENCE);
            return if is_missed { Absence::Felt { until: self.now } } else { Absence::Unnoticed };
        }
        match self.last_missed(seat).filter(|&at| self.now < at + IDLE_AFTER) {
            None => Absence::Unnoticed,
            Some(until) if is_served() => Absence::Served { until },
            Some(until) => Absence::Felt { until },
        }
    }

    /// When a game last ran frames that was waiting for `seat`, or playing on without it.
    fn last_missed(&self, seat: &Seat) -> Option<Time> {
        let track = seat.track(self.history);
        let is_substituted = track.last().status() != Status::Present;
        // A clock that was moved back may not yet ask for its next input.
        let asked_until = self.due.zip(seat.player).map(|(due, it)| due + it.delay_frames + 1);
        let is_early = asked_until.is_some_and(|end| track.end() > end);
        if !is_substituted && (track.end() > self.complete || is_early) {
            return None;
        }
        let others = self.roster.playing().filter(|other| {
            other.name != seat.name
                && (is_substituted || other.track(self.history).end() > track.end())
        });
        others.filter(|other| !other.hold.has_been_away).filter_map(|it| it.hold.ran_at).max()
    }
}
