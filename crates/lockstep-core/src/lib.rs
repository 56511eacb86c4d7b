#![doc = include_str!("../README.md")]
#![no_std]
#![deny(clippy::float_arithmetic)]

extern crate alloc;

mod budget;
mod clock;
mod delay;
mod engine;
mod filter;
mod ids;
mod input;
mod published;
pub mod run_ahead;
mod simulation;
mod stamper;
mod sync_test;
mod time;
mod timeline;

#[doc(hidden)]
pub use budget::CommandBudget;
pub use budget::CommandLimits;
pub use clock::{Anchor, SharedClock};
#[doc(hidden)]
pub use delay::Damper;
pub use delay::{AdaptiveDelay, AdaptiveDelayOptions};
pub use engine::{Checkpoint, Engine, EngineOptions, EngineStats, Prediction};
pub use filter::MedianFilter;
pub use ids::{Checksum, CommandId, Frame, MAX_SLOTS, OutOfRange, Slot, SlotSet, SlotSetIter};
pub use input::{SlotInput, Status};
pub use simulation::{Pass, Simulation, StateError};
pub use stamper::{CommandError, Stamper};
pub use sync_test::DivergenceCause;
#[doc(hidden)]
pub use sync_test::{Divergence, SyncTest};
pub use time::{Rate, Time};
pub use timeline::InputError;
