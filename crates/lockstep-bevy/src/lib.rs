#![doc = include_str!("../README.md")]

#[cfg(not(any(feature = "bevy-0-19", feature = "bevy-0-20")))]
compile_error!("turn on the feature for your Bevy: `bevy-0-19` or `bevy-0-20`");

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
#[cfg(all(feature = "bevy-0-20", target_family = "wasm", target_os = "unknown"))]
extern crate window_0_20 as bevy_window;

mod audit;
mod bevy_versions;
mod entities;
mod frame;
mod game;
mod picture;
mod plugin;
mod register;
mod session;
mod snapshot;

pub use entities::{DespawnRollback, Ordered, OrderedIter, Rollback, RollbackId};
pub use frame::{
    CurrentFrame, CurrentMatch, EffectWriter, GameOver, Inputs, MatchRng, Simulate, StartFromSave,
    StartMatch,
};
pub use game::WorldGame;
/// The client that the plugin drives, for its options, events and errors.
#[doc(no_inline)]
pub use lockstep_client as client;
pub use plugin::{BevyGame, LockstepPlugin};
pub use register::RollbackApp;
pub use session::{
    Effect, LocalInputs, ReadInputs, Session, SessionError, SessionEvent, SessionMonitor,
    SessionPause, SessionPhase, SessionRoster, Smooth,
};

/// What a game needs, under names that Bevy's prelude does not have.
pub mod prelude {
    #[doc(no_inline)]
    pub use lockstep_client::{Client, EffectStage, Frame, Options, Slot, Status};

    pub use crate::{
        BevyGame, CurrentFrame, CurrentMatch, DespawnRollback, Effect, EffectWriter, GameOver,
        Inputs, LocalInputs, LockstepPlugin, MatchRng, Ordered, ReadInputs, Rollback, RollbackApp,
        RollbackId, Session, SessionError, SessionEvent, SessionMonitor, SessionPause,
        SessionPhase, SessionRoster, Simulate, Smooth, StartFromSave, StartMatch, WorldGame,
    };
}
