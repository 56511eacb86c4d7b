//! The tests of lockstep-bevy, for whichever version of Bevy is on.

#[cfg(feature = "bevy-0-20")]
extern crate app_0_20 as bevy_app;
#[cfg(feature = "bevy-0-20")]
extern crate ecs_0_20 as bevy_ecs;
#[cfg(feature = "bevy-0-20")]
extern crate state_0_20 as bevy_state;
#[cfg(feature = "bevy-0-20")]
extern crate time_0_20 as bevy_time;
#[cfg(feature = "bevy-0-20")]
extern crate transform_0_20 as bevy_transform;

/// The parameter of an observer, which each Bevy spells in its own way.
#[cfg(not(feature = "bevy-0-20"))]
macro_rules! lifecycle {
    ($event:ident, $component:ty) => { On<$event, $component> };
}
#[cfg(feature = "bevy-0-20")]
macro_rules! lifecycle {
    ($event:ident, $component:ty) => { On<$event<$component>> };
}

mod faults;
mod messages;
mod mistakes;
mod network;
mod observers;
mod picture;
mod rig;
mod rollback;
mod schedule;
mod session;
mod smoothing;
mod state;
mod swarm;

mod prelude {
    pub(crate) use bevy_app::prelude::*;
    pub(crate) use bevy_ecs::entity::MapEntities;
    pub(crate) use bevy_ecs::prelude::*;
    pub(crate) use bevy_transform::prelude::*;
    pub(crate) use lockstep_bevy::client::{Game, State as _};
    pub(crate) use lockstep_bevy::prelude::*;
    pub(crate) use serde::{Deserialize, Serialize};

    pub(crate) use crate::rig::*;
}
