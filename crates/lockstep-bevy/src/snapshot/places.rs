//! Pairs the entities of a query with their rows in a snapshot.

use bevy_ecs::prelude::*;

use super::column::Moved;

/// Memory that one [`Places`] after another uses.
#[derive(Default)]
pub(super) struct Scratch {
    /// A row's place, by its entity's index. Entries from earlier uses stay, and are told by their rows.
    by_index: Vec<u32>,
    is_found: Vec<bool>,
}

/// Most queries give their entities as they did when the rows were saved, so the rows are indexed only
/// once one is out of turn.
pub(super) struct Places<'a, T> {
    rows: &'a [(Entity, T)],
    moved: &'a Moved,
    scratch: &'a mut Scratch,
    /// The rows before this one have been found in turn.
    next: usize,
    is_indexed: bool,
}

impl<'a, T> Places<'a, T> {
    pub(super) fn new(rows: &'a [(Entity, T)], moved: &'a Moved, scratch: &'a mut Scratch) -> Self {
        let mut places = Self { rows, moved, scratch, next: 0, is_indexed: false };
        if !moved.0.is_empty() {
            places.index();
        }
        places
    }

    #[inline(always)]
    pub(super) fn find(&mut self, entity: Entity) -> Option<&'a T> {
        match self.rows.get(self.next) {
            Some((owner, value)) if *owner == entity && !self.is_indexed => {
                self.next += 1;
                Some(value)
            }
            _ => self.find_out_of_turn(entity),
        }
    }

    #[inline(never)]
    fn find_out_of_turn(&mut self, entity: Entity) -> Option<&'a T> {
        if !self.is_indexed {
            self.index();
        }
        let place = *self.scratch.by_index.get(entity.index_u32() as usize)? as usize;
        let (_, value) = self.rows.get(place).filter(|row| self.moved.current(row.0) == entity)?;
        self.scratch.is_found[place] = true;
        Some(value)
    }

    fn index(&mut self) {
        let Scratch { by_index, is_found } = self.scratch;
        self.is_indexed = true;
        is_found.clear();
        is_found.resize(self.rows.len(), false);
        for (place, (entity, _)) in self.rows.iter().enumerate().skip(self.next) {
            let index = self.moved.current(*entity).index_u32() as usize;
            by_index.resize(by_index.len().max(index + 1), 0);
            by_index[index] = place as u32;
        }
    }

    /// The rows that have not been found.
    pub(super) fn missing(self) -> Vec<&'a (Entity, T)> {
        let is_missing = |&place: &usize| !self.is_indexed || !self.scratch.is_found[place];
        (self.next..self.rows.len()).filter(is_missing).map(|place| &self.rows[place]).collect()
    }
}
