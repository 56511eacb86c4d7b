//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use lockstep_server::Preset;
use tracing::level_filters::LevelFilter;

use crate::agones::AgonesArgs;
use crate::environment;
use crate::results::ResultArgs;
use crate::standby::StandbyArgs;
use crate::tickets::MintArgs;
use crate::web::WebArgs;

/// A UDP relay for deterministic multiplayer games.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    /// The UDP address to serve on; [::]:7777 is every IPv6 and IPv4 address
    #[arg(long, env = "LOCKSTEP_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7777")]
    pub(crate) listen: SocketAddr,

    /// The server's secret key, created if missing. Without one, no match outlives a restart
    #[arg(long, env = "LOCKSTEP_KEY_FILE", value_name = "FILE")]
    pub(crate) key_file: Option<PathBuf>,

    /// Record every match in this directory, which is created if missing
    #[arg(long, env = "LOCKSTEP_REPLAY_DIR", value_name = "DIR")]
    pub(crate) replay_dir: Option<PathBuf>,

    /// Serve /healthz, /readyz, /metrics and /sessions over HTTP on this private address
    #[arg(long, env = "LOCKSTEP_ADMIN_LISTEN", value_name = "ADDR")]
    pub(crate) admin_listen: Option<SocketAddr>,

    /// Let whoever sends the secret in this file end matches and kick players, on the admin address
    #[arg(long, env = "LOCKSTEP_ADMIN_SECRET_FILE", value_name = "FILE")]
    pub(crate) admin_secret_file: Option<PathBuf>,

    /// Let nobody join or watch without a ticket signed with the secret in this file
    #[arg(long, env = "LOCKSTEP_TICKET_SECRET_FILE", value_name = "FILE")]
    pub(crate) ticket_secret_file: Option<PathBuf>,

    /// How long running matches get to finish after SIGTERM or Ctrl-C
    #[arg(
        long,
        env = "LOCKSTEP_DRAIN_TIMEOUT_SECS",
        value_name = "SECONDS",
        default_value_t = 600
    )]
    pub(crate) drain_timeout_secs: u32,

    /// How log lines are written to standard error
    #[arg(
        long,
        env = "LOCKSTEP_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    pub(crate) log_format: LogFormat,

    /// The least severe lines to log: off, error, warn, info or debug
    #[arg(long, env = "LOCKSTEP_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub(crate) log_level: LevelFilter,

    #[command(flatten)]
    pub(crate) standby: StandbyArgs,

    #[command(flatten)]
    pub(crate) web: WebArgs,

    #[command(flatten)]
    pub(crate) results: ResultArgs,

    #[command(flatten)]
    pub(crate) agones: AgonesArgs,

    #[command(flatten)]
    pub(crate) config: ConfigArgs,

    /// Print the effective config as TOML, and exit
    #[arg(long, help_heading = "Config")]
    pub(crate) print_config: bool,

    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

impl Args {
    /// Exits with a message if the flags or their variables are wrong.
    pub(crate) fn read() -> Self {
        let matches = environment::ignore_empty(Self::command()).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the public key that clients can pin
    PublicKey {
        /// The server's secret key, created if missing
        #[arg(long, env = "LOCKSTEP_KEY_FILE", value_name = "FILE")]
        key_file: PathBuf,
    },
    /// Print the secret that results are signed with, unless they have a file of their own
    ResultSecret {
        /// The server's secret key, created if missing
        #[arg(long, env = "LOCKSTEP_KEY_FILE", value_name = "FILE")]
        key_file: PathBuf,
    },
    /// Print a signed join ticket
    MintTicket(MintArgs),
    /// Say what a replay holds, without the game
    DescribeReplay {
        /// The replay
        file: PathBuf,
    },
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Config")]
pub(crate) struct ConfigArgs {
    /// Start from the settings for a kind of game: fighting, action or strategy
    #[arg(long, env = "LOCKSTEP_PRESET", value_name = "NAME")]
    pub(crate) preset: Option<Preset>,

    /// A TOML file, which overrides the preset
    #[arg(long = "config", env = "LOCKSTEP_CONFIG", value_name = "FILE")]
    pub(crate) file: Option<PathBuf>,

    /// One setting, such as session.players_per_session=4. It overrides the file, and variables
    /// such as LOCKSTEP_SESSION_PLAYERS_PER_SESSION
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}
