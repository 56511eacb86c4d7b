#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;

mod codec;
mod coded_enum;
mod game;
#[doc(hidden)]
pub mod history;
mod refusal;
pub mod replay;
mod rules;
#[doc(hidden)]
pub mod wire;

pub use codec::DecodeError;
pub use coded_enum::UnknownName;
#[doc(hidden)]
pub use game::{Adapter, Typed};
pub use game::{
    ByBytes, ByClone, Difference, Game, NoRollback, Rollback, State, Step, SyncError, SyncTest,
    SyncTestInputs,
};
pub use refusal::{Refusal, RefusalReason};
pub use rules::{InputSubstitution, MatchId, MatchInfo, Pacing, Rules};
pub use wire::Holdup;
