//! Hides rollbacks from the player: each effect is reported once, and corrections are faded.

mod report;
mod smoother;
mod tracker;

pub(crate) use report::EffectQueue;
pub use report::{EffectId, EffectReport, EffectStage};
pub use smoother::Smoother;
pub(crate) use tracker::{EffectTracker, Notepad};
