#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;

mod codec;
mod coded_enum;
mod directive;
mod game;
#[doc(hidden)]
pub mod history;
#[doc(hidden)]
pub mod limits;
mod refusal;
pub mod replay;
mod rules;
mod runner;
#[doc(hidden)]
pub mod session;
#[doc(hidden)]
pub mod wire;

pub use codec::DecodeError;
pub use coded_enum::UnknownName;
#[doc(hidden)]
pub use directive::{Directive, DirectiveLog};
#[doc(hidden)]
pub use game::{Adapter, Hooks, Note, NoteSink, Stopwatch, Typed, Work, restore_game, start_game};
pub use game::{
    ByBytes, ByClone, Comparison, Difference, Effects, Game, NoRollback, Rollback, State, Step,
    SyncError, SyncTest, SyncTestInputs,
};
pub use refusal::{Refusal, RefusalReason};
pub use rules::{InputSubstitution, MatchId, MatchInfo, Pacing, Rules};
#[doc(hidden)]
pub use runner::{BadInputs, Runner, Saved};
pub use session::{
    Action, Chat, Denial, DenialReason, Kicks, Marker, MarkerKind, Outcome, Policy, Who,
};
pub use wire::{DirectPath, Holdup};
