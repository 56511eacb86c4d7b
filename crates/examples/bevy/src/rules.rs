//! The components and the systems. Ships fly around a ring and shoot at each other.
//!
//! A rollback changes each `Entity`, and the order in which a query yields them. So the state names
//! things by [`Id`], and a system whose outcome depends on the order sorts by it.

use bevy_ecs::prelude::*;
use lockstep_client::Slot;
use serde::{Deserialize, Serialize};

const RING: i32 = 240;
const BULLET_SPEED: i32 = 4;
const BULLET_FRAMES: u8 = 30;
const RELOAD_FRAMES: u8 = 10;

/// What a player holds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Pad {
    pub stick: i8,
    pub fire: bool,
}

/// Names an entity alike on every machine.
#[derive(
    Component, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Id(pub u32);

#[derive(Component, Clone, Copy, Serialize, Deserialize)]
pub struct Position(pub i32);

#[derive(Component, Clone, Copy, Serialize, Deserialize)]
pub struct Ship {
    pub slot: Slot,
    pub shots_fired: u32,
    pub hits_taken: u32,
    reload_frames: u8,
}

#[derive(Component, Clone, Copy, Serialize, Deserialize)]
pub struct Bullet {
    owner: Slot,
    velocity: i32,
    frames_left: u8,
}

/// It is part of the state, so a bullet that is fired again after a rollback has the same ID.
#[derive(Resource, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct NextId(u32);

impl NextId {
    fn take(&mut self) -> Id {
        self.0 += 1;
        Id(self.0 - 1)
    }
}

/// This frame's inputs, by slot. They are set before every frame, so they need no saving.
#[derive(Resource, Default)]
pub(crate) struct Pads(pub(crate) Vec<Pad>);

pub(crate) fn world() -> World {
    let mut world = World::new();
    world.init_resource::<NextId>();
    world.init_resource::<Pads>();
    // A query on a shared `&World` can name only components that the world knows.
    world.register_bundle::<(Id, Position, Ship, Bullet)>();
    world
}

/// The systems are chained, because Bevy is otherwise free to choose their order.
pub(crate) fn schedule() -> Schedule {
    let mut schedule = Schedule::default();
    schedule.add_systems((steer_and_fire, fly, hit).chain());
    schedule
}

pub(crate) fn spawn_ship(world: &mut World, slot: Slot) {
    let id = world.resource_mut::<NextId>().take();
    let position = Position(60 * slot.index() as i32 % RING);
    world.spawn((id, position, Ship { slot, shots_fired: 0, hits_taken: 0, reload_frames: 0 }));
}

fn steer_and_fire(
    mut commands: Commands,
    pads: Res<Pads>,
    mut next_id: ResMut<NextId>,
    mut ships: Query<(&Id, &mut Position, &mut Ship)>,
) {
    for (_, mut position, mut ship) in ships.iter_mut().sort::<&Id>() {
        let pad = pads.0[ship.slot.index()];
        position.0 = (position.0 + i32::from(pad.stick.signum())).rem_euclid(RING);
        ship.reload_frames = ship.reload_frames.saturating_sub(1);
        if pad.fire && ship.reload_frames == 0 {
            ship.reload_frames = RELOAD_FRAMES;
            ship.shots_fired += 1;
            let velocity = if pad.stick < 0 { -BULLET_SPEED } else { BULLET_SPEED };
            let bullet = Bullet { owner: ship.slot, velocity, frames_left: BULLET_FRAMES };
            commands.spawn((next_id.take(), *position, bullet));
        }
    }
}

fn fly(mut commands: Commands, mut bullets: Query<(Entity, &mut Position, &mut Bullet)>) {
    for (entity, mut position, mut bullet) in &mut bullets {
        position.0 = (position.0 + bullet.velocity).rem_euclid(RING);
        bullet.frames_left -= 1;
        if bullet.frames_left == 0 {
            commands.entity(entity).despawn();
        }
    }
}

fn hit(
    mut commands: Commands,
    bullets: Query<(Entity, &Position, &Bullet)>,
    mut ships: Query<(&Id, &Position, &mut Ship)>,
) {
    for (entity, at, bullet) in &bullets {
        let struck = ships.iter_mut().sort::<&Id>().find(|(_, position, ship)| {
            ship.slot != bullet.owner && (position.0 - at.0).abs() < BULLET_SPEED
        });
        if let Some((_, _, mut ship)) = struck {
            ship.hits_taken += 1;
            commands.entity(entity).despawn();
        }
    }
}
