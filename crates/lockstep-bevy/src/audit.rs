//! The checks of a game under test. They find what a rollback or a late join would get wrong, and name it.

use std::cell::Cell;
use std::collections::BTreeSet;

use bevy_ecs::archetype::ArchetypeId;
use bevy_ecs::change_detection::Tick;
use bevy_ecs::component::ComponentId;
use bevy_ecs::entity::{EntityHashMap, EntityHashSet};
use bevy_ecs::entity_disabling::DefaultQueryFilters;
use bevy_ecs::prelude::*;
use bevy_ecs::query::FilteredAccess;
use bevy_ecs::resource::IsResource;
use bevy_ecs::system::SystemIdMarker;

use crate::bevy_versions::components_read;
use crate::entities::{Directory, Hidden, id_of};
use crate::frame::Programs;
use crate::register::Registry;
use crate::snapshot::Columns;
use crate::{CurrentFrame, CurrentMatch, Rollback, RollbackId};

const ADVICE: &str = "register it, or call `allow_unregistered` if no rule depends on it";
const ADVICE_FOR_SHOW: &str = "add what is only for show in `Update`, on `Added`";

pub(crate) struct Audit {
    /// What the simulation may touch on any entity.
    allowed: BTreeSet<ComponentId>,
    /// Those, and what is registered.
    known: BTreeSet<ComponentId>,
}

/// Gives each world of a test other `Entity` values, as each machine has, so that one which gets into the
/// state without `#[entities]` is a desync.
pub(crate) fn shift_entities(world: &mut World) {
    thread_local!(static WORLDS: Cell<u8> = const { Cell::new(0) });
    for _ in 0..WORLDS.replace((WORLDS.get() + 1) % 64) {
        world.spawn_empty();
    }
}

impl Audit {
    /// Panics if the systems have an ambiguous order, or ask for something that is not registered.
    pub(crate) fn new(world: &mut World, registry: &Registry, programs: &Programs) -> Self {
        let ambiguities = programs.all().into_iter().flat_map(|it| it.ambiguities.clone());
        let ambiguities = Vec::from_iter(ambiguities);
        assert!(ambiguities.is_empty(), "{}", ambiguities.join("\n"));

        type Entities = (Rollback, RollbackId, IsResource);
        type Resources = (Directory, CurrentFrame, CurrentMatch, bevy_time::Time);
        let mut allowed = BTreeSet::from_iter(registry.allowed.iter().copied());
        allowed.extend(world.register_bundle::<(Entities, Resources)>().explicit_components());
        let known = BTreeSet::from_iter(allowed.iter().chain(&registry.registered).copied());

        let in_every_query =
            Vec::from_iter(world.resource::<DefaultQueryFilters>().disabling_ids());
        for turn in programs.all().into_iter().flat_map(|it| &it.turns) {
            let mut used = turn.access.filtered_accesses().iter().flat_map(mentioned);
            if let Some(id) = used.find(|it| !known.contains(it) && !in_every_query.contains(it)) {
                let (system, name) = (&turn.name, name(world, &id));
                panic!(
                    "`{system}` uses {name}, which is not registered; {ADVICE} or it is a constant"
                );
            }
        }
        Self { allowed, known }
    }

    /// Runs a frame or sets a match up, and panics at the first thing that is wrong.
    pub(crate) fn watch(
        &self,
        world: &mut World,
        columns: &mut Columns,
        run: impl FnOnce(&mut World),
    ) {
        let before: EntityHashMap<_> =
            world.iter_entities().map(|it| (it.id(), it.archetype().id())).collect();
        let outsiders = outsiders(world);
        let start = world.increment_change_tick();
        run(world);

        let fault = watched(world).find_map(|entity| {
            let changed = self.changed(world, entity, before.get(&entity.id()).copied(), start);
            self.check(world, entity, &changed, |it| !before.contains_key(&it))
        });
        let fault = fault.or_else(|| check_despawns(world, &outsiders, &before));
        if let Some(fault) = fault.or_else(|| check_references(world, columns)) {
            panic!("on frame {}, {fault}", world.resource::<CurrentFrame>().0);
        }
    }

