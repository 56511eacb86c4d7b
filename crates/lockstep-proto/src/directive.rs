//! Changes to a match that the relay stamps with a frame, so that they happen on that frame everywhere.

use alloc::collections::VecDeque;

use lockstep_core::Frame;
use lockstep_core::run_ahead::{self, RunAheadCommand};

use crate::wire::ToClient;

/// A log keeps this many directives that have been applied. A member who joins, or a relay that
/// restarts, is sent them, which covers any that a slower player has yet to reach.
const KEPT_APPLIED: usize = 4;
/// A spectator behind a broadcast delay gets directives long before their frames. Past this many,
/// the oldest is dropped.
const MAX_PENDING: usize = 1024;

/// A change to a match. Each kind has a message of its own on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum Directive {
    /// A new run-ahead and rate.
    RunAhead(RunAheadCommand),
}

impl Directive {
    /// The frame on which it applies.
    #[must_use]
    pub fn frame(&self) -> Frame {
        match self {
            Self::RunAhead(command) => command.frame,
        }
    }

    /// The message that carries it.
    #[must_use]
    pub fn to_message(self) -> ToClient<'static> {
        match self {
            Self::RunAhead(command) => ToClient::RunAhead { command },
        }
    }

    /// The directive that `message` carries, if it carries one.
    #[must_use]
    pub fn from_message(message: &ToClient<'_>) -> Option<Self> {
        match *message {
            ToClient::RunAhead { command } => Some(Self::RunAhead(command)),
            _ => None,
        }
    }
}

/// A match's directives, oldest first: the last few that have been applied, and all that have not.
#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct DirectiveLog {
    applied: VecDeque<Directive>,
    pending: VecDeque<Directive>,
}

impl DirectiveLog {
    /// Joins the logs of several members into one that has each directive once, and all applied.
    pub fn splice<'a>(logs: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut spliced = Self::default();
        for command in run_ahead::splice(logs.into_iter().map(Self::run_ahead_commands)) {
            spliced.push_applied(Directive::RunAhead(command));
        }
        spliced
    }

    /// Adds a directive for [`DirectiveLog::next_due`] to give, unless the log has it already. The
    /// relay repeats its log on every new link.
    pub fn push(&mut self, directive: Directive) {
        // A restarted relay may use an ID again, so the frame is part of a directive's identity.
        if self.iter().any(|known| known == directive && known.frame() == directive.frame()) {
            return;
        }
        if self.pending.len() == MAX_PENDING {
            self.pending.pop_front();
        }
        self.pending.push_back(directive);
    }

    /// Adds a directive that there is no need to wait for, as for a relay, which runs no frames.
    pub fn push_applied(&mut self, directive: Directive) {
        if self.applied.len() == KEPT_APPLIED {
            self.applied.pop_front();
        }
        self.applied.push_back(directive);
    }

    /// The next directive to apply before `frame` runs. Each is given once.
    pub fn next_due(&mut self, frame: Frame) -> Option<Directive> {
        let directive = self.pending.pop_front_if(|next| next.frame() <= frame)?;
        self.push_applied(directive);
        Some(directive)
    }

    /// Every directive in the log.
    pub fn iter(&self) -> impl Iterator<Item = Directive> {
        self.applied.iter().chain(&self.pending).copied()
    }

    /// The log's changes of run-ahead.
    pub fn run_ahead_commands(&self) -> impl Iterator<Item = RunAheadCommand> {
        self.iter().map(|Directive::RunAhead(command)| command)
    }
}

impl FromIterator<Directive> for DirectiveLog {
    fn from_iter<I: IntoIterator<Item = Directive>>(directives: I) -> Self {
        let mut log = Self::default();
        for directive in directives {
            log.push(directive);
        }
        log
    }
}
