//! Strict lockstep whose input delay, the *run-ahead*, is as low as the network allows.
//!
//! Each player measures how fast its simulation runs, with [`FrameMetrics`]. The relay gives those
//! rates and the latencies to the [`Governor`], and announces its [`Decision`] as a
//! [`RunAheadCommand`] for one frame. Every player's [`Pacer`] then runs at that rate.
//! [`Stamper::stamp`](crate::Stamper::stamp) picks the frame on which a local input runs.

mod command;
mod governor;
mod metrics;
mod pacer;

pub use command::{RunAheadCommand, splice};
pub use governor::{Decision, Governor, MAX_RUN_AHEAD_FRAMES, PlayerMetrics, grouping_interval};
pub use metrics::FrameMetrics;
pub use pacer::Pacer;
