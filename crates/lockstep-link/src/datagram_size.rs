//! Finds the largest datagram that reaches the peer.
//!
//! Some paths drop large datagrams without a word. It shows as a lane that repeats its oldest bytes
//! in vain, while a small *check* sent just after each repeat is answered. The limit is then halved.
//! Afterwards soundings, which carry nothing that anyone waits for, find how far it can rise again.

use std::time::Duration;

use lockstep_core::Time;

use crate::MAX_DATAGRAM_BYTES;
use crate::path::Token;

/// The lowest limit on a link's datagrams. It is the size of a handshake's request, so every path
/// that a link was opened on has carried it.
pub const MIN_DATAGRAM_BYTES: usize = 71;
/// Hardly any path drops a datagram of this size, so its first repeat is not checked.
const SELDOM_DROPPED_BYTES: usize = 508;
/// How many repeats in a row must vanish, each with its check answered, to lower the limit.
const STRIKES: u8 = 2;
/// The same for ordered chunks. Smaller ones mean starting again, so chance must be ruled out.
const ORDERED_STRIKES: u8 = 8;
/// The search ends when it has the limit to within this fraction.
const PRECISION: usize = 16;
/// The pause between searches doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(32);
/// A peer without the extension echoes no soundings, so the limit is simply lifted after a pause
/// that is this many times as long. If that was wrong, the live lane stalls until it falls again.
const BLIND_PAUSE_FACTOR: u32 = 8;

/// A datagram that repeats the oldest bytes that a lane is waiting on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Repeat {
    /// It differs from the last one's if the lane has made progress since.
    pub(crate) position: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Live,
    Transfer,
}

/// A lane's latest repeat.
#[derive(Debug, Clone, Copy)]
struct Suspect {
    repeat: Repeat,
    bytes: usize,
    /// The number of the check that followed it.
    check: Option<u32>,
    strikes: u8,
}

/// The search for a higher limit.
#[derive(Debug, Clone, Copy)]
struct Search {
    /// The smallest size that has not been echoed.
    too_large: Option<usize>,
    /// The size of the sounding that is on its way.
    sounded: Option<usize>,
    next_step: Time,
}

#[derive(Debug)]
pub(crate) struct DatagramSize {
    /// The owner's limit.
    ceiling: usize,
    pub(crate) limit: usize,
    suspects: [Option<Suspect>; 2],
    last_check: u32,
    answered_check: u32,
    is_check_owed: bool,
    sounding_owed: Option<usize>,
    search: Option<Search>,
    pause: Duration,
    pub(crate) is_extended: bool,
}

impl DatagramSize {
    pub(crate) fn new() -> Self {
        Self {
            ceiling: MAX_DATAGRAM_BYTES,
            limit: MAX_DATAGRAM_BYTES,
            suspects: [None; 2],
            last_check: 0,
            answered_check: 0,
            is_check_owed: false,
            sounding_owed: None,
            search: None,
            pause: FIRST_PAUSE,
            is_extended: false,
        }
    }

    pub(crate) fn set_ceiling(&mut self, bytes: usize) {
        self.ceiling = bytes.clamp(MIN_DATAGRAM_BYTES, MAX_DATAGRAM_BYTES);
        self.limit =
            if self.search.is_some() { self.limit.min(self.ceiling) } else { self.ceiling };
        self.sounding_owed = None;
    }

