//! Clears up after despawned entities.

use bevy_ecs::entity::{EntityHashMap, EntityHashSet};
use bevy_ecs::prelude::*;
use lockstep_client::Frame;

use super::Columns;
use crate::entities::{Directory, dead_entity, despawn_for_good, hide};

/// A hidden entity is kept for this many frames. A load from further back is still right, but spawns it anew.
const KEPT_FRAMES: u32 = 128;
/// Those that are older are despawned together, this often.
const SWEEP_FRAMES: u32 = 64;
/// So many graves may be added before the ones that nothing refers to are dropped.
const SPARE_GRAVES: usize = 128;

/// Whether a game at frame `now` will not roll back to `then`.
pub(crate) fn is_beyond_rollback(then: Frame, now: Frame) -> bool {
    then + KEPT_FRAMES < now
}

impl Columns {
    /// Call it after the systems of a frame.
    pub(crate) fn clear_up(&mut self, world: &mut World) {
        self.bury_despawned(world);
        if world.resource::<Directory>().ledger.graves.len() > self.needed_graves * 2 + SPARE_GRAVES
        {
            self.drop_unneeded_graves(world);
        }
        let now = world.resource::<Directory>().ledger.frame;
        if now.0.is_multiple_of(SWEEP_FRAMES) {
            self.sweep(world, |since| is_beyond_rollback(since, now));
        }
    }

    /// Points the references to each entity that has just been hidden at a dead one. A late joiner has no
    /// hidden entity, so no later frame may be able to reach it.
    fn bury_despawned(&mut self, world: &mut World) {
        let mut graves = EntityHashMap::new();
        while let Some((entity, number)) = world.resource_mut::<Directory>().despawned.pop() {
            // The rest of the frame may have related it to a live entity again.
            hide(world, &[entity]);
            let grave = dead_entity(world);
            world.resource_mut::<Directory>().ledger.graves.insert(grave, number);
            graves.insert(entity, grave);
        }
        if !graves.is_empty() {
            self.map_entities(world, |entity| *graves.get(&entity).unwrap_or(&entity));
        }
    }

    fn drop_unneeded_graves(&mut self, world: &mut World) {
        let mut referred = EntityHashSet::new();
        self.map_entities(world, |entity| {
            referred.insert(entity);
            entity
        });
        let graves = &mut world.resource_mut::<Directory>().into_inner().ledger.graves;
        graves.retain(|entity, _| referred.contains(entity));
        self.needed_graves = graves.len();
    }

    /// Despawns the entities that have been hidden since a frame which `is_old`.
    pub(crate) fn sweep(&mut self, world: &mut World, is_old: impl Fn(Frame) -> bool) {
        world.resource_mut::<Directory>().forget_successors(&is_old);
        let old = self.hidden.iter(world).filter(|(_, hidden)| is_old(hidden.since));
        let old: Vec<_> = old.map(|(entity, _)| entity).collect();
        self.discard(world, &old);
    }

    /// Despawns `entities` and leaves the state as it was, whatever their observers do. Those that are in
    /// the state must have a successor, which takes their place.
    pub(crate) fn discard(&mut self, world: &mut World, entities: &[Entity]) {
        if entities.is_empty() {
            return;
        }
        self.keeping_state(world, |world| despawn_for_good(world, entities));
    }
}
