//! The state as bytes that are the same on every machine. `docs/protocol.md` has the format.

use std::collections::{BTreeMap, HashMap};

use bevy_ecs::change_detection::Tick;
use bevy_ecs::prelude::*;
use lockstep_client::{Checksum, Frame, State, StateError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::column::map_references;
use super::held::Stamped;
use super::{Columns, Snapshot};
use crate::RollbackId;
use crate::entities::{Directory, Ledger, Number, dead_entity, number_of};

const FORMAT_VERSION: u8 = 1;
/// Written for a reference to an entity that was never in the simulation.
const NOBODY: Number = Number(u64::MAX);

/// What follows the version.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Written {
    pub(super) last_number: u64,
    /// With the frame that spawned each.
    pub(super) entities: BTreeMap<Number, Frame>,
    /// By name. A column that has written nothing is left out.
    pub(super) columns: BTreeMap<String, ByteBuf>,
}

impl Written {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, StateError> {
        match bytes.split_first() {
            Some((&FORMAT_VERSION, rest)) => decode(rest),
            Some((version, _)) => Err(StateError::new(format_args!(
                "the Bevy world has format version {version}, and this release reads {FORMAT_VERSION}"
            ))),
            None => Err(StateError::new("it is empty")),
        }
    }

    pub(super) fn column(&self, name: &str) -> &[u8] {
        self.columns.get(name).map_or(&[], |bytes| bytes)
    }
}

impl Columns {
    pub(crate) fn write(&mut self, world: &World, out: &mut Vec<u8>) {
        let mut written = Written {
            last_number: world.resource::<Directory>().ledger.last_number,
            entities: self.live.iter(world).map(|(_, id)| (id.number, id.born)).collect(),
            columns: BTreeMap::new(),
        };
        for (name, column) in &mut self.columns {
            let mut bytes = Vec::new();
            column.write(world, &mut bytes);
            if !bytes.is_empty() {
                written.columns.insert(name.clone(), bytes.into());
            }
        }
        out.push(FORMAT_VERSION);
        written.write_state(out);
    }

    /// A checksum of the registered components of `entity`.
    pub(crate) fn fingerprint(&self, world: &World, entity: Entity) -> Checksum {
        let mut bytes = Vec::new();
        self.columns.iter().for_each(|(_, column)| column.write_one(world, entity, &mut bytes));
        Checksum::of(&bytes)
    }

    /// Makes a snapshot of `bytes`, in which the entities that the world has already keep their `Entity`.
    /// The state is not touched. With `is_reversed`, a load of it fills Bevy's tables backwards.
    pub(crate) fn read(
        &mut self,
        world: &mut World,
        bytes: &[u8],
        is_reversed: bool,
    ) -> Result<Snapshot, StateError> {
        let written = Written::parse(bytes)?;
        let is_known = |name: &&String| self.columns.iter().any(|(known, _)| known == *name);
        if let Some(name) = written.columns.keys().find(|name| !is_known(name)) {
            return Err(StateError::new(format_args!("it has {name:?}, which is not registered")));
        }
        let Written { last_number, .. } = written;
        // Below this, the count cannot overflow in any match.
        let is_sound =
            |number: &Number| (1..=last_number).contains(&number.0) && number.0 as u32 > 0;
        if last_number > u64::MAX / 2 || !written.entities.keys().all(is_sound) {
            return Err(StateError::new("an entity has a number that was never given out"));
        }

        let live: HashMap<_, _> = self.live.iter(world).map(|(entity, id)| (*id, entity)).collect();
        let ids = written.entities.iter().map(|(&number, &born)| RollbackId { number, born });
        // A load spawns those that are dead.
        let mut entities: Vec<_> = ids
            .map(|id| (live.get(&id).copied().unwrap_or_else(|| dead_entity(world)), id))
            .collect();
        if is_reversed {
            entities.reverse();
        }
        let mut reading = Reading {
            alive: entities.iter().map(|(entity, id)| (id.number, *entity)).collect(),
            dead: HashMap::new(),
            tick: unused_tick(world),
            is_reversed,
            world,
        };
        let values = self.columns.iter().map(|(name, column)| {
            let values = column.read(written.column(name), &mut reading);
            values.map_err(|error| StateError::new(format_args!("{name} is at fault ({error})")))
        });
        let values = values.collect::<Result<_, _>>()?;
        let graves = reading.dead.into_iter().map(|(number, entity)| (entity, number)).collect();
        let frame = world.resource::<Directory>().ledger.frame;
        Ok(Snapshot { entities, ledger: Ledger { frame, last_number, graves }, values })
    }
}

/// A tick that no value has, or will get.
fn unused_tick(world: &mut World) -> Tick {
    world.increment_change_tick();
    world.increment_change_tick()
}

/// Turns the numbers in a written state into this world's entities.
pub(super) struct Reading<'a> {
    world: &'a mut World,
    alive: HashMap<Number, Entity>,
    dead: HashMap<Number, Entity>,
    tick: Tick,
    is_reversed: bool,
}

impl Reading<'_> {
    pub(super) fn entity(&self, number: Number) -> Result<Entity, StateError> {
        let missing = || StateError::new(format_args!("there is no entity {}", number.0));
        self.alive.get(&number).copied().ok_or_else(missing)
    }

    /// Undoes [`with_numbers`].
    pub(super) fn stamp<T: Component>(&mut self, mut value: T) -> Stamped<T> {
        map_references(&mut value, |written| match Number(written.to_bits()) {
            NOBODY => Entity::PLACEHOLDER,
            number => self.alive.get(&number).copied().unwrap_or_else(|| {
                *self.dead.entry(number).or_insert_with(|| dead_entity(self.world))
            }),
        });
        Stamped { added: self.tick, changed: self.tick, value }
    }
}

/// A copy of `value` in which each reference has the bits of its entity's number.
pub(super) fn with_numbers<T: Component + Clone>(world: &World, value: &T) -> T {
    let mut value = value.clone();
    map_references(&mut value, |it| Entity::from_bits(number_of(world, it).unwrap_or(NOBODY).0));
    value
}

pub(super) fn decode<T: Default + State>(bytes: &[u8]) -> Result<T, StateError> {
    let mut value = T::default();
    value.read_state(bytes)?;
    Ok(value)
}

/// Writes a value for each of some entities, as a map by their numbers.
pub(super) fn write_rows<T: Serialize + DeserializeOwned>(
    rows: impl Iterator<Item = (Number, T)>,
    out: &mut Vec<u8>,
) {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|(number, _)| *number);
    if !rows.is_empty() {
        rows.write_state(out);
    }
}

pub(super) fn decode_rows<T: Serialize + DeserializeOwned>(
    bytes: &[u8],
) -> Result<BTreeMap<Number, T>, StateError> {
    if bytes.is_empty() { Ok(BTreeMap::new()) } else { decode(bytes) }
}

pub(super) fn read_rows<T: Serialize + DeserializeOwned>(
    bytes: &[u8],
    reading: &Reading<'_>,
) -> Result<Vec<(Entity, T)>, StateError> {
    let rows = decode_rows::<T>(bytes)?.into_iter();
    let rows = rows.map(|(number, value)| Ok((reading.entity(number)?, value)));
    if reading.is_reversed { rows.rev().collect() } else { rows.collect() }
}
