//! Why a relay turns a client away.

use alloc::string::{String, ToString};
use core::fmt;

use serde::{Deserialize, Serialize};

use crate::coded_enum::coded_enum;

coded_enum! {
    /// The cause of a [`Refusal`], to match on.
    pub enum RefusalReason {
        /// A reason from a later release. The refusal's text explains it.
        Other = 0 "other",
        /// The client or the relay must be updated: they speak different versions of the protocol,
        /// or one of them lacks a feature that the session needs.
        ProtocolVersion = 1 "protocol-version",
        /// The session plays another version of the game.
        GameVersion = 2 "game-version",
        /// The session key is longer than `max_key_length`.
        KeyTooLong = 3 "key-too-long",
        /// The session has too few free slots.
        SessionFull = 4 "session-full",
        /// There is no such session to watch.
        NoSuchSession = 5 "no-such-session",
        /// The session has `max_spectators_per_session` spectators.
        TooManySpectators = 6 "too-many-spectators",
        /// The player count, rate, pacing or settings are outside the operator's limits.
        OptionsNotAllowed = 7 "options-not-allowed",
        /// The history that this client needs is gone, and no snapshot could stand in.
        HistoryUnavailable = 8 "history-unavailable",
        /// The seat token is forged, damaged or expired.
        BadToken = 9 "bad-token",
        /// The seat was given up, or was held for longer than `seat_hold_ms`.
        SeatReleased = 10 "seat-released",
        /// Another client took the seat with its token.
        Replaced = 11 "replaced",
        /// The match is over.
        MatchOver = 12 "match-over",
        /// The session did not fill within `lobby_timeout_ms`.
        LobbyTimeout = 13 "lobby-timeout",
        /// The client was not ready within `load_timeout_ms`.
        LoadTimeout = 14 "load-timeout",
        /// The join ticket is missing, forged, expired, or for another session or role.
        BadTicket = 15 "bad-ticket",
        /// The relay is shutting down, and starts no new session.
        Draining = 16 "draining",
        /// The relay has `max_connections` connections.
        TooManyConnections = 17 "too-many-connections",
        /// The client's address has `max_connections_per_address` connections.
        TooManyFromAddress = 18 "too-many-from-address",
        /// The relay has `max_sessions` sessions.
        TooManySessions = 19 "too-many-sessions",
        /// The relay is past `max_handshakes_per_second`. Clients try again by themselves.
        TooManyHandshakes = 20 "too-many-handshakes",
        /// The client sent more than `max_bytes_per_second`.
        TooManyBytes = 21 "too-many-bytes",
        /// The client sent commands faster than the session allows.
        TooManyCommands = 22 "too-many-commands",
        /// A held input was larger than `max_input_bytes`.
        InputTooLarge = 23 "input-too-large",
        /// A command was larger than `max_command_bytes`.
        CommandTooLarge = 24 "command-too-large",
        /// One message had more than `max_batch_frames` frames.
        BatchTooLarge = 25 "batch-too-large",
        /// An input was for a frame already sent, left a hole, or was past `max_frames_ahead`.
        FrameOutOfRange = 26 "frame-out-of-range",
        /// More than `max_backlog_bytes` were waiting for the client. It reconnects by itself.
        Backlog = 27 "backlog",
        /// A message was damaged, or made no sense at that point.
        Malformed = 28 "malformed",
        /// The client did not ask for a session within `join_timeout_ms`.
        JoinTimeout = 29 "join-timeout",
        /// The relay has restarted, and waits for the session's players. Clients try again by themselves.
        Recovering = 30 "recovering",
        /// The match's inputs take more bytes a second than the client's link carries, so it could
        /// never catch up. A player's seat is held.
        TooSlow = 31 "too-slow",
        /// The player was kicked: by the host, by a majority or by the server.
        Kicked = 32 "kicked",
        /// The match has moved to another relay. Clients follow it by themselves, and end with this
        /// only if they cannot reach that relay.
        Moved = 33 "moved",
        /// Most players have been out of reach for as long as a seat is held, and so has the standby.
        /// They may have played on there, so the match has no result here.
        NoMajority = 34 "no-majority",
    } else Other
}

/// A relay's refusal: a reason to match on, and a sentence to print.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Refusal {
    /// The cause.
    pub reason: RefusalReason,
    /// The cause in words, with the figures involved.
    pub detail: String,
}

impl Refusal {
    /// A refusal for `reason`.
    pub fn new(reason: RefusalReason, detail: impl fmt::Display) -> Self {
        Self { reason, detail: detail.to_string() }
    }
}

/// The text comes from the network, so control characters are left out.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.reason)?;
        write_as_text(f, &self.detail)
    }
}

pub(crate) fn write_as_text(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    text.split(char::is_control).try_for_each(|part| f.write_str(part))
}

impl core::error::Error for Refusal {}
