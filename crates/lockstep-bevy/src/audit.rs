//! The checks of a game under test. They find what a rollback or a late join would get wrong, and name it.

use std::collections::{BTreeMap, BTreeSet};

use bevy_ecs::archetype::ArchetypeId;
use bevy_ecs::change_detection::Tick;
use bevy_ecs::component::ComponentId;
use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::observer::ObservedBy;
use bevy_ecs::prelude::*;
use bevy_ecs::query::FilteredAccess;
use bevy_ecs::resource::IsResource;
use bevy_ecs::system::SystemIdMarker;

use crate::bevy_versions::components_read;
use crate::entities::{Directory, Hidden};
use crate::frame::Programs;
use crate::register::Registry;
use crate::snapshot::Columns;
use crate::{CurrentFrame, MatchSetup, Rollback, RollbackId};

const ADVICE: &str = "register it, or call `allow_unregistered` if no rule depends on it";

pub(crate) struct Audit {
    registered: BTreeSet<ComponentId>,
    /// What the simulation may touch on any entity.
    allowed: BTreeSet<ComponentId>,
    /// What the queries of the simulation mention, each with one system that does.
    queried: BTreeMap<ComponentId, String>,
}

impl Audit {
    pub(crate) fn new(world: &mut World, registry: &Registry, programs: &Programs) -> Self {
        let ambiguities = programs.all().into_iter().flat_map(|it| it.ambiguities.clone());
        let ambiguities = Vec::from_iter(ambiguities);
        assert!(ambiguities.is_empty(), "{}", ambiguities.join("\n"));

        type Entities = (Rollback, RollbackId, Hidden, Disabled, ObservedBy, IsResource);
        type Resources = (Directory, CurrentFrame, MatchSetup, bevy_time::Time);
        let mut allowed = BTreeSet::from_iter(registry.allowed.iter().copied());
        allowed.extend(world.register_bundle::<(Entities, Resources)>().explicit_components());

        let mut queried = BTreeMap::new();
        for turn in programs.all().into_iter().flat_map(|it| &it.turns) {
            let components = turn.access.filtered_accesses().iter().flat_map(mentioned);
            queried.extend(components.map(|component| (component, turn.name.clone())));
        }
        Self { registered: registry.registered.iter().copied().collect(), allowed, queried }
    }

    /// Runs a frame, and panics at the first thing that is wrong with it.
    pub(crate) fn watch(
        &self,
        world: &mut World,
        columns: &mut Columns,
        run: impl FnOnce(&mut World),
    ) {
        let before: EntityHashMap<_> =
            world.iter_entities().map(|it| (it.id(), it.archetype().id())).collect();
        let start = world.increment_change_tick();
        run(world);

        let check = |entity: EntityRef<'_>| {
            self.check(world, entity, before.get(&entity.id()).copied(), start)
        };
        let fault = world.iter_entities().find_map(check);
        let fault = fault.or_else(|| check_references(world, columns));
        if let Some(fault) = fault {
            panic!("on frame {}, {fault}", world.resource::<CurrentFrame>().0);
        }
    }

    fn check(
        &self,
        world: &World,
        entity: EntityRef<'_>,
        before: Option<ArchetypeId>,
        start: Tick,
    ) -> Option<String> {
        let name =
            |id| world.components().get_name(id).map(|it| it.to_string()).unwrap_or_default();
        let has = entity.archetype().components().iter().copied();
        let had = before.into_iter().flat_map(|it| world.archetypes()[it].components()).copied();
        let is_changed = |&id: &ComponentId| {
            let ticks = entity.get_change_ticks_by_id(id);
            !self.allowed.contains(&id)
                && ticks.is_none_or(|it| it.is_changed(start, world.read_change_tick()))
        };
        let mut changed = has.clone().chain(had).filter(is_changed);
        let is_unregistered =
            |id: &ComponentId| !self.registered.contains(id) && !self.allowed.contains(id);

        if entity.contains::<IsResource>() {
            let name = name(changed.find(is_unregistered)?);
            return Some(format!(
                "the simulation changes the resource {name}, which is not registered; {ADVICE}"
            ));
        }
        if let Some(id) = entity.get::<RollbackId>() {
            if let Some(name) = changed.find(is_unregistered).filter(|_| before.is_some()).map(name)
            {
                return Some(format!(
                    "the simulation changes {name} on entity {id}, but it is not registered; {ADVICE}"
                ));
            }
            let (&used, system) =
                has.filter(is_unregistered).find_map(|it| self.queried.get_key_value(&it))?;
            let name = name(used);
            return Some(format!(
                "`{system}` uses {name}, which entity {id} has, but it is not registered; {ADVICE}"
            ));
        }
        let is_bevys = entity.contains::<Observer>() || entity.contains::<SystemIdMarker>();
        if is_bevys || (before.is_none() && has_simulated_ancestor(world, entity.id())) {
            return None;
        }
        let children = world.component_id::<Children>();
        let name = name(changed.find(|&id| Some(id) != children)?);
        Some(format!("the simulation sets {name} on an entity that has no `Rollback`"))
    }
}

fn mentioned(query: &FilteredAccess) -> Vec<ComponentId> {
    let access = query.access();
    let data = components_read(access).into_iter().flatten().chain(access.archetypal());
    data.chain(query.with_filters()).chain(query.without_filters()).collect()
}

/// Such an entity is for show, and goes when a rollback takes its ancestor away.
fn has_simulated_ancestor(world: &World, entity: Entity) -> bool {
    let parent = |&entity: &Entity| world.get::<ChildOf>(entity).map(ChildOf::parent);
    std::iter::successors(Some(entity), parent).any(|it| world.get::<RollbackId>(it).is_some())
}

fn check_references(world: &mut World, columns: &mut Columns) -> Option<String> {
    let outsiders = world.iter_entities().filter(|it| !it.contains::<RollbackId>());
    let outsiders: bevy_ecs::entity::EntityHashSet = outsiders.map(|it| it.id()).collect();
    let name = columns.find_reference(world, |entity| outsiders.contains(&entity))?;
    Some(format!(
        "{name} refers to an entity that has no `Rollback`, which no other machine can find"
    ))
}
