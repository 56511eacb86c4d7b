#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;

mod codec;
mod coded_enum;
mod denial;
mod directive;
mod game;
#[doc(hidden)]
pub mod history;
#[doc(hidden)]
pub mod limits;
mod marker;
mod policy;
mod refusal;
pub mod replay;
mod rules;
mod runner;
#[doc(hidden)]
pub mod session;
mod standing;
#[doc(hidden)]
pub mod wire;

pub use codec::DecodeError;
pub use coded_enum::UnknownName;
pub use denial::{Action, Denial, DenialReason};
#[doc(hidden)]
pub use directive::{Directive, DirectiveLog};
#[doc(hidden)]
pub use game::{Adapter, Hooks, Note, NoteSink, Stopwatch, Typed, Work, restore_game, start_game};
pub use game::{
    ByBytes, ByClone, Comparison, Difference, Effects, Game, NoRollback, Rollback, State, Step,
    SyncError, SyncTest, SyncTestInputs,
};
pub use marker::{Marker, MarkerKind, Outcome};
pub use policy::{Chat, Kicks, Policy, Who};
pub use refusal::{Refusal, RefusalReason};
pub use rules::{InputSubstitution, MatchId, MatchInfo, Pacing, Rules};
#[doc(hidden)]
pub use runner::{BadInputs, Runner, Saved};
pub use standing::{DirectPath, Holdup};
