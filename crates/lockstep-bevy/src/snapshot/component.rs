//! The column of a component.

use bevy_ecs::change_detection::Tick;
use bevy_ecs::component::ComponentId;
use bevy_ecs::prelude::*;
use lockstep_client::StateError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bytes::{Reading, read_rows, with_numbers, write_rows};
use super::column::{Column, Kind, Load, Moved, Settle, Values, map_references};
use super::differences;
use super::held::{Editable, Stamped};
use super::places::Places;
use crate::RollbackId;
use crate::entities::{Live, unfiltered};

/// In the order of the query when it was saved.
type Rows<C> = Vec<(Entity, Stamped<C>)>;
type EditQuery<C> = QueryState<(Entity, <<C as Component>::Mutability as Editable<C>>::Data), Live>;

pub(crate) struct ComponentColumn<C: Component<Mutability: Editable<C>>> {
    id: ComponentId,
    reads: QueryState<(Entity, Ref<'static, C>), Live>,
    numbered: QueryState<(&'static RollbackId, &'static C), Live>,
    edits: EditQuery<C>,
}

impl<C> ComponentColumn<C>
where
    C: Component<Mutability: Editable<C>> + Clone + PartialEq + Serialize + DeserializeOwned,
{
    pub(crate) fn kind() -> Kind {
        let new_column = |world: &mut World| -> Box<dyn Column> {
            let (reads, numbered, edits) =
                (unfiltered(world), unfiltered(world), unfiltered(world));
            Box::new(Self { id: world.register_component::<C>(), reads, numbered, edits })
        };
        Kind::new::<C>(new_column, differences::of_rows::<C>)
    }
}

fn rows<C: Component>(values: &Values) -> &[(Entity, Stamped<C>)] {
    values.get::<Rows<C>>().map_or(&[], Vec::as_slice)
}

impl<C> Column for ComponentColumn<C>
where
    C: Component<Mutability: Editable<C>> + Clone + PartialEq + Serialize + DeserializeOwned,
{
    fn save(&mut self, world: &World, values: &mut Values) {
        let (rows, mut len) = (values.get_mut::<Rows<C>>(), 0);
        self.reads.iter(world).for_each(|(entity, value)| {
            match rows.get_mut(len) {
                Some((owner, old)) => {
                    old.refresh(&value, std::mem::replace(owner, entity) == entity)
                }
                None => rows.push((entity, Stamped::of(&value))),
            }
            len += 1;
        });
        rows.truncate(len);
    }

    fn load(&mut self, world: &mut World, values: &Values, load: &mut Load<'_>) -> bool {
        let (moved, mut surplus) = (load.moved, Vec::new());
        let mut places = Places::new(rows::<C>(values), moved, load.scratch);
        let mut has_run_hooks = C::Mutability::edit_all(&mut self.edits, world, |entity, held| {
            match places.find(entity) {
                Some(saved) => held.load(saved, |it| moved.current(it)),
                None => surplus.push(entity),
            }
        });
        for entity in surplus {
            if let Ok(mut entity) = world.get_entity_mut(entity) {
                entity.remove::<C>();
            }
            has_run_hooks = true;
        }
        for (entity, saved) in places.missing() {
            let mut value = saved.value.clone();
            map_references(&mut value, |it| moved.current(it));
            if let Ok(mut entity) = world.get_entity_mut(moved.current(*entity)) {
                entity.insert(value);
            }
            has_run_hooks = true;
        }
        has_run_hooks
    }

    fn write(&mut self, world: &World, out: &mut Vec<u8>) {
        let rows = self.numbered.iter(world);
        write_rows(rows.map(|(id, value)| (id.number, with_numbers(world, value))), out);
    }

    fn read(&self, bytes: &[u8], reading: &mut Reading<'_>) -> Result<Values, StateError> {
        let rows = read_rows::<C>(bytes, reading)?.into_iter();
        let rows: Rows<C> = rows.map(|(entity, value)| (entity, reading.stamp(value))).collect();
        Ok(Values::new(rows))
    }

    fn write_one(&self, world: &World, entity: Entity, out: &mut Vec<u8>) {
        let value = world.get::<C>(entity).map(|value| with_numbers(world, value));
        lockstep_client::State::write_state(&value, out);
    }

    fn settle(&mut self, world: &mut World, shown: &Values, settle: &mut Settle<'_>) {
        let (Settle { since, last_seen, scratch, stamps }, unmoved) = (settle, Moved::default());
        let mut places = Places::new(rows::<C>(shown), &unmoved, scratch);
        C::Mutability::edit_all(&mut self.edits, world, |entity, held| {
            let stamp = match places.find(entity) {
                Some(shown) => held.settle(shown, *since, C::eq),
                None => held.settle_new(last_seen.get(&entity).copied(), since.now),
            };
            if let Some(tick) = stamp {
                stamps.push((entity, self.id, tick));
            }
        });
    }

    fn map_entities(&mut self, world: &mut World, map: &mut dyn FnMut(Entity) -> Entity) {
        C::Mutability::edit_all(&mut self.edits, world, |_, held| held.map_entities(&mut *map));
    }

    fn has_changed_since(&mut self, world: &World, tick: Tick) -> bool {
        let now = world.read_change_tick();
        self.reads.iter(world).any(|(_, value)| value.last_changed().is_newer_than(tick, now))
    }
}
