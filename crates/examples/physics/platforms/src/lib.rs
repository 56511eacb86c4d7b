//! A minute in the full yard, with rollbacks and snapshots. It takes the example's rules without its
//! client, which does not build for every platform.

#[path = "../../src/world.rs"]
mod world;
#[path = "../../src/yard.rs"]
pub mod yard;

use std::fmt::Write;

use lockstep_core::Checksum;
use lockstep_proto::State;
use yard::{Pad, Yard};

const PLAYERS: usize = 4;

/// Each player holds a random input for 20 frames.
fn pads(frame: u32) -> [Pad; PLAYERS] {
    std::array::from_fn(|player| {
        let noise = Checksum::of(format!("{player} {}", frame / 20).as_bytes());
        Pad::from((noise.0 as u32).to_le_bytes())
    })
}

/// The checksums of the match, one a line.
pub fn play() -> String {
    let (mut yard, mut report) = (Yard::new(PLAYERS, 300), String::new());
    for frame in 1..=3600 {
        if frame % 10 == 0 {
            let saved = yard.clone();
            yard.play(&[Pad::default(); PLAYERS]);
            yard.clone_from(&saved);
        }
        yard.play(&pads(frame));
        if frame % 300 == 0 {
            let mut state = Vec::new();
            yard.write_state(&mut state);
            yard.read_state(&state).expect("the yard reads what it wrote");
            let (checksum, awake) = (Checksum::of(&state), yard.awake());
            writeln!(report, "frame {frame}: {checksum}, {awake} awake")
                .expect("a string has room");
        }
    }
    report
}
