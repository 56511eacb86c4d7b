//! The checks of a game under test. They find what a rollback or a late join would get wrong, and name it.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use bevy_ecs::archetype::ArchetypeId;
use bevy_ecs::change_detection::Tick;
use bevy_ecs::component::ComponentId;
use bevy_ecs::entity::{EntityHashMap, EntityHashSet};
use bevy_ecs::prelude::*;
use bevy_ecs::query::FilteredAccess;
use bevy_ecs::resource::IsResource;
use bevy_ecs::system::SystemIdMarker;

use crate::bevy_versions::components_read;
use crate::entities::{Directory, Hidden, id_of};
use crate::frame::Programs;
use crate::register::Registry;
use crate::snapshot::Columns;
use crate::{CurrentFrame, MatchSetup, Rollback, RollbackId};

const ADVICE: &str = "register it, or call `allow_unregistered` if no rule depends on it";
const ADVICE_FOR_SHOW: &str = "add what is only for show in `Update`, on `Added`";

pub(crate) struct Audit {
    registered: BTreeSet<ComponentId>,
    /// What the simulation may touch on any entity.
    allowed: BTreeSet<ComponentId>,
    /// What Bevy adds along with those two, also on a machine that joins late.
    required: BTreeSet<ComponentId>,
    /// What the queries of the simulation mention, each with one system that does.
    queried: BTreeMap<ComponentId, String>,
}

