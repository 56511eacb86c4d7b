//! Does what members ask of a session with a board, once the board has allowed it.

use lockstep_core::Slot;
use lockstep_proto::session::{Request, Stage};
use lockstep_proto::wire::ToClient;
use lockstep_proto::{Action, Denial, DenialReason, Marker, RefusalReason};

use super::inputs::vacancies;
use super::life::Said;
use super::phase::Phase;
use super::seats::{Part, Readiness};
use super::{ForRematch, Position, Session};
use crate::context::Context;
use crate::member::Member;
use crate::outbox::Outbox;
use crate::refusals::{ended_by_order, kicked};
use crate::report::{EndMatchError, KickError, RelayEvent};

impl Session {
    /// Kicks the player of `slot`, whoever has decided that.
    pub(crate) fn kick(&mut self, cx: &mut Context, slot: Slot) -> Result<(), KickError> {
        // Its players may be taking it to the standby, where the kicked player's vote is needed.
        if matches!(self.phase, Phase::Restoring(_)) || !self.is_sure() {
            return Err(KickError::Recovering);
        }
        if self.board().is_some_and(|board| board.stage == Stage::Succeeded) {
            return Err(KickError::NoSuchMatch);
        }
        let roster = self.seating.roster();
        let seat = roster.owner_of(slot).ok_or(KickError::NoSuchPlayer)?;
        if let Some(life) = &mut self.life {
            life.note_kick(seat.name, seat.track(self.current.history()).end());
        }
        let name = seat.name;
        if let Some(connection) = seat.connection() {
            cx.connections.refuse(cx.now, connection, kicked());
        }
        tracing::info!(id = %self.match_id(), slot = %name, "kicked a player");
        self.release(name);
        self.publish_board(cx);
        Ok(())
    }

    /// Ends the match, or closes the lobby, because the relay's operator says so.
    pub(crate) fn end_by_order(&mut self, cx: &mut Context) -> Result<(), EndMatchError> {
        match self.phase {
            // A player who hears that a lobby is over opens another.
            Phase::Lobby(_) => self.abandon(cx, &ended_by_order(RefusalReason::Kicked)),
            // Its players may be taking it to the standby, where the order would be lost.
            Phase::Playing(_) if !self.is_sure() => return Err(EndMatchError::Recovering),
            Phase::Playing(_) if !self.is_over() => {
                self.is_ordered_to_end = true;
                self.carry_out_end(cx);
            }
            Phase::Restoring(_) => return Err(EndMatchError::Recovering),
            _ => return Err(EndMatchError::NoSuchMatch),
        }
        tracing::info!(id = %self.match_id(), "the operator has ended a match");
        Ok(())
    }

    /// Turns the players out. A session that can move is pinned first, since they could not agree to that later.
    pub(super) fn carry_out_end(&mut self, cx: &mut Context) {
        if matches!(self.phase, Phase::Playing(_))
            && self.quorum.as_mut().is_none_or(|it| it.ask_to_end())
        {
            self.expel_all(cx, || ended_by_order(RefusalReason::MatchOver));
            self.is_ordered_to_end = false;
        }
    }

    pub(super) fn handle_request(
        &mut self,
        cx: &mut Context,
        member: Member,
        request: &Request<'_>,
    ) -> Option<ForRematch> {
        if matches!(self.phase, Phase::Restoring(_)) {
            return None;
        }
        let wish = self.grant(cx, member, request).unwrap_or_else(|denial| {
            cx.connections.tell(member.connection, &ToClient::Denied { denial });
            None
        });
        self.publish_board(cx);
        wish
    }

    fn grant(
        &mut self,
        cx: &mut Context,
        member: Member,
        request: &Request<'_>,
    ) -> Result<Option<ForRematch>, Denial> {
        let (Some(life), roster) = (&mut self.life, self.seating.roster()) else { return Ok(None) };
        if let Some(action) = request.action() {
            life.chat.charge(cx.now, member.connection, action)?;
            life.board.check(self.current.rules().players(), member.seat, request)?;
            if let (Phase::Lobby(lobby), Some(_)) = (&mut self.phase, member.seat) {
                lobby.note_activity(cx.now);
            }
        }
        match (request, member.seat) {
            (&Request::Listen { client }, _) => {
                life.chat.listen(&mut cx.connections, roster, member, cx.seal_key.voice_of(client));
            }
            (&Request::Say { number, to, bytes }, from) => {
                let said = Said { number, to, bytes: bytes.0 };
                let is_new = life.chat.say(
                    cx.now,
                    &mut cx.connections,
                    (roster, &life.board),
                    member,
                    said,
                )?;
                if let Some(from) =
                    from.filter(|_| is_new && to.is_none() && life.board.stage == Stage::Playing)
                {
                    let (id, frame) = (life.board.id, self.current.history().complete());
                    cx.events.emit(|| RelayEvent::Marked {
                        id,
                        marker: Marker::message(frame, from, bytes.0),
                    });
                }
            }
            (Request::Next, _) if life.board.stage == Stage::Succeeded => {
                return Ok(Some(ForRematch::Enter(member)));
            }
            (Request::Rematch, _) if life.awaits_rematch() => {
                return Ok(Some(ForRematch::Open(member)));
            }
            (&Request::Kick { slot }, Some(seat)) => {
                let ids = [seat, slot].map(|slot| life.board.seat_at(slot).map(|it| it.id));
                if let [Some(voter), Some(target)] = ids
                    && (life.board.may_kick_alone(seat)
                        || life.votes.cast(cx.now, roster, voter, target))
                {
                    self.kick(cx, slot)
                        .map_err(|error| Denial::new(Action::Kick, DenialReason::NotNow, error))?;
                }
            }
            (_, Some(seat)) if life.board.stage.has_started() => {
                self.grant_in_match(cx, seat, request)
            }
            (_, Some(seat)) => self.grant_in_lobby(cx, seat, request)?,
            (_, None) => {}
        }
        Ok(None)
    }

