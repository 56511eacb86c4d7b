//! A whole online game. Start `lockstep-server`, then run this twice.

use std::time::Duration;

use lockstep_client::{ByClone, Client, Error, Frame, Game, Options, Step};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tug {
    rope: i64,
}

impl Game for Tug {
    type Input = bool;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        for (pulls, side) in step.inputs().iter().zip([-1, 1]) {
            self.rope += side * i64::from(*pulls);
        }
    }
}

fn main() -> Result<(), Error> {
    let mut game = Tug::default();
    let mut client = Client::join("127.0.0.1:7777", "minimal", Options::default())?;
    while client.confirmed_frame() < Frame(300) {
        let pulls = client.frame().0 % 100 < std::process::id() % 100;
        client.run_frames(&mut game, pulls)?;
        for event in client.events() {
            println!("rope at {}: {event:?}", game.rope);
        }
        std::thread::sleep(Duration::from_millis(16));
    }
    Ok(())
}
