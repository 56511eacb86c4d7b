//! Keeps rollbacks from the systems that draw. Between two pictures the state may be loaded and run again
//! many times, and they should see only what has come of it.

use std::collections::HashMap;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::prelude::*;
use lockstep_client::{Checksum, Frame};

use crate::entities::{Directory, Hidden, id_of};
use crate::snapshot::{Columns, Since, Snapshot, is_beyond_rollback};

/// The frame that spawned an entity, and a checksum of its registered components after that frame.
type Birth = (Frame, Checksum);

#[derive(Default)]
pub(crate) struct Picture {
    /// When the last one was finished.
    finished_at: Tick,
    /// The first frame that has never run.
    next_new_frame: Frame,
    /// When the first such frame since the last picture began.
    new_frames_at: Option<Tick>,
    /// The state before the first load since the last picture.
    shown: Option<Snapshot>,
    spare: Option<Snapshot>,
    /// The entities of earlier pictures that are so young that their frame may run again.
    births: HashMap<Birth, Vec<Entity>>,
    /// Those that were spawned since the last picture, and have no twin.
    newborn: Vec<(Birth, Entity)>,
    /// For an entity that a frame has spawned when it ran again: the one that it spawned in the same way
    /// before. The older one takes the newer one's place, and so keeps its sprite.
    twins: EntityHashMap<Entity>,
    /// For each hidden entity, the last picture before it was hidden. If it comes back, whatever it has
    /// been given since must look added.
    last_seen: EntityHashMap<Tick>,
    /// How many entities the state had in the last picture. Counted only in a debug build.
    entities: usize,
}

impl Picture {
    /// Forgets the last match, whose frames and entities a new one has nothing to do with.
    pub(crate) fn forget_match(&mut self) {
        *self = Self { finished_at: self.finished_at, shown: self.shown.take(), ..Self::default() };
    }

    pub(crate) fn before_load(&mut self, world: &World, columns: &mut Columns) {
        if self.shown.is_none() {
            self.shown = Some(columns.save(world, self.spare.take()));
        }
    }

    /// Returns whether `frame` is about to run for the first time.
    pub(crate) fn before_frame(&mut self, world: &mut World, frame: Frame) -> bool {
        let is_new = frame >= self.next_new_frame;
        if is_new {
            self.next_new_frame = frame + 1;
            self.new_frames_at.get_or_insert(world.increment_change_tick());
        }
        is_new
    }

    /// Names the parts of the state that have been changed since the last picture.
    pub(crate) fn changed_outside<'a>(
        &self,
        world: &World,
        columns: &'a mut Columns,
    ) -> Vec<&'a str> {
        let has_other_entities = columns.count_entities(world) != self.entities;
        let mut names = columns.changed_since(world, self.finished_at);
        names.extend(has_other_entities.then_some("the number of entities with `Rollback`"));
        names
    }

    pub(crate) fn after_frame(&mut self, world: &mut World, columns: &Columns) {
        let spawned = std::mem::take(&mut world.resource_mut::<Directory>().spawned);
        let mut taken = HashMap::<Birth, usize>::new();
        for entity in spawned {
            let Some(id) = id_of(world, entity) else { continue };
            let birth = (id.born, columns.fingerprint(world, entity));
            let next = taken.entry(birth).or_default();
            let older = self.births.get(&birth).and_then(|all| all.get(*next)).copied();
            *next += 1;
            match older.filter(|&older| world.get::<Hidden>(older).is_some()) {
                Some(older) => _ = self.twins.insert(entity, older),
                None => self.newborn.push((birth, entity)),
            }
        }
    }

    /// Each entity that another will replace in the next picture, with that other.
    pub(crate) fn twins(&self) -> &EntityHashMap<Entity> {
        &self.twins
    }

    /// Makes the world ready to be drawn.
    pub(crate) fn finish(&mut self, world: &mut World, columns: &mut Columns) {
        let mut replaced = Vec::new();
        for (newer, older) in self.twins.drain() {
            world.resource_mut::<Directory>().set_successor(newer, older);
            replaced.push(newer);
        }
        columns.discard(world, &replaced);

        // Settling gives values the ticks `now` and `picture`, so no frame may write with either.
        world.increment_change_tick();
        let now = world.change_tick();
        let new_frames = self.new_frames_at.take().unwrap_or(now);
        if let Some(shown) = self.shown.take() {
            let since = Since { picture: self.finished_at, new_frames, now };
            columns.settle(world, &shown, since, &self.last_seen);
            self.spare = Some(shown);
        }
        self.last_seen.retain(|&entity, _| world.get::<Hidden>(entity).is_some());
        for entity in columns.hidden_entities(world) {
            self.last_seen.entry(entity).or_insert(self.finished_at);
        }
        world.increment_change_tick();
        self.finished_at = world.increment_change_tick();
        if cfg!(debug_assertions) {
            self.entities = columns.count_entities(world);
        }

        let now = world.resource::<Directory>().ledger.frame;
        self.births.retain(|&(born, _), _| !is_beyond_rollback(born, now));
        for (birth, entity) in self.newborn.drain(..).filter(|it| id_of(world, it.1).is_some()) {
            let same = self.births.entry(birth).or_default();
            same.retain(|&it| world.get_entity(it).is_ok());
            same.push(entity);
        }
    }
}
