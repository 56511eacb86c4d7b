//! What a session with a board has around its match. This file keeps the board true to the roster.
//! `notices` sends it, `chat` passes messages on, `origin` hands out a save, and `kicks` counts votes.

mod chat;
mod kicks;
mod notices;
mod origin;

use std::time::Duration;

use chat::Chat;
pub(super) use chat::Said;
use kicks::KickVotes;
use lockstep_core::{Checksum, Frame, Slot, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::limits::RETURN_WINDOW;
use lockstep_proto::session::{Board, Entry, Kick, SeatId, Stage};
use lockstep_proto::{MatchInfo, Rules};
use notices::{Notices, Sealer};
use origin::{Origin, Served};

use super::current_match::{Match, Position};
use super::pacing::Health;
use super::seats::{Part, Roster};
use crate::config::millis;
use crate::context::Context;
use crate::member::Member;
use crate::report::RelayEvent;

/// A host who has been away this long is succeeded by a player who is not.
const HOST_HOLD: Duration = Duration::from_secs(10);
/// The most kicks that are remembered. An earlier one's token finds its seat released.
const MAX_KICKS: usize = 64;

#[derive(Debug)]
pub(super) struct Life {
    pub(super) board: Board,
    pub(super) chat: Chat,
    pub(super) votes: KickVotes,
    notices: Notices,
    origin: Option<Origin>,
    has_recorded_origin: bool,
    /// Reports the round trips while no match is played.
    health: Health,
    host_seen_at: Time,
    /// When the board that the session was opened from was issued, and when it was opened.
    opened_from: (u64, Time),
    /// Its lobby is from before a restart, so its match may have been played before.
    pub(super) was_reopened: bool,
}

impl Life {
    pub(super) fn new(cx: &Context, rules: &Rules, board: Board) -> Self {
        let (config, now) = (&cx.config.session, cx.now);
        let delay = millis(config.spectator_delay_ms);
        Self {
            chat: Chat::new(delay),
            votes: KickVotes::default(),
            notices: Notices::new(&board, delay),
            origin: board.setup.origin.map(|it| Origin::new(now, config, rules, it.checksum)),
            has_recorded_origin: false,
            health: Health::new(now, rules.players()),
            host_seen_at: now,
            opened_from: (board.issued_ms, now),
            was_reopened: false,
            board,
        }
    }

    /// Takes a later board from before a restart, while no member has been sent one.
    pub(super) fn adopt(&mut self, cx: &Context, board: Board) {
        self.notices = Notices::new(&board, millis(cx.config.session.spectator_delay_ms));
        self.board = board;
    }

    /// Whether a board from before a restart is later than the one that the session was opened from,
    /// and has come in time.
    pub(super) fn is_outdated_by(&self, now: Time, board: &Board) -> bool {
        let (issued_ms, opened_at) = self.opened_from;
        board.issued_ms > issued_ms && now < opened_at + RETURN_WINDOW
    }

    /// Whether the match has ended, and nobody has called for the next yet.
    pub(super) fn awaits_rematch(&self) -> bool {
        self.board.stage == Stage::Over && self.board.setup.policy.rematch
    }

    /// Whether the relay is still getting the state that the match starts from.
    pub(super) fn lacks_save(&self) -> bool {
        self.origin.as_ref().is_some_and(Origin::is_coming)
    }

    /// Whether a member is waiting for that state.
    pub(super) fn is_serving(&self, connection: ConnectionId) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.is_waiting(connection))
    }

    /// The checksum of that state, if the member holds it.
    pub(super) fn held_by(&self, connection: ConnectionId) -> Option<Checksum> {
        self.origin.as_ref()?.held_by(connection)
    }

    /// How little a newcomer with this `data` and `wish` wants a slot. Its own in the save comes first.
    pub(super) fn rank(&self, data: &[u8], wish: Option<Slot>, slot: Slot) -> [bool; 3] {
        let saved = self.board.saved_slots.iter().find(|(it, _)| *it == slot).map(|(_, it)| *it);
        let has_same_data = saved == Some(Checksum::of(data));
        let was_own = has_same_data && !data.is_empty();
        // A player with data leaves the save's slots to their owners. One without may well be an owner.
        let is_fitting = if data.is_empty() { has_same_data } else { saved.is_none() };
        [!was_own, wish != Some(slot), !is_fitting]
    }

    /// Notes that the seat with `slot` is being kicked from `frame` on.
    pub(super) fn note_kick(&mut self, slot: Slot, frame: Frame) {
        let kick = |seat: &Entry| Kick {
            seat: seat.id,
            slots: seat.slots,
            frame,
            identity: seat.identity,
        };
        let (kick, kicks) = (self.board.seat_at(slot).map(kick), &mut self.board.kicks);
        kicks.drain(..kicks.len().saturating_sub(MAX_KICKS - 1));
        kicks.extend(kick);
    }

    /// Carries the kicks of this run over to a board from before the restart.
    pub(super) fn keep_kicks(&self, board: &mut Board) {
        let lacking = self.board.kicks.iter().filter(|kick| !board.kicks.contains(kick));
        board.kicks.extend(Vec::from_iter(lacking.cloned()));
        board.kicks.drain(..board.kicks.len().saturating_sub(MAX_KICKS));
        board.seats.retain(|seat| !self.has_kicked(seat.id));
    }

    pub(super) fn has_kicked(&self, seat: SeatId) -> bool {
        self.board.kicks.iter().any(|kick| kick.seat == seat)
    }

    /// Returns whether a member who has just been welcomed must wait for the state of the match's save.
    pub(super) fn admit(
        &mut self,
        now: Time,
        member: Member,
        holds: Option<Checksum>,
        position: Position,
    ) -> bool {
        self.origin.as_mut().is_some_and(|origin| origin.admit(now, member, holds, position))
    }

    /// Sends the board to a member who has just been welcomed.
    pub(super) fn greet(&mut self, cx: &mut Context, member: Member) {
        let sealer =
            Sealer { key: &cx.seal_key, now: cx.now, unix_ms: cx.unix_ms(), boot: cx.boot };
        self.notices.greet(sealer, &mut cx.connections, member, &mut self.board);
    }

    pub(super) fn forget(&mut self, connection: ConnectionId) {
        self.chat.forget(connection);
        if let Some(origin) = &mut self.origin {
            origin.forget(connection);
        }
    }

    /// Whether a seat has gone that the board still has.
    pub(super) fn is_behind(&self, roster: &Roster) -> bool {
        self.board.stage != Stage::Succeeded && self.board.seats.len() != roster.seats().len()
    }

    /// Brings the board up to date with the roster.
    pub(super) fn update(&mut self, cx: &Context, roster: &Roster) {
        // The next lobby is made from this board, also after a restart, so it keeps those who have gone there.
        if self.board.stage == Stage::Succeeded {
            return;
        }
        self.votes.expire(cx.now);
        let has_started = self.board.stage.has_started();
        self.board.seats.retain_mut(|entry| {
            let Some(seat) = roster.seat_with_id(entry.id) else { return false };
            (entry.slots, entry.is_connected) = (seat.slots, seat.player.is_some());
            entry.is_ready = if has_started { entry.plays_from.is_some() } else { seat.is_ready() };
            entry.has_finished = seat.part == Part::Done;
            entry.kick_votes = self.votes.against(roster, entry.id);
            true
        });
        self.choose_host(cx.now);
    }

    /// Sends the board if it has changed.
    pub(super) fn publish(&mut self, cx: &mut Context, roster: &Roster) {
        let sealer =
            Sealer { key: &cx.seal_key, now: cx.now, unix_ms: cx.unix_ms(), boot: cx.boot };
        for marker in self.notices.poll(sealer, &mut cx.connections, roster, &mut self.board) {
            if self.board.stage == Stage::Playing {
                cx.events.emit(|| RelayEvent::Marked { id: self.board.id, marker });
            }
        }
    }

    /// The work that needs no exact time.
    pub(super) fn tick(&mut self, cx: &mut Context, roster: &Roster, current: &Match) {
        self.chat.poll(cx.now, &mut cx.connections, roster);
        if self.board.stage != Stage::Playing {
            self.health.tick(cx.now, &mut cx.connections, roster, current.history(), None);
        }
    }

    /// Moves the state of the match's save on, and has each member who has got it brought up to date.
    pub(super) fn poll_origin(&mut self, cx: &mut Context, roster: &Roster, current: &mut Match) {
        let Some(origin) = &mut self.origin else { return };
        for served in origin.poll(cx.now, &mut cx.connections) {
            match served {
                Served::Ready(member, position) => current.follow(roster, member, position),
                Served::Refused(connection, refusal) => {
                    cx.connections.refuse(cx.now, connection, refusal)
                }
            }
        }
    }

    /// Gives the host's record the state that a running match has started from, once the relay has it.
    pub(super) fn record_origin(&mut self, cx: &mut Context, info: &MatchInfo) {
        let is_wanted = cx.events.is_enabled() && !self.has_recorded_origin;
        if let Some(state) = self.origin.as_ref().filter(|_| is_wanted).and_then(Origin::state) {
            self.has_recorded_origin = true;
            cx.events.emit(|| RelayEvent::StartsFrom { id: info.id, state });
        }
    }

    /// The host stays while it is there, or nobody else is. Then the oldest seat that is succeeds it.
    fn choose_host(&mut self, now: Time) {
        let Board { seats, host, stage, .. } = &mut self.board;
        let is_there =
            |seat: &&Entry| seat.is_connected && !(seat.has_finished && *stage == Stage::Playing);
        let (current, successor) =
            (seats.iter().find(|it| Some(it.id) == *host), seats.iter().find(is_there));
        if current.is_some_and(|it| is_there(&it)) || successor.is_none() {
            self.host_seen_at = now;
        }
        if current.is_none() || now >= self.host_seen_at + HOST_HOLD {
            (*host, self.host_seen_at) = (successor.or(seats.first()).map(|it| it.id), now);
        }
    }
}
