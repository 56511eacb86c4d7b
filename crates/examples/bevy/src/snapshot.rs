//! The world as plain data, which serves both for rollbacks and for checksums.

use bevy_ecs::prelude::*;
use lockstep_client::{Comparison, Difference, Rollback, State, StateError};
use serde::{Deserialize, Serialize};

use crate::Shooter;
use crate::rules::{Bullet, Id, NextId, Position, Ship};

/// A copy of everything that the systems read, in the order of the IDs.
#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot {
    next_id: NextId,
    ships: Vec<(Id, Position, Ship)>,
    bullets: Vec<(Id, Position, Bullet)>,
}

impl Rollback<Shooter> for Snapshot {
    type Saved = Self;

    fn save(game: &Shooter, reuse: Option<Self>) -> Self {
        let mut saved = reuse.unwrap_or_default();
        saved.next_id = *game.world.resource();
        copy(&game.world, &mut saved.ships);
        copy(&game.world, &mut saved.bullets);
        saved
    }

    fn load(Shooter { world, .. }: &mut Shooter, saved: &Self) {
        let entities: Vec<_> = world.query_filtered::<Entity, With<Id>>().iter(world).collect();
        for entity in entities {
            world.despawn(entity);
        }
        world.insert_resource(saved.next_id);
        world.spawn_batch(saved.ships.iter().copied());
        world.spawn_batch(saved.bullets.iter().copied());
    }
}

/// A `World` cannot be serialized, so its snapshot is. A desync report names the snapshot's fields.
impl State for Shooter {
    fn write_state(&self, out: &mut Vec<u8>) {
        Snapshot::save(self, None).write_state(out);
    }

    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        let mut snapshot = Snapshot::default();
        snapshot.read_state(bytes)?;
        Snapshot::load(self, &snapshot);
        Ok(())
    }

    fn compare(left: &[u8], right: &[u8]) -> Comparison {
        Snapshot::compare(left, right)
    }

    fn differences(left: &[u8], right: &[u8]) -> Vec<Difference> {
        Snapshot::differences(left, right)
    }
}

fn copy<C: Component + Copy>(world: &World, out: &mut Vec<(Id, Position, C)>) {
    let mut query = world.try_query::<(&Id, &Position, &C)>().expect("they are registered");
    out.clear();
    out.extend(query.iter(world).map(|(&id, &position, &kind)| (id, position, kind)));
    out.sort_unstable_by_key(|&(id, ..)| id);
}
