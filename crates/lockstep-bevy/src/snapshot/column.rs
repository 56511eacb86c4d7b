//! What each registered type can do, and the tools that components, resources and relationships share.

use std::any::{Any, type_name};

use bevy_ecs::change_detection::Tick;
use bevy_ecs::component::ComponentId;
use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::prelude::*;
use disqualified::ShortName;
use lockstep_client::{Difference, State, StateError};

use super::bytes::Reading;
use super::held::Since;
use super::places::Scratch;

/// Compares what one column has written of two states. It is given the column's name.
pub(super) type Differences = fn(&str, &[u8], &[u8]) -> Vec<Difference>;

/// A registered type, before the app has started.
pub(crate) struct Kind {
    type_name: &'static str,
    pub(super) new_column: fn(&mut World) -> Box<dyn Column>,
    pub(super) differences: Differences,
}

impl Kind {
    pub(super) fn new<T>(
        new_column: fn(&mut World) -> Box<dyn Column>,
        differences: Differences,
    ) -> Self {
        Self { type_name: type_name::<T>(), new_column, differences }
    }

    /// Its name in a written state. That has no modules, so that a save outlives a move of the type, unless
    /// another type would then have the same name.
    pub(super) fn name_among(&self, all: &[Self]) -> String {
        let short = |kind: &Self| ShortName(kind.type_name).to_string();
        let name = short(self);
        let is_unique = all.iter().filter(|other| short(other) == name).count() == 1;
        if is_unique { name } else { self.type_name.into() }
    }
}

/// The values of one registered type in a world.
pub(super) trait Column: Send + Sync {
    /// Copies them to `values`, which may hold an older copy.
    fn save(&mut self, world: &World, values: &mut Values);

    /// Puts `values` back. Returns whether it has inserted or removed anything, which runs hooks.
    fn load(&mut self, world: &mut World, values: &Values, load: &mut Load<'_>) -> bool;

    /// Appends them with each entity as its number. It may write nothing if there are none.
    fn write(&mut self, world: &World, out: &mut Vec<u8>);

    /// Reads what [`Column::write`] wrote.
    fn read(&self, bytes: &[u8], reading: &mut Reading<'_>) -> Result<Values, StateError>;

    /// Resources are loaded first, so that the observers of components find them.
    fn is_resource(&self) -> bool {
        false
    }

    /// Appends the value that `entity` has, if any.
    fn write_one(&self, _world: &World, _entity: Entity, _out: &mut Vec<u8>) {}

    /// See [`Columns::settle`](super::Columns::settle).
    fn settle(&mut self, _: &mut World, _shown: &Values, _: &mut Settle<'_>) {}

    /// Passes each reference through `map`. A value looks changed only if a reference has.
    fn map_entities(&mut self, _: &mut World, _map: &mut dyn FnMut(Entity) -> Entity) {}

    fn has_changed_since(&mut self, _: &World, _: Tick) -> bool {
        false
    }
}

/// A column's part of a snapshot, in a type that only the column knows.
#[derive(Default)]
pub(super) struct Values(Option<Box<dyn Any + Send + Sync>>);

impl Values {
    pub(super) fn new(values: impl Any + Send + Sync) -> Self {
        Self(Some(Box::new(values)))
    }

    pub(super) fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.downcast_ref()
    }

    pub(super) fn get_mut<T: Any + Default + Send + Sync>(&mut self) -> &mut T {
        let values = self.0.get_or_insert_with(|| Box::new(T::default()));
        values.downcast_mut().expect("a snapshot is used only with the world that it came from")
    }
}

/// What a column needs for a load.
pub(super) struct Load<'a> {
    pub(super) moved: &'a Moved,
    pub(super) scratch: &'a mut Scratch,
}

/// What a column needs to settle.
pub(super) struct Settle<'a> {
    pub(super) since: Since,
    pub(super) last_seen: &'a EntityHashMap<Tick>,
    pub(super) scratch: &'a mut Scratch,
    /// The immutable values whose ticks are yet to be set.
    pub(super) stamps: Vec<(Entity, ComponentId, Tick)>,
}

/// The entities of a snapshot that have another `Entity` now.
#[derive(Default)]
pub(super) struct Moved(pub(super) EntityHashMap<Entity>);

impl Moved {
    #[inline]
    pub(super) fn current(&self, saved: Entity) -> Entity {
        if self.0.is_empty() { saved } else { *self.0.get(&saved).unwrap_or(&saved) }
    }
}

/// Passes the references of `value` through `map`, and returns whether any has changed.
pub(super) fn map_references<T: Component>(
    value: &mut T,
    map: impl FnMut(Entity) -> Entity,
) -> bool {
    struct Mapper<F>(F, bool);

    impl<F: FnMut(Entity) -> Entity> EntityMapper for Mapper<F> {
        fn get_mapped(&mut self, source: Entity) -> Entity {
            let target = self.0(source);
            self.1 |= target != source;
            target
        }

        fn set_mapped(&mut self, _: Entity, _: Entity) {}
    }

    let mut mapper = Mapper(map, false);
    T::map_entities(value, &mut mapper);
    mapper.1
}

pub(super) fn bytes_of(value: &impl State) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.write_state(&mut bytes);
    bytes
}

/// Unlike `PartialEq`, this tells 0.0 from -0.0.
pub(super) fn are_same<T: State>(left: &T, right: &T) -> bool {
    bytes_of(left) == bytes_of(right)
}
