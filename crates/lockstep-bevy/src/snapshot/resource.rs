//! The column of a resource.

use std::marker::PhantomData;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use lockstep_client::{State, StateError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bytes::{Reading, decode, with_numbers};
use super::column::{Column, Kind, Load, Settle, Values, are_same, map_references};
use super::differences;
use super::held::{Held, Stamped};

/// None if the world has no such resource.
type Saved<R> = Option<Stamped<R>>;

pub(crate) struct ResourceColumn<R>(PhantomData<R>);

impl<R: Resource<Mutability = Mutable> + Clone + Serialize + DeserializeOwned> ResourceColumn<R> {
    /// It goes by the name of `Named`.
    pub(crate) fn kind<Named>() -> Kind {
        Kind::new::<Named>(|_| Box::new(Self(PhantomData)), differences::of_resource::<R>)
    }
}

impl<R> Column for ResourceColumn<R>
where
    R: Resource<Mutability = Mutable> + Clone + Serialize + DeserializeOwned,
{
    fn save(&mut self, world: &World, values: &mut Values) {
        match (values.get_mut::<Saved<R>>(), world.get_resource_ref::<R>()) {
            (Some(old), Some(value)) => old.refresh(&value, true),
            (saved, value) => *saved = value.as_ref().map(Stamped::of),
        }
    }

    fn load(&mut self, world: &mut World, values: &Values, load: &mut Load<'_>) -> bool {
        // A state from before the game had this resource says nothing of it.
        let Some(saved) = values.get::<Saved<R>>() else { return false };
        let Some(saved) = saved else { return world.remove_resource::<R>().is_some() };
        if let Some(value) = world.get_resource_mut::<R>() {
            Held::Mutable(value).load(saved, |it| load.moved.current(it));
            return false;
        }
        let mut value = saved.value.clone();
        map_references(&mut value, |it| load.moved.current(it));
        world.insert_resource(value);
        true
    }

    fn write(&mut self, world: &World, out: &mut Vec<u8>) {
        world.get_resource::<R>().map(|value| with_numbers(world, value)).write_state(out);
    }

    fn read(&self, bytes: &[u8], reading: &mut Reading<'_>) -> Result<Values, StateError> {
        if bytes.is_empty() {
            return Ok(Values::default());
        }
        let saved: Saved<R> = decode::<Option<R>>(bytes)?.map(|value| reading.stamp(value));
        Ok(Values::new(saved))
    }

    fn is_resource(&self) -> bool {
        true
    }

    fn settle(&mut self, world: &mut World, shown: &Values, settle: &mut Settle<'_>) {
        if let Some(value) = world.get_resource_mut::<R>() {
            match shown.get::<Saved<R>>().and_then(Option::as_ref) {
                Some(shown) => Held::Mutable(value).settle(shown, settle.since, are_same),
                None => Held::Mutable(value).settle_new(None, settle.since.now),
            };
        }
    }

    fn map_entities(&mut self, world: &mut World, map: &mut dyn FnMut(Entity) -> Entity) {
        if let Some(value) = world.get_resource_mut::<R>() {
            Held::Mutable(value).map_entities(map);
        }
    }

    fn has_changed_since(&mut self, world: &World, tick: Tick) -> bool {
        let ticks = world.get_resource_change_ticks::<R>();
        ticks.is_some_and(|it| it.is_changed(tick, world.read_change_tick()))
    }
}
