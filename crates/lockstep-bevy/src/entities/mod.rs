//! The entities of the simulation: the ID that each has on every machine, and what becomes of one that a
//! rollback may bring back.

mod directory;
mod hidden;
mod ordered;

use std::fmt;

use bevy_ecs::entity_disabling::DefaultQueryFilters;
use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::query::{QueryData, QueryFilter};
use bevy_ecs::world::DeferredWorld;
pub(crate) use directory::{Directory, Ledger, dead_entity, number_of};
pub use hidden::DespawnRollback;
pub(crate) use hidden::{Hidden, Relation, despawn_for_good, hide, reveal};
use lockstep_client::Frame;
pub use ordered::{Ordered, OrderedIter};
use serde::{Deserialize, Serialize};

/// Makes an entity part of the simulation. Spawn the entity with it, in a system of the simulation.
#[derive(Component, Debug, Clone, Copy, Default)]
#[require(RollbackId = RollbackId::UNASSIGNED)]
#[component(on_add = assign_id)]
pub struct Rollback;

/// Names an entity that has [`Rollback`] on every machine, which its `Entity` does not. IDs are ordered as
/// their entities were spawned, and a desync report prints them.
#[derive(
    Component, Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[component(clone_behavior = Ignore, on_despawn = note_death)]
pub struct RollbackId {
    pub(crate) number: Number,
    /// The frame that spawned it. After a desync, two machines may have given one number to different things.
    pub(crate) born: Frame,
}

/// Counts the entities of a match, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Number(pub(crate) u64);

impl RollbackId {
    const UNASSIGNED: Self = Self { number: Number(0), born: Frame::ZERO };
}

impl fmt::Display for RollbackId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.0.fmt(f)
    }
}

fn assign_id(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    // A load spawns an entity with the ID that it had.
    if world.get::<RollbackId>(entity) != Some(&RollbackId::UNASSIGNED) {
        return;
    }
    let directory = world.get_resource_mut::<Directory>();
    let id = directory.expect("`Rollback` needs the `LockstepPlugin`").enrol(entity);
    if let Some(mut place) = world.get_mut::<RollbackId>(entity) {
        *place = id;
    }
}

fn note_death(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    if let Some(id) = id_of(&world, entity) {
        world.resource_mut::<Directory>().ledger.graves.insert(entity, id.number);
    }
}

/// The ID of an entity that is in the state as it is now.
pub(crate) fn id_of(world: &World, entity: Entity) -> Option<RollbackId> {
    let entity = world.get_entity(entity).ok().filter(|it| !it.contains::<Hidden>())?;
    entity.get().copied()
}

/// Selects the entities that are in the state as it is now.
pub(crate) type Live = (With<RollbackId>, Without<Hidden>);

/// A query that also finds entities which the game has disabled, since they are still part of the state.
pub(crate) fn unfiltered<D: QueryData, F: QueryFilter>(world: &mut World) -> QueryState<D, F> {
    world.resource_scope(|world, _: Mut<DefaultQueryFilters>| QueryState::new(world))
}