/// What a run has done to one entity.
struct Change<'w> {
    entity: EntityRef<'w>,
    is_new: bool,
    /// What was added, changed or removed, unless that is always right.
    components: Vec<ComponentId>,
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
    pub(crate) fn new(world: &mut World, registry: &Registry, programs: &Programs) -> Self {
        let ambiguities = programs.all().into_iter().flat_map(|it| it.ambiguities.clone());
        let ambiguities = Vec::from_iter(ambiguities);
        assert!(ambiguities.is_empty(), "{}", ambiguities.join("\n"));

        type Entities = (Rollback, RollbackId, IsResource);
        type Resources = (Directory, CurrentFrame, MatchSetup, bevy_time::Time);
        let mut allowed = BTreeSet::from_iter(registry.allowed.iter().copied());
        allowed.extend(world.register_bundle::<(Entities, Resources)>().explicit_components());
        let registered = BTreeSet::from_iter(registry.registered.iter().copied());
        let known = registered.union(&allowed).filter_map(|&id| world.components().get_info(id));
        let required = known.flat_map(|it| it.required_components().iter_ids()).collect();

        let mut queried = BTreeMap::new();
        for turn in programs.all().into_iter().flat_map(|it| &it.turns) {
            let components = turn.access.filtered_accesses().iter().flat_map(mentioned);
            queried.extend(components.map(|component| (component, turn.name.clone())));
        }
        Self { registered, allowed, required, queried }
    }

    /// Runs a frame, or with `is_start` sets a match up, and panics at the first thing that is wrong.
    pub(crate) fn watch(
        &self,
        world: &mut World,
        columns: &mut Columns,
        is_start: bool,
        run: impl FnOnce(&mut World),
    ) {
        let before: EntityHashMap<_> =
            world.iter_entities().map(|it| (it.id(), it.archetype().id())).collect();
        let start = world.increment_change_tick();
        run(world);

        let fault =
            world.iter_entities().filter(|it| !it.contains::<Hidden>()).find_map(|entity| {
                let change = self.change(world, entity, before.get(&entity.id()).copied(), start);
                if entity.contains::<IsResource>() {
                    self.check_resource(world, &change)
                } else if let Some(&id) = entity.get::<RollbackId>() {
                    self.check_simulated(world, &change, id, is_start)
                } else {
                    let ancestor = simulated_ancestor(world, entity.id());
                    let is_with_new =
                        change.is_new && ancestor.is_some_and(|it| !before.contains_key(&it));
                    self.check_other(world, &change, is_with_new, is_start)
                }
            });
        let fault = fault.or_else(|| check_references(world, columns));
        if let Some(fault) = fault {
            panic!("on frame {}, {fault}", world.resource::<CurrentFrame>().0);
        }
    }

    fn change<'w>(
        &self,
        world: &World,
        entity: EntityRef<'w>,
        before: Option<ArchetypeId>,
        start: Tick,
    ) -> Change<'w> {
        let had = before.map_or(&[][..], |it| world.archetypes()[it].components());
        let is_changed = |id: &ComponentId| {
            let is_brought_along = self.required.contains(id) && !had.contains(id);
            let ticks = entity.get_change_ticks_by_id(*id);
            !self.allowed.contains(id)
                && !is_brought_along
                && ticks.is_none_or(|it| it.is_changed(start, world.read_change_tick()))
        };
        let all = entity.archetype().components().iter().chain(had).copied();
        Change { entity, is_new: before.is_none(), components: all.filter(is_changed).collect() }
    }

    fn is_unregistered(&self, id: &ComponentId) -> bool {
        !self.registered.contains(id) && !self.allowed.contains(id)
    }

    /// A system, and the unregistered part of `entity` that it uses.
    fn unregistered_use(&self, world: &World, entity: EntityRef<'_>) -> Option<(&str, String)> {
        let mut all = entity.archetype().components().iter().filter(|it| self.is_unregistered(it));
        let (used, system) = all.find_map(|it| self.queried.get_key_value(it))?;
        Some((system, name(world, used)))
    }

    fn check_resource(&self, world: &World, change: &Change<'_>) -> Option<String> {
        if let Some(id) = change.components.iter().find(|it| self.is_unregistered(it)) {
            let name = name(world, id);
            return Some(format!(
                "the simulation changes the resource {name}, which is not registered; {ADVICE}"
            ));
        }
        let (system, name) = self.unregistered_use(world, change.entity)?;
        Some(format!(
            "`{system}` uses the resource {name}, which is not registered; {ADVICE} or it never changes"
        ))
    }

    fn check_simulated(
        &self,
        world: &World,
        change: &Change<'_>,
        id: RollbackId,
        is_start: bool,
    ) -> Option<String> {
        let changed = change.components.iter().find(|it| self.is_unregistered(it));
        let changed = changed.map(|it| name(world, it));
        if let Some(name) = changed.as_ref().filter(|_| !change.is_new) {
            return Some(format!(
                "the simulation changes {name} on entity {id}, but it is not registered; {ADVICE}"
            ));
        }
        if let Some((system, name)) = self.unregistered_use(world, change.entity) {
            return Some(format!(
                "`{system}` uses {name}, which entity {id} has, but it is not registered; {ADVICE}"
            ));
        }
        // Every machine sets the match up, however late it joins.
        let name = changed.filter(|_| !is_start)?;
        Some(format!(
            "entity {id} is spawned with {name}, which is not registered, so a late joiner would lack it; \
             {ADVICE_FOR_SHOW}"
        ))
    }

    /// `is_with_new` if it is a new child of a new entity of the simulation, and so goes when that does.
    fn check_other(
        &self,
        world: &World,
        change: &Change<'_>,
        is_with_new: bool,
        is_start: bool,
    ) -> Option<String> {
        let is_bevys =
            change.entity.contains::<Observer>() || change.entity.contains::<SystemIdMarker>();
        if is_bevys || (is_with_new && is_start) {
            return None;
        }
        let links = [
            world.component_id::<Children>(),
            world.component_id::<ChildOf>().filter(|_| is_with_new),
        ];
        let name = name(world, change.components.iter().find(|&&id| !links.contains(&Some(id)))?);
        Some(format!(
            "the simulation sets {name} on an entity that has no `Rollback`; {ADVICE_FOR_SHOW}"
        ))
    }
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
    let outsiders = world.iter_entities().filter(|it| !it.contains::<RollbackId>());
    let outsiders: EntityHashSet = outsiders.map(|it| it.id()).collect();
    let relation = world.resource::<Directory>().relations.iter().find(|relation| {
        let sources = world.iter_entities().filter(|it| id_of(world, it.id()).is_some());
        sources.filter_map(|it| (relation.target)(world, it.id())).any(|it| outsiders.contains(&it))
    });
    let relation = relation.map(|it| it.name);
    let name = relation.or_else(|| columns.find_reference(world, |it| outsiders.contains(&it)))?;
    Some(format!(
        "{name} refers to an entity that has no `Rollback`, which no other machine can find"
    ))
}
