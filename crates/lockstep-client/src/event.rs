//! What a client tells its game.

use std::collections::VecDeque;

use lockstep_core::{Checksum, Frame, Rate, Slot, SlotSet};
use lockstep_proto::{Denial, DirectPath, Refusal};

use crate::DesyncReport;

/// Something that has happened. Events are for the screen and for decisions such as leaving. They
/// come at different frames on different peers, so they must never change the simulation.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The client is in the session. [`Client::match_info`](crate::Client::match_info) describes it.
    /// It comes again when the client has other slots, and in the lobby of a rematch. So it does for a
    /// spectator if a crash of the relay takes back a start before any frame, and `Started` then comes again too.
    #[non_exhaustive]
    Joined {
        /// Its lowest slot; none for a spectator.
        slot: Option<Slot>,
    },
    /// The relay turned the client away, on joining or later. The client has ended.
    #[non_exhaustive]
    Refused {
        /// Why.
        refusal: Refusal,
    },
    /// [`Client::token`](crate::Client::token) has a new token, for a game that stores it.
    TokenIssued,
    /// The client has followed its session to another relay. The game need not do anything.
    #[non_exhaustive]
    RelayChanged {
        /// That relay's IP address and port, or in a browser its URL. A newcomer must join there.
        address: String,
    },
    /// The session is full, and waits for players who are loading.
    #[non_exhaustive]
    WaitingForLoad {
        /// Those players.
        slots: SlotSet,
    },
    /// The match has been scheduled, or is running already.
    Started,
    /// A checksum of a confirmed state. A player has sent it to the relay; a spectator only keeps it.
    #[non_exhaustive]
    Checksum {
        /// The state's frame.
        frame: Frame,
        /// Its checksum.
        checksum: Checksum,
    },
    /// The session's run-ahead is in force from this frame on. The first comes with frame 0.
    #[non_exhaustive]
    RunAheadChanged {
        /// The frame, which is the same on every peer.
        frame: Frame,
        /// The run-ahead.
        run_ahead_frames: u32,
        /// The rate at which this client runs.
        rate: Rate,
    },
    /// A player has lost its connection, or has left. It may return until its seat is released.
    #[non_exhaustive]
    PeerLeft {
        /// The player.
        slot: Slot,
    },
    /// A player that had left is connected again.
    #[non_exhaustive]
    PeerReturned {
        /// The player.
        slot: Slot,
    },
    /// A player is gone for good.
    #[non_exhaustive]
    SeatReleased {
        /// The player.
        slot: Slot,
        /// The first frame on which the game sees it as gone. A client that joined later than
        /// that through a snapshot gives the frame before its own first.
        frame: Frame,
    },
    /// This machine is more than `max_backlog_frames` behind. It comes once per episode.
    #[non_exhaustive]
    FellBehind {
        /// How far.
        backlog_frames: u32,
    },
    /// The relay has fallen silent, and the client is trying to reach it again.
    Reconnecting,
    /// The relay answers again.
    Reconnected,
    /// Part of a snapshot, of the history or of a desync report has arrived.
    #[non_exhaustive]
    TransferProgress {
        /// The bytes so far.
        done_bytes: usize,
        /// All its bytes.
        total_bytes: usize,
    },
    /// The game's state has been replaced by one that the players agreed on.
    #[non_exhaustive]
    ResumedFromSnapshot {
        /// The state's frame.
        frame: Frame,
    },
    /// The game's state has been put back to frame 0, from where the match is being run again.
    ResumedFromStart,
    /// The players' checksums differ. A blamed one resyncs, unless
    /// [`Options::auto_resync`](crate::Options::auto_resync) is off.
    #[non_exhaustive]
    Desync {
        /// The checksum's frame.
        frame: Frame,
        /// The minority; empty if that is undecided.
        blamed: SlotSet,
    },
    /// The other side's state at a desync has arrived.
    #[non_exhaustive]
    DesyncReport {
        /// Both states.
        report: DesyncReport,
    },
    /// This client's state has left the match. It runs no frame until a resync has brought it back.
    /// That starts by itself, unless [`Options::auto_resync`](crate::Options::auto_resync) is off.
    #[non_exhaustive]
    ResyncRequired {
        /// The frame at which that showed.
        frame: Frame,
    },
    /// A resync was not possible, has been tried too often, or has left an undecided desync as it was.
    ResyncFailed,
    /// The game has confirmed a state with an [outcome](crate::Game::outcome), or has run the last
    /// frame of a match that every player has left. The client leaves, unless the session has a
    /// [rematch](crate::Options::rematch). There [`Event::ResyncRequired`] takes the end back, if a crash or
    /// a move of the relay has lost the frames that led to it.
    #[non_exhaustive]
    MatchEnded {
        /// The frame that the state is at.
        frame: Frame,
        /// The outcome; none if the game has declared none.
        outcome: Option<Vec<u8>>,
    },
    /// For a spectator: no player has played for 3 s, because they have left, lost their links or wait
    /// for one who has. The frames played so far still come, after any broadcast delay.
    PlayStopped,
    /// For a spectator: the match goes on after [`Event::PlayStopped`].
    PlayResumed,
    /// [`Client::roster`](crate::Client::roster) has changed, other than in its round trips.
    RosterChanged,
    /// The host has changed the settings, which [`Client::match_info`](crate::Client::match_info) has.
    SettingsChanged,
    /// Another member has sent a message.
    #[non_exhaustive]
    Message {
        /// The sender's lowest slot; none for a spectator.
        from: Option<Slot>,
        /// False if it was sent to some slots only.
        is_to_all: bool,
        /// The message. Show it only as text.
        bytes: Vec<u8>,
    },
    /// The match is paused, and the game has stopped at the pause's frame. If it cannot get there,
    /// because it lacks the input of a player who is away, this comes after a second all the same.
    #[non_exhaustive]
    Paused {
        /// The frame, which is the same on every peer.
        frame: Frame,
        /// Who asked for the pause.
        by: Slot,
    },
    /// The pause has ended.
    #[non_exhaustive]
    Unpaused {
        /// The pause's frame.
        frame: Frame,
        /// Who ended it; none if its time was up.
        by: Option<Slot>,
    },
    /// The speed has changed.
    #[non_exhaustive]
    SpeedChanged {
        /// The frame that the match had reached, which is the same on every peer.
        frame: Frame,
        /// The new speed, in percent of the match's rate.
        percent: u32,
    },
    /// Another player has been kicked. In a running match, [`Event::SeatReleased`] follows.
    #[non_exhaustive]
    PlayerKicked {
        /// Its slots.
        slots: SlotSet,
    },
    /// The game has confirmed the frame on which a newcomer has dropped in.
    #[non_exhaustive]
    PlayerJoined {
        /// Its slot.
        slot: Slot,
        /// The frame on which [`Step::joined`](crate::Step::joined) lists it.
        frame: Frame,
        /// Its player data.
        data: Vec<u8>,
    },
    /// The relay has not granted something that the game asked for.
    #[non_exhaustive]
    Denied {
        /// What, and why.
        denial: Denial,
    },
    /// A [direct path](crate::Options::direct_paths) to another player has opened or closed. The game need not
    /// do anything.
    #[non_exhaustive]
    DirectPathChanged {
        /// That player.
        slot: Slot,
        /// [`DirectPath::Open`], or why it has closed.
        path: DirectPath,
    },
}

/// A game that takes no events loses the oldest, routine ones first.
const MAX_EVENTS: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Events(VecDeque<Event>);

impl Events {
    pub(crate) fn push(&mut self, event: Event) {
        if self.0.len() == MAX_EVENTS {
            let is_routine = |event: &Event| {
                matches!(event, Event::Checksum { .. } | Event::TransferProgress { .. })
            };
            self.0.remove(self.0.iter().position(is_routine).unwrap_or(0));
        }
        self.0.push_back(event);
    }

    pub(crate) fn pop(&mut self) -> Option<Event> {
        self.0.pop_front()
    }
}
