//! Keeps track of the entities that have come and gone.

use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::prelude::*;
use lockstep_client::Frame;

use super::{Number, Relation, RollbackId};

#[derive(Resource, Default)]
pub(crate) struct Directory {
    pub(crate) ledger: Ledger,
    pub(crate) relations: Vec<Relation>,
    /// The entities that were spawned since a frame last ended.
    pub(crate) spawned: Vec<Entity>,
    /// Those that `despawn_rollback` has hidden since then.
    pub(crate) despawned: Vec<(Entity, Number)>,
    /// The entity that stands for one which older snapshots name, and the frame since when.
    successors: EntityHashMap<(Entity, Frame)>,
}

/// The part of the directory that rolls back.
#[derive(Debug, Clone, Default)]
pub(crate) struct Ledger {
    /// The frame that is running, or that ran last.
    pub(crate) frame: Frame,
    pub(crate) last_number: u64,
    /// The numbers of despawned entities, for the references to them that are left.
    pub(crate) graves: EntityHashMap<Number>,
}

impl Directory {
    pub(super) fn enrol(&mut self, entity: Entity) -> RollbackId {
        self.spawned.push(entity);
        self.ledger.last_number += 1;
        // A reference is written as an `Entity` with the number's bits, whose lower half cannot be zero.
        if self.ledger.last_number as u32 == 0 {
            self.ledger.last_number += 1;
        }
        RollbackId { number: Number(self.ledger.last_number), born: self.ledger.frame }
    }

    pub(crate) fn set_successor(&mut self, old: Entity, new: Entity) {
        self.successors.insert(old, (new, self.ledger.frame));
    }

    /// The entity that stands for `entity` today.
    pub(crate) fn resolve(&self, mut entity: Entity) -> Entity {
        while let Some(&(successor, _)) = self.successors.get(&entity) {
            entity = successor;
        }
        entity
    }

    pub(crate) fn forget_successors(&mut self, is_old: impl Fn(Frame) -> bool) {
        self.successors.retain(|_, &mut (_, since)| !is_old(since));
    }
}

/// The number of an entity that is or was in the simulation.
pub(crate) fn number_of(world: &World, entity: Entity) -> Option<Number> {
    let alive = world.get::<RollbackId>(entity).map(|id| id.number);
    alive.or_else(|| world.resource::<Directory>().ledger.graves.get(&entity).copied())
}

/// An `Entity` that has been despawned, and equals no other.
pub(crate) fn dead_entity(world: &mut World) -> Entity {
    let entity = world.spawn_empty().id();
    world.despawn(entity);
    entity
}
