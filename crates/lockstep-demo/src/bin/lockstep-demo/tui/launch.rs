//! The ways into a live match: against bots on an embedded relay, on a remote relay, and offline.

use std::path::PathBuf;

use anyhow::Result;
use clap::value_parser;
use lockstep_client::{Client, Entry, Pacing};

use super::host::{Host, SESSION};
use super::live::Live;
use super::{ensure_terminal, show};
use crate::connect::{self, Network, Remote};

#[derive(Debug, clap::Args)]
pub(crate) struct Local {
    /// How many bots to play against
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..8))]
    bots: u8,

    /// Record the match to this file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("latency", |arg| arg.default_value("80")))]
pub(crate) struct Embedded {
    #[command(flatten)]
    local: Local,

    /// rollback or run-ahead
    #[arg(long, default_value_t)]
    pacing: Pacing,

    #[command(flatten)]
    network: Network,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Join {
    #[command(flatten)]
    remote: Remote,

    /// The number of players, if this creates the session [default: the relay's]
    #[arg(long, value_name = "N")]
    players: Option<usize>,

    /// rollback or run-ahead, if this creates the session [default: the relay's]
    #[arg(long)]
    pacing: Option<Pacing>,

    #[command(flatten)]
    network: Network,
}

pub(crate) fn embedded(&Embedded { ref local, pacing, network }: &Embedded) -> Result<()> {
    let mut host = Host::start(local.bots + 1, pacing)?;
    let (client, path) =
        network.connect(&host.address(), Entry::Join(SESSION), lockstep_demo::options(), 0)?;
    let bots = (1..=local.bots).map(|seed| host.add_bot(network, seed.into()));
    let paths = bots.chain([Ok(path)]).collect::<Result<_>>()?;
    play(Live::new(client, network, paths, Some(host)), local.record.as_ref())
}

pub(crate) fn join(&Join { ref remote, players, pacing, network }: &Join) -> Result<()> {
    let mut options = remote.options();
    if let Some(players) = players {
        options = options.players(players);
    }
    if let Some(pacing) = pacing {
        options = options.pacing(pacing);
    }
    let (client, path) = network.connect(&remote.server, remote.entry(), options, 0)?;
    play(Live::new(client, network, vec![path], None), remote.record.as_ref())
}

pub(crate) fn offline(local: &Local) -> Result<()> {
    let client =
        Client::offline(lockstep_demo::options().local_players(usize::from(local.bots) + 1))?;
    play(Live::new(client, Network::default(), Vec::new(), None), local.record.as_ref())
}

fn play(mut live: Live, record: Option<&PathBuf>) -> Result<()> {
    // This comes first, so that a run without a terminal does not overwrite the recording's file.
    ensure_terminal()?;
    let recording = connect::record(&mut live.client, record)?;
    show(&mut live).and(connect::leave(&mut live.client, recording))
}
