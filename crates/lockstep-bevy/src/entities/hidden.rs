//! Hides an entity in place of despawning it, for as long as a rollback may bring it back. Bevy never gives
//! a despawned `Entity` out again, and drops its components before a hook could take them.

use bevy_ecs::entity::EntityIndexSet;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_ecs::relationship::Relationship;
use lockstep_client::Frame;

use super::{Directory, RollbackId, id_of};

/// Despawns an entity so that a rollback can bring all of it back.
pub trait DespawnRollback: sealed::Sealed {
    /// Like `despawn`, but a rollback brings the same `Entity` back, with its children and its unregistered
    /// components. It is disabled now, and despawned a few seconds later, so observers of its despawn or of
    /// a component's removal run too late to change the state.
    ///
    /// After a plain `despawn`, a rollback spawns a new `Entity` with the registered components alone.
    fn despawn_rollback(&mut self);
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::EntityCommands<'_> {}
    impl Sealed for super::EntityWorldMut<'_> {}
}

impl DespawnRollback for EntityCommands<'_> {
    fn despawn_rollback(&mut self) {
        self.queue_silenced(|mut entity: EntityWorldMut| entity.despawn_rollback());
    }
}

impl DespawnRollback for EntityWorldMut<'_> {
    fn despawn_rollback(&mut self) {
        let entity = self.id();
        self.world_scope(|world| despawn(world, entity));
    }
}

/// Marks an entity that is out of the state, but not yet despawned.
#[derive(Component, Debug, Clone, Copy)]
pub struct Hidden {
    pub(crate) since: Frame,
    was_disabled: bool,
}

/// What hiding needs to know of a registered relationship.
#[derive(Clone, Copy)]
pub(crate) struct Relation {
    /// A target's sources are despawned with it.
    is_linked: bool,
    pub(crate) name: &'static str,
    pub(crate) target: fn(&World, Entity) -> Option<Entity>,
    sources: fn(&World, Entity) -> Vec<Entity>,
    release: fn(&mut World, Entity),
}

impl Relation {
    pub(crate) fn of<R: Relationship>() -> Self {
        Self {
            is_linked: R::RelationshipTarget::LINKED_SPAWN,
            name: std::any::type_name::<R>(),
            target: |world, source| world.get::<R>(source).map(R::get),
            sources: |world, target| {
                let sources = world.get::<R::RelationshipTarget>(target);
                sources.into_iter().flat_map(RelationshipTarget::iter).collect()
            },
            release: |world, source| {
                if let Ok(mut source) = world.get_entity_mut(source) {
                    source.remove::<R>();
                }
            },
        }
    }
}

fn despawn(world: &mut World, root: Entity) {
    let members = family(world, root, |_| true).into_iter();
    let members: Vec<_> = members.filter_map(|it| Some((it, id_of(world, it)?.number))).collect();
    hide(world, &Vec::from_iter(members.iter().map(|(entity, _)| *entity)));
    world.resource_mut::<Directory>().despawned.extend(members);
    if !is_simulated(world, root) {
        world.despawn(root);
    }
}

/// Takes `entities` out of the state, with the children that are only for show.
pub(crate) fn hide(world: &mut World, entities: &[Entity]) {
    let since = world.resource::<Directory>().ledger.frame;
    change_families(world, entities, |member| {
        if !member.contains::<Hidden>() {
            let was_disabled = member.contains::<Disabled>();
            member.insert((Hidden { since, was_disabled }, Disabled));
        }
    });
}

/// Undoes [`hide`], apart from the relationships that it has cut.
pub(crate) fn reveal(world: &mut World, entities: &[Entity]) {
    change_families(world, entities, |member| {
        if member.take::<Hidden>().is_some_and(|it| !it.was_disabled) {
            member.remove::<Disabled>();
        }
    });
}

/// Despawns `entities` and their children for show, and no other entity of the simulation.
pub(crate) fn despawn_for_good(world: &mut World, entities: &[Entity]) {
    hide(world, entities);
    // The observers of a despawn expect their queries to find the entity.
    change_families(world, entities, |member| _ = member.remove::<Disabled>());
    entities.iter().for_each(|&entity| _ = world.try_despawn(entity));
}

/// Changes each of `entities` and its children for show, and then cuts each of their relationships that
/// joins a hidden entity of the simulation to a live one.
fn change_families(world: &mut World, entities: &[Entity], change: impl Fn(&mut EntityWorldMut)) {
    for &entity in entities {
        for member in family(world, entity, |it| !is_simulated(world, it)) {
            if let Ok(mut member) = world.get_entity_mut(member) {
                change(&mut member);
            }
        }
    }
    for relation in world.resource::<Directory>().relations.clone() {
        for &entity in entities {
            let is_apart = |&other: &Entity| {
                is_simulated(world, other)
                    && id_of(world, other).is_some() != id_of(world, entity).is_some()
            };
            let mut cut = (relation.sources)(world, entity);
            cut.retain(is_apart);
            cut.extend((relation.target)(world, entity).filter(is_apart).map(|_| entity));
            cut.into_iter().for_each(|source| (relation.release)(world, source));
        }
    }
}

fn is_simulated(world: &World, entity: Entity) -> bool {
    world.get::<RollbackId>(entity).is_some()
}

/// `root` and what would be despawned with it, as far as `follows` allows.
fn family(world: &World, root: Entity, follows: impl Fn(Entity) -> bool) -> Vec<Entity> {
    let linked = world.resource::<Directory>().relations.iter().filter(|it| it.is_linked);
    let mut family = EntityIndexSet::from([root]);
    let mut next = 0;
    while let Some(&member) = family.get_index(next) {
        let sources = linked.clone().flat_map(|relation| (relation.sources)(world, member));
        family.extend(sources.filter(|&source| follows(source)));
        next += 1;
    }
    family.into_iter().collect()
}
