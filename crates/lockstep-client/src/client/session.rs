//! The calls for what a session has around its match: the lobby, messages, pauses, kicks, saves and
//! the rematch.

use std::time::Duration;

use lockstep_core::{Slot, SlotSet};
use lockstep_proto::session::{Entrant, Request};
use lockstep_proto::wire::Rest;
use lockstep_proto::{Action, Denial, DenialReason, Game, Marker};

use super::Client;
use crate::save::Played;
use crate::{Pause, Roster, Save, SaveError};

/// The largest settings that any relay allows.
const MAX_SETTINGS_BYTES: usize = 16 << 10;

/// Those that return a [`Denial`] need a session with a [roster](Client::roster). The error comes at
/// once if the client can tell, and otherwise later as [`Event::Denied`](crate::Event::Denied). Either
/// way the match goes on. A member may make 10 such calls a second, and 20 at once.
impl<G: Game> Client<G> {
    /// Who is in the session. None before the client is in, and if its creator has set none of the
    /// options that give a session a roster, such as [`Options::lobby`](crate::Options::lobby).
    #[must_use]
    pub fn roster(&self) -> Option<Roster> {
        Some(Roster::of(self.cx.session.board()?, &self.state.last_match()?.players()))
    }

    /// Whether this client is the host: at first the creator, and once that has gone or been away for
    /// 10 s, the player who has been there longest.
    #[must_use]
    pub fn is_host(&self) -> bool {
        self.cx.session.board().zip(self.slot()).is_some_and(|(board, slot)| board.is_host(slot))
    }

    /// In the lobby, replaces this client's [player data](crate::Options::player_data).
    ///
    /// # Errors
    /// See [`Denial`].
    pub fn set_player_data(&mut self, data: impl AsRef<[u8]>) -> Result<(), Denial> {
        self.ask(&Request::SetData { data: Rest(data.as_ref()) })?;
        self.cx.options.player_data = Some(data.as_ref().into());
        Ok(())
    }

    /// Takes [`Client::set_ready`] back, unless the match has started by the time that the relay hears.
    pub fn set_unready(&mut self) {
        self.cx.admission.set_unready(&mut self.cx.uplink);
    }

    /// In the lobby, moves this client from its lowest slot to `slot`. If another player has that, they
    /// swap once both have asked, or at once if this is the host.
    ///
    /// # Errors
    /// See [`Denial`].
    pub fn choose_slot(&mut self, slot: Slot) -> Result<(), Denial> {
        self.swap_slots(self.slot().unwrap_or(slot), slot)
    }

    /// [`Client::choose_slot`] from any of this client's slots. The host can swap any two.
    ///
    /// # Errors
    /// See [`Denial`].
    pub fn swap_slots(&mut self, own: Slot, other: Slot) -> Result<(), Denial> {
        self.ask(&Request::Swap { own, other })
    }

    /// For the host, in the lobby: replaces the [settings](crate::Options::settings).
    ///
    /// # Errors
    /// See [`Denial`].
    pub fn set_settings(&mut self, settings: impl AsRef<[u8]>) -> Result<(), Denial> {
        let settings = settings.as_ref();
        if settings.len() > MAX_SETTINGS_BYTES {
            let detail = format_args!(
                "the settings have {} bytes, and no relay takes over {MAX_SETTINGS_BYTES}",
                settings.len()
            );
            return Err(Denial::new(Action::SetSettings, DenialReason::TooLarge, detail));
        }
        self.ask(&Request::SetSettings { settings: Rest(settings) })
    }

    /// For the host: says that it is ready, and starts the match with whoever is there as soon as they
    /// all are. Those who are not ready after the relay's `load_timeout_ms` lose their seats. A change
    /// of the settings, or the host's [`Client::set_unready`], calls it off.
    ///
    /// # Errors
    /// See [`Denial`].
    pub fn start_match(&mut self) -> Result<(), Denial> {
        self.ask(&Request::Start)?;
        self.set_ready();
        Ok(())
    }

    /// The time until the first frame, from when the match has been started until then.
    #[must_use]
    pub fn countdown(&self) -> Option<Duration> {
        self.state.last_match()?.countdown(self.cx.now, &self.cx.uplink)
    }

    /// Sends at most 1,024 opaque bytes to every other member, without waiting for a frame. A sender's
    /// messages arrive once each and in order, as [`Event::Message`](crate::Event::Message).
    ///
    /// # Errors
    /// See [`Denial`].
    pub fn send_message(&mut self, bytes: impl AsRef<[u8]>) -> Result<(), Denial> {
        self.ask(&Request::Say { number: 0, to: None, bytes: Rest(bytes.as_ref()) })?;
        if let (Some(slot), true) = (self.slot(), self.is_running()) {
            let marker = Marker::message(self.confirmed_frame(), slot, bytes.as_ref());
            self.cx.record(&marker);
        }
        Ok(())
    }

    /// [`Client::send_message`] to the players of `slots` alone, such as a team.
    ///
    /// # Errors
    /// See [`Denial`].
    pub fn send_message_to(
        &mut self,
        slots: SlotSet,
        bytes: impl AsRef<[u8]>,
    ) -> Result<(), Denial> {
        self.ask(&Request::Say { number: 0, to: Some(slots), bytes: Rest(bytes.as_ref()) })
    }

