//! The column of a relationship, such as `ChildOf`: for each target, its sources in order. Entities that are
//! only for show are left out, and keep their places.

use bevy_ecs::entity::{EntityHashSet, EntityIndexMap};
use bevy_ecs::prelude::*;
use bevy_ecs::relationship::{Relationship, RelationshipSourceCollection};
use lockstep_client::{State, StateError};

use super::bytes::{Reading, read_rows, write_rows};
use super::column::{Column, Kind, Load, Values};
use super::differences;
use crate::RollbackId;
use crate::entities::{Live, Number, number_of, unfiltered};

/// Each source, after its target.
type Pairs = Vec<(Entity, Entity)>;

pub(crate) struct RelationshipColumn<R: Relationship> {
    targets: QueryState<(Entity, &'static RollbackId, &'static R::RelationshipTarget), Live>,
}

impl<R: Relationship> RelationshipColumn<R> {
    pub(crate) fn kind() -> Kind {
        Kind::new::<R::RelationshipTarget>(
            |world| Box::new(Self { targets: unfiltered(world) }),
            differences::of_rows::<Vec<Number>>,
        )
    }

    fn pairs(&mut self, world: &World) -> impl Iterator<Item = (Entity, Entity)> {
        self.targets.iter(world).flat_map(|(target, _, sources)| {
            simulated(world, sources).map(move |(source, _)| (target, source))
        })
    }
}

fn simulated(
    world: &World,
    sources: &impl RelationshipTarget,
) -> impl Iterator<Item = (Entity, Number)> {
    sources.iter().filter_map(|source| Some((source, world.get::<RollbackId>(source)?.number)))
}

impl<R: Relationship> Column for RelationshipColumn<R> {
    fn save(&mut self, world: &World, values: &mut Values) {
        let pairs = values.get_mut::<Pairs>();
        pairs.clear();
        pairs.extend(self.pairs(world));
    }

    fn load(&mut self, world: &mut World, values: &Values, load: &mut Load<'_>) -> bool {
        let saved = values.get::<Pairs>().into_iter().flatten();
        let saved = saved.map(|pair| (load.moved.current(pair.0), load.moved.current(pair.1)));
        if saved.clone().eq(self.pairs(world)) {
            return false;
        }
        let mut targets = EntityIndexMap::<[Vec<Entity>; 2]>::default();
        self.pairs(world).for_each(|(to, from)| targets.entry(to).or_default()[0].push(from));
        saved.for_each(|(to, from)| targets.entry(to).or_default()[1].push(from));
        targets.retain(|_, [now, wanted]| now != wanted);
        for (&target, [now, wanted]) in &targets {
            set_sources::<R>(world, target, now, wanted);
        }
        !targets.is_empty()
    }

    fn write(&mut self, world: &World, out: &mut Vec<u8>) {
        let rows = self.targets.iter(world).map(|(_, id, sources)| {
            (id.number, simulated(world, sources).map(|(_, number)| number).collect::<Vec<_>>())
        });
        write_rows(rows.filter(|(_, sources)| !sources.is_empty()), out);
    }

    fn read(&self, bytes: &[u8], reading: &mut Reading<'_>) -> Result<Values, StateError> {
        let (mut pairs, mut seen) = (Pairs::new(), EntityHashSet::new());
        for (target, sources) in read_rows::<Vec<Number>>(bytes, reading)? {
            for number in sources {
                let source = reading.entity(number)?;
                if !seen.insert(source) {
                    return Err(StateError::new(format_args!(
                        "entity {} is related twice",
                        number.0
                    )));
                }
                pairs.push((target, source));
            }
        }
        Ok(Values::new(pairs))
    }

    fn write_one(&self, world: &World, entity: Entity, out: &mut Vec<u8>) {
        world.get::<R>(entity).and_then(|it| number_of(world, it.get())).write_state(out);
    }
}

fn set_sources<R: Relationship>(
    world: &mut World,
    target: Entity,
    now: &[Entity],
    wanted: &[Entity],
) {
    let stays: EntityHashSet = wanted.iter().copied().collect();
    for &source in now.iter().chain(wanted) {
        let Ok(mut entity) = world.get_entity_mut(source) else { continue };
        match (entity.get::<R>().is_some_and(|it| it.get() == target), stays.contains(&source)) {
            (true, false) => _ = entity.remove::<R>(),
            (false, true) => _ = entity.insert(R::from(target)),
            _ => {}
        }
    }
    let Some(mut sources) = world.get_mut::<R::RelationshipTarget>(target) else { return };
    let present: EntityHashSet = sources.iter().collect();
    let mut order = wanted.iter().copied().filter(|it| present.contains(it));
    let place = |old| if stays.contains(&old) { order.next() } else { Some(old) };
    let ordered: Vec<_> = sources.iter().filter_map(place).collect();
    let collection = sources.collection_mut_risky();
    collection.clear();
    collection.extend_from_iter(ordered);
}
