//! The measurements, each with its targets.

#[cfg(feature = "bevy")]
mod bevy;
mod compare;
mod game;
mod hold;
mod load;
mod overload;
mod scale;
#[cfg(feature = "web")]
mod web;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::report::Report;

/// The most clients that a part runs over loopback.
const MAX_CLIENTS: usize = 4000;

/// How much to run.
#[derive(Debug, clap::Args)]
pub struct Cases {
    /// The matches in each comparison. Each has other tick phases, which change the rollbacks
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u64).range(1..))]
    matches: u64,
    /// The same for `game`, whose matches take far longer
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u64).range(1..))]
    game_matches: u64,
    /// In `game`, `client`, `stalls`, `uneven` and `direct`, compare only sessions of this size
    #[arg(long, value_parser = PossibleValuesParser::new(["2", "4", "8"]).try_map(|it| it.parse::<usize>()))]
    players: Option<usize>,
    /// In `load`, the numbers of clients. One that is not offered in full and held is an error. Default: 200, and the largest that is
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..=MAX_CLIENTS as i64))]
    clients: Vec<u16>,
}

impl Cases {
    fn sizes(&self) -> impl Iterator<Item = usize> {
        [2, 4, 8].into_iter().filter(|&size| self.players.is_none_or(|only| only == size))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Part {
    /// The whole CPU of a client with a real game, beside the other libraries
    Game,
    /// A client's CPU, bytes, allocations and rollbacks, beside the other libraries
    Client,
    /// Saves when the delay covers the latency
    Saves,
    /// Stalls on a long and lossy path
    Stalls,
    /// Bytes and rollbacks when some players are further away than others
    Uneven,
    /// Rollbacks and bytes when the relay is out of the way, with direct paths and without
    #[value(alias = "detour")]
    Direct,
    /// The relay's CPU and memory at 200 and 2,000 clients
    Scale,
    /// Ten hours of one match
    Soak,
    /// 128 players and 200 spectators
    Large,
    /// How long the relay holds an input, over loopback
    Hold,
    /// Many clients over loopback, beside a bare echo
    Load,
    /// Sessions keep coming until the relay refuses them
    Overload,
    /// Saves and loads of a Bevy world, beside bevy_ggrs. It runs only if it is named
    Bevy,
    /// A browser's bytes and relay CPU beside a UDP client's, and what browsers add to the hold. It runs only if it is named
    Web,
}

impl Part {
    pub fn run(self, cases: &Cases, report: &mut Report) -> Result<()> {
        match self {
            Self::Game => game::run(cases, report),
            Self::Client => compare::client(cases, report),
            Self::Saves => compare::saves(cases, report),
            Self::Stalls => compare::stalls(cases, report),
            Self::Uneven => compare::uneven(cases, report),
            Self::Direct => compare::direct(cases, report),
            Self::Scale => scale::clients(report),
            Self::Soak => scale::soak(report),
            Self::Large => scale::large_session(report),
            Self::Hold => hold::run(report),
            Self::Load => load::run(cases, report),
            Self::Overload => overload::run(report),
            #[cfg(feature = "bevy")]
            Self::Bevy => bevy::run(report),
            #[cfg(not(feature = "bevy"))]
            Self::Bevy => anyhow::bail!("this part needs the feature `bevy`"),
            #[cfg(feature = "web")]
            Self::Web => web::run(report),
            #[cfg(not(feature = "web"))]
            Self::Web => anyhow::bail!("this part needs the feature `web`"),
        }
    }
}
