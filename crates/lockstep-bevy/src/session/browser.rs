//! Keeps an app updating in a hidden tab. The client gives the page animation frames there, but a window
//! without the focus waits for a timer before it asks for one, and timers run once a second.

use bevy_app::{App, Last};
use bevy_ecs::prelude::*;
use bevy_window::RequestRedraw;

use super::Session;
use crate::BevyGame;

pub(super) fn install<G: BevyGame>(app: &mut App) {
    app.add_systems(Last, ask_for_frame.run_if(resource_exists::<Session<G>>));
}

fn ask_for_frame(requests: Option<ResMut<Messages<RequestRedraw>>>) {
    if let Some(mut requests) = requests {
        requests.write(RequestRedraw);
    }
}
