//! Draws transforms between frames, and fades their corrections. The smoothed transform stands in for the
//! real one only around Bevy's work on the `GlobalTransform`, in `PostUpdate`.

use std::time::Duration;

use bevy_app::{App, PostUpdate};
use bevy_ecs::change_detection::Tick;
use bevy_ecs::prelude::*;
use bevy_transform::TransformSystems;
use bevy_transform::components::Transform;
use lockstep_client::{Client, Pass, Smoother};

use crate::{BevyGame, Rollback, Session, WorldGame};

/// Has an entity of the simulation drawn between its last two frames, with the jump of a correction faded
/// out. The simulation must set its `Transform`, which keeps that value; the `GlobalTransform` is smoothed.
#[derive(Component, Debug, Clone, Default)]
pub struct Smooth {
    transform: Option<Transform>,
    /// What Bevy was last given.
    drawn: Option<Transform>,
    /// The real transform and its tick, while Bevy has the smoothed one.
    real: Option<(Transform, Tick)>,
}

impl Smooth {
    /// Where the entity is drawn in this update, as for a camera that follows it. None until a frame has
    /// run with this component.
    #[must_use]
    pub fn transform(&self) -> Option<Transform> {
        self.transform
    }
}

pub(super) type Watched = QueryState<(Entity, &'static Transform), (With<Smooth>, With<Rollback>)>;

#[derive(Resource, Clone, Default)]
pub(crate) struct Smoothing {
    translations: Smoother<Entity, 3>,
    /// A rotation and a scale. They are apart so that the snap distance is one of space alone.
    poses: Smoother<Entity, 7>,
}

impl Smoothing {
    pub(crate) fn half_life(self, half_life: Duration) -> Self {
        let translations = self.translations.half_life(half_life);
        Self { translations, poses: self.poses.half_life(half_life) }
    }

    pub(crate) fn snap_distance(self, distance: f32) -> Self {
        Self { translations: self.translations.snap_distance(distance), ..self }
    }

    pub(super) fn observe<G: BevyGame>(
        &mut self,
        game: &WorldGame<G>,
        watched: &mut Watched,
        pass: Pass,
    ) {
        let (world, twins) = (game.world(), game.twins());
        let mut view: Vec<_> =
            watched.iter(world).filter(|(it, _)| !twins.contains_key(it)).collect();
        // A twin has not been given its `Smooth` if a system of `Update` does that.
        view.extend(twins.iter().filter_map(|(&newer, &older)| {
            crate::entities::id_of(world, newer).and(world.get::<Smooth>(older))?;
            Some((older, world.get::<Transform>(newer)?))
        }));

        let poses: Vec<_> =
            view.iter().map(|&(entity, it)| (entity, self.pose(entity, it))).collect();
        self.poses.observe(pass, poses);
        let translations = view.iter().map(|(entity, it)| (*entity, it.translation.to_array()));
        self.translations.observe(pass, translations);
    }

    /// A rotation has two quaternions. This takes the one nearer to the last, so that a blend goes the short way.
    fn pose(&self, entity: Entity, transform: &Transform) -> [f32; 7] {
        let mut rotation = transform.rotation.to_array();
        let last = self.poses.get(&entity).unwrap_or_default();
        if rotation.iter().zip(last).map(|(new, last)| new * last).sum::<f32>() < 0.0 {
            rotation = rotation.map(|it| -it);
        }
        let ([x, y, z, w], scale) = (rotation, transform.scale);
        [x, y, z, w, scale.x, scale.y, scale.z]
    }

    pub(super) fn update<G: BevyGame>(&mut self, client: &Client<WorldGame<G>>, elapsed: Duration) {
        self.translations.update(client, elapsed);
        self.poses.update(client, elapsed);
    }

    fn get(&self, entity: Entity) -> Option<Transform> {
        let [x, y, z, w, scale @ ..] = self.poses.get(&entity)?;
        let mut transform = Transform::from_translation(self.translations.get(&entity)?.into());
        let rotation = &mut transform.rotation;
        (rotation.x, rotation.y, rotation.z, rotation.w) = (x, y, z, w);
        *rotation = rotation.normalize();
        Some(transform.with_scale(scale.into()))
    }
}

pub(super) fn install(app: &mut App) {
    app.add_systems(
        PostUpdate,
        (lend.before(TransformSystems::Propagate), take_back.after(TransformSystems::Propagate)),
    );
}

/// Gives each entity its place in this update. Without a session, that is its real one.
pub(super) fn place<G: BevyGame>(
    smoothing: Res<Smoothing>,
    session: Option<Res<Session<G>>>,
    mut entities: Query<(Entity, &mut Smooth)>,
) {
    for (entity, mut smooth) in &mut entities {
        smooth.transform = smoothing.get(entity).filter(|_| session.is_some());
    }
}

fn lend(mut entities: Query<(&mut Transform, &mut Smooth)>) {
    for (mut transform, mut smooth) in &mut entities {
        let drawn = smooth.transform.unwrap_or(*transform);
        smooth.real = Some((*transform, transform.last_changed()));
        *transform.bypass_change_detection() = drawn;
        if smooth.drawn.replace(drawn) != Some(drawn) {
            transform.set_changed();
        }
    }
}

fn take_back(mut entities: Query<(&mut Transform, &mut Smooth)>) {
    for (mut transform, mut smooth) in &mut entities {
        if let Some((real, tick)) = smooth.real.take() {
            *transform = real;
            transform.set_last_changed(tick);
        }
    }
}
