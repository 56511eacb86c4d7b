//! The client's part in a session with a roster: its copy of the board, and what it asks of the relay.
//! It lasts from one match of the session to the next.

mod messages;
mod origin;
mod roster;

use std::time::Duration;

use lockstep_core::{Checksum, Slot, SlotSet, Time};
use lockstep_proto::limits::{REQUEST_BURST, REQUESTS_PER_SECOND};
use lockstep_proto::session::{Allowance, Board, Request, Stage, Voice};
use lockstep_proto::wire::{ClientId, List, Rest, ToRelay};
use lockstep_proto::{Action, Denial, DenialReason, Game, MatchInfo, restore_game, start_game};
use messages::{MAX_KEPT, Messages};
use origin::Origin;
pub use roster::{Pause, Player, Roster};

use crate::connection::Uplink;
use crate::{Error, Options, Save};

/// A board, and how and when it came.
#[derive(Debug)]
struct HeldBoard {
    board: Board,
    sealed: Vec<u8>,
    heard_at: Time,
}

/// What has been said since the last welcome. Whatever still matters is said again after the next.
#[derive(Debug, Default)]
struct Told {
    has_listened: bool,
    /// Whether the player is ready, and for which settings.
    readiness: Option<(bool, u32)>,
    has_entered: bool,
    has_called_rematch: bool,
    has_moved_on: bool,
}

/// How far the client has got, which decides what it asks for by itself.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Standing {
    pub(crate) client: ClientId,
    pub(crate) slot: Option<Slot>,
    /// The game has loaded, and the client has all that it needs to start.
    pub(crate) is_ready: bool,
    /// The game shows the live match.
    pub(crate) is_in_step: bool,
    pub(crate) has_ended: bool,
}

#[derive(Debug)]
pub(crate) struct Session {
    held: Option<HeldBoard>,
    /// None until a board has followed the last welcome.
    told: Option<Told>,
    allowance: Allowance,
    messages: Messages,
    pub(crate) origin: Origin,
    wants_rematch: bool,
    /// The game's state before its first match, in a session that may have another.
    blank_state: Option<Vec<u8>>,
}

impl Session {
    pub(crate) fn new(options: &Options) -> Self {
        let mut origin = Origin::default();
        if let Some(save) = &options.save {
            origin.keep(save.shared_state());
        }
        Self {
            held: None,
            told: None,
            allowance: Allowance::new(REQUESTS_PER_SECOND, REQUEST_BURST),
            messages: Messages::default(),
            origin,
            wants_rematch: false,
            blank_state: None,
        }
    }

    /// The board of the match that the client is in.
    pub(crate) fn board(&self) -> Option<&Board> {
        self.held.as_ref().map(|held| &held.board)
    }

    /// Whether the board has come on the current link, so that the relay takes requests.
    pub(crate) fn is_current(&self) -> bool {
        self.told.is_some()
    }

    pub(crate) fn pause(&self, now: Time) -> Option<Pause> {
        let HeldBoard { board, heard_at, .. } = self.held.as_ref()?;
        let pause = board.pause?;
        let remaining = Duration::from_millis(pause.ends_ms.saturating_sub(board.issued_ms));
        let remaining = remaining.saturating_sub(now.since(*heard_at));
        Some(Pause { frame: pause.frame, by: pause.by, remaining })
    }

    /// Says on a new link who the client is, before its request.
    pub(crate) fn introduce(&mut self, uplink: &mut Uplink, options: &Options, has_token: bool) {
        self.told = None;
        let Some(policy) = options.policy else { return };
        let data = options.player_data.as_deref().unwrap_or_default();
        // Without data to know it by, whoever has the save is taken to be the one who made it.
        let saver_slot = options.save.as_ref().and_then(|save| save.played()?.local.first());
        let saved_players = options.save.iter().flat_map(Save::players);
        let mut buffer = Vec::new();
        let sealed = self.held.as_ref().filter(|_| has_token).map_or(&[][..], |it| &it.sealed);
        uplink.queue(&ToRelay::Introduction {
            data,
            slot: options.slot.or(saver_slot.filter(|_| data.is_empty())),
            holds: self.origin.checksum(),
            policy,
            save: options.save.as_ref().filter(|_| !has_token).map(Save::offer),
            saved_slots: List::new(
                saved_players.map(|(slot, data)| (slot, Checksum::of(data))),
                &mut buffer,
            ),
            sealed: Rest(sealed),
        });
    }

    /// The relay has let the client into the match `info`, or has given it other slots there.
    pub(crate) fn welcome(&mut self, info: &MatchInfo) {
        self.told = None;
        if self.held.take_if(|held| held.board.id != info.id).is_some() {
            self.wants_rematch = false;
        }
    }

    /// Takes a new board, and returns the one that it replaces.
    pub(crate) fn replace_board(
        &mut self,
        now: Time,
        board: Board,
        sealed: &[u8],
    ) -> Option<Board> {
        self.told.get_or_insert_default();
        self.held
            .replace(HeldBoard { board, sealed: sealed.into(), heard_at: now })
            .map(|it| it.board)
    }

