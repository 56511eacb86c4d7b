//! Copies the state out of a world, and puts it back in place.
//!
//! A snapshot keeps each value with the tick of its last change, and one entity never has two values with
//! one tick. So a save or a load passes over every value whose tick is the same on both sides. For that to
//! hold, the world's tick must go up between a save and the next change.

mod bytes;
mod column;
mod component;
mod differences;
mod held;
mod places;
mod relationship;
mod resource;
mod upkeep;

use std::fmt;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::entity::{EntityHashMap, EntityHashSet};
use bevy_ecs::error::{FallbackErrorHandler, debug};
use bevy_ecs::prelude::*;
pub(crate) use column::Kind;
use column::{Column, Load, Moved, Settle, Values};
pub(crate) use component::ComponentColumn;
pub(crate) use differences::differences;
pub(crate) use held::{Editable, Since};
use places::{Places, Scratch};
pub(crate) use relationship::RelationshipColumn;
pub(crate) use resource::ResourceColumn;
pub(crate) use upkeep::is_beyond_rollback;

use crate::entities::{Directory, Hidden, Ledger, Live, hide, id_of, reveal, unfiltered};
use crate::{Rollback, RollbackId};

/// Hooks and observers may change the state while it is loaded, so a load repeats itself until it has
/// inserted and removed nothing. Only hooks that undo each other's work reach this limit.
const MAX_PASSES: usize = 8;

/// The state at one moment. It names entities by their `Entity`, so it fits only the world that it came from.
#[derive(Default)]
pub struct Snapshot {
    entities: Vec<(Entity, RollbackId)>,
    ledger: Ledger,
    /// In the order of the columns.
    values: Vec<Values>,
}

