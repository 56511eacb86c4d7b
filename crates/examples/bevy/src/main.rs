//! The app: the client and the simulation are resources, and a system runs the frames that are due.
//!
//! It plays for five seconds, alone. With a relay's address as its argument, it waits there for a
//! second player.

use std::time::Duration;

use bevy_ecs::prelude::*;
use lockstep_client::{Client, Frame, Options};
use shooter::{Bullet, Pad, Ship, Shooter};

#[derive(Resource)]
struct Net(Client<Shooter>);

#[derive(Resource, Default)]
struct LocalPad(Pad);

/// Stands in for a real pad.
fn read_pad(net: Res<Net>, mut pad: ResMut<LocalPad>) {
    let beat = net.0.frame().0 + net.0.slot().map_or(0, |slot| 35 * slot.index() as u32);
    pad.0 = Pad { stick: if beat % 100 < 60 { 1 } else { -1 }, fire: beat % 40 < 25 };
}

fn run_frames(mut net: ResMut<Net>, mut game: ResMut<Shooter>, pad: Res<LocalPad>) -> Result {
    net.0.run_frames(&mut game, pad.0)?;
    net.0.events().for_each(|event| println!("{event:?}"));
    Ok(())
}

/// Stands in for a renderer, which would keep one sprite for each `Id`.
fn draw(net: Res<Net>, game: Res<Shooter>, mut next: Local<u32>) -> Result {
    let (monitor, world) = (net.0.monitor(), game.world());
    if monitor.frame.0 > *next {
        *next += 60;
        let mut ships = world.try_query::<&Ship>().ok_or("ships are not registered")?;
        let mut bullets = world.try_query::<&Bullet>().ok_or("bullets are not registered")?;
        println!(
            "frame {}: {} bullets, {} hits, {} rollbacks",
            monitor.frame,
            bullets.iter(world).count(),
            ships.iter(world).map(|ship| ship.hits_taken).sum::<u32>(),
            monitor.engine.rollbacks,
        );
    }
    Ok(())
}

fn main() -> Result {
    let client = match std::env::args().nth(1) {
        Some(relay) => Client::join(relay, "shooter", Options::default())?,
        None => Client::offline(Options::default())?,
    };
    let mut app = World::new();
    app.insert_resource(Net(client));
    app.init_resource::<Shooter>();
    app.init_resource::<LocalPad>();

    let mut update = Schedule::default();
    update.add_systems((read_pad, run_frames, draw).chain());
    while app.resource::<Net>().0.confirmed_frame() < Frame(300) {
        update.run(&mut app);
        std::thread::sleep(Duration::from_millis(16));
    }
    Ok(())
}
