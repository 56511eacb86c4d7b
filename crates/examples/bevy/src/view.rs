//! Draws the match. Nothing here is rolled back.

use bevy::prelude::*;
use lockstep_bevy::prelude::*;

use crate::netcode::Shooter;
use crate::rules::{ARENA, Bullet, SHIP_RADIUS, Ship};

#[derive(Component)]
struct Flash;

pub fn plugin(app: &mut App) {
    app.add_systems(Startup, set_scene);
    app.add_systems(Update, (dress_ships, dress_bullets, show_lives, flash, fade).chain());
}

fn set_scene(mut commands: Commands) {
    commands.spawn(Camera2d);
    let floor = Sprite::from_color(Color::srgb(0.05, 0.06, 0.1), ARENA * 2.0);
    commands.spawn((floor, Transform::from_xyz(0.0, 0.0, -1.0)));
}

fn dress_ships(mut commands: Commands, ships: Query<(Entity, &Ship), Added<Ship>>) {
    for (entity, ship) in &ships {
        let color = Color::hsl(20.0 + 90.0 * ship.slot.index() as f32, 0.7, 0.45);
        let sprite = Sprite::from_color(color, Vec2::splat(SHIP_RADIUS * 2.0));
        let label = (Text2d::default(), Transform::from_xyz(0.0, 0.0, 1.0));
        commands.entity(entity).insert((sprite, Smooth::default())).with_child(label);
    }
}

fn dress_bullets(mut commands: Commands, bullets: Query<Entity, Added<Bullet>>) {
    for entity in &bullets {
        let sprite = Sprite::from_color(Color::WHITE, Vec2::splat(6.0));
        commands.entity(entity).insert((sprite, Smooth::default()));
    }
}

fn show_lives(ships: Query<&Ship, Changed<Ship>>, mut labels: Query<(&ChildOf, &mut Text2d)>) {
    for (child_of, mut text) in &mut labels {
        if let Ok(ship) = ships.get(child_of.parent()) {
            text.0 = ship.lives.to_string();
        }
    }
}

fn flash(
    mut commands: Commands,
    mut hits: MessageReader<Effect<Shooter>>,
    ships: Query<(&Ship, &Transform)>,
) {
    for hit in hits.read().filter(|hit| hit.is_new) {
        if let Some((_, &place)) = ships.iter().find(|(ship, _)| ship.slot == hit.effect.0) {
            commands.spawn((Flash, Sprite::from_color(Color::WHITE, Vec2::splat(56.0)), place));
        }
    }
}

fn fade(
    mut commands: Commands,
    time: Res<Time>,
    mut flashes: Query<(Entity, &mut Sprite), With<Flash>>,
) {
    for (entity, mut sprite) in &mut flashes {
        let alpha = sprite.color.alpha() - 4.0 * time.delta_secs();
        sprite.color.set_alpha(alpha);
        if alpha <= 0.0 {
            commands.entity(entity).despawn();
        }
    }
}