    fn grant_in_lobby(
        &mut self,
        cx: &mut Context,
        seat: Slot,
        request: &Request<'_>,
    ) -> Result<(), Denial> {
        let Some(life) = &mut self.life else { return Ok(()) };
        let (board, roster) = (&mut life.board, self.seating.roster_mut());
        match *request {
            Request::SetReady { is_ready: true, edition } if edition == board.edition => {
                roster.note_readiness(seat, Readiness::Ready);
            }
            Request::SetReady { is_ready: false, .. } => {
                if board.is_host(seat) && roster.seat(seat).is_some_and(|it| it.is_ready()) {
                    board.stage = Stage::Lobby;
                }
                roster.note_readiness(seat, Readiness::Loading);
            }
            Request::SetData { data } => {
                if let Some(entry) = board.seat_at_mut(seat) {
                    entry.data = data.0.into();
                }
            }
            Request::SetSettings { settings } => {
                let (bytes, limit) = (settings.0.len(), cx.config.creators.max_settings_bytes);
                if bytes > limit as usize {
                    let detail =
                        format_args!("the settings have {bytes} bytes, and the limit is {limit}");
                    return Err(Denial::new(Action::SetSettings, DenialReason::TooLarge, detail));
                }
                board.set_settings(settings.0);
                self.current.describe(board);
                // A player who is away has not heard of them, so it is not for loading that it would lose its seat.
                let loading = roster.names(|it| it.player.is_some() || it.is_loading());
                for name in roster.names(|_| true).iter() {
                    let is_loading = loading.contains(name);
                    roster.note_readiness(
                        name,
                        if is_loading { Readiness::Loading } else { Readiness::Unknown },
                    );
                }
            }
            Request::Start => board.stage = Stage::Starting,
            Request::Swap { own, other } => self.swap(cx, seat, own, other),
            _ => {}
        }
        Ok(())
    }

    fn grant_in_match(&mut self, cx: &Context, name: Slot, request: &Request<'_>) {
        let (Some(life), Some(seat)) = (&mut self.life, self.seating.roster().seat(name)) else {
            return;
        };
        // Nobody can have confirmed a frame that this player has sent no input for, and its own game has
        // stopped there. So every game can still stop at that frame.
        let (board, frame) = (&mut life.board, seat.track(self.current.history()).end());
        match *request {
            Request::Pause => board.pause(name, frame, cx.unix_ms()),
            Request::Unpause => board.unpause(Some(name)),
            Request::Speed { percent } => board.set_speed(percent, frame),
            Request::Enter if seat.part == Part::Waiting => {
                let publisher = self.current.in_play().publisher;
                let is_open = (seat.slots - publisher.open_slots()).is_empty();
                if let Some(entry) = board.seat_at_mut(name).filter(|_| is_open) {
                    entry.plays_from = Some(vacancies::admit(entry.slots, &entry.data, publisher));
                    self.seating.roster_mut().note_part(name, Part::Playing);
                }
            }
            _ => {}
        }
    }

    /// Has two slots change owners if `asker` may decide that, and otherwise notes its wish.
    fn swap(&mut self, cx: &mut Context, asker: Slot, own: Slot, other: Slot) {
        let Some(life) = &mut self.life else { return };
        let board = &mut life.board;
        let is_same_seat = board.seat_at(own) == board.seat_at(other);
        let is_wanted_back = board.seat_at(other).is_none_or(|it| it.swap == Some((other, own)));
        let is_agreed = board.is_host(asker) || is_wanted_back;
        if let Some(entry) = board.seat_at_mut(asker) {
            // Asking for one's own slot takes a wish back.
            entry.swap = (!is_same_seat).then_some((own, other));
        }
        if is_same_seat || !is_agreed {
            return;
        }
        for entry in &mut board.seats {
            entry
                .swap
                .take_if(|&mut (from, to)| [from, to].iter().any(|it| [own, other].contains(it)));
        }
        let moved = self.seating.swap(own, other);
        for &[before, _] in &moved {
            self.current.forget(before);
        }
        for [_, member] in moved {
            let holds = self.life.as_ref().and_then(|life| life.held_by(member.connection));
            self.welcome(cx, member, holds, Position::START);
        }
    }
}