    /// Stops every game on one frame. Go on calling [`Client::run_frames`] meanwhile. No seat's time
    /// runs in a pause, and commands that are sent in it run after it.
    ///
    /// # Errors
    /// See [`Denial`].
    pub fn pause(&mut self) -> Result<(), Denial> {
        self.admit(&Request::Pause)?;
        if let Some(current) = self.state.current() {
            current.prepare_to_pause(&mut self.cx.uplink)?;
        }
        self.send(&Request::Pause);
        Ok(())
    }

    /// Ends the pause. Whoever may pause may end anyone's.
    ///
    /// # Errors
    /// See [`Denial`].
    pub fn unpause(&mut self) -> Result<(), Denial> {
        self.ask(&Request::Unpause)
    }

    /// The pause, from when the client hears of it. The game may have a few frames to run until it
    /// stops, and [`Client::phase`] says when it has.
    #[must_use]
    pub fn paused(&self) -> Option<Pause> {
        self.cx.session.pause(self.cx.now)
    }

    /// Has everyone play at 25% to 400% of the match's rate. The frames are the same at any speed.
    ///
    /// # Errors
    /// See [`Denial`].
    pub fn set_speed_percent(&mut self, percent: u32) -> Result<(), Denial> {
        self.ask(&Request::Speed { percent })
    }

    /// The speed in force.
    #[must_use]
    pub fn speed_percent(&self) -> u32 {
        self.cx.session.board().map_or(100, |board| board.speed.percent)
    }

    /// Kicks the player of `slot` if this is a host that may, and otherwise votes to, for 30 s. It is
    /// also the way to stop waiting for a player who is away.
    ///
    /// # Errors
    /// See [`Denial`].
    pub fn kick(&mut self, slot: Slot) -> Result<(), Denial> {
        self.ask(&Request::Kick { slot })
    }

    /// Takes the newest state that no rollback can change, with the players and the rules. In a pause,
    /// that is the state which everyone shows. It works in any session, and leaves `game` as it was.
    ///
    /// # Errors
    /// If the match has not started, or the game's state is being replaced.
    pub fn save(&mut self, game: &mut G) -> Result<Save, SaveError> {
        let current = self.state.last_match_mut().ok_or(SaveError::NoState)?;
        let (frame, state) = current.confirmed_state(game).ok_or(SaveError::NoState)?;
        let seats = self.cx.session.board().into_iter().flat_map(|board| &board.seats);
        let players = seats
            .filter(|seat| seat.plays_from.is_some_and(|from| from <= frame))
            .map(|seat| Entrant { slots: seat.slots, data: seat.data.clone() })
            .collect();
        let (mut info, local) = (current.info().clone(), current.slots());
        // Offline there is nothing to pace, so only the options say how the game is played online.
        info.rules.pacing = self.cx.options.wishes.pacing.unwrap_or(info.rules.pacing);
        let policy = info.setup.take().unwrap_or_default().policy;
        let played = Played { info, policy, players, local };
        Ok(Save::of_match::<G>(&self.cx.options.game_version, frame, state, played))
    }

    /// The [outcome](Game::outcome) that the last match ended with. It stays until another has started.
    #[must_use]
    pub fn outcome(&self) -> Option<&[u8]> {
        self.cx.outcome.as_deref()
    }

    /// After the match, says that this player wants another. The first call takes every member back to
    /// the lobby, with their slots. The match starts once every slot has a player who is ready, or when
    /// the host says so. This call makes a player ready; with
    /// [`Options::wait_for_ready`](crate::Options::wait_for_ready), only [`Client::set_ready`] does.
    ///
    /// # Errors
    /// See [`Denial`].
    pub fn rematch(&mut self) -> Result<(), Denial> {
        self.admit(&Request::Rematch)?;
        let is_next_lobby =
            self.cx.session.board().is_some_and(|it| it.is_rematch && !it.stage.has_started());
        if !is_next_lobby && !self.state.last_match().is_some_and(|it| it.has_ended()) {
            return Err(Denial::new(
                Action::Rematch,
                DenialReason::NotNow,
                "the match has not ended",
            ));
        }
        if !self.cx.options.wait_for_ready {
            self.cx.admission.set_ready_for_any_match();
        }
        if !is_next_lobby {
            self.send(&Request::Rematch);
        }
        Ok(())
    }

    fn ask(&mut self, request: &Request<'_>) -> Result<(), Denial> {
        self.admit(request)?;
        self.send(request);
        Ok(())
    }

    fn admit(&mut self, request: &Request<'_>) -> Result<(), Denial> {
        self.read_clock();
        let deny =
            |reason, detail| Denial::new(request.action().unwrap_or(Action::Other), reason, detail);
        let Some(current) = self.state.current() else {
            return Err(deny(DenialReason::NotConnected, "the client is not in a session"));
        };
        if !self.cx.admission.features().has_board() {
            return Err(deny(
                DenialReason::NotAllowed,
                "the session's creator has not allowed that",
            ));
        }
        self.cx.session.admit(
            self.cx.now,
            &self.cx.uplink,
            (current.info(), current.slots()),
            request,
        )
    }

    fn send(&mut self, request: &Request<'_>) {
        self.cx.session.ask(&mut self.cx.uplink, request);
        self.state.update_session(&mut self.cx);
        self.transmit();
    }
}
