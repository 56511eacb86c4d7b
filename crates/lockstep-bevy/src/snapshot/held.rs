//! Changes mutable and immutable components alike. An immutable one is inserted anew, and even a change
//! of its ticks runs hooks.

use bevy_ecs::change_detection::Tick;
use bevy_ecs::component::{Immutable, Mutable};
use bevy_ecs::prelude::*;
use bevy_ecs::query::QueryData;
use lockstep_client::State;

use super::column::{are_same, map_references};
use crate::entities::Live;

/// Either of Bevy's two kinds of mutability.
pub trait Editable<C: Component> {
    #[doc(hidden)]
    type Data: QueryData;

    /// Calls `edit` for every live entity, and returns whether a value was inserted.
    #[doc(hidden)]
    fn edit_all(
        query: &mut QueryState<(Entity, Self::Data), Live>,
        world: &mut World,
        edit: impl FnMut(Entity, Held<'_, C>),
    ) -> bool;
}

impl<C: Component<Mutability = Mutable>> Editable<C> for Mutable {
    type Data = &'static mut C;

    fn edit_all(
        query: &mut QueryState<(Entity, Self::Data), Live>,
        world: &mut World,
        mut edit: impl FnMut(Entity, Held<'_, C>),
    ) -> bool {
        for (entity, value) in query.iter_mut(world) {
            edit(entity, Held::Mutable(value));
        }
        false
    }
}

impl<C: Component<Mutability = Immutable> + State> Editable<C> for Immutable {
    type Data = Ref<'static, C>;

    fn edit_all(
        query: &mut QueryState<(Entity, Self::Data), Live>,
        world: &mut World,
        mut edit: impl FnMut(Entity, Held<'_, C>),
    ) -> bool {
        let mut inserts = Vec::new();
        for (entity, old) in query.iter(world) {
            let mut new = None;
            edit(entity, Held::Immutable(&old, &mut new));
            inserts.extend(new.filter(|new| !are_same(new, &old)).map(|it| (entity, it)));
        }
        let has_inserts = !inserts.is_empty();
        for (entity, value) in inserts {
            if let Ok(mut entity) = world.get_entity_mut(entity) {
                entity.insert(value);
            }
        }
        has_inserts
    }
}

/// A value in the world, while it is edited.
#[expect(missing_debug_implementations, reason = "no user can name it")]
pub enum Held<'a, C> {
    Mutable(Mut<'a, C>),
    /// The value, and what is to replace it.
    Immutable(&'a Ref<'a, C>, &'a mut Option<C>),
}

/// The moments by which a value is judged to look changed.
#[derive(Clone, Copy)]
pub(crate) struct Since {
    /// The last picture. No value has this tick yet.
    pub(crate) picture: Tick,
    /// The start of the first frame since then that had never run.
    pub(crate) new_frames: Tick,
    pub(crate) now: Tick,
}

/// A saved value, with its ticks.
pub(super) struct Stamped<C> {
    pub(super) added: Tick,
    pub(super) changed: Tick,
    pub(super) value: C,
}

impl<C: Clone> Stamped<C> {
    pub(super) fn of(value: &Ref<'_, C>) -> Self {
        Self { added: value.added(), changed: value.last_changed(), value: C::clone(value) }
    }

    /// Copies `value`. If this is an older copy from the same entity, that is needed only if it has changed.
    #[inline(always)]
    pub(super) fn refresh(&mut self, value: &Ref<'_, C>, is_same_entity: bool) {
        if !is_same_entity || self.changed != value.last_changed() {
            self.changed = value.last_changed();
            self.value.clone_from(value);
        }
        self.added = value.added();
    }
}

impl<C: Component + Clone> Held<'_, C> {
    /// Gives it the saved value, with its references passed through `map`.
    #[inline(always)]
    pub(super) fn load(self, saved: &Stamped<C>, map: impl FnMut(Entity) -> Entity) {
        match self {
            Self::Mutable(mut value) if value.last_changed() != saved.changed => {
                C::clone_from(&mut value, &saved.value);
                if !map_references(&mut *value, map) {
                    value.set_last_changed(saved.changed);
                }
            }
            Self::Immutable(value, new) if value.last_changed() != saved.changed => {
                map_references(new.insert(saved.value.clone()), map);
            }
            _ => {}
        }
    }

    #[inline(always)]
    pub(super) fn map_entities(self, map: impl FnMut(Entity) -> Entity) {
        match self {
            Self::Mutable(mut value) => {
                if map_references(value.bypass_change_detection(), map) {
                    value.set_changed();
                }
            }
            Self::Immutable(value, new) => {
                let mut copy = C::clone(value);
                *new = map_references(&mut copy, map).then_some(copy);
            }
        }
    }

    /// Makes it look changed if a new frame has written it, or it differs from the value that was `shown`.
    /// For an immutable value, it returns the tick that would do so.
    #[inline(always)]
    pub(super) fn settle(
        self,
        shown: &Stamped<C>,
        since: Since,
        are_equal: impl FnOnce(&C, &C) -> bool,
    ) -> Option<Tick> {
        let (value, added, tick): (&C, _, _) = match &self {
            Self::Mutable(value) => (value, value.added(), value.last_changed()),
            Self::Immutable(value, _) => (value, value.added(), value.last_changed()),
        };
        if tick == shown.changed && added == shown.added {
            return None;
        }
        let is_after = |earlier| tick.is_newer_than(earlier, since.now);
        let has_changed = is_after(since.new_frames)
            || shown.changed.is_newer_than(since.picture, since.now)
            || !are_equal(value, &shown.value);
        // It keeps its tick if that says the right thing, since the snapshots have that tick too. It never
        // gets the shown one, because equal values such as 0.0 and -0.0 need not be the same.
        let settled = match (has_changed, is_after(since.picture)) {
            // A frame has written another value.
            (true, true) => tick,
            // A load has put an older value back.
            (true, false) => since.now,
            // A load has put an equal value back.
            (false, false) if is_after(shown.changed) => tick,
            // A frame has written an equal value.
            (false, _) => since.picture,
        };
        let Self::Mutable(mut value) = self else { return (settled != tick).then_some(settled) };
        value.set_last_added(shown.added);
        value.set_last_changed(settled);
        None
    }

    /// Settles a value that was not shown. If its entity was hidden, `last_seen` is the picture before that.
    pub(super) fn settle_new(self, last_seen: Option<Tick>, now: Tick) -> Option<Tick> {
        let is_unseen = |added: Tick| last_seen.is_some_and(|it| added.is_newer_than(it, now));
        match self {
            Self::Mutable(mut value) if is_unseen(value.added()) => value.set_added(),
            Self::Mutable(mut value) => value.set_changed(),
            Self::Immutable(value, _) => return is_unseen(value.added()).then_some(now),
        }
        None
    }
}