    /// Notes a repeat in a datagram of `bytes`. If ordered chunks have proved too large, it returns
    /// the size to try instead, and leaves the limit alone: the peer may just not want the transfer.
    pub(crate) fn note_repeat(
        &mut self,
        now: Time,
        lane: Lane,
        repeat: Repeat,
        bytes: usize,
    ) -> Option<usize> {
        let before = self.suspects[lane as usize].filter(|it| it.repeat == repeat);
        let struck = before.filter(|it| it.check.is_some_and(|check| check <= self.answered_check));
        let mut strikes = before.map_or(0, |it| it.strikes) + u8::from(struck.is_some());
        let is_ordered = lane == Lane::Transfer && !self.is_extended;
        let needed = if is_ordered { ORDERED_STRIKES } else { STRIKES };
        let mut verdict = None;
        if let Some(struck) = struck.filter(|_| strikes >= needed) {
            strikes = needed - 1;
            let half = (struck.bytes / 2).max(MIN_DATAGRAM_BYTES);
            if is_ordered {
                verdict = Some(half);
            } else if struck.bytes <= self.limit {
                self.lower(now, half);
            }
        }

        let is_checked =
            bytes > SELDOM_DROPPED_BYTES || (before.is_some() && bytes > MIN_DATAGRAM_BYTES);
        if is_checked {
            (self.last_check, self.is_check_owed) = (self.last_check.wrapping_add(1), true);
            // A peer that is only refusing the bytes echoes a sounding of their size.
            if strikes > 0 && self.is_extended && bytes <= self.limit {
                self.sounding_owed = Some(bytes);
            }
        }
        // A receipt can show the loss just before the check is answered, and that answer still counts.
        let open = before.filter(|_| struck.is_none()).and_then(|it| it.check);
        let check = open.or(is_checked.then_some(self.last_check));
        self.suspects[lane as usize] = Some(Suspect { repeat, bytes, check, strikes });
        verdict
    }

    /// Notes that a datagram of `bytes` has reached the peer.
    pub(crate) fn note_arrived(&mut self, bytes: usize) {
        for suspect in &mut self.suspects {
            suspect.take_if(|it| it.bytes <= bytes);
        }
    }

    pub(crate) fn accept_echo(&mut self, now: Time, bytes: usize) {
        self.note_arrived(bytes);
        if let Some(search) = self.search.as_mut().filter(|it| it.sounded == Some(bytes)) {
            self.limit = self.limit.max(bytes.min(self.ceiling));
            (search.sounded, search.next_step) = (None, now);
        }
    }

    /// Takes the token of any response, since a check is sent as a challenge.
    pub(crate) fn accept_response(&mut self, token: Token) {
        let check = u32::from_le_bytes(token);
        if check <= self.last_check {
            self.answered_check = self.answered_check.max(check);
        }
    }

    pub(crate) fn deadline(&self) -> Time {
        if self.is_check_owed || self.sounding_owed.is_some() {
            return Time::ZERO;
        }
        self.search.map_or(Time::NEVER, |search| search.next_step)
    }

    /// The token of a challenge to send.
    pub(crate) fn poll_check(&mut self) -> Option<Token> {
        std::mem::take(&mut self.is_check_owed).then(|| self.last_check.to_le_bytes())
    }

    /// The size of a sounding to send. Its echo is awaited for `wait`.
    pub(crate) fn poll_sounding(&mut self, now: Time, wait: Duration) -> Option<usize> {
        if self.sounding_owed.is_some() {
            return self.sounding_owed.take();
        }
        let search = self.search.take_if(|search| now >= search.next_step)?;
        if !self.is_extended || self.limit == self.ceiling {
            self.limit = self.ceiling;
            return None;
        }
        let too_large = search.sounded.or(search.too_large).map(|it| it.min(self.ceiling));
        if too_large.is_some_and(|too_large| too_large <= self.limit + self.limit / PRECISION) {
            self.rest(now, 1);
            return None;
        }
        let sounded = Some(too_large.map_or(self.ceiling, |it| self.limit.midpoint(it)));
        self.search = Some(Search { too_large, sounded, next_step: now + wait });
        sounded
    }

    fn lower(&mut self, now: Time, limit: usize) {
        self.limit = limit;
        if self.is_extended {
            self.pause = FIRST_PAUSE;
            self.search = Some(Search { too_large: None, sounded: None, next_step: now });
        } else {
            self.rest(now, BLIND_PAUSE_FACTOR);
        }
    }

    fn rest(&mut self, now: Time, factor: u32) {
        let next_step = now + self.pause * factor;
        self.search = Some(Search { too_large: None, sounded: None, next_step });
        self.pause = (self.pause * 2).min(MAX_PAUSE);
    }
}
