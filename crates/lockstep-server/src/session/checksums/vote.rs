//! Compares the players' checksums, frame by frame. A seat has one vote, under its name, and a missing
//! vote is no mismatch.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::{Checkpoint, Checksum, Frame, Slot, SlotSet, Time};
use lockstep_proto::Rules;

use crate::config::{SessionConfig, TieBreaker};
use crate::session::seats::Roster;

/// How long a ballot waits for votes that could change its outcome.
const VOTING_TIME: Duration = Duration::from_secs(2);
/// At least this many ballots are kept, and those of twice the voting time. A vote on an older frame is
/// ignored.
const MIN_BALLOTS: usize = 128;

/// A checksum, and the seats that have it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Side {
    pub(crate) checkpoint: Checkpoint,
    pub(crate) seats: SlotSet,
    pub(crate) has_referee: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Finding {
    Agreed(Checkpoint),
    /// Announced once per episode. `blamed` is empty if neither of the two `sides` has a majority.
    Desync {
        blamed: SlotSet,
        sides: [Side; 2],
    },
    /// These seats have a new state since an undecided split was announced, and it still differs.
    StillSplit(SlotSet),
}

/// The votes on one frame.
#[derive(Debug)]
struct Ballot {
    frame: Frame,
    closes: Time,
    sides: Vec<Side>,
    /// A seat's first vote stands, or one client could have a desync announced with every message.
    voters: SlotSet,
    agreed: Option<Checksum>,
    is_open: bool,
}

/// A desync in which neither side has a majority.
#[derive(Debug)]
struct Split {
    frame: Frame,
    /// The seats that have had a new state since they were told.
    untold: SlotSet,
    /// The seats that have been told again, with the frame at which their new state differed.
    retold: Vec<(Slot, Frame)>,
}

#[derive(Debug, Default)]
pub(crate) struct Vote {
    ballots: VecDeque<Ballot>,
    max_ballots: usize,
    /// Each seat's latest vote on a frame that is not complete yet.
    early: Vec<(Slot, Checkpoint)>,
    /// Seats known to have diverged, with the frame at which they did. They no longer count.
    diverged: Vec<(Slot, Frame)>,
    /// Set while the match stays split.
    undecided: Option<Split>,
    /// A referee plays along. Ballots wait for its checksum, which outweighs all the players'.
    is_refereed: bool,
    breaks_ties: bool,
    /// The seat whose side wins a tie, if that is not the lowest.
    host: Option<Slot>,
    findings: VecDeque<Finding>,
}

impl Vote {
    pub(crate) fn new(config: &SessionConfig, rules: &Rules) -> Self {
        let frames = rules.sim_rate_hz.frames_in(VOTING_TIME * 2);
        let ballots = frames / rules.checksum_interval_frames.max(1);
        Self {
            max_ballots: MIN_BALLOTS.max(ballots as usize),
            breaks_ties: config.tie_breaker == TieBreaker::Host,
            ..Self::default()
        }
    }

    pub(crate) fn set_refereed(&mut self, is_refereed: bool) {
        self.is_refereed = is_refereed;
    }

    pub(crate) fn set_host(&mut self, seat: Option<Slot>) {
        self.host = seat;
    }

    /// The oldest finding that has not been taken.
    pub(crate) fn next_finding(&mut self) -> Option<Finding> {
        self.findings.pop_front()
    }

    /// The newest agreed checksum, and who has it. One that rests only on seats that have since been
    /// found to have diverged is passed over.
    pub(crate) fn latest_agreed(&self) -> Option<Side> {
        let diverged = self.diverged_seats();
        let mut agreed = self.ballots.iter().rev().filter_map(|ballot| {
            ballot.sides.iter().find(|side| Some(side.checkpoint.checksum) == ballot.agreed)
        });
        agreed.find(|side| side.has_referee || !(side.seats - diverged).is_empty()).copied()
    }

    /// Whether the players' states differ, and no side has a majority.
    pub(crate) fn is_split(&self) -> bool {
        self.undecided.is_some()
    }