/// Every registered type of one world: the resources and then the rest, each in the order of their names.
pub(crate) struct Columns {
    columns: Vec<(String, Box<dyn Column>)>,
    live: QueryState<(Entity, &'static RollbackId), Live>,
    hidden: QueryState<(Entity, &'static Hidden), With<RollbackId>>,
    scratch: Scratch,
    /// The graves that were still referred to when they were last counted.
    needed_graves: usize,
}

impl Columns {
    pub(crate) fn new<G: 'static>(world: &mut World, kinds: &[Kind]) -> Self {
        let mut columns = Vec::new();
        for kind in kinds {
            let name = kind.name_among(kinds);
            differences::remember::<G>(&name, kind.differences);
            columns.push((name, (kind.new_column)(world)));
        }
        columns.sort_by_cached_key(|(name, column)| (!column.is_resource(), name.clone()));
        let (live, hidden) = (unfiltered(world), unfiltered(world));
        Self { columns, live, hidden, scratch: Scratch::default(), needed_graves: 0 }
    }

    pub(crate) fn save(&mut self, world: &World, reuse: Option<Snapshot>) -> Snapshot {
        let mut snapshot = reuse.unwrap_or_default();
        snapshot.entities.clear();
        self.live.iter(world).for_each(|(entity, id)| snapshot.entities.push((entity, *id)));
        snapshot.ledger.clone_from(&world.resource::<Directory>().ledger);
        snapshot.values.resize_with(self.columns.len(), Values::default);
        for ((_, column), values) in self.columns.iter_mut().zip(&mut snapshot.values) {
            column.save(world, values);
        }
        snapshot
    }

    pub(crate) fn load(&mut self, world: &mut World, snapshot: &Snapshot) {
        forgiving(world, |world| self.load_in_passes(world, snapshot));
        let mut directory = world.resource_mut::<Directory>();
        directory.ledger.clone_from(&snapshot.ledger);
        directory.spawned.clear();
        directory.despawned.clear();
    }

    /// Does `work`, and undoes whatever its hooks and observers have done to the state.
    fn keeping_state(&mut self, world: &mut World, work: impl FnOnce(&mut World)) {
        let state = self.save(world, None);
        world.increment_change_tick();
        forgiving(world, work);
        self.load(world, &state);
    }

    fn load_in_passes(&mut self, world: &mut World, snapshot: &Snapshot) {
        let mut moved = Moved::default();
        for _ in 0..MAX_PASSES {
            world.increment_change_tick();
            let mut has_run_hooks = self.load_entities(world, &snapshot.entities, &mut moved);
            if !moved.0.is_empty() {
                self.map_entities(world, |entity| moved.current(entity));
            }
            let mut load = Load { moved: &moved, scratch: &mut self.scratch };
            for ((_, column), values) in self.columns.iter_mut().zip(&snapshot.values) {
                has_run_hooks |= column.load(world, values, &mut load);
            }
            world.flush();
            if !has_run_hooks {
                break;
            }
        }
    }

    /// Makes the live entities those of a snapshot. `moved` gets each that has another `Entity` now.
    /// Returns whether there was anything to do.
    fn load_entities(
        &mut self,
        world: &mut World,
        saved: &[(Entity, RollbackId)],
        moved: &mut Moved,
    ) -> bool {
        let (mut places, mut surplus) =
            (Places::new(saved, moved, &mut self.scratch), EntityHashSet::new());
        // A twin may have had another number.
        let mut renumbered = Vec::new();
        self.live.iter(world).for_each(|(entity, id)| match places.find(entity) {
            Some(saved) if saved == id => {}
            Some(saved) => renumbered.push((entity, *saved)),
            None => _ = surplus.insert(entity),
        });
        let (mut has_spawned, mut revived) = (false, Vec::new());
        let missing: Vec<_> = places.missing().into_iter().copied().collect();
        for (old, id) in missing {
            let mut entity = world.resource::<Directory>().resolve(old);
            if world.get::<RollbackId>(entity).is_none() {
                let gone = std::mem::replace(&mut entity, world.spawn((id, Rollback)).id());
                world.resource_mut::<Directory>().set_successor(gone, entity);
                has_spawned = true;
            } else if id_of(world, entity) != Some(id) {
                renumbered.push((entity, id));
                revived.push(entity);
            }
            surplus.remove(&entity);
            if entity != old {
                moved.0.insert(old, entity);
            }
        }
        for (entity, id) in renumbered {
            if let Some(mut place) = world.get_mut::<RollbackId>(entity) {
                *place = id;
            }
        }
        let surplus = Vec::from_iter(surplus);
        reveal(world, &revived);
        hide(world, &surplus);
        has_spawned || !revived.is_empty() || !surplus.is_empty()
    }

    /// Makes just those values look changed that differ from `shown`, and those that no picture has had
    /// look added.
    pub(crate) fn settle(
        &mut self,
        world: &mut World,
        shown: &Snapshot,
        since: Since,
        last_seen: &EntityHashMap<Tick>,
    ) {
        let mut settle =
            Settle { since, last_seen, scratch: &mut self.scratch, stamps: Vec::new() };
        for ((_, column), values) in self.columns.iter_mut().zip(&shown.values) {
            column.settle(world, values, &mut settle);
        }
        let stamps = settle.stamps;
        if !stamps.is_empty() {
            self.keeping_state(world, |world| {
                for (entity, id, tick) in stamps {
                    _ = world
                        .modify_component_by_id(entity, id, |mut it| it.set_last_changed(tick));
                }
            });
        }
    }

    pub(crate) fn count_entities(&mut self, world: &World) -> usize {
        self.live.iter(world).count()
    }

    pub(crate) fn hidden_entities(&mut self, world: &World) -> impl Iterator<Item = Entity> {
        self.hidden.iter(world).map(|(entity, _)| entity)
    }

    /// Passes every reference in the state through `map`.
    fn map_entities(&mut self, world: &mut World, mut map: impl FnMut(Entity) -> Entity) {
        for (_, column) in &mut self.columns {
            column.map_entities(world, &mut map);
        }
    }

    /// The name of a type whose values hold an entity for which `is_it` is true.
    pub(crate) fn find_reference(
        &mut self,
        world: &mut World,
        is_it: impl Fn(Entity) -> bool,
    ) -> Option<&str> {
        self.columns.iter_mut().find_map(|(name, column)| {
            let mut is_found = false;
            column.map_entities(world, &mut |entity| {
                is_found |= is_it(entity);
                entity
            });
            is_found.then_some(name.as_str())
        })
    }

    /// The names of the types that have changed after `tick`.
    pub(crate) fn changed_since(&mut self, world: &World, tick: Tick) -> Vec<&str> {
        let changed = self.columns.iter_mut().filter_map(|(name, column)| {
            column.has_changed_since(world, tick).then_some(name.as_str())
        });
        changed.collect()
    }
}

/// Does `work`, in which observers see a state that is only half there. One that lacks a resource or fails
/// is skipped, where Bevy would panic.
fn forgiving(world: &mut World, work: impl FnOnce(&mut World)) {
    let set = |world: &mut World, handler| {
        let mut place = world.get_resource_or_init::<FallbackErrorHandler>();
        std::mem::replace(&mut place.bypass_change_detection().0, handler)
    };
    let usual = set(world, debug);
    work(world);
    world.flush();
    set(world, usual);
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("entities", &self.entities.len()).finish_non_exhaustive()
    }
}
