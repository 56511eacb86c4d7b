//! Reads the ticket secret, and mints tickets with it.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use lockstep_server::{Ticket, TicketRole, TicketSecret};

use crate::secrets;

// It has no `Debug`, which would show the session's key.
#[derive(clap::Args)]
pub(crate) struct MintArgs {
    /// The secret that the relay was given
    #[arg(long, env = "LOCKSTEP_TICKET_SECRET_FILE", value_name = "FILE")]
    ticket_secret_file: PathBuf,

    /// The key of the session that the ticket opens
    #[arg(long, value_name = "KEY")]
    session: String,

    /// Who the holder is. One identity gets one seat in a session
    #[arg(long, value_name = "NAME")]
    identity: String,

    /// Let the holder watch, and not play
    #[arg(long, conflicts_with = "local_players")]
    spectator: bool,

    /// The most players who share the holder's seat
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    local_players: u8,

    /// How long the ticket lasts
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    valid_secs: u32,
}

pub(crate) fn mint(args: &MintArgs) -> Result<String> {
    let role = if args.spectator { TicketRole::Spectator } else { TicketRole::Player };
    let expires = SystemTime::now() + Duration::from_secs(args.valid_secs.into());
    let mut ticket = Ticket::new(&args.session, &args.identity, role, expires);
    ticket.local_players = args.local_players;
    Ok(read_secret(&args.ticket_secret_file)?.mint(&ticket))
}

pub(crate) fn read_secret(path: &Path) -> Result<TicketSecret> {
    let read = || -> Result<_> { Ok(TicketSecret::new(secrets::read(path)?.as_bytes())?) };
    read().with_context(|| {
        format!("cannot use the ticket secret in {path:?}, which `openssl rand -hex 32` can fill")
    })
}
