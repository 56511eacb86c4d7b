//! What the relay says on the live lane.

use core::net::SocketAddr;

use lockstep_core::run_ahead::RunAheadCommand;
use lockstep_core::{Anchor, Checkpoint, Frame, Slot, SlotSet};
use serde::{Deserialize, Serialize};

use super::{FeatureSets, List, PathId, PathSecret, Rest, Secret, messages};
use crate::session::Voice;
use crate::{Denial, Holdup, MatchInfo, Refusal};

/// The relay's view of one slot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// The round trip to the relay.
    pub round_trip_ms: u16,
    /// The loss in the worse direction.
    pub loss_percent: u8,
    /// The player's input delay.
    pub input_delay_frames: u8,
    /// Whether the player holds the match up.
    pub holdup: Holdup,
}

messages! {
    /// A message from the relay to a client.
    pub enum ToClient<'a> {
        /// The next published inputs of all slots. The receiver's own are its acknowledgement.
        1 => Inputs {
            /// A batch, as the protocol describes it.
            batch: Rest<'a>,
        },
        /// The request to join, watch or resume was granted.
        2 => Welcome {
            /// The match.
            info: MatchInfo,
            /// The client's slots; none for a spectator.
            slots: SlotSet,
        },
        /// A token that takes the seat back. A later one replaces it.
        3 => Token {
            /// The token, which only a relay with the same key can make.
            token: Secret<'a>,
        },
        /// The relay turns the client away, and closes the link.
        4 => Refused {
            /// Why.
            refusal: Refusal,
        },
        /// Starts the match, or moves its clock after a stall.
        5 => Clock {
            /// When a frame is due, on the relay's clock.
            anchor: Anchor,
        },
        /// The end of the history so far. Batches carry on from it.
        6 => History {
            /// An excerpt, as the protocol describes it.
            excerpt: Rest<'a>,
        },
        /// The directive that changes the run-ahead.
        7 => RunAhead {
            /// This client's copy of the command.
            command: RunAheadCommand,
        },
        /// What suits this player's link.
        8 => Advice {
            /// The input delay that it needs.
            delay_frames: u32,
            /// How many frames it may wait before sending an input, to group it with later ones.
            hold_frames: u32,
        },
        /// Checksums differ.
        9 => Desync {
            /// The checksum's frame.
            frame: Frame,
            /// The minority, or none if that is undecided.
            blamed: SlotSet,
        },
        /// For spectators: a checksum that the players agreed on.
        10 => Agreed {
            /// The frame and its checksum.
            checkpoint: Checkpoint,
        },
        /// Which players have no connection, for now or for good.
        11 => Away {
            /// All of them.
            slots: SlotSet,
        },
        /// The session is full, and waits for players who are loading.
        12 => Loading {
            /// All of them.
            slots: SlotSet,
        },
        /// How everyone is doing.
        13 => Standings {
            /// One per slot.
            standings: List<'a, Standing>,
        },
        /// A restarted relay asks for the end of the client's history.
        14 => SendOffer,
        /// Asks for a [`Parcel::State`](super::Parcel::State).
        15 => SendState {
            /// A checksum frame, or a frame of a trace that the client has sent.
            frame: Frame,
        },
        /// Asks for a [`Parcel::History`](super::Parcel::History).
        16 => SendHistory {
            /// The first frame.
            from: Frame,
            /// The frame after the last.
            until: Frame,
        },
        /// The relay cannot get a state to heal the client with.
        17 => CannotHeal,
        /// The answer to [`ToRelay::Features`](super::ToRelay::Features). It comes before the welcome.
        18 => Features {
            /// The relay's features, and those that the session requires.
            features: FeatureSets,
        },
        /// The session's [`Board`](crate::session::Board). It replaces the last one.
        19 => Board {
            /// The board, with a seal that only a relay can check.
            sealed: Rest<'a>,
        },
        /// For spectators: whether play has stopped, so that no new frames are coming for now.
        20 => Stopped {
            /// False once it goes on.
            has_stopped: bool,
        },
        /// A [`Request`](crate::session::Request) was not granted. The client stays in the session.
        21 => Denied {
            /// Which, and why.
            denial: Denial,
        },
        /// A member's message. It may come more than once.
        22 => Message {
            /// Tells its sender from all others.
            voice: Voice,
            /// Counts that sender's messages.
            number: u32,
            /// The sender's lowest slot; none for a spectator.
            from: Option<Slot>,
            /// It was not sent to some slots only.
            is_to_all: bool,
            /// The message.
            bytes: Rest<'a>,
        },
        /// Asks for a [`Parcel::Origin`](super::Parcel::Origin).
        23 => SendOrigin,
        /// Asks for a [`ToRelay::Trace`](super::ToRelay::Trace).
        24 => SendTrace {
            /// The frame of a desync.
            frame: Frame,
        },
        /// What the player is to show on every new link, in place of any earlier one.
        25 => Pledge {
            /// For the [`ToRelay::Receipt`](super::ToRelay::Receipt).
            number: u32,
            /// The pledge, which only a relay can read.
            sealed: Secret<'a>,
        },
        /// Where to knock if this relay falls silent.
        26 => Standby {
            /// An IP address and a port, or for a browser a URL. It is empty if there is none.
            address: &'a str,
        },
        /// Whether to knock there now, while going on here.
        27 => Urge {
            /// False once there is no more need to.
            is_urged: bool,
        },
        /// The answer to a knock: the client is to give its other link up, and make its request on this one.
        28 => Come {
            /// A promise, as below, if the relay is taking the session over. The client then adds its offer
            /// to the request.
            promise: Rest<'a>,
        },
        /// A standby's answer to another relay.
        29 => Peer {
            /// The answer, which is of no concern to clients.
            message: Rest<'a>,
        },
        /// The relay is taking the session over. The player is to show this beside its pledge, until it gets
        /// the next pledge.
        30 => Promise {
            /// For the [`ToRelay::Receipt`](super::ToRelay::Receipt).
            number: u32,
            /// The promise. Of two, the player keeps the one whose bytes sort later.
            sealed: Rest<'a>,
        },
        /// Another player is told the same now. It replaces any earlier path between the two.
        31 => OpenPath {
            /// For a [`ToRelay::RetryPath`](super::ToRelay::RetryPath).
            path: PathId,
            /// The other player's slots.
            slots: SlotSet,
            /// A secret that is new, and that only the two are given.
            secret: PathSecret,
            /// Where to knock.
            addresses: List<'a, SocketAddr>,
        },
        /// The other player's connection has ended, and the path with it.
        32 => ClosePath {
            /// Its lowest slot.
            slot: Slot,
        },
    }
}
