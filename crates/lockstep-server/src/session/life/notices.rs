//! Sends the board to the members when it has changed: to spectators after the broadcast delay.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::Time;
use lockstep_proto::Marker;
use lockstep_proto::session::Board;
use lockstep_proto::wire::{Rest, ToClient};

use crate::member::Member;
use crate::outbox::Outbox;
use crate::seal_key::SealKey;
use crate::session::seats::Roster;
use crate::token::BootId;

/// Changes that can wait are sent at no more than this rate, however large the board.
const BYTES_PER_SECOND: u32 = 16_000;
/// Past this many boards that wait for spectators, the newest takes the place of the one before it.
const MAX_DELAYED: usize = 256;

/// What it takes to seal a board now.
#[derive(Clone, Copy)]
pub(super) struct Sealer<'a> {
    pub(super) key: &'a SealKey,
    pub(super) now: Time,
    pub(super) unix_ms: u64,
    pub(super) boot: BootId,
}

impl Sealer<'_> {
    fn seal(self, board: &mut Board) -> Vec<u8> {
        board.issued_ms = self.unix_ms.max(board.issued_ms + 1);
        board.boot = self.boot.0;
        self.key.seal(board)
    }
}

#[derive(Debug)]
pub(super) struct Notices {
    delay: Duration,
    /// What the players were last sent.
    sent: Board,
    has_sent: bool,
    /// A member has been greeted with another board since, so the next is sent even if it is like `sent` again.
    is_owed: bool,
    next_send: Time,
    /// The board that spectators have, while that is not the players'.
    for_spectators: Option<Vec<u8>>,
    delayed: VecDeque<(Time, Vec<u8>)>,
}

impl Notices {
    pub(super) fn new(board: &Board, delay: Duration) -> Self {
        Self {
            delay,
            sent: board.clone(),
            has_sent: false,
            is_owed: false,
            next_send: Time::ZERO,
            for_spectators: None,
            delayed: VecDeque::new(),
        }
    }

    /// Sends what is due, and returns what has happened since the last board.
    pub(super) fn poll(
        &mut self,
        sealer: Sealer<'_>,
        out: &mut impl Outbox,
        roster: &Roster,
        board: &mut Board,
    ) -> Vec<Marker> {
        let now = sealer.now;
        while let Some((_, sealed)) = self.delayed.pop_front_if(|(at, _)| *at <= now) {
            out.announce(roster.spectators(), &ToClient::Board { sealed: Rest(&sealed) });
            self.for_spectators = Some(sealed);
        }
        self.sent.issued_ms = board.issued_ms;
        let has_changed = self.is_owed || *board != self.sent;
        let is_due = has_changed && (now >= self.next_send || is_urgent(board, &self.sent));
        if self.has_sent && !is_due {
            return Vec::new();
        }
        let sealed = sealer.seal(board);
        self.next_send = now + Duration::from_secs(1) * sealed.len() as u32 / BYTES_PER_SECOND;
        out.announce(roster.player_connections(), &ToClient::Board { sealed: Rest(&sealed) });
        if self.delay.is_zero() || !board.stage.has_started() {
            out.announce(roster.spectators(), &ToClient::Board { sealed: Rest(&sealed) });
        } else {
            if self.for_spectators.is_none() {
                // They need the first players now. After a restart, they must not learn what has
                // happened since.
                let start = if self.has_sent { board.clone() } else { board.at_start() };
                let start = self.for_spectators.insert(sealer.key.seal(&start));
                out.announce(roster.spectators(), &ToClient::Board { sealed: Rest(start) });
            }
            self.delayed.truncate(MAX_DELAYED - 1);
            self.delayed.push_back((now + self.delay, sealed));
        }
        (self.has_sent, self.is_owed) = (true, false);
        board.markers_since(&std::mem::replace(&mut self.sent, board.clone()))
    }

    /// Sends a member who has just been welcomed the board that it may see.
    pub(super) fn greet(
        &mut self,
        sealer: Sealer<'_>,
        out: &mut impl Outbox,
        member: Member,
        board: &mut Board,
    ) {
        self.sent.issued_ms = board.issued_ms;
        self.is_owed |= *board != self.sent;
        let sealed = match self.for_spectators.as_ref().filter(|_| member.seat.is_none()) {
            Some(sealed) => sealed,
            None => &sealer.seal(board),
        };
        out.tell(member.connection, &ToClient::Board { sealed: Rest(sealed) });
    }
}

/// Whether the change must reach the players before any input that follows it.
fn is_urgent(board: &Board, sent: &Board) -> bool {
    let seats =
        |board: &Board| Vec::from_iter(board.seats.iter().map(|seat| (seat.id, seat.plays_from)));
    (board.stage, board.pause, board.speed, &board.kicks)
        != (sent.stage, sent.pause, sent.speed, &sent.kicks)
        || (board.stage.has_started() && seats(board) != seats(sent))
}
