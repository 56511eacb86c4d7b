//! Strict lockstep whose input delay, the *run-ahead*, is as low as the network allows.
//!
//! Each player measures its logic rate with [`FrameMetrics`]. The router feeds those rates and the
//! latencies to the [`Governor`], and announces its [`Decision`] as a [`RunAheadCommand`] for one
//! frame. Every player's [`Pacer`] then runs at that rate. The execution frame of local input is
//! the business of [`Stamper::stamp`](crate::Stamper::stamp).

mod command;
mod governor;
mod metrics;
mod pacer;

pub use command::{RunAheadCommand, splice};
pub use governor::{Decision, Governor, MAX_RUN_AHEAD_FRAMES, PlayerMetrics, grouping_interval};
pub use metrics::FrameMetrics;
pub use pacer::Pacer;
