#![doc = include_str!("../README.md")]

mod client;
mod error;
mod event;
mod monitor;
mod options;
mod playback;
mod recording;
mod session;
mod token;
mod transport;
mod uplink;

pub use client::{Client, Entry};
pub use error::Error;
pub use event::{DesyncReport, Event};
pub use lockstep_core::{
    AdaptiveDelayOptions, Checkpoint, Checksum, CommandError, CommandLimits, DivergenceCause,
    EngineStats, Frame, Pass, Prediction, Rate, Slot, SlotSet, StateError, Status,
};
pub use lockstep_link::{InvalidKey, MAX_DATAGRAM_BYTES, PublicKey};
pub use lockstep_proto::replay::{Replay, ReplayError};
pub use lockstep_proto::wire::Holdup;
pub use lockstep_proto::{
    ByBytes, ByClone, Difference, Game, InputSubstitution, MatchId, MatchInfo, NoRollback, Pacing,
    Refusal, RefusalReason, Rollback, Rules, State, Step, SyncError, SyncTest, SyncTestInputs,
};
pub use monitor::{Monitor, NetworkStats, Phase, PlayerStats};
pub use options::Options;
pub use playback::{Playback, PlaybackError};
pub use recording::Recording;
pub use token::{InvalidToken, SeatToken};
pub use transport::{Transport, UdpTransport};
