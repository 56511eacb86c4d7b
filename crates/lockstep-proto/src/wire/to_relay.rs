//! What a client says on the live lane.

use core::net::SocketAddr;

use lockstep_core::run_ahead::RunAheadCommand;
use lockstep_core::{Checkpoint, Checksum, Frame, Slot};
use serde::{Deserialize, Serialize};

use super::{FeatureSets, List, PathId, Rest, Secret, messages};
use crate::coded_enum::coded_enum;
use crate::session::SaveOffer;
use crate::{MatchId, Pacing, Policy};

/// A random number that a client keeps across reconnects, and a new process does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientId(pub u64);

/// What a joiner would like if it creates the session. The relay's config fills in the rest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wishes {
    /// The number of slots.
    pub players: Option<u32>,
    /// The rate.
    pub sim_rate_hz: Option<u32>,
    /// The pacing.
    pub pacing: Option<Pacing>,
}

coded_enum! {
    /// How a client would like to be brought up to date.
    pub enum Need {
        /// With inputs. A snapshot will do only if they are gone.
        Inputs = 0 "inputs",
        /// With a snapshot if that is quicker, and otherwise with inputs.
        Quickest = 1 "quickest",
    }
}

/// How a player's machine has done over the last second.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The frames that it ran in a second; or the match's rate, if it had to brake or wait.
    pub logic_rate_hz: u32,
    /// It had to wait for other players' input.
    pub stalled: bool,
    /// It never had to wait, and still ran too few frames.
    pub overloaded: bool,
    /// It is further behind the match than its `max_backlog_frames`.
    pub behind: bool,
}

