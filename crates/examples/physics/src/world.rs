//! Makes rapier's world `Clone`.

use std::ops::{Deref, DerefMut};

use rapier2d::prelude::PhysicsWorld;
use serde::{Deserialize, Serialize};

/// A `PhysicsWorld` whose copies leave out its pipelines, which hold only scratch memory.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct World(PhysicsWorld);

impl Clone for World {
    fn clone(&self) -> Self {
        Self(PhysicsWorld {
            gravity: self.gravity,
            integration_parameters: self.integration_parameters,
            islands: self.islands.clone(),
            broad_phase: self.broad_phase.clone(),
            narrow_phase: self.narrow_phase.clone(),
            bodies: self.bodies.clone(),
            colliders: self.colliders.clone(),
            impulse_joints: self.impulse_joints.clone(),
            multibody_joints: self.multibody_joints.clone(),
            soft_bodies: self.soft_bodies.clone(),
            ccd_solver: self.ccd_solver.clone(),
            physics_pipeline: Default::default(),
            collision_pipeline: Default::default(),
        })
    }

    /// Keeps the scratch memory, so that the step after a rollback need not allocate it again.
    fn clone_from(&mut self, source: &Self) {
        let old = std::mem::replace(self, source.clone());
        self.physics_pipeline = old.0.physics_pipeline;
    }
}

impl Deref for World {
    type Target = PhysicsWorld;

    fn deref(&self) -> &PhysicsWorld {
        &self.0
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut PhysicsWorld {
        &mut self.0
    }
}
