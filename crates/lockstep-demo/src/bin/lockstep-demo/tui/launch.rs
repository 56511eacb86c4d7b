//! The ways into a live match: against bots on an embedded relay, on a remote relay, and offline.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::value_parser;
use lockstep_client::{Chat, Client, Entry, Frame, Options, Pacing};
use lockstep_demo::Round;

use super::host::{Host, SESSION};
use super::live::Live;
use super::{ensure_terminal, show};
use crate::connect::{self, Network, Remote};
use crate::recordings::Recordings;
use crate::session::{Session, allow_everything};

/// The length of a match against bots: two minutes at 60 Hz.
const MATCH_FRAMES: u32 = 7200;
const COUNTDOWN: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub(crate) struct Local {
    /// How many bots to play against
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..8))]
    bots: u8,

    /// End each match at this frame, with the leader as its winner
    #[arg(long, value_name = "FRAME", default_value_t = MATCH_FRAMES, value_parser = value_parser!(u32).range(1..))]
    ends_at: u32,

    /// Record the match to this file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

impl Local {
    fn options(&self) -> Options {
        let settings = Round::settings(0, Some(Frame(self.ends_at)));
        allow_everything(lockstep_demo::options()).settings(settings)
    }
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("latency", |arg| arg.default_value("80")))]
pub(crate) struct Embedded {
    #[command(flatten)]
    local: Local,

    /// rollback or run-ahead
    #[arg(long, default_value_t)]
    pacing: Pacing,

    /// Your name
    #[arg(long, value_name = "TEXT", default_value = "Player", allow_hyphen_values = true)]
    name: String,

    /// Wait in the lobby until you start the match
    #[arg(long)]
    lobby: bool,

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
    session: Session,

    #[command(flatten)]
    network: Network,
}

pub(crate) fn embedded(args: &Embedded) -> Result<()> {
    let &Embedded { ref local, pacing, ref name, lobby, network } = args;
    let options = local.options().player_data(name.as_str()).lobby(lobby).countdown(COUNTDOWN);
    let mut host = Host::start(local.bots + 1, pacing)?;
    let (client, path) = network.connect(&host.address(), Entry::Join(SESSION), options, 0)?;
    let bots = (1..=local.bots).map(|seed| host.add_bot(network, seed.into()));
    let paths = bots.chain([Ok(path)]).collect::<Result<_>>()?;
    play(Live::new(client, network, paths, Some(host)), local.record.as_ref())
}

pub(crate) fn join(
    &Join { ref remote, players, pacing, ref session, network }: &Join,
) -> Result<()> {
    let mut options = remote.options();
    if !session.is_plain() {
        let settings = Round::settings(0, session.end_frame());
        options = allow_everything(session.apply(options)).settings(settings).countdown(COUNTDOWN);
    }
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
    let client = Client::offline(
        local.options().chat(Chat::Off).local_players(usize::from(local.bots) + 1),
    )?;
    play(Live::new(client, Network::default(), Vec::new(), None), local.record.as_ref())
}

fn play(mut live: Live, record: Option<&PathBuf>) -> Result<()> {
    // This comes first, so that a run without a terminal does not overwrite the recording's file.
    ensure_terminal()?;
    live.recordings = Recordings::start(&mut live.client, record)?;
    show(&mut live).and(connect::leave(&mut live.client, live.recordings))
}