    /// The relay cannot open another match now, so the game has to ask again.
    pub(crate) fn forget_rematch(&mut self) {
        self.wants_rematch = false;
        if let Some(told) = &mut self.told {
            told.has_called_rematch = false;
        }
    }

    /// Notes a message that has come, and returns whether it is new.
    pub(crate) fn is_new_message(&mut self, voice: Voice, number: u32) -> bool {
        self.messages.is_new(voice, number)
    }

    /// Puts the game at the first frame of a match, as if it had never played another.
    pub(crate) fn start_game<G: Game>(
        &mut self,
        game: &mut G,
        info: &MatchInfo,
        is_spectator: bool,
    ) -> Result<(), Error> {
        // A spectator may be shown a start that a crash of the relay takes back.
        let may_start_again = info.policy().rematch || (is_spectator && info.setup.is_some());
        match &self.blank_state {
            Some(state) => restore_game(game, state)?,
            None if may_start_again => game.write_state(self.blank_state.insert(Vec::new())),
            None => {}
        }
        Ok(start_game(game, info, self.origin.of(info))?)
    }

    /// Checks something that the game asks for, and counts it against the limit on requests. Those
    /// that are said again on a new link need none now.
    pub(crate) fn admit(
        &mut self,
        now: Time,
        uplink: &Uplink,
        (info, slots): (&MatchInfo, SlotSet),
        request: &Request<'_>,
    ) -> Result<(), Denial> {
        let action = request.action().unwrap_or(Action::Other);
        let deny = |reason, detail: &str| Err(Denial::new(action, reason, detail));
        let Some(board) = self.board() else {
            return deny(DenialReason::NotConnected, "the session's roster has not arrived");
        };
        board.check(info.rules.players(), slots.first(), request)?;
        let can_wait =
            matches!(action, Action::SendMessage | Action::SetPlayerData | Action::Rematch);
        let has_listened = self.told.as_ref().is_some_and(|told| told.has_listened);
        if !(can_wait || (has_listened && uplink.is_alive(now))) {
            return deny(DenialReason::NotConnected, "the client is reconnecting");
        }
        if action == Action::SendMessage && self.messages.is_full() {
            return deny(DenialReason::TooOften, &format!("{MAX_KEPT} messages are on their way"));
        }
        if !self.allowance.spend(now, 1) {
            let detail = format!(
                "the limit is {REQUESTS_PER_SECOND} requests a second, and {REQUEST_BURST} at once"
            );
            return deny(DenialReason::TooOften, &detail);
        }
        Ok(())
    }

    /// Passes on a request that has been admitted.
    pub(crate) fn ask(&mut self, uplink: &mut Uplink, request: &Request<'_>) {
        match request {
            Request::Say { to, bytes, .. } => self.messages.queue(*to, bytes.0),
            Request::Rematch => self.wants_rematch = true,
            _ if self.is_current() => uplink.ask(request),
            _ => {}
        }
    }

    /// Asks for whatever the board shows to be outstanding.
    pub(crate) fn update(
        &mut self,
        now: Time,
        uplink: &mut Uplink,
        options: &Options,
        standing: Standing,
    ) {
        let (Some(HeldBoard { board, .. }), Some(told)) = (&self.held, &mut self.told) else {
            return;
        };
        let seat = standing.slot.and_then(|slot| board.seat_at(slot));
        let mut ask_once = |is_due: bool, is_told: &mut bool, request| {
            if is_due && !std::mem::replace(is_told, true) {
                uplink.ask(&request);
            }
        };
        let is_new_link = !told.has_listened;
        ask_once(true, &mut told.has_listened, Request::Listen { client: standing.client });
        let is_waiting = board.stage == Stage::Playing
            && seat.is_some_and(|it| it.plays_from.is_none())
            && !standing.has_ended;
        let may_enter = is_waiting && standing.is_ready && standing.is_in_step;
        ask_once(may_enter, &mut told.has_entered, Request::Enter);
        let may_call = self.wants_rematch && board.stage == Stage::Over;
        ask_once(may_call, &mut told.has_called_rematch, Request::Rematch);
        let may_move_on = standing.has_ended && board.stage == Stage::Succeeded;
        ask_once(may_move_on, &mut told.has_moved_on, Request::Next);

        if let Some(seat) = seat.filter(|_| !board.stage.has_started()) {
            if let Some(data) =
                options.player_data.as_ref().filter(|it| is_new_link && **it != seat.data)
            {
                uplink.ask(&Request::SetData { data: Rest(data) });
            }
            let (is_ready, edition) = (standing.is_ready, board.edition);
            if told.readiness.replace((is_ready, edition)) != Some((is_ready, edition)) {
                uplink.ask(&Request::SetReady { is_ready, edition });
            }
        }
        if is_new_link {
            self.messages.begin_link();
        }
        // The relay would take them for the next match's, whose board has yet to come.
        if !told.has_moved_on {
            self.messages.send(now, uplink);
        }
    }
}
