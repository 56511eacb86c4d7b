//! The calls that say what the state is made of.

use std::any::{TypeId, type_name};
use std::collections::BTreeSet;

use bevy_app::App;
use bevy_ecs::component::{ComponentId, Mutable};
use bevy_ecs::entity::{EntityHashSet, MapEntities};
use bevy_ecs::prelude::*;
use bevy_ecs::relationship::Relationship;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::entities::{Directory, Relation};
use crate::frame::{Carried, Mailbox};
use crate::snapshot::{ComponentColumn, Editable, Kind, RelationshipColumn, ResourceColumn};

/// Registers the parts of a game's state. Each is rolled back, sent to whoever joins late, saved and
/// checksummed. The order of the calls does not matter.
///
/// # Panics
/// Each call does, with the name of the type, if that is registered already or the app has started.
pub trait RollbackApp: sealed::Sealed {
    /// Registers a component, on the entities that have [`Rollback`](crate::Rollback). Mark each field that
    /// holds an `Entity` with `#[entities]`. Its `PartialEq` decides only whether a rollback makes it look
    /// changed.
    fn rollback_component<C>(&mut self) -> &mut Self
    where
        C: Component<Mutability: Editable<C>> + Clone + PartialEq + Serialize + DeserializeOwned;

    /// Registers a resource, and whether it exists. If it holds an `Entity`, derive `MapEntities` and mark
    /// the field with `#[entities]`.
    fn rollback_resource<R>(&mut self) -> &mut Self
    where
        R: Resource<Mutability = Mutable> + Clone + Serialize + DeserializeOwned;

    /// Adds a message for the simulation's own systems. Each reader gets it once: in the same frame if it
    /// runs after the writer, and otherwise in the next. Systems outside the simulation never do.
    fn rollback_message<M>(&mut self) -> &mut Self
    where
        M: Message + MapEntities + Clone + Serialize + DeserializeOwned;

    /// Registers a relationship between entities that have [`Rollback`](crate::Rollback), with the order of
    /// each target's sources. `R` must hold nothing but its target, and the sources must be kept in the order
    /// that they came, as a `Vec` does. `ChildOf` needs no call.
    fn rollback_relationship<R: Relationship>(&mut self) -> &mut Self;

    /// Lets a [test](crate::WorldGame::for_test) pass although the simulation touches `T`, a component or
    /// resource that is no part of the state. That is right if no rule depends on it, as with a sprite,
    /// or if it is a resource that is the same on every machine and never changes.
    fn allow_unregistered<T: Component>(&mut self) -> &mut Self;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for bevy_app::App {}
}

impl RollbackApp for App {
    #[track_caller]
    fn rollback_component<C>(&mut self) -> &mut Self
    where
        C: Component<Mutability: Editable<C>> + Clone + PartialEq + Serialize + DeserializeOwned,
    {
        assert!(
            C::relationship_accessor().is_none(),
            "{} is part of a relationship, which is registered with `rollback_relationship`",
            type_name::<C>()
        );
        let component = self.world_mut().register_component::<C>();
        registry_for::<C>(self, &[component]).kinds.push(ComponentColumn::<C>::kind());
        self
    }

    #[track_caller]
    fn rollback_resource<R>(&mut self) -> &mut Self
    where
        R: Resource<Mutability = Mutable> + Clone + Serialize + DeserializeOwned,
    {
        let resource = self.world_mut().register_component::<R>();
        registry_for::<R>(self, &[resource]).kinds.push(ResourceColumn::<R>::kind::<R>());
        self
    }

    #[track_caller]
    fn rollback_message<M>(&mut self) -> &mut Self
    where
        M: Message + MapEntities + Clone + Serialize + DeserializeOwned,
    {
        let messages = self.world_mut().init_resource::<Messages<M>>();
        let carried = self.world_mut().init_resource::<Carried<M>>();
        let mut registry = registry_for::<M>(self, &[messages, carried]);
        registry.kinds.push(ResourceColumn::<Carried<M>>::kind::<M>());
        registry.mailboxes.push(Mailbox::of::<M>(messages));
        self
    }

    #[track_caller]
    fn rollback_relationship<R: Relationship>(&mut self) -> &mut Self {
        let collection = TypeId::of::<<R::RelationshipTarget as RelationshipTarget>::Collection>();
        assert!(
            ![TypeId::of::<EntityHashSet>(), TypeId::of::<BTreeSet<Entity>>()]
                .contains(&collection),
            "{} keeps its entities in an order that differs between machines; use a `Vec`",
            type_name::<R::RelationshipTarget>()
        );
        let world = self.world_mut();
        let ends =
            [world.register_component::<R>(), world.register_component::<R::RelationshipTarget>()];
        world.get_resource_or_init::<Directory>().relations.push(Relation::of::<R>());
        registry_for::<R>(self, &ends).kinds.push(RelationshipColumn::<R>::kind());
        self
    }

    #[track_caller]
    fn allow_unregistered<T: Component>(&mut self) -> &mut Self {
        let component = self.world_mut().register_component::<T>();
        open_registry::<T>(self).allowed.push(component);
        self
    }
}

/// What has been registered. The game takes it when the app starts.
#[derive(Resource, Default)]
pub(crate) struct Registry {
    pub(crate) kinds: Vec<Kind>,
    pub(crate) mailboxes: Vec<Mailbox>,
    pub(crate) registered: Vec<ComponentId>,
    pub(crate) allowed: Vec<ComponentId>,
    types: Vec<TypeId>,
    is_closed: bool,
}

impl Registry {
    pub(crate) fn close(world: &mut World) -> Self {
        let closed = Self { is_closed: true, ..Self::default() };
        std::mem::replace(&mut *world.get_resource_or_init::<Self>(), closed)
    }
}

#[track_caller]
fn open_registry<T>(app: &mut App) -> Mut<'_, Registry> {
    let registry = app.world_mut().get_resource_or_init::<Registry>();
    assert!(
        !registry.is_closed,
        "{} is registered for rollback after the app has started; do it while the app is built",
        type_name::<T>()
    );
    registry
}

/// Notes the type `T`, which the world keeps in `components`.
#[track_caller]
fn registry_for<'a, T: 'static>(app: &'a mut App, components: &[ComponentId]) -> Mut<'a, Registry> {
    let mut registry = open_registry::<T>(app);
    assert!(
        !registry.types.contains(&TypeId::of::<T>()),
        "{} is registered for rollback twice",
        type_name::<T>()
    );
    registry.types.push(TypeId::of::<T>());
    registry.registered.extend(components);
    registry
}
