//! Rolls messages back.
//!
//! A `MessageReader` has a cursor that nothing else can reach. So each frame empties Bevy's queue and writes
//! the last frame's messages to it anew, which puts them after every cursor. A *user* is a system that can
//! read the queue. Each message counts the users that ran before it was written, and in the next frame it
//! is taken out once as many have had their turn.

use std::collections::VecDeque;

use bevy_ecs::component::ComponentId;
use bevy_ecs::entity::MapEntities;
use bevy_ecs::prelude::*;
use bevy_ecs::query::FilteredAccessSet;
use serde::{Deserialize, Serialize};

/// The messages that wait for the next frame, oldest first, each with the users that have yet to get it.
#[derive(Resource, MapEntities, Clone, Serialize, Deserialize)]
pub(crate) struct Carried<T: Message + MapEntities>(#[entities] Vec<Letter<T>>);

#[derive(MapEntities, Clone, Serialize, Deserialize)]
struct Letter<T: MapEntities> {
    users: u32,
    #[entities]
    message: T,
}

impl<M: Message + MapEntities> Default for Carried<M> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// Looks after the queue of one type of message during a frame.
pub(crate) struct Mailbox {
    queue_id: ComponentId,
    queue: Box<dyn Queue>,
    /// The users that have had their turn in this frame.
    users: u32,
    /// For each message in the queue, the users that ran before it was written.
    counts: VecDeque<u32>,
    /// So many of the first messages are from the last frame.
    carried: usize,
    /// The ID that Bevy has for the first message.
    first_id: usize,
}

impl Mailbox {
    pub(crate) fn of<M: Message + MapEntities + Clone>(queue_id: ComponentId) -> Self {
        let queue = Box::new(QueueOf::<M>(std::marker::PhantomData));
        Self { queue_id, queue, users: 0, counts: VecDeque::new(), carried: 0, first_id: 0 }
    }

    pub(super) fn open(&mut self, world: &mut World) {
        self.queue.fill(world, &mut self.counts);
        (self.users, self.carried) = (0, self.counts.len());
        self.first_id = self.queue.ids(world).start;
    }

    pub(super) fn before_system(&mut self, world: &mut World, access: &FilteredAccessSet) {
        if !access.combined_access().has_read(self.queue_id) {
            return;
        }
        self.count_new(world);
        let delivered =
            self.counts.range(..self.carried).take_while(|&&it| it <= self.users).count();
        if delivered > 0 {
            self.queue.remove_first(world, delivered);
            self.forget_first(delivered);
            self.first_id = self.queue.ids(world).start;
        }
        self.users += 1;
    }

    pub(super) fn close(&mut self, world: &mut World) {
        self.count_new(world);
        self.counts.range_mut(..self.carried).for_each(|users| *users = 0);
        self.queue.carry(world, &self.counts);
    }

    /// Keeps what was written while a match was set up, for every user.
    pub(super) fn close_for_first_frame(&mut self, world: &mut World) {
        self.users = u32::MAX;
        self.count_new(world);
        self.queue.carry(world, &self.counts);
    }

    fn count_new(&mut self, world: &World) {
        let ids = self.queue.ids(world);
        // A system may have drained the queue.
        self.forget_first(ids.start.saturating_sub(self.first_id).min(self.counts.len()));
        self.first_id = ids.start;
        self.counts.resize(ids.len(), self.users);
        self.carried = self.carried.min(ids.len());
    }

    fn forget_first(&mut self, count: usize) {
        self.counts.drain(..count);
        self.carried = self.carried.saturating_sub(count);
    }
}

/// Bevy's queue, without the type of its messages.
trait Queue: Send + Sync {
    fn ids(&self, world: &World) -> std::ops::Range<usize>;
    /// Replaces the queue by the carried messages, and `counts` by theirs.
    fn fill(&self, world: &mut World, counts: &mut VecDeque<u32>);
    fn remove_first(&self, world: &mut World, count: usize);
    /// Empties the queue, and carries the messages whose count is not zero.
    fn carry(&self, world: &mut World, counts: &VecDeque<u32>);
}

struct QueueOf<M>(std::marker::PhantomData<M>);

impl<M: Message + MapEntities + Clone> Queue for QueueOf<M> {
    fn ids(&self, world: &World) -> std::ops::Range<usize> {
        let queue = world.resource::<Messages<M>>();
        queue.oldest_message_count()..queue.oldest_message_count() + queue.len()
    }

    fn fill(&self, world: &mut World, counts: &mut VecDeque<u32>) {
        let carried = world.resource::<Carried<M>>().0.clone();
        counts.clear();
        counts.extend(carried.iter().map(|letter| letter.users));
        let mut queue = world.resource_mut::<Messages<M>>();
        queue.clear();
        queue.extend(carried.into_iter().map(|letter| letter.message));
    }

    fn remove_first(&self, world: &mut World, count: usize) {
        let mut queue = world.resource_mut::<Messages<M>>();
        let rest: Vec<_> = queue.drain().skip(count).collect();
        queue.extend(rest);
    }

    fn carry(&self, world: &mut World, counts: &VecDeque<u32>) {
        let mut queue = world.resource_mut::<Messages<M>>();
        let letters = queue.drain().zip(counts).map(|(message, &users)| Letter { users, message });
        let letters = letters.filter(|letter| letter.users > 0).collect();
        world.resource_mut::<Carried<M>>().0 = letters;
    }
}
