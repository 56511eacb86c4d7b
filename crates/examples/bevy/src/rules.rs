//! The simulation: ships fly and shoot, and the last one left wins.

use bevy::prelude::*;
use lockstep_bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::netcode::Shooter;

/// From the middle to a corner.
pub const ARENA: Vec2 = Vec2::new(380.0, 230.0);
pub const SHIP_RADIUS: f32 = 16.0;
const SHIP_SPEED: f32 = 220.0;
const BULLET_SPEED: f32 = 600.0;
const RELOAD_FRAMES: u8 = 20;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Keys {
    pub x: i8,
    pub y: i8,
    pub fires: bool,
}

impl Keys {
    pub fn held(keyboard: &ButtonInput<KeyCode>) -> Self {
        let held = |key| i8::from(keyboard.pressed(key));
        Self {
            x: held(KeyCode::ArrowRight) - held(KeyCode::ArrowLeft),
            y: held(KeyCode::ArrowUp) - held(KeyCode::ArrowDown),
            fires: keyboard.pressed(KeyCode::Space),
        }
    }
}

#[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
#[require(Rollback)]
pub struct Ship {
    pub slot: Slot,
    pub lives: u8,
    aim: Vec2,
    reload_frames: u8,
}

#[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
#[require(Rollback)]
pub struct Bullet {
    #[entities]
    shooter: Entity,
    velocity: Vec2,
}

/// This player's ship has been hit.
#[derive(Serialize, Deserialize)]
pub struct Hit(pub Slot);

pub fn plugin(app: &mut App) {
    app.add_systems(StartMatch, spawn_ships);
    app.add_systems(Simulate, (steer, shoot, fly, hit, find_winner).chain());
}

fn spawn_ships(mut commands: Commands, setup: Res<CurrentMatch>) {
    for (slot, _) in setup.players() {
        let side = [Vec2::NEG_X, Vec2::X, Vec2::Y, Vec2::NEG_Y][slot.index() % 4];
        let ship = Ship { slot, lives: 3, aim: -side, reload_frames: 0 };
        commands.spawn((ship, Transform::from_translation((side * ARENA * 0.7).extend(0.0))));
    }
}

fn steer(
    time: Res<Time>,
    inputs: Res<Inputs<Shooter>>,
    mut ships: Query<(&mut Ship, &mut Transform)>,
) {
    for (mut ship, mut transform) in &mut ships {
        let keys = inputs[ship.slot];
        if let Some(aim) = Vec2::new(keys.x.into(), keys.y.into()).try_normalize() {
            let place = transform.translation.xy() + aim * SHIP_SPEED * time.delta_secs();
            transform.translation =
                place.clamp(SHIP_RADIUS - ARENA, ARENA - SHIP_RADIUS).extend(0.0);
            ship.aim = aim;
        }
    }
}

fn shoot(
    mut commands: Commands,
    inputs: Res<Inputs<Shooter>>,
    mut ships: Ordered<(Entity, &mut Ship, &Transform)>,
) {
    for (shooter, mut ship, &transform) in &mut ships {
        if ship.reload_frames > 0 {
            ship.reload_frames -= 1;
        } else if inputs[ship.slot].fires {
            ship.reload_frames = RELOAD_FRAMES;
            commands.spawn((Bullet { shooter, velocity: ship.aim * BULLET_SPEED }, transform));
        }
    }
}

fn fly(
    mut commands: Commands,
    time: Res<Time>,
    mut bullets: Query<(Entity, &Bullet, &mut Transform)>,
) {
    for (entity, bullet, mut transform) in &mut bullets {
        transform.translation += (bullet.velocity * time.delta_secs()).extend(0.0);
        if transform.translation.xy().abs().cmpgt(ARENA).any() {
            commands.entity(entity).despawn_rollback();
        }
    }
}

fn hit(
    mut commands: Commands,
    effects: EffectWriter<Shooter>,
    bullets: Ordered<(Entity, &Bullet, &Transform)>,
    mut ships: Ordered<(Entity, &mut Ship, &Transform)>,
) {
    for (entity, bullet, place) in &bullets {
        let struck = ships.iter_mut().find(|(ship, _, at)| {
            *ship != bullet.shooter && at.translation.distance(place.translation) < SHIP_RADIUS
        });
        if let Some((_, mut ship, _)) = struck {
            ship.lives = ship.lives.saturating_sub(1);
            effects.emit(Hit(ship.slot));
            commands.entity(entity).despawn_rollback();
        }
    }
}

/// The outcome is the winner's slot, or empty for a draw.
fn find_winner(
    mut commands: Commands,
    inputs: Res<Inputs<Shooter>>,
    ships: Query<(Entity, &Ship)>,
) {
    let mut survivors = Vec::new();
    for (entity, ship) in &ships {
        if ship.lives == 0 || inputs.status(ship.slot) == Status::Gone {
            commands.entity(entity).despawn_rollback();
        } else {
            survivors.push(ship.slot.index() as u8);
        }
    }
    if survivors.len() <= 1 {
        commands.insert_resource(GameOver(survivors));
    }
}
