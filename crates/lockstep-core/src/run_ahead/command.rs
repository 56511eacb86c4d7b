//! The command with which the relay announces a new run-ahead.

use alloc::vec::Vec;

use crate::{CommandId, Frame, Rate};

/// Changes the run-ahead and the rate, on one frame everywhere.
///
/// The relay sends two versions: one with a slightly higher rate to the slowest player, and one to
/// the others. Both have the same ID and compare equal, so [`splice`] keeps only one.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct RunAheadCommand {
    /// Its number among the match's run-ahead commands. Equality compares only this.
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

/// Merges the lists of several peers into one that has each command once, in the order of their
/// frames. Of a command's two versions it keeps the one with the lower rate, which is the rate of
/// the match.
pub fn splice(
    lists: impl IntoIterator<Item = impl IntoIterator<Item = RunAheadCommand>>,
) -> Vec<RunAheadCommand> {
    let mut commands: Vec<_> = lists.into_iter().flatten().collect();
    commands.sort_by_key(|command| (command.frame, command.id.0, command.rate));
    commands.dedup();
    commands
}