    /// The first frame whose agreed state would heal `seat`. None while nobody knows who is right.
    pub(crate) fn healing_from(&self, seat: Slot) -> Option<Frame> {
        let diverged = self.diverged.iter().find(|(name, _)| *name == seat);
        self.undecided.is_none().then(|| diverged.map_or(Frame::ZERO, |(_, frame)| *frame))
    }

    /// The frame of the desync that `seat` is still part of, and whether it is the one to blame.
    pub(crate) fn desync_of(&self, seat: Slot) -> Option<(Frame, bool)> {
        let diverged = self.diverged.iter().find(|(name, _)| *name == seat);
        let split =
            self.undecided.as_ref().filter(|split| !split.untold.contains(seat)).map(|split| {
                let retold = split.retold.iter().find(|(name, _)| *name == seat);
                retold.map_or(split.frame, |&(_, frame)| frame)
            });
        diverged.map(|&(_, frame)| (frame, true)).or(split.map(|frame| (frame, false)))
    }

    /// The seat has a new state, so its votes count again. Of its earlier ones, only those stand that
    /// were agreed together with another seat's.
    pub(crate) fn pardon(&mut self, seat: Slot) {
        self.diverged.retain(|(name, _)| *name != seat);
        self.early.retain(|(name, _)| *name != seat);
        if let Some(split) = &mut self.undecided {
            split.untold = split.untold | seat.into();
            split.retold.retain(|(name, _)| *name != seat);
        }
        for ballot in &mut self.ballots {
            let agreed = ballot.agreed;
            let doubtful = ballot.sides.iter_mut().filter(|side| {
                Some(side.checkpoint.checksum) != agreed || side.seats == seat.into()
            });
            for side in doubtful {
                side.seats = side.seats - seat.into();
            }
            ballot.sides.retain(|side| side.has_referee || !side.seats.is_empty());
        }
    }

    /// Takes the checksum of a seat, or with `None` the referee's.
    pub(crate) fn cast(
        &mut self,
        now: Time,
        voter: Option<Slot>,
        checkpoint: Checkpoint,
        roster: &Roster,
    ) {
        let Some(index) = self.ballot_for(now, checkpoint.frame, roster) else { return };
        let Ballot { sides, voters, is_open, closes, .. } = &mut self.ballots[index];
        if voter.is_some_and(|seat| voters.contains(seat)) {
            return;
        }
        let seats = voter.into_iter().collect();
        *voters = *voters | seats;
        match sides.iter_mut().find(|side| side.checkpoint == checkpoint) {
            Some(side) => {
                side.seats = side.seats | seats;
                side.has_referee |= voter.is_none();
            }
            None => {
                // A player who returns may contradict a closed ballot. It opens again, since more
                // such players may follow.
                if !*is_open {
                    (*is_open, *closes) = (true, now + VOTING_TIME);
                }
                sides.push(Side { checkpoint, seats, has_referee: voter.is_none() });
            }
        }
        self.count(now, index, roster);
    }

    /// Keeps a vote until [`Vote::cast_early`] finds its frame complete.
    pub(crate) fn keep_early(&mut self, seat: Slot, checkpoint: Checkpoint) {
        self.early.retain(|(name, _)| *name != seat);
        self.early.push((seat, checkpoint));
    }

    pub(crate) fn cast_early(&mut self, now: Time, complete: Frame, roster: &Roster) {
        while let Some(index) = self.early.iter().position(|(_, it)| it.frame <= complete) {
            let (seat, checkpoint) = self.early.swap_remove(index);
            self.cast(now, Some(seat), checkpoint, roster);
        }
    }

    /// Settles the ballots that have waited long enough.
    pub(crate) fn close_overdue(&mut self, now: Time, roster: &Roster) {
        for index in 0..self.ballots.len() {
            if self.ballots[index].is_open {
                self.count(now, index, roster);
            }
        }
    }

    fn diverged_seats(&self) -> SlotSet {
        self.diverged.iter().map(|(name, _)| *name).collect()
    }

