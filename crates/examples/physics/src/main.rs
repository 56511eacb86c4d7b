//! Plays for ten seconds, alone, and prints checksums, thuds and where it would draw a box. With a
//! relay's address as its argument, it waits there for a second player.

use std::time::{Duration, Instant};

use lockstep_client::{Client, Event, Frame, Options, Smoother};
use physics::{BodyId, Pad, Yard};

/// Stands in for a real pad: it dives into the boxes, and sweeps from side to side.
fn read_pad(client: &Client<Yard>) -> Pad {
    let beat = client.frame().0 + client.slot().map_or(0, |slot| 70 * slot.index() as u32);
    let x = if beat % 240 < 120 { 120 } else { -120 };
    let y = if beat % 100 < 70 { -100 } else { 100 };
    Pad { x, y, spin: x / 2, boost: 0 }
}

/// Each body's position, and the cosine and sine of its angle.
fn view(yard: &Yard) -> impl Iterator<Item = (BodyId, [f32; 4])> {
    yard.poses().map(|(id, pose)| {
        (id, [pose.translation.x, pose.translation.y, pose.rotation.re, pose.rotation.im])
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut client = match std::env::args().nth(1) {
        Some(relay) => Client::join(relay, "yard", Options::default())?,
        None => Client::offline(Options::default())?,
    };
    let (mut yard, mut smoother, mut drawn_at) =
        (Yard::default(), Smoother::default(), Instant::now());
    while client.confirmed_frame() < Frame(600) {
        let pad = read_pad(&client);
        client
            .run_frames_with(&mut yard, &[pad], |yard, pass| smoother.observe(pass, view(yard)))?;
        smoother.update(&client, drawn_at.elapsed());
        drawn_at = Instant::now();
        for report in client.effects().filter(|report| report.is_new) {
            println!("frame {}: {:?}", report.frame, report.effect);
        }
        for event in client.events() {
            match event {
                Event::Checksum { frame, checksum, .. } => {
                    println!(
                        "frame {frame}: {checksum}, the last box at {:.2?}",
                        smoother.iter().last()
                    );
                }
                event => println!("{event:?}"),
            }
        }
        std::thread::sleep(Duration::from_millis(16));
    }
    Ok(())
}
