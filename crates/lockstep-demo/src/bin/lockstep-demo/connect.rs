//! The flags that all online commands share, and the code that makes a client from them.

use std::fmt;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use lockstep_client::{Client, Entry, Game, Options, Phase, PublicKey, UdpTransport};
use lockstep_testkit::{Conditions, Impaired, ImpairedHandle};

use crate::recordings::Recordings;

/// How long a loop without a screen sleeps between calls to its client.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// A bad network, simulated in front of the real one.
#[derive(Debug, Clone, Copy, Default, clap::Args)]
#[command(next_help_heading = "Simulated network")]
pub(crate) struct Network {
    /// Add this much to the round trip
    #[arg(long, value_name = "MS", default_value_t = 0)]
    pub(crate) latency: u32,

    /// Make each datagram up to this much earlier or later
    #[arg(long, value_name = "MS", default_value_t = 0)]
    pub(crate) jitter: u32,

    /// Lose this share of the datagrams, each way
    #[arg(long, value_name = "PERCENT", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=100))]
    pub(crate) loss: u32,
}

impl Network {
    pub(crate) fn conditions(self) -> Conditions {
        Conditions::round_trip_ms(self.latency).jitter_ms(self.jitter).loss_percent(self.loss)
    }

    /// A client whose datagrams cross this network, and a handle that changes the network later.
    pub(crate) fn connect<G: Game>(
        self,
        server: &str,
        entry: Entry<'_>,
        options: Options,
        seed: u64,
    ) -> Result<(Client<G>, ImpairedHandle)> {
        let socket = UdpTransport::connect_by_name(server.to_owned())
            .with_context(|| format!("cannot use the address {server:?}"))?;
        let transport = Impaired::new(socket, self.conditions(), seed);
        let handle = transport.handle();
        Ok((Client::with_transport(transport, entry, options)?, handle))
    }
}

/// Where to play, and as whom.
#[derive(clap::Args)]
pub(crate) struct Remote {
    /// The relay's address
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7777")]
    pub(crate) server: String,

    /// The session's key
    #[arg(long, value_name = "KEY", default_value = "demo", allow_hyphen_values = true)]
    pub(crate) session: String,

    /// Watch instead of playing
    #[arg(long)]
    pub(crate) spectate: bool,

    /// The join ticket, for a relay that requires one
    #[arg(long, env = "LOCKSTEP_TICKET", hide_env_values = true)]
    ticket: Option<String>,

    /// Talk only to a relay with this public key
    #[arg(long, value_name = "HEX")]
    server_key: Option<PublicKey>,

    /// Also exchange inputs directly with the players who do the same. They learn your IP address
    #[arg(long)]
    direct: bool,

    /// Record the match to this file
    #[arg(long, value_name = "FILE")]
    pub(crate) record: Option<PathBuf>,
}

impl Remote {
    pub(crate) fn entry(&self) -> Entry<'_> {
        if self.spectate { Entry::Spectate(&self.session) } else { Entry::Join(&self.session) }
    }

    pub(crate) fn options(&self) -> Options {
        let mut options = lockstep_demo::options().direct_paths(self.direct);
        if let Some(ticket) = &self.ticket {
            options = options.ticket(ticket);
        }
        if let Some(key) = self.server_key {
            options = options.server_key(key);
        }
        options
    }
}

/// The session's key and the ticket let their holder in, so they are left out.
impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").field("server", &self.server).finish_non_exhaustive()
    }
}

/// Gives the seat up, and waits until the relay knows and the recording is written.
pub(crate) fn leave<G: Game>(client: &mut Client<G>, recordings: Recordings) -> Result<()> {
    client.leave();
    while client.poll().is_ok() && client.phase() != Phase::Ended {
        sleep(POLL_INTERVAL);
    }
    recordings.finish()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    #[test]
    fn debug_shows_neither_the_ticket_nor_the_sessions_key() {
        let args = "demo bot --frames 1 --server relay:1 --session hush-key --ticket hush-ticket";
        let shown = format!("{:?}", crate::Cli::parse_from(args.split(' ')));
        assert!(shown.contains("relay:1") && !shown.contains("hush"), "{shown}");
    }
}
