//! A strategy game: a world that is never copied or rolled back, driven by commands alone, under
//! run-ahead pacing. Start `lockstep-server`, then run this twice.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use lockstep_client::{Client, Event, Frame, Game, NoRollback, Options, Pacing, Slot, Step};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize, Deserialize)]
struct UnitId(u32);

#[derive(Serialize, Deserialize)]
enum Order {
    Build,
    March { unit: UnitId, to: i32 },
}

#[derive(Serialize, Deserialize)]
struct Unit {
    owner: Slot,
    x: i32,
    goal: i32,
}

/// It is not `Clone`. It is serialized only for checksums and snapshots.
#[derive(Default, Serialize, Deserialize)]
struct World {
    /// Unlike a `HashMap`, this has the same order on every machine.
    units: BTreeMap<UnitId, Unit>,
    next_id: UnitId,
}

impl Game for World {
    type Input = ();
    type Command = Order;
    type Rollback = NoRollback;

    fn advance(&mut self, step: &Step<'_, Self>) {
        for (slot, order) in step.commands() {
            self.obey(*slot, order);
        }
        for unit in self.units.values_mut() {
            unit.x += unit.goal.cmp(&unit.x) as i32;
        }
    }
}

impl World {
    /// Any player can send any order, so the rules decide here whether it counts.
    fn obey(&mut self, slot: Slot, order: &Order) {
        match *order {
            Order::Build => {
                self.units.insert(self.next_id, Unit { owner: slot, x: 0, goal: 0 });
                self.next_id.0 += 1;
            }
            Order::March { unit, to } => {
                if let Some(unit) = self.units.get_mut(&unit).filter(|unit| unit.owner == slot) {
                    unit.goal = to;
                }
            }
        }
    }

    /// Stands in for a player's clicks.
    fn next_order(&self, slot: Slot) -> Order {
        let idle = self.units.iter().find(|(_, unit)| unit.owner == slot && unit.goal == 0);
        idle.map_or(Order::Build, |(&unit, _)| Order::March { unit, to: 500 })
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::default().pacing(Pacing::RunAhead).sim_rate_hz(30);
    let mut client = Client::join("127.0.0.1:7777", "strategy", options)?;
    let (mut world, mut next_click) = (World::default(), Frame(10));
    while client.frame() < Frame(180) {
        client.run_frames(&mut world, ())?;
        if let Some(slot) = client.slot().filter(|_| client.frame() >= next_click) {
            client.send_command(&world.next_order(slot))?;
            next_click += 15;
        }
        for event in client.events() {
            match event {
                Event::RunAheadChanged { run_ahead_frames, .. } => {
                    println!("orders take {run_ahead_frames} frames")
                }
                Event::Checksum { frame, checksum, .. } => println!("frame {frame}: {checksum}"),
                _ => {}
            }
        }
        std::thread::sleep(Duration::from_millis(8));
    }
    println!("{} units were built", world.units.len());
    Ok(())
}
