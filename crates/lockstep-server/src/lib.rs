#![doc = include_str!("../README.md")]

mod carriers;
mod config;
mod connections;
mod context;
mod member;
mod moves;
mod outbox;
mod referee;
mod refusals;
mod relay;
mod report;
mod seal_key;
#[cfg(feature = "tokio")]
mod server;
mod session;
#[cfg(feature = "tickets")]
mod ticket;
mod timers;
mod token;

pub use config::{Config, ConfigError, CreatorLimits, Limits, Preset, SessionConfig, TieBreaker};
pub use lockstep_core::{
    Checkpoint, Checksum, CommandLimits, Frame, OutOfRange, Rate, Slot, SlotSet, SlotSetIter,
    StateError, Status, Time,
};
pub use lockstep_link::{Carrier, InvalidKey, MAX_DATAGRAM_BYTES, PublicKey, SecretKey};
pub use lockstep_proto::{
    ByBytes, ByClone, Chat, Comparison, Difference, Effects, Game, InputSubstitution, Kicks,
    Marker, MarkerKind, MatchId, MatchInfo, NoRollback, Outcome, Pacing, Policy, RefusalReason,
    Rollback, Rules, State, Step, UnknownName, Who,
};
pub use moves::Standby;
pub use referee::{MatchResult, Referee, RefereeError, Ruling};
pub use relay::Relay;
pub use report::{
    CarrierStats, EndMatchError, KickError, MatchEnd, MatchSetup, RelayEvent, RelayStats,
    SessionPhase, SessionSummary,
};
#[cfg(feature = "web")]
pub use server::WebOptions;
#[cfg(feature = "tokio")]
#[doc(hidden)]
pub use server::files;
#[cfg(feature = "tokio")]
pub use server::{
    Handle, Party, Server, ServerError, ServerThread, load_or_create_key, random_key,
};
#[cfg(feature = "results")]
pub use server::{InvalidResultSecret, ResultOptions, ResultSecret};
#[cfg(feature = "results")]
#[doc(hidden)]
pub use server::{ResultMonitor, ResultStats};
#[cfg(feature = "tickets")]
pub use ticket::{ShortSecret, Ticket, TicketRole, TicketSecret};