messages! {
    /// A message from a client to the relay.
    pub enum ToRelay<'a> {
        /// The next frames of the client's slots, equally many for each.
        1 => Inputs {
            /// A batch, as the protocol describes it.
            batch: Rest<'a>,
        },
        /// Starts a new stream of batches: on every connection, and to skip substituted frames.
        2 => Seek {
            /// The first frame of the next batch.
            frame: Frame,
        },
        /// The checksum of a confirmed state.
        3 => Checksum {
            /// The frame and its checksum.
            checkpoint: Checkpoint,
        },
        /// Asks for a seat, creating the session if there is none.
        4 => Join {
            /// The session's key.
            key: &'a str,
            /// Only equal versions play together.
            game_version: &'a str,
            /// A join ticket, or empty.
            ticket: Secret<'a>,
            /// Lets a repeated request find its seat again.
            client: ClientId,
            /// How many slots the seat needs.
            local_players: u8,
            /// The options for a new session.
            wishes: Wishes,
            /// Opaque settings for a new session.
            settings: &'a [u8],
        },
        /// Asks to watch a session.
        5 => Spectate {
            /// The session's key.
            key: &'a str,
            /// Only equal versions play together.
            game_version: &'a str,
            /// A join ticket, or empty.
            ticket: Secret<'a>,
            /// The match being watched, when reconnecting.
            watching: Option<MatchId>,
            /// The first frame that the client lacks.
            from: Frame,
            /// How to bring it up to date.
            need: Need,
        },
        /// Takes a seat back.
        6 => Resume {
            /// The seat's token.
            token: Secret<'a>,
            /// Only equal versions play together.
            game_version: &'a str,
            /// The client.
            client: ClientId,
            /// It has not held the seat yet, so it takes over from whoever does.
            takes_over: bool,
            /// The first frame that the client lacks.
            from: Frame,
            /// How to bring it up to date.
            need: Need,
        },
        /// Asks for what follows a parcel, or to start over.
        7 => Follow {
            /// The first frame that the client lacks.
            from: Frame,
            /// How to bring it up to date.
            need: Need,
        },
        /// The game has loaded.
        8 => Ready,
        /// Gives the seat up for good, after the inputs sent so far.
        9 => Leave,
        /// The input delay of the frames that follow.
        10 => Delay {
            /// The delay.
            frames: u32,
        },
        /// How the player's machine is doing.
        11 => Report {
            /// The figures.
            report: Report,
        },
        /// The answer to [`ToClient::SendOffer`](super::ToClient::SendOffer).
        12 => Offer {
            /// Whether the client has seen the match start.
            started: bool,
            /// The oldest frame that it holds.
            oldest: Frame,
            /// The latest run-ahead commands that it has.
            run_ahead: List<'a, RunAheadCommand>,
            /// An excerpt with the end of its history.
            tail: Rest<'a>,
        },
        /// The client does not have the state or history that it was last asked for.
        13 => Decline,
        /// Asks for an agreed state, to replace one that has diverged.
        14 => Heal,
        /// The client has replaced its state, and its checksums count again.
        15 => Healed,
        /// What the client can do and needs. It comes before the request.
        16 => Features {
            /// The client's features, and those that a session which it opens requires.
            features: FeatureSets,
        },
        /// The player's game is running old frames, and sends no input yet. Gaining on the match
        /// keeps its seat.
        17 => CatchingUp {
            /// The frame that the game has reached.
            frame: Frame,
        },
        /// What a session with a board needs to know of the client. It comes before the request.
        18 => Introduction {
            /// Its player data.
            data: &'a [u8],
            /// The slot that it would like.
            slot: Option<Slot>,
            /// The checksum of the save's state that it holds.
            holds: Option<Checksum>,
            /// The policy for a new session.
            policy: Policy,
            /// The save that a new session starts from.
            save: Option<SaveOffer>,
            /// The slots of that save's players, each with the checksum of its player data.
            saved_slots: List<'a, (Slot, Checksum)>,
            /// The last board that it has had, as it came; or nothing.
            sealed: Rest<'a>,
        },
        /// Asks for something in a session with a board.
        19 => Request {
            /// An encoded [`Request`](crate::session::Request).
            request: Rest<'a>,
        },
        /// The game is loading, and may fall silent until it is ready. It follows the request.
        20 => Loading,
        /// The player's game has confirmed a state that ends the match.
        21 => Outcome {
            /// That state's frame.
            frame: Frame,
            /// What the game says of it.
            outcome: Rest<'a>,
        },
        /// The client has run the frames before a desync again, from its state at the checksum before.
        22 => Trace {
            /// The desync's frame.
            frame: Frame,
            /// The checksum of that first state, and of each after it up to the desync's. There are none if
            /// the client cannot run the frames.
            checksums: List<'a, Checksum>,
        },
        /// The player's latest pledge. It comes before a request to resume, and before a knock.
        23 => Pledge {
            /// The relay that last ran its session was at the address that it is calling now.
            is_home: bool,
            /// It has a lobby or frames to bring. A new process has neither at first.
            is_holder: bool,
            /// Any promise since, as it came.
            promise: &'a [u8],
            /// The pledge, as it came.
            sealed: Secret<'a>,
        },
        /// The player has kept a pledge or a promise.
        24 => Receipt {
            /// Its number.
            number: u32,
        },
        /// Asks to be called if its session is here, or can be brought here.
        25 => Knock {
            /// The client's match. It counts only without a pledge, as for a spectator.
            watching: Option<MatchId>,
            /// Its relay has told it to, and has not merely fallen silent.
            is_urged: bool,
        },
        /// A relay's message to its standby.
        26 => Peer {
            /// The message, with a seal that only a relay can make.
            sealed: Rest<'a>,
        },
        /// The client has followed a session to this relay. It comes before a request to join or to watch.
        27 => Strayed,
        /// The player wants direct paths, and lets the others who do learn its addresses.
        28 => OfferPaths {
            /// Those that it has besides the one that the relay sees.
            addresses: List<'a, SocketAddr>,
        },
        /// Asks for a new path in place of one that has closed.
        29 => RetryPath {
            /// The other player's lowest slot.
            slot: Slot,
            /// The path that has closed.
            path: PathId,
        },
    }
}
