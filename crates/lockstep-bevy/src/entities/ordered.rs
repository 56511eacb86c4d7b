//! A query whose order is the same on every machine.

use std::fmt;

use bevy_ecs::prelude::*;
use bevy_ecs::query::{IterQueryData, QueryEntityError, QueryFilter, QueryItem, ROQueryItem};
use bevy_ecs::system::SystemParam;

use super::{Number, RollbackId};

/// A `Query` over the entities that have [`Rollback`](crate::Rollback), in the order that they were spawned.
///
/// A plain `Query` has another order after a rollback or a late join. Use this one wherever the order
/// matters: to spawn, to draw random numbers, to write messages, to pick a first, or to add floats up.
#[derive(SystemParam)]
pub struct Ordered<'w, 's, D: IterQueryData + 'static, F: QueryFilter + 'static = ()> {
    query: Query<'w, 's, (&'static RollbackId, D), F>,
}

impl<'s, D: IterQueryData, F: QueryFilter> Ordered<'_, 's, D, F> {
    /// The items, oldest entity first.
    pub fn iter(&self) -> OrderedIter<ROQueryItem<'_, 's, D>> {
        in_order(self.query.iter())
    }

    /// The items to change, oldest entity first.
    pub fn iter_mut(&mut self) -> OrderedIter<QueryItem<'_, 's, D>> {
        in_order(self.query.iter_mut())
    }

    /// The item of `entity`.
    ///
    /// # Errors
    /// As `Query::get`.
    pub fn get(&self, entity: Entity) -> Result<ROQueryItem<'_, 's, D>, QueryEntityError> {
        self.query.get(entity).map(|(_, item)| item)
    }

    /// The item of `entity`, to change.
    ///
    /// # Errors
    /// As `Query::get_mut`.
    pub fn get_mut(&mut self, entity: Entity) -> Result<QueryItem<'_, 's, D>, QueryEntityError> {
        self.query.get_mut(entity).map(|(_, item)| item)
    }
}

fn in_order<'a, T>(items: impl Iterator<Item = (&'a RollbackId, T)>) -> OrderedIter<T> {
    let mut items: Vec<_> = items.map(|(id, item)| (id.number, item)).collect();
    items.sort_by_key(|(number, _)| *number);
    OrderedIter(items.into_iter())
}

/// The items of an [`Ordered`] query, oldest entity first.
#[derive(Debug)]
pub struct OrderedIter<T>(std::vec::IntoIter<(Number, T)>);

impl<T> Iterator for OrderedIter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.next().map(|(_, item)| item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T> DoubleEndedIterator for OrderedIter<T> {
    fn next_back(&mut self) -> Option<T> {
        self.0.next_back().map(|(_, item)| item)
    }
}

impl<T> ExactSizeIterator for OrderedIter<T> {}

impl<'a, 's, D: IterQueryData, F: QueryFilter> IntoIterator for &'a Ordered<'_, 's, D, F> {
    type Item = ROQueryItem<'a, 's, D>;
    type IntoIter = OrderedIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, 's, D: IterQueryData, F: QueryFilter> IntoIterator for &'a mut Ordered<'_, 's, D, F> {
    type Item = QueryItem<'a, 's, D>;
    type IntoIter = OrderedIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<D: IterQueryData, F: QueryFilter> fmt::Debug for Ordered<'_, '_, D, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ordered").field(&self.query).finish()
    }
}
