//! The arena for a page. The script in `page/` reads the keys and draws, and all the netcode is here.
#![cfg(target_family = "wasm")]

mod view;

use std::time::Duration;

use lockstep_client::{BrowserTransport, Chat, Client, Entry, Frame, Phase, Who};
use lockstep_demo::{Cell, Command, Input, Round};
use lockstep_testkit::{Conditions, Impaired, ImpairedHandle};
use view::View;
use wasm_bindgen::prelude::*;

const FRAMES_PER_SECOND: u32 = 60;
const COUNTDOWN: Duration = Duration::from_secs(3);
const PAUSES_PER_PLAYER: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// One tab's part in a session.
#[wasm_bindgen]
#[derive(Debug)]
pub struct Session {
    client: Client<Round>,
    game: Round,
    network: ImpairedHandle,
}

#[wasm_bindgen]
impl Session {
    /// Joins the session `key` under `name`, or without a name watches it. If this creates the session,
    /// its matches last for `seconds`.
    #[wasm_bindgen(constructor)]
    pub fn new(url: &str, key: &str, name: Option<String>, seconds: u16) -> Result<Self, JsError> {
        console_error_panic_hook::set_once();
        let end = Frame(u32::from(seconds) * FRAMES_PER_SECOND);
        let options = lockstep_demo::options()
            .settings(Round::settings(0, Some(end)))
            .lobby(true)
            .countdown(COUNTDOWN)
            .chat(Chat::Everyone)
            .pauses(Who::Anyone, PAUSES_PER_PLAYER, LONGEST_PAUSE)
            .drop_in(true)
            .rematch(true);
        let (entry, options) = match name {
            Some(name) => (Entry::Join(key), options.player_data(name)),
            None => (Entry::Spectate(key), options),
        };
        // A game without sliders for a bad network would call `Client::join(url, key, options)`.
        let transport = Impaired::new(BrowserTransport::connect(url)?, Conditions::default(), 0);
        let network = transport.handle();
        let client = Client::with_transport(transport, entry, options)?;
        Ok(Self { client, game: Round::default(), network })
    }

    /// Runs the frames that are due with this direction held, and returns all that the page shows.
    #[wasm_bindgen(unchecked_return_type = "import('./view.js').View")]
    pub fn tick(&mut self, dx: i8, dy: i8) -> Result<JsValue, JsError> {
        let before = self.client.monitor().engine.resimulated_frames;
        let error = self.client.run_frames(&mut self.game, Input { dx, dy }).err();
        let view = View::take(&mut self.client, &self.game, before, error.as_ref());
        Ok(serde::Serialize::serialize(&view, &serde_wasm_bindgen::Serializer::json_compatible())?)
    }

    /// Throws a bomb at a cell, if the match is being played.
    #[wasm_bindgen(js_name = throwAt)]
    pub fn throw_at(&mut self, x: u8, y: u8) {
        if self.client.phase() == Phase::Running {
            let _ = self.client.send_command(&Command::Throw(Cell { x, y }));
        }
    }

    /// For the host: starts the match.
    pub fn start(&mut self) -> Result<(), JsError> {
        Ok(self.client.start_match()?)
    }

    /// Sends a line of chat to the others.
    pub fn say(&mut self, text: &str) -> Result<(), JsError> {
        Ok(self.client.send_message(text)?)
    }

    /// Pauses everyone, or ends the pause.
    #[wasm_bindgen(js_name = togglePause)]
    pub fn toggle_pause(&mut self) -> Result<(), JsError> {
        let is_paused = self.client.paused().is_some();
        Ok(if is_paused { self.client.unpause() } else { self.client.pause() }?)
    }

    /// Asks for another match, or agrees to one.
    pub fn rematch(&mut self) -> Result<(), JsError> {
        Ok(self.client.rematch()?)
    }

    /// Adds to this tab's round trip, and loses datagrams each way.
    pub fn impair(&self, round_trip_ms: u32, loss_percent: u32) {
        self.network.set(Conditions::round_trip_ms(round_trip_ms).loss_percent(loss_percent));
    }

    /// Gives the seat up. Go on ticking until the phase is `ended`.
    pub fn leave(&mut self) {
        self.client.leave();
    }
}
