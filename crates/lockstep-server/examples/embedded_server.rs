//! A host that embeds the relay, with its game as referee. It learns who won from its own
//! simulation, so no client has to be believed.
//!
//! Two clients play one match against it, and it prints the result.

use std::error::Error;
use std::sync::mpsc;
use std::time::Duration;

use lockstep_client::{ByClone, Client, Frame, Game, Options, Phase, Step};
use lockstep_server::{Config, MatchSetup, Server, random_key};
use serde::{Deserialize, Serialize};

const GAME_VERSION: &str = "tug-1";
const LAST_FRAME: Frame = Frame(120);

/// The first player pulls the rope up, and the second pulls it down.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct TugOfWar {
    rope: i32,
}

impl Game for TugOfWar {
    type Input = u8;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        // A client chooses how many players its session has, so the game must not count on two.
        if let (&[up, down], true) = (step.inputs(), step.frame() < LAST_FRAME) {
            self.rope += i32::from(up) - i32::from(down);
        }
    }
}

/// Refereeing another version of the game would blame all its players for a desync.
fn new_game(setup: &MatchSetup) -> Option<TugOfWar> {
    (setup.game_version == GAME_VERSION).then(TugOfWar::default)
}

fn main() -> Result<(), Box<dyn Error>> {
    let (report, results) = mpsc::channel();
    let server = Server::bind("127.0.0.1:0".parse()?, Config::default(), &random_key()?)?
        .referee(new_game, move |result| _ = report.send(result))
        .spawn()?;

    let address = server.local_addr();
    for strength in [3, 2] {
        std::thread::spawn(move || play(address, strength).expect("the match failed"));
    }

    // With join tickets, `result.setup.identities` says who played in each slot.
    let result = results.recv()?;
    println!("match {} ended with the rope at {}", result.setup.info.id, result.state?.rope);
    server.handle().drain();
    Ok(server.join()?)
}

fn play(relay: std::net::SocketAddr, strength: u8) -> Result<(), lockstep_client::Error> {
    let mut game = TugOfWar::default();
    let mut client = Client::join(relay, "final", Options::default().game_version(GAME_VERSION))?;
    while client.phase() != Phase::Ended {
        client.run_frames(&mut game, strength)?;
        if client.confirmed_frame() >= LAST_FRAME {
            client.leave();
        }
        std::thread::sleep(Duration::from_millis(16));
    }
    Ok(())
}
