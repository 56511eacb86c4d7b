//! Opens a session again after a restart or a move, from what its players bring, and says how far that
//! has got.

use lockstep_core::{SlotSet, Time};
use lockstep_proto::limits::RETURN_WINDOW;
use lockstep_proto::session::Board;

use super::phase::Phase;
use super::restore::Offers;
use super::{Age, Session};
use crate::config::millis;
use crate::context::Context;
use crate::member::SessionId;
use crate::refusals::{everyone_left, not_brought_back, recovering};
use crate::token::Charter;

impl Session {
    /// A session from before a restart. Unless its `board` shows a lobby, it waits for its players. If
    /// none of them holds the match, it waits for one who does `until` this time.
    pub(crate) fn reopened(
        cx: &mut Context,
        id: SessionId,
        charter: Charter,
        board: Option<Board>,
        until: Time,
    ) -> Self {
        let mut offers = Offers::new(cx.now, &cx.config, charter.info.rules.players(), until);
        let mut session = Self::new(cx, id, charter, board);
        match session.board() {
            Some(board) if !board.stage.has_started() => return session.into_old_lobby(cx),
            Some(board) => offers.expect(board),
            None => _ = session.seating.hold_free_slots(cx.now),
        }
        Self { phase: Phase::Restoring(offers), has_awaited_offers: true, ..session }
    }

    /// Marks a lobby as one from before a restart, whose match may have started already.
    pub(crate) fn into_old_lobby(mut self, cx: &Context) -> Self {
        if let (Phase::Lobby(lobby), Some(life)) = (&mut self.phase, &mut self.life) {
            lobby.wait_until(cx.now + millis(cx.config.session.recovery_wait_ms));
            life.was_reopened = true;
        }
        self
    }

    /// A player has come back with `board`. If that is from before a restart, and later than what the
    /// session was opened from, the session goes by it.
    pub(crate) fn consider(
        &mut self,
        cx: &mut Context,
        charter: &Charter,
        mut board: Board,
        age: Option<Age>,
    ) {
        let is_own = board.boot == cx.boot.0 && board.issued_ms >= self.opened_ms;
        // A copy that has lost may have gone on for a moment.
        let has_lost = age == Some(Age::Earlier) && self.is_candidate();
        let Some(life) = self.life.as_mut().filter(|_| !is_own && !has_lost) else { return };
        let has_started = board.stage.has_started();
        let is_later = board.issued_ms > life.board.issued_ms || age == Some(Age::Later);
        match &mut self.phase {
            Phase::Restoring(offers) if has_started && is_later => {
                offers.withdraw(self.seating.follow_board(cx, &board));
                offers.expect(&board);
                life.adopt(cx, board);
            }
            Phase::Lobby(_) if has_started || life.is_outdated_by(cx.now, &board) => {
                if !has_started {
                    life.keep_kicks(&mut board);
                }
                self.seating.dismiss_all(cx, &recovering());
                let (id, until) = (self.seating.session(), cx.now + RETURN_WINDOW);
                let reopened = Self::reopened(cx, id, charter.clone(), Some(board), until);
                *self = Self { quorum: self.quorum.take(), opened_ms: self.opened_ms, ..reopened };
                if let Some(quorum) = &mut self.quorum {
                    quorum.forget_members();
                }
            }
            _ => {}
        }
    }

    /// After a restart, the slots whose players offered their histories.
    pub(crate) fn restored_from(&self) -> Option<SlotSet> {
        self.current.restored_from()
    }

    /// Whether it goes on from before a restart, so that tokens of that run may ask for it again.
    pub(crate) fn is_taken_up(&self) -> bool {
        self.life.as_ref().is_some_and(|life| life.was_reopened) || self.restored_from().is_some()
    }

    /// Whether it is from before a restart, and no player who holds its match has come so far.
    pub(crate) fn is_unheld(&self) -> bool {
        self.has_awaited_offers && !self.is_taken_up()
    }

    /// Whether it is from before a restart, and what its players bring may yet change it.
    pub(super) fn is_undecided(&self) -> bool {
        matches!(self.phase, Phase::Restoring(_)) || self.is_old_lobby()
    }

    fn is_old_lobby(&self) -> bool {
        self.is_lobby() && self.life.as_ref().is_some_and(|life| life.was_reopened)
    }

    /// Whether it is a lobby from before a restart, of which a player may yet show that it had started.
    pub(crate) fn may_have_started(&self, cx: &Context) -> bool {
        self.is_old_lobby() && cx.unix_ms() < self.opened_ms + RETURN_WINDOW.as_millis() as u64
    }

    /// Whether it may have been brought back by a player who had missed that it was followed by a rematch.
    pub(crate) fn may_be_left_behind(&self) -> bool {
        let is_old = self.is_taken_up() || matches!(self.phase, Phase::Restoring(_));
        is_old && self.board().is_some_and(|it| it.setup.policy.rematch && !it.stage.has_ended())
    }

    /// Whether it is from before a restart, and nobody who holds its match came in the usual time.
    pub(crate) fn is_dormant(&self) -> bool {
        matches!(&self.phase, Phase::Restoring(offers) if offers.is_dormant())
    }

    /// Sends the players who wait here for a majority, and hold no match, to the lobby that the others have opened.
    pub(crate) fn dismiss_lobby_players(&mut self, cx: &mut Context) {
        if self.is_candidate()
            && let Phase::Restoring(offers) = &mut self.phase
        {
            self.seating.expel(cx, offers.withdraw_lobby_players(), not_brought_back);
            // Their slots may have had other players since, who hold the match.
            if self.life.is_none() {
                self.seating.hold_free_slots(cx.now);
            }
        }
    }

    /// The match is known to have ended before a restart. If it is being played again, it ends as if
    /// everyone had left, so that the host is told.
    pub(crate) fn end(&mut self, cx: &mut Context) {
        if self.board().is_some_and(|board| board.stage.has_ended()) {
            return;
        }
        if matches!(self.phase, Phase::Restoring(_) | Phase::Lobby(_)) {
            return self.abandon(cx, &everyone_left());
        }
        self.expel_all(cx, everyone_left);
    }
}
