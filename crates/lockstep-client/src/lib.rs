#![doc = include_str!("../README.md")]

mod client;
mod connection;
mod context;
mod direct;
mod entry;
mod error;
mod event;
mod file;
mod history;
mod monitor;
mod options;
mod pacing;
mod platform;
mod play;
mod presentation;
mod replay;
mod save;
mod session;
mod state;
mod sync;
mod token;
mod transport;

pub use client::Client;
pub use entry::Entry;
pub use error::Error;
pub use event::Event;
pub use lockstep_core::{
    AdaptiveDelayOptions, Checkpoint, Checksum, CommandError, CommandLimits, DivergenceCause,
    EngineStats, Frame, MAX_SLOTS, OutOfRange, Pass, Prediction, Rate, Slot, SlotSet, SlotSetIter,
    StateError, Status,
};
pub use lockstep_link::{Carrier, InvalidKey, MAX_DATAGRAM_BYTES, MIN_DATAGRAM_BYTES, PublicKey};
pub use lockstep_proto::replay::{Replay, ReplayError};
pub use lockstep_proto::{
    Action, ByBytes, ByClone, Chat, Comparison, DecodeError, Denial, DenialReason, Difference,
    DirectPath, Effects, Game, Holdup, InputSubstitution, Kicks, Marker, MarkerKind, MatchId,
    MatchInfo, NoRollback, Outcome, Pacing, Policy, Refusal, RefusalReason, Rollback, Rules, State,
    Step, SyncError, SyncTest, SyncTestInputs, UnknownName, Who,
};
pub use monitor::{Monitor, NetworkStats, Phase, PlayerStats};
#[doc(hidden)]
pub use options::Choices;
pub use options::Options;
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
pub use platform::BrowserTransport;
pub use presentation::{EffectId, EffectReport, EffectStage, Smoother};
pub use replay::{Playback, PlaybackError, Recording, ReplayBuffer};
pub use save::{Save, SaveError};
/// For a game with no other dependency: derive from here, and add
/// `#[serde(crate = "lockstep_client::serde")]`.
#[doc(no_inline)]
pub use serde;
pub use session::{Pause, Player, Roster};
pub use sync::{DesyncFinding, DesyncReport, DesyncReportError};
pub use token::{InvalidToken, SeatToken};
pub use transport::Transport;
#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
pub use transport::UdpTransport;