    fn ballot_for(&mut self, now: Time, frame: Frame, roster: &Roster) -> Option<usize> {
        let mut index = match self.ballots.binary_search_by_key(&frame, |ballot| ballot.frame) {
            Ok(index) => return Some(index),
            Err(index) => index,
        };
        if self.ballots.len() == self.max_ballots {
            index = index.checked_sub(1)?;
            // Votes can come faster than frames do, from a player who is catching up.
            if self.ballots[0].is_open {
                self.count(Time::NEVER, 0, roster);
            }
            self.ballots.pop_front();
        }
        let (sides, voters) = (Vec::with_capacity(1), SlotSet::EMPTY);
        self.ballots.insert(
            index,
            Ballot { frame, closes: now + VOTING_TIME, sides, voters, agreed: None, is_open: true },
        );
        Some(index)
    }

    /// Closes a ballot once its outcome is certain or its time is up, and notes what it shows.
    fn count(&mut self, now: Time, index: usize, roster: &Roster) {
        let diverged = self.diverged_seats();
        let seated = roster.names(|_| true) - diverged;
        let connected = roster.names(|seat| seat.player.is_some()) - diverged;
        let ballot = &mut self.ballots[index];
        let weight = |side: &Side| (side.has_referee, (side.seats - diverged).len());
        let host = self.host.filter(|&it| seated.contains(it)).or(seated.first());
        let wins_ties =
            |side: &Side| self.breaks_ties && host.is_some_and(|it| side.seats.contains(it));
        ballot.sides.sort_by_key(|side| std::cmp::Reverse((weight(side), wins_ties(side))));
        let voted =
            ballot.sides.iter().fold(SlotSet::EMPTY, |all, side| all | side.seats) - diverged;
        let Some(&leader) = ballot.sides.first() else { return };
        let leads = |voters: SlotSet| leader.has_referee || weight(&leader).1 * 2 > voters.len();

        let is_certain = leads(seated | voted) || (connected - voted).is_empty();
        let awaits_referee = self.is_refereed && !leader.has_referee;
        if ballot.is_open && now < ballot.closes && (awaits_referee || !is_certain) {
            return;
        }
        ballot.is_open = false;

        let frame = ballot.frame;
        let dissent =
            ballot.sides[1..].iter().find(|side| weight(side).1 > 0).map(|&side| [leader, side]);
        let agreed = (leads(voted) || wins_ties(&leader)).then_some(leader.checkpoint.checksum);
        if agreed.is_some() && agreed != ballot.agreed {
            self.findings.push_back(Finding::Agreed(leader.checkpoint));
        }
        ballot.agreed = agreed;
        match (agreed, dissent) {
            (Some(_), Some(sides)) => {
                let blamed = voted - leader.seats;
                self.undecided = None;
                self.diverged.extend(blamed.iter().map(|name| (name, frame)));
                self.findings.push_back(Finding::Desync { blamed, sides });
            }
            (None, Some(sides)) => self.note_split(frame, voted, sides),
            (Some(_), None) => {
                // Agreement on a later frame ends a desync, for those who took part in it.
                self.undecided.take_if(|split| split.frame < frame && (seated - voted).is_empty());
                self.diverged.retain(|&(name, at)| at >= frame || !leader.seats.contains(name));
            }
            (None, None) => {}
        }
    }

    fn note_split(&mut self, frame: Frame, voted: SlotSet, sides: [Side; 2]) {
        let Some(split) = &mut self.undecided else {
            self.undecided = Some(Split { frame, untold: SlotSet::EMPTY, retold: Vec::new() });
            return self.findings.push_back(Finding::Desync { blamed: SlotSet::EMPTY, sides });
        };
        let seats = split.untold & voted;
        if !seats.is_empty() {
            split.untold = split.untold - seats;
            split.retold.extend(seats.iter().map(|seat| (seat, frame)));
            self.findings.push_back(Finding::StillSplit(seats));
        }
    }
}
