//! Says whether a member may have what it asks for. A client checks before it asks, so that its game
//! gets the error at once. The relay checks again, and has the last word.

use core::fmt::Display;

use lockstep_core::Slot;

use super::{Board, Entry, Request, Stage};
use crate::DenialReason::{self, NotAllowed, NotNow, OutOfRange, TooLarge, TooOften};
use crate::limits::{MAX_MESSAGE_BYTES, SPEEDS_PERCENT, max_player_data_bytes};
use crate::{Action, Chat, Denial, Kicks, Who};

impl Board {
    /// Checks a request in a session of so many `slots`. `sender` is one of the member's own, or none
    /// for a spectator.
    ///
    /// # Errors
    /// With the first thing that stands against it.
    pub fn check(
        &self,
        slots: usize,
        sender: Option<Slot>,
        request: &Request<'_>,
    ) -> Result<(), Denial> {
        let Some(action) = request.action() else { return Ok(()) };
        let check = Check { board: self, action, slots };
        match (request, sender.and_then(|slot| self.seat_at(slot))) {
            (Request::Say { to, bytes, .. }, seat) => {
                let chat = self.setup.policy.chat;
                check.that(chat != Chat::Off, NotAllowed, "the session has no messages")?;
                let may_reach = seat.is_some() || to.is_none() || chat == Chat::Everyone;
                check.that(may_reach, NotAllowed, "spectators cannot reach the players")?;
                to.iter().flat_map(|to| to.iter()).try_for_each(|slot| check.slot(slot))?;
                check.size("the message has", bytes.0, MAX_MESSAGE_BYTES)
            }
            (_, Some(seat)) => check.for_player(seat, request),
            (_, None) => check.that(false, NotAllowed, "a spectator can only send messages"),
        }
    }

    /// Whether the player of `slot` can kick without a vote.
    #[must_use]
    pub fn may_kick_alone(&self, slot: Slot) -> bool {
        let policy = self.setup.policy;
        let is_hosted_lobby = policy.lobby && !self.stage.has_started();
        self.is_host(slot)
            && (is_hosted_lobby || matches!(policy.kicks, Kicks::Host | Kicks::HostOrMajority))
    }
}

struct Check<'a> {
    board: &'a Board,
    action: Action,
    slots: usize,
}

impl Check<'_> {
    fn for_player(&self, seat: &Entry, request: &Request<'_>) -> Result<(), Denial> {
        let (board, policy) = (self.board, self.board.setup.policy);
        let is_out = seat.has_finished && board.stage == Stage::Playing;
        self.that(
            !is_out || self.action == Action::Rematch,
            NotNow,
            "the match has ended for this player",
        )?;
        match *request {
            Request::SetData { data } => {
                self.in_lobby()?;
                self.size("the player data has", data.0, max_player_data_bytes(self.slots))
            }
            Request::Swap { own, other } => {
                self.in_lobby()?;
                self.slot(own).and(self.slot(other))?;
                let may_move = seat.slots.contains(own) || board.host == Some(seat.id);
                self.that(may_move, NotAllowed, "only the host can move other players")
            }
            Request::SetSettings { .. } | Request::Start => {
                self.by(Who::Host, seat).and(self.in_lobby())
            }
            Request::Kick { slot } => self.kick(seat, slot),
            Request::Pause => {
                self.by(policy.pause_by, seat).and(self.in_play(seat))?;
                self.that(board.pause.is_none(), NotNow, "the match is paused already")?;
                let limit = policy.pauses_per_player;
                let detail = format_args!("a player may pause {limit} times in a match");
                self.that(seat.pauses < limit, TooOften, detail)
            }
            Request::Unpause => {
                self.by(policy.pause_by, seat)?;
                self.that(board.pause.is_some(), NotNow, "the match is not paused")
            }
            Request::Speed { percent } => {
                self.by(policy.speed_by, seat).and(self.in_play(seat))?;
                let (min, max) = SPEEDS_PERCENT.into_inner();
                let detail = format_args!("the speed is from {min}% to {max}%, not {percent}%");
                self.that(SPEEDS_PERCENT.contains(&percent), OutOfRange, detail)
            }
            Request::Rematch => self.that(policy.rematch, NotAllowed, "the session has no rematch"),
            _ => Ok(()),
        }
    }

    fn kick(&self, seat: &Entry, slot: Slot) -> Result<(), Denial> {
        let board = self.board;
        let may_vote = matches!(board.setup.policy.kicks, Kicks::Majority | Kicks::HostOrMajority);
        let may_kick = may_vote || seat.slots.iter().any(|own| board.may_kick_alone(own));
        self.that(may_kick, NotAllowed, "the session does not let this player kick now")?;
        self.that(
            board.stage != Stage::Succeeded,
            NotNow,
            "the players are going to the next lobby",
        )?;
        let detail = format_args!("nobody has slot {slot}");
        self.that(board.seat_at(slot).is_some(), OutOfRange, detail)?;
        self.that(!seat.slots.contains(slot), NotAllowed, "a player cannot kick itself")
    }

    fn by(&self, who: Who, seat: &Entry) -> Result<(), Denial> {
        self.that(who != Who::Nobody, NotAllowed, "the session lets nobody do that")?;
        let is_allowed = who == Who::Anyone || self.board.host == Some(seat.id);
        self.that(is_allowed, NotAllowed, "only the host may do that")
    }

    fn in_lobby(&self) -> Result<(), Denial> {
        self.that(!self.board.stage.has_started(), NotNow, "the match has started")
    }

    fn in_play(&self, seat: &Entry) -> Result<(), Denial> {
        self.that(self.board.stage == Stage::Playing, NotNow, "the match is not running")?;
        self.that(seat.plays_from.is_some(), NotNow, "the player is still catching up")
    }

    fn slot(&self, slot: Slot) -> Result<(), Denial> {
        let detail = format_args!("the session has {} slots, and no slot {slot}", self.slots);
        self.that(slot.index() < self.slots, OutOfRange, detail)
    }

    fn size(&self, subject: &str, bytes: &[u8], limit: usize) -> Result<(), Denial> {
        let detail = format_args!("{subject} {} bytes, and the limit is {limit}", bytes.len());
        self.that(bytes.len() <= limit, TooLarge, detail)
    }

    fn that(&self, holds: bool, reason: DenialReason, detail: impl Display) -> Result<(), Denial> {
        if holds { Ok(()) } else { Err(Denial::new(self.action, reason, detail)) }
    }
}