    /// What has been added, changed or removed since `start`, unless that is always right.
    fn changed(
        &self,
        world: &World,
        entity: EntityRef<'_>,
        before: Option<ArchetypeId>,
        start: Tick,
    ) -> Vec<ComponentId> {
        let had = before.map_or(&[][..], |it| world.archetypes()[it].components());
        let has = entity.archetype().components();
        // Bevy adds these on a machine that joins late, too.
        let is_required = |id: &ComponentId| {
            let known = has.iter().filter(|it| self.known.contains(it));
            let mut known = known.filter_map(|&it| world.components().get_info(it));
            known.any(|it| it.required_components().iter_ids().any(|it| it == *id))
        };
        let is_changed = |id: &ComponentId| {
            let ticks = entity.get_change_ticks_by_id(*id);
            ticks.is_none_or(|it| it.is_changed(start, world.read_change_tick()))
                && !self.allowed.contains(id)
                && (had.contains(id) || !is_required(id))
        };
        has.iter().chain(had).copied().filter(is_changed).collect()
    }

    fn check(
        &self,
        world: &World,
        entity: EntityRef<'_>,
        changed: &[ComponentId],
        is_new: impl Fn(Entity) -> bool,
    ) -> Option<String> {
        let unregistered =
            || changed.iter().find(|it| !self.known.contains(it)).map(|it| name(world, it));
        Some(match entity.get::<RollbackId>() {
            _ if entity.contains::<IsResource>() => {
                let name = unregistered()?;
                format!(
                    "the simulation changes the resource {name}, which is not registered; {ADVICE}"
                )
            }
            Some(id) if is_new(entity.id()) => {
                let name = unregistered()?;
                format!(
                    "entity {id} is spawned with {name}, which is not registered, so a late joiner would \
                     lack it; register it, or {ADVICE_FOR_SHOW}"
                )
            }
            Some(id) => {
                let name = unregistered()?;
                format!(
                    "the simulation changes {name} on entity {id}, but it is not registered; {ADVICE}"
                )
            }
            None => {
                // A new child of a new entity of the simulation goes when that does.
                let may_be_child = is_new(entity.id())
                    && simulated_ancestor(world, entity.id()).is_some_and(is_new);
                let child_of = world.component_id::<ChildOf>().filter(|_| may_be_child);
                let links = [world.component_id::<Children>(), child_of];
                let name = name(world, changed.iter().find(|&&id| !links.contains(&Some(id)))?);
                format!(
                    "the simulation sets {name} on an entity that has no `Rollback`; give it one, or \
                     {ADVICE_FOR_SHOW}"
                )
            }
        })
    }
}

/// All entities but those that are hidden, and those that Bevy keeps for observers and systems.
fn watched(world: &World) -> impl Iterator<Item = EntityRef<'_>> {
    world.iter_entities().filter(|it| {
        !it.contains::<Hidden>() && !it.contains::<Observer>() && !it.contains::<SystemIdMarker>()
    })
}

/// The game's entities that are neither in the simulation nor a part of one that is.
fn outsiders(world: &World) -> Vec<Entity> {
    watched(world).map(|it| it.id()).filter(|&it| simulated_ancestor(world, it).is_none()).collect()
}

fn check_despawns(
    world: &World,
    outsiders: &[Entity],
    before: &EntityHashMap<ArchetypeId>,
) -> Option<String> {
    let gone = outsiders.iter().find(|&&it| world.get_entity(it).is_err())?;
    let names = world.archetypes()[before[gone]].components().iter().map(|it| name(world, it));
    let names = Vec::from_iter(names).join(", ");
    Some(format!("the simulation despawns an entity with {names}, which has no `Rollback`"))
}

fn name(world: &World, id: &ComponentId) -> String {
    world.components().get_name(*id).map(|it| it.to_string()).unwrap_or_default()
}

fn mentioned(query: &FilteredAccess) -> Vec<ComponentId> {
    let access = query.access();
    let data = components_read(access).into_iter().flatten().chain(access.archetypal());
    data.chain(query.with_filters()).chain(query.without_filters()).collect()
}

fn simulated_ancestor(world: &World, entity: Entity) -> Option<Entity> {
    let parent = |&entity: &Entity| world.get::<ChildOf>(entity).map(ChildOf::parent);
    std::iter::successors(Some(entity), parent).find(|&it| id_of(world, it).is_some())
}

fn check_references(world: &mut World, columns: &mut Columns) -> Option<String> {
    let others = world.iter_entities().filter(|it| !it.contains::<RollbackId>());
    let others: EntityHashSet = others.map(|it| it.id()).collect();
    let relation = world.resource::<Directory>().relations.iter().find(|relation| {
        let sources = world.iter_entities().filter(|it| id_of(world, it.id()).is_some());
        sources.filter_map(|it| (relation.target)(world, it.id())).any(|it| others.contains(&it))
    });
    let relation = relation.map(|it| it.name);
    let name = relation.or_else(|| columns.find_reference(world, |it| others.contains(&it)))?;
    Some(format!(
        "{name} refers to an entity that has no `Rollback`, which no other machine can find"
    ))
}
