//! Has the game's checksums compared with everyone's. A player's go to the relay's vote. A spectator
//! has no vote, so it compares its own with those that the players agreed on.

use std::collections::VecDeque;

use lockstep_core::{Checkpoint, Frame};
use lockstep_proto::wire::ToRelay;
use lockstep_proto::{Game, Runner};

use crate::Event;
use crate::connection::{LinkState, Uplink};
use crate::event::Events;

/// A spectator behind a long broadcast delay gets the players' checksums well before its own.
const MAX_UNMATCHED: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Checksums {
    is_spectator: bool,
    last: Option<Checkpoint>,
    /// The latest frame that a player has voted on, and the first such frame since it has had a new state.
    newest_vote: Frame,
    fresh_vote: Option<Frame>,
    /// A spectator's checksums, and the players', each until the other has come.
    own: VecDeque<Checkpoint>,
    agreed: VecDeque<Checkpoint>,
}

impl Checksums {
    pub(crate) fn new(is_spectator: bool) -> Self {
        Self { is_spectator, ..Self::default() }
    }

    /// The game's latest checksum.
    pub(crate) fn last(&self) -> Option<Checkpoint> {
        self.last
    }

    /// Takes the checksum of a state that the game has just confirmed. A player sends it if it `votes`.
    pub(crate) fn handle_own<G: Game>(
        &mut self,
        uplink: &mut Uplink,
        events: &mut Events,
        votes: bool,
        runner: &mut Runner<G>,
        checkpoint: Checkpoint,
    ) {
        let Checkpoint { frame, checksum } = checkpoint;
        self.last = Some(checkpoint);
        events.push(Event::Checksum { frame, checksum });
        if self.is_spectator {
            if contradicts(checkpoint, &mut self.own, &mut self.agreed) {
                halt(events, runner, frame);
            }
        } else if votes {
            if frame > self.newest_vote {
                self.newest_vote = frame;
                self.fresh_vote.get_or_insert(frame);
            }
            uplink.queue(&ToRelay::Checksum { checkpoint });
        }
    }

    /// Takes a checksum that the players agreed on.
    pub(crate) fn handle_agreed<G: Game>(
        &mut self,
        events: &mut Events,
        runner: &mut Runner<G>,
        checkpoint: Checkpoint,
    ) {
        if contradicts(checkpoint, &mut self.agreed, &mut self.own) {
            halt(events, runner, checkpoint.frame);
        }
    }

    /// The players' states differ, so what was agreed while some were away may be one side's word.
    pub(crate) fn retract_agreed(&mut self) {
        self.agreed.clear();
    }

    /// Repeats the latest vote on a new link. A relay that has restarted knows no checksum, and has
    /// no snapshot to give until it does. A game that has had no checksum since it `adopted` a snapshot
    /// votes for that.
    pub(crate) fn vote_again<G: Game>(
        &self,
        uplink: &mut Uplink,
        link: &mut LinkState,
        runner: &Runner<G>,
        adopted: Option<Checkpoint>,
    ) {
        if self.is_spectator || runner.is_halted() {
            return;
        }
        let own = self.last.filter(|it| runner.engine().state_at(it.frame).is_some());
        link.voted_snapshot = adopted.filter(|_| own.is_none()).map(|it| it.frame);
        if let Some(checkpoint) = own.or(adopted) {
            uplink.queue(&ToRelay::Checksum { checkpoint });
        }
    }

    /// The state has been replaced, so its checksums no longer count.
    pub(crate) fn forget_own(&mut self) {
        self.own.clear();
        self.fresh_vote = None;
    }

    /// Whether the game's present state has had no vote before the one on `frame`.
    pub(crate) fn is_first_vote(&self, frame: Frame) -> bool {
        self.fresh_vote.is_some_and(|first| frame <= first)
    }
}

fn halt<G: Game>(events: &mut Events, runner: &mut Runner<G>, frame: Frame) {
    if !runner.is_halted() {
        runner.halt();
        events.push(Event::ResyncRequired { frame });
    }
}

/// Compares `checkpoint` with the other side's of the same frame, or keeps it until that comes.
fn contradicts(
    checkpoint: Checkpoint,
    same_side: &mut VecDeque<Checkpoint>,
    other_side: &mut VecDeque<Checkpoint>,
) -> bool {
    while other_side.pop_front_if(|other| other.frame < checkpoint.frame).is_some() {}
    if let Some(other) = other_side.pop_front_if(|other| other.frame == checkpoint.frame) {
        return other != checkpoint;
    }
    if same_side.len() == MAX_UNMATCHED {
        same_side.pop_front();
    }
    same_side.push_back(checkpoint);
    false
}
