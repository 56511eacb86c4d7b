//! Compares the players' checksums, and announces what they show.

mod desync;
mod vote;

pub(super) use desync::{announce, remind};
pub(super) use vote::{Finding, Side, Vote};
