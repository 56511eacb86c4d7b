//! The rules, which know nothing of the network. Lengths are in metres, and a frame is 1/60 s.

use rapier2d::prelude::*;
use serde::{Deserialize, Serialize};

use crate::world::World;

const MAX_PLAYERS: usize = 8;
const WALL_THICKNESS: f32 = 10.0;
/// The distance between two boxes of the grid in which they start.
const SPACING: f32 = 1.25;
/// The impulses of one frame at full stick.
const THRUST: f32 = 15.0;
const TWIST: f32 = 6.0;

/// What a player holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pad {
    /// To the right.
    pub x: i8,
    /// Upward.
    pub y: i8,
    /// Anticlockwise.
    pub spin: i8,
    /// A trigger that adds up to as much thrust again.
    pub boost: u8,
}

impl From<[u8; 4]> for Pad {
    fn from([x, y, spin, boost]: [u8; 4]) -> Self {
        Self { x: x as i8, y: y as i8, spin: spin as i8, boost }
    }
}

/// A body's index in rapier's set. The pushers come first, in the order of their players.
pub type BodyId = u32;

/// A walled yard, seen from the side. Boxes pile up on its floor, and each player flies a pusher.
#[derive(Serialize, Deserialize)]
pub struct Yard {
    world: World,
    pushers: Vec<RigidBodyHandle>,
}

impl Yard {
    /// Half the width and half the height of a box.
    pub const BOX: Vector = Vector::new(0.5, 0.5);
    /// Half the width and half the height of a pusher.
    pub const PUSHER: Vector = Vector::new(1.2, 0.6);

    /// A yard with `boxes` boxes, and a pusher for each of the first eight players.
    pub fn new(players: usize, boxes: usize) -> Self {
        let mut world = World::default();
        let size = Self::size(boxes);
        let wall = (size + WALL_THICKNESS * 2.0) / 2.0;
        for side in [Vector::X, Vector::Y, -Vector::X, -Vector::Y] {
            let centre = size / 2.0 + side * (size / 2.0 + wall);
            world.colliders.insert(ColliderBuilder::cuboid(wall.x, wall.y).translation(centre));
        }

        let players = players.min(MAX_PLAYERS);
        let mut pushers = Vec::new();
        for player in 0..players {
            let x = size.x * (player as f32 + 0.5) / players as f32;
            let body = RigidBodyBuilder::dynamic()
                .translation(Vector::new(x, size.y - 2.0))
                .gravity_scale(0.3)
                .linear_damping(2.0)
                .angular_damping(2.0);
            let shape = ColliderBuilder::cuboid(Self::PUSHER.x, Self::PUSHER.y).density(8.0);
            pushers.push(world.insert(body, shape).0);
        }

        let columns = Self::columns(boxes);
        for index in 0..boxes {
            let (column, row) = (index % columns, index / columns);
            // Every other row is shifted, so that the boxes settle like bricks.
            let cell = Vector::new(column as f32 + (row % 2) as f32 / 2.0 + 0.75, row as f32 + 0.5);
            let body = RigidBodyBuilder::dynamic().translation(cell * SPACING);
            world.insert(body, ColliderBuilder::cuboid(Self::BOX.x, Self::BOX.y));
        }
        Self { world, pushers }
    }

    /// The width and height of a yard for `boxes` boxes. Its lower left corner is the origin.
    pub fn size(boxes: usize) -> Vector {
        let columns = Self::columns(boxes);
        Vector::new(columns as f32 + 1.0, boxes.div_ceil(columns) as f32 + 4.0) * SPACING
    }

    fn columns(boxes: usize) -> usize {
        (boxes * 4).isqrt().max(2 * MAX_PLAYERS)
    }

    /// Runs one frame, with one input for each player.
    pub fn play(&mut self, inputs: &[Pad]) {
        for (&pusher, pad) in self.pushers.iter().zip(inputs) {
            let stick = Vector::new(pad.x.into(), pad.y.into()) / 128.0;
            let boost = 1.0 + f32::from(pad.boost) / 255.0;
            let body = &mut self.world.bodies[pusher];
            body.apply_impulse(stick * boost * THRUST, true);
            body.apply_torque_impulse(f32::from(pad.spin) / 128.0 * TWIST, true);
        }
        self.world.step();
    }

    /// Gives a body an impulse, if there is such a body.
    pub fn nudge(&mut self, id: BodyId, impulse: Vector) {
        if let Some((_, handle)) = self.world.bodies.get_unknown_gen(id) {
            self.world.bodies[handle].apply_impulse(impulse, true);
        }
    }

    /// Every body's position and rotation, for drawing.
    pub fn poses(&self) -> impl Iterator<Item = (BodyId, Pose)> {
        self.world.bodies.iter().map(|(handle, body)| (handle.into_raw_parts().0, *body.position()))
    }

    /// The velocity of each player's pusher.
    pub fn pusher_velocities(&self) -> impl Iterator<Item = Vector> {
        self.pushers.iter().map(|&pusher| self.world.bodies[pusher].linvel())
    }

    /// The bodies that are not pushers.
    pub fn boxes(&self) -> impl Iterator<Item = BodyId> {
        self.poses().skip(self.pushers.len()).map(|(id, _)| id)
    }

    /// How many bodies are not asleep.
    pub fn awake(&self) -> usize {
        self.world.bodies.iter().filter(|(_, body)| !body.is_sleeping()).count()
    }
}

impl Default for Yard {
    fn default() -> Self {
        Self::new(2, 300)
    }
}

/// Written out because a derived `clone_from` would not call the world's.
impl Clone for Yard {
    fn clone(&self) -> Self {
        Self { world: self.world.clone(), pushers: self.pushers.clone() }
    }

    fn clone_from(&mut self, source: &Self) {
        self.world.clone_from(&source.world);
        self.pushers.clone_from(&source.pushers);
    }
}
