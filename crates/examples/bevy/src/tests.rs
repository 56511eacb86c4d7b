//! The rules without a window.

use std::time::Duration;

use lockstep_bevy::client::{SyncError, SyncTest};
use lockstep_bevy::prelude::*;
use lockstep_testkit::{Conditions, Config, Sim, Violation};

use crate::netcode::{self, Shooter};
use crate::rules::{self, Keys};

fn new_game() -> WorldGame<Shooter> {
    WorldGame::for_test((netcode::plugin, rules::plugin))
}

#[test]
fn is_deterministic() -> Result<(), SyncError> {
    SyncTest::new(4, 600).run(new_game, |inputs| {
        for slot in inputs.slots() {
            let beat = inputs.frame().0 as usize / 30 + slot.index();
            inputs.hold(slot, &Keys { x: [0, 1, -1][beat % 3], y: 0, fires: true });
        }
    })
}

#[test]
fn has_a_winner_on_a_bad_network() -> Result<(), Violation> {
    let mut sim = Sim::new(7, Config::default(), new_game, |turn| Keys {
        fires: turn.rng().one_in(40),
        ..Keys::default()
    });
    let bad = Conditions::round_trip_ms(120).jitter_ms(15).loss_percent(10);
    let players = [sim.join(bad), sim.join(bad)];
    sim.run(Duration::from_secs(20));
    assert!(players.iter().all(|&player| sim[player].client().outcome().is_some()));
    sim.finish()
}
