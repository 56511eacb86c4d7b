//! Passes on the members' messages, and limits how much each member asks of the session.
//!
//! It keeps the latest messages, and gives them to whoever starts to listen. So a member that
//! reconnects misses none. It drops those that it has had already.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::{Slot, SlotSet, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::limits::{MAX_MESSAGE_BYTES, REQUEST_BURST, REQUESTS_PER_SECOND};
use lockstep_proto::session::{Allowance, Board, SeatId, Voice};
use lockstep_proto::wire::{Rest, ToClient};
use lockstep_proto::{Action, Denial, DenialReason};

use crate::member::Member;
use crate::outbox::Outbox;
use crate::session::seats::Roster;

/// The most messages that are kept, including those that wait for spectators.
const MAX_KEPT: usize = 256;
/// The most that a new listener is given.
const MAX_REPEATED: usize = 64;
/// Requests can bunch up on their way, and a new link repeats the latest. So the relay allows this many
/// times the burst that a client does.
const BURSTS: u32 = 5;
/// What all the players may say in a second, and all the spectators. A member gets all of it.
const PLAYERS_BYTES_PER_SECOND: u32 = 64 << 10;
const SPECTATORS_BYTES_PER_SECOND: u32 = 8 << 10;
/// What a message costs beyond its own bytes.
const MESSAGE_OVERHEAD_BYTES: u32 = 32;

#[derive(Debug)]
struct Listener {
    connection: ConnectionId,
    voice: Voice,
    requests: Allowance,
}

#[derive(Debug)]
enum Audience {
    All,
    Spectators,
    Seats(Vec<SeatId>),
}

#[derive(Debug)]
struct Post {
    voice: Voice,
    number: u32,
    from: Option<Slot>,
    to: Audience,
    bytes: Vec<u8>,
    /// When spectators may have it, until they do.
    held_until: Option<Time>,
}

impl Post {
    /// Whether it is for the player of `seat`, or with `None` for a spectator.
    fn is_for(&self, listener: &Listener, seat: Option<SeatId>) -> bool {
        listener.voice != self.voice
            && match (&self.to, seat) {
                (Audience::All, Some(_)) | (Audience::Spectators, None) => true,
                (Audience::All, None) => self.held_until.is_none(),
                (Audience::Seats(seats), Some(seat)) => seats.contains(&seat),
                (Audience::Seats(_), None) | (Audience::Spectators, Some(_)) => false,
            }
    }

    fn to_message(&self) -> ToClient<'_> {
        let Self { voice, number, from, .. } = *self;
        let is_to_all = !matches!(self.to, Audience::Seats(_));
        ToClient::Message { voice, number, from, is_to_all, bytes: Rest(&self.bytes) }
    }
}

/// A message as its sender gives it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Said<'a> {
    pub(crate) number: u32,
    pub(crate) to: Option<SlotSet>,
    pub(crate) bytes: &'a [u8],
}

#[derive(Debug)]
pub(crate) struct Chat {
    spectator_delay: Duration,
    listeners: Vec<Listener>,
    kept: VecDeque<Post>,
    players: Allowance,
    spectators: Allowance,
}

impl Chat {
    pub(super) fn new(spectator_delay: Duration) -> Self {
        let budget =
            |per_second| Allowance::new(per_second, 2 * per_second + MAX_MESSAGE_BYTES as u32);
        Self {
            spectator_delay,
            listeners: Vec::new(),
            kept: VecDeque::new(),
            players: budget(PLAYERS_BYTES_PER_SECOND),
            spectators: budget(SPECTATORS_BYTES_PER_SECOND),
        }
    }

