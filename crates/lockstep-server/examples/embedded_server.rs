//! A host that embeds the relay, with its game as referee. It learns who won from its own
//! simulation, so no client has to be believed.
//!
//! Two clients play one match against it, and it prints the result.

use std::error::Error;
use std::sync::mpsc;
use std::time::Duration;

use lockstep_client::{ByClone, Client, Frame, Game, Options, Phase, Step};
use lockstep_server::{Config, Server, random_key};
use serde::{Deserialize, Serialize};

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

fn main() -> Result<(), Box<dyn Error>> {
    let (report, results) = mpsc::channel();
    let server = Server::bind("127.0.0.1:0".parse()?, Config::default(), &random_key()?)?
        .referee(|_| TugOfWar::default(), move |result| _ = report.send(result))
        .spawn()?;

    let address = server.local_addr();
    for strength in [3, 2] {
        std::thread::spawn(move || play(address, strength).expect("the match failed"));
    }

    let result = results.recv()?;
    println!("match {} ended with the rope at {}", result.info.id, result.state?.rope);
    server.drain();
    Ok(server.join()?)
}

fn play(relay: std::net::SocketAddr, strength: u8) -> Result<(), lockstep_client::Error> {
    let mut game = TugOfWar::default();
    let mut client = Client::join(relay, "final", Options::default())?;
    while client.phase() != Phase::Ended {
        client.run_frames(&mut game, strength)?;
        if client.confirmed_frame() >= LAST_FRAME {
            client.leave();
        }
        std::thread::sleep(Duration::from_millis(16));
    }
    Ok(())
}
