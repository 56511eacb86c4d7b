#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;

mod codec;
mod coded_enum;
mod game;
pub mod history;
mod refusal;
pub mod replay;
mod rules;
pub mod wire;

pub use codec::DecodeError;
pub use coded_enum::UnknownName;
pub use game::{
    Adapter, ByBytes, ByClone, Difference, Game, NoRollback, Rollback, State, Step, SyncError,
    SyncTest, SyncTestInputs, Typed,
};
pub use refusal::{Refusal, RefusalReason};
pub use rules::{InputSubstitution, MatchId, MatchInfo, Pacing, Rules};