    /// Gives a member the latest messages, and all from now on.
    pub(crate) fn listen(
        &mut self,
        out: &mut impl Outbox,
        roster: &Roster,
        member: Member,
        voice: Voice,
    ) {
        let connection = member.connection;
        if self.listeners.iter().any(|it| it.connection == connection) {
            return;
        }
        let requests = Allowance::new(REQUESTS_PER_SECOND, REQUEST_BURST * BURSTS);
        let (listener, seat) =
            (Listener { connection, voice, requests }, seat_of(roster, connection));
        let missed: Vec<_> = self.kept.iter().filter(|post| post.is_for(&listener, seat)).collect();
        for post in &missed[missed.len().saturating_sub(MAX_REPEATED)..] {
            out.tell(connection, &post.to_message());
        }
        self.listeners.push(listener);
    }

    pub(super) fn forget(&mut self, connection: ConnectionId) {
        self.listeners.retain(|it| it.connection != connection);
    }

    /// Counts a request against its member's limit.
    pub(crate) fn charge(
        &mut self,
        now: Time,
        connection: ConnectionId,
        action: Action,
    ) -> Result<(), Denial> {
        let listener = self.listeners.iter_mut().find(|it| it.connection == connection);
        if listener.is_some_and(|it| it.requests.spend(now, 1)) {
            return Ok(());
        }
        let detail = format_args!("the limit is {REQUESTS_PER_SECOND} requests a second");
        Err(Denial::new(action, DenialReason::TooOften, detail))
    }

    /// Passes on a message that the board allows, and returns whether it is new.
    pub(crate) fn say(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        (roster, board): (&Roster, &Board),
        member: Member,
        Said { number, to, bytes }: Said<'_>,
    ) -> Result<bool, Denial> {
        let voice =
            self.listeners.iter().find(|it| it.connection == member.connection).map(|it| it.voice);
        let is_new =
            |&voice: &Voice| !self.kept.iter().any(|it| it.voice == voice && it.number >= number);
        let Some(voice) = voice.filter(is_new) else { return Ok(false) };
        let (budget, limit) = match member.seat {
            Some(_) => (&mut self.players, PLAYERS_BYTES_PER_SECOND),
            None => (&mut self.spectators, SPECTATORS_BYTES_PER_SECOND),
        };
        if !budget.spend(now, bytes.len() as u32 + MESSAGE_OVERHEAD_BYTES) {
            let detail =
                format_args!("the session's messages are at their limit of {limit} bytes a second");
            return Err(Denial::new(Action::SendMessage, DenialReason::TooOften, detail));
        }
        let to = match to {
            Some(slots) => {
                Audience::Seats(slots.iter().filter_map(|it| roster.owner_of(it)?.id()).collect())
            }
            None if member.seat.is_some()
                || board.setup.policy.chat == lockstep_proto::Chat::Everyone =>
            {
                Audience::All
            }
            None => Audience::Spectators,
        };
        let is_held =
            member.seat.is_some() && board.stage.has_started() && !self.spectator_delay.is_zero();
        let held_until = is_held.then(|| now + self.spectator_delay);
        let post = Post { voice, number, from: member.seat, to, bytes: bytes.into(), held_until };
        let hearers =
            self.listeners.iter().filter(|it| post.is_for(it, seat_of(roster, it.connection)));
        out.announce(hearers.map(|it| it.connection), &post.to_message());
        self.kept.drain(..self.kept.len().saturating_sub(MAX_KEPT - 1));
        self.kept.push_back(post);
        Ok(true)
    }

    /// Gives spectators the messages whose delay has passed.
    pub(super) fn poll(&mut self, now: Time, out: &mut impl Outbox, roster: &Roster) {
        for post in &mut self.kept {
            if post.held_until.take_if(|until| now >= *until).is_some() {
                let spectators =
                    self.listeners.iter().filter(|it| seat_of(roster, it.connection).is_none());
                out.announce(
                    spectators.filter(|it| post.is_for(it, None)).map(|it| it.connection),
                    &post.to_message(),
                );
            }
        }
    }
}

fn seat_of(roster: &Roster, connection: ConnectionId) -> Option<SeatId> {
    roster.seats().iter().find(|seat| seat.connection() == Some(connection))?.id()
}
