//! The measurements, each with its targets.

mod compare;
mod hold;
mod load;
mod scale;

use anyhow::Result;
pub use compare::Cases;

use crate::report::Report;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Part {
    /// A client's CPU, bytes, allocations and rollbacks, beside the other libraries
    Client,
    /// Saves when the delay covers the latency
    Saves,
    /// Stalls on a long and lossy path
    Stalls,
    /// Rollbacks when the relay is out of the way
    Detour,
    /// The relay's CPU and memory at 200 and 2,000 clients
    Scale,
    /// Ten hours of one match
    Soak,
    /// 128 players and 200 spectators
    Large,
    /// How long the relay holds an input, over loopback
    Hold,
    /// 2,000 clients over loopback, beside a bare echo
    Load,
}

impl Part {
    pub fn run(self, cases: &Cases, report: &mut Report) -> Result<()> {
        match self {
            Self::Client => compare::client(cases, report),
            Self::Saves => compare::saves(cases, report),
            Self::Stalls => compare::stalls(cases, report),
            Self::Detour => compare::detour(cases, report),
            Self::Scale => scale::clients(report),
            Self::Soak => scale::soak(report),
            Self::Large => scale::large_session(report),
            Self::Hold => hold::run(report),
            Self::Load => load::run(report),
        }
    }
}
