//! The router's announcement of a new run-ahead.

use alloc::vec::Vec;

use crate::{CommandId, Frame, Rate};

/// Changes the run-ahead and the rate, on one frame everywhere.
///
/// The router sends it as a pair: one copy to the slowest player, with a slightly higher rate, and
/// one to the others. The copies have one ID and compare equal, so a [`splice`] keeps one of them.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct RunAheadCommand {
    /// Its number among the router's commands, which alone is its identity.
    pub id: CommandId,
    /// The frame on which it applies.
    pub frame: Frame,
    /// The new run-ahead.
    pub run_ahead_frames: u32,
    /// The rate for the player who receives this copy.
    pub rate: Rate,
}

impl PartialEq for RunAheadCommand {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for RunAheadCommand {}

/// Joins the command lists of several peers into one that has each command once, by frame. Of two
/// copies it keeps the one with the lower rate, which is the session's.
pub fn splice(
    lists: impl IntoIterator<Item = impl IntoIterator<Item = RunAheadCommand>>,
) -> Vec<RunAheadCommand> {
    let mut commands: Vec<_> = lists.into_iter().flatten().collect();
    commands.sort_by_key(|command| (command.frame, command.id.0, command.rate));
    commands.dedup();
    commands
}
