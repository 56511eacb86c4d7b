//! Plays for ten seconds, alone, and prints checksums. With a relay's address as its argument, it
//! waits there for a second player.

use std::time::Duration;

use lockstep_client::{Client, Event, Frame, Options};
use physics::{Pad, Yard};

/// Stands in for a real pad: it dives into the boxes, and sweeps from side to side.
fn read_pad(client: &Client<Yard>) -> Pad {
    let beat = client.frame().0 + client.slot().map_or(0, |slot| 70 * slot.index() as u32);
    let x = if beat % 240 < 120 { 120 } else { -120 };
    let y = if beat % 100 < 70 { -100 } else { 100 };
    Pad { x, y, spin: x / 2, boost: 0 }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut client = match std::env::args().nth(1) {
        Some(relay) => Client::join(relay, "yard", Options::default())?,
        None => Client::offline(Options::default())?,
    };
    let mut yard = Yard::default();
    while client.confirmed_frame() < Frame(600) {
        let pad = read_pad(&client);
        client.run_frames(&mut yard, pad)?;
        for event in client.events() {
            match event {
                Event::Checksum { frame, checksum, .. } => println!("frame {frame}: {checksum}"),
                event => println!("{event:?}"),
            }
        }
        std::thread::sleep(Duration::from_millis(16));
    }
    Ok(())
}
