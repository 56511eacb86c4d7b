//! What the page's script calls. Plans and reports cross as JSON.

use lockstep_client::Client;
use wasm_bindgen::prelude::*;

use crate::{OfflineGame, Plan, Player};

#[wasm_bindgen(start)]
fn start() {
    console_error_panic_hook::set_once();
}

#[wasm_bindgen]
#[derive(Debug)]
pub struct Online(Player);

#[wasm_bindgen]
impl Online {
    #[wasm_bindgen(constructor)]
    pub fn new(plan: &str) -> Result<Self, JsError> {
        Ok(Self(Player::join(&serde_json::from_str(plan)?)?))
    }

    pub fn step(&mut self) {
        self.0.step();
    }

    pub fn disconnect(self) {
        self.0.client.disconnect();
    }

    pub fn is_running(&self) -> bool {
        self.0.client.is_running()
    }

    /// Disconnects, and takes the seat back by its token.
    pub fn resume(self, plan: &str) -> Result<Self, JsError> {
        let plan: Plan = serde_json::from_str(plan)?;
        let token = self.0.client.token().cloned().ok_or_else(|| JsError::new("no token"))?;
        self.disconnect();
        Ok(Self(Player::new(Client::resume(&plan.relay, &token, plan.options())?, &plan)))
    }

    pub fn status(&self) -> Result<String, JsError> {
        Ok(serde_json::to_string(&self.0.status)?)
    }
}

#[wasm_bindgen]
#[derive(Debug)]
pub struct Offline(OfflineGame);

#[wasm_bindgen]
impl Offline {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Result<Self, String> {
        OfflineGame::start().map(Self).map_err(|error| error.to_string())
    }

    pub fn step(&mut self) -> Result<Option<String>, String> {
        let souvenirs = self.0.step().map_err(|error| error.to_string())?;
        Ok(souvenirs.and_then(|it| serde_json::to_string(it).ok()))
    }
}

#[cfg(feature = "bevy")]
thread_local!(static BEVY_STATUS: std::cell::RefCell<crate::Status> = Default::default());

/// Runs the Bevy app under winit, as `DefaultPlugins` would, but with no renderer.
#[wasm_bindgen(js_name = startBevy)]
pub fn start_bevy(plan: &str) -> Result<(), JsError> {
    #[cfg(feature = "bevy")]
    {
        use bevy::prelude::*;

        let mut app = crate::bevy_app::app(&serde_json::from_str(plan)?)?;
        app.add_plugins((bevy::input::InputPlugin, bevy::a11y::AccessibilityPlugin))
            .add_plugins((WindowPlugin::default(), bevy::winit::WinitPlugin::default()))
            .add_systems(Last, |seen: Res<crate::bevy_app::Seen>| BEVY_STATUS.set(seen.0.clone()))
            .run();
        Ok(())
    }
    #[cfg(not(feature = "bevy"))]
    Err(JsError::new(&format!("{plan} needs the feature `bevy`")))
}

#[wasm_bindgen(js_name = bevyStatus)]
pub fn bevy_status() -> Option<String> {
    #[cfg(feature = "bevy")]
    return BEVY_STATUS.with_borrow(|status| serde_json::to_string(status).ok());
    #[cfg(not(feature = "bevy"))]
    None
}
