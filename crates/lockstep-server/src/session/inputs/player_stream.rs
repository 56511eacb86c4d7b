//! Decides when each player is sent what has been published, and learns what the players have got.
//!
//! A player is sent a datagram as soon as it can confirm another frame with it, and otherwise within
//! a frame. With two players that is at once. With more, a gap between datagrams keeps it to about
//! once a frame. Run-ahead pacing may allow a longer hold, to group frames. Under rollback, an input
//! that has changed is sent at once, within a limit, since each frame that it waits is a frame to run again.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::{Frame, Slot, Time};
use lockstep_link::Link;
use lockstep_proto::history::History;
use lockstep_proto::limits::MAX_BATCH_BYTES;
use lockstep_proto::wire::{Rest, ToClient};
use lockstep_proto::{Pacing, Rules};

use super::publisher::Publisher;
use crate::outbox::{Links, Outbox, is_lossy};
use crate::session::seats::{PerPlayer, Player, Roster};

/// With more seats, datagrams are large and some input is always waiting, so none is sent early.
pub(crate) const CROWD_SEATS: usize = 32;
/// Changes are sent at once this many times a frame, and at most so many in a row. Analog sticks change
/// on every frame, and would otherwise cost a datagram for each pair of players.
const CHANGES_PER_FRAME: u32 = 2;
const CHANGE_BURST: u32 = 6;
/// A player who has been silent for this long is not reading, so more datagrams would only fill its socket.
const READER_SILENCE: Duration = Duration::from_millis(100);
/// On such a link, the default prediction has no frame to spare for a wait.
const LONG_ROUND_TRIP: Duration = Duration::from_millis(150);
/// A hold ends at least this far short of a frame, since a timer fires late.
const TIMER_LATENESS: Duration = Duration::from_micros(1500);
/// The most datagrams to one player whose acknowledgement is watched for.
const MAX_RECEIPTS: usize = 32;
/// Players who acknowledge nothing cannot keep older frames than this from spectators and the record.
const MAX_UNACKNOWLEDGED_FRAMES: u32 = 4096;

#[derive(Debug)]
pub(crate) struct PlayerStream {
    /// The players who have caught up.
    subscribers: PerPlayer<Subscriber>,
    acknowledged: Frame,
    /// The longest that an input is held.
    max_hold: Duration,
    /// Since when the publisher's open batch has had something in it.
    batch_since: Option<Time>,
}

/// One player's place in the stream.
#[derive(Debug, Default)]
struct Subscriber {
    /// How far it could confirm after the last datagram.
    confirmable: Frame,
    /// Since when an input that it needs has been held.
    waiting_since: Option<Time>,
    last_sent: Time,
    /// When the datagrams that were sent early for a change are paid for.
    changes_paid_at: Time,
    /// It was sent a change without the rest of that frame. If the rest comes in time for its rollback, that
    /// leaves it a newer saved state.
    awaits_rest: bool,
    /// Its link is lossy or long enough to use its prediction up.
    has_poor_link: bool,
    /// Marks in its live lane, each with the frames that were complete when it was made.
    receipts: VecDeque<(u64, Frame)>,
}

impl PlayerStream {
    /// A stream that carries on from `history`, which some player is known to hold.
    pub(crate) fn new(rules: &Rules, history: &History) -> Self {
        let period = rules.sim_rate_hz.period();
        Self {
            subscribers: PerPlayer::new(rules.players()),
            acknowledged: history.complete(),
            max_hold: period.saturating_sub(TIMER_LATENESS.max(period / 8)),
            batch_since: None,
        }
    }

    pub(crate) fn set_max_hold(&mut self, max_hold: Duration) {
        self.max_hold = max_hold;
    }

    /// The frames before this are with some player, so they would survive a crash of the relay.
    pub(crate) fn acknowledged(&self, history: &History) -> Frame {
        let complete = history.complete();
        if history.is_over() {
            complete
        } else {
            self.acknowledged.max(complete - MAX_UNACKNOWLEDGED_FRAMES)
        }
    }

    /// Moves [`PlayerStream::acknowledged`] on.
    pub(crate) fn collect_receipts(&mut self, links: &impl Links, roster: &Roster) {
        for player in roster.players() {
            let Some(subscriber) = self.subscribers.get_mut(player) else { continue };
            let Some(link) = links.link(player.connection) else { continue };
            while let Some((_, frame)) =
                subscriber.receipts.pop_front_if(|(mark, _)| link.is_delivered(*mark))
            {
                self.acknowledged = self.acknowledged.max(frame);
            }
        }
    }

    /// Sends a player an excerpt that ends where the history does, and the stream from there on.
    pub(crate) fn subscribe(
        &mut self,
        out: &mut impl Outbox,
        roster: &Roster,
        publisher: &mut Publisher,
        seat: Slot,
        excerpt: &[u8],
    ) {
        // The excerpt has what the open batch has, so that must leave without this player.
        self.queue_batch(out, roster, publisher);
        if let Some(player) = roster.player(seat) {
            self.subscribers.insert(player, Subscriber::default());
            out.tell(player.connection, &ToClient::History { excerpt: Rest(excerpt) });
        }
    }

    pub(crate) fn unsubscribe(&mut self, player: &Player) {
        self.subscribers.remove(player);
    }

    /// Cuts the open batch if it has grown large, however soon after the last one.
    pub(crate) fn limit_batch(
        &self,
        out: &mut impl Outbox,
        roster: &Roster,
        publisher: &mut Publisher,
    ) {
        if publisher.batch_bytes() >= MAX_BATCH_BYTES {
            self.queue_batch(out, roster, publisher);
        }
    }

    /// Sends to the players who are due, and returns when the next one is.
    pub(crate) fn poll(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        rules: &Rules,
        roster: &Roster,
        publisher: &mut Publisher,
    ) -> Time {
        let (news, ends) = (publisher.take_news(), Ends::of(roster, publisher.history()));
        // Under run-ahead, a player who may be substituted runs no frame before its own input is back.
        let needs_own = rules.substitutes() && rules.pacing == Pacing::RunAhead;
        let hurries = rules.pacing != Pacing::RunAhead && roster.seats().len() <= CROWD_SEATS;

        let mut deadline = Time::NEVER;
        for seat in roster.seats() {
            let Some(player) = &seat.player else { continue };
            let Some(subscriber) = self.subscribers.get_mut(player) else { continue };
            if news.concerns(seat.slots) {
                subscriber.waiting_since.get_or_insert(now);
            }
            let confirmable = if needs_own { ends.lowest } else { ends.without(seat.name) };
            let mut due = subscriber.waiting_since.map_or(Time::NEVER, |at| at + self.max_hold);
            let completes = confirmable > subscriber.confirmable;
            if completes {
                let gap = subscriber.min_gap(rules, roster.seats().len()).unwrap_or(self.max_hold);
                due = due.min(subscriber.last_sent + gap);
            }
            let has_change = hurries && news.surprises(seat.slots);
            let is_reading = |link: &Link| now.since(link.last_heard()) < READER_SILENCE;
            let is_urgent = (has_change || (completes && subscriber.awaits_rest))
                && out.link(player.connection).is_some_and(is_reading);
            if due > now && !(is_urgent && subscriber.pay_for_change(now, rules)) {
                deadline = deadline.min(due);
                continue;
            }
            self.queue_batch(out, roster, publisher);
            out.flush(player.connection);
            if let Some(subscriber) = self.subscribers.get_mut(player) {
                subscriber.awaits_rest = has_change && !completes;
                subscriber.note_sent(now, out.link(player.connection), confirmable, ends.lowest);
            }
        }
        // A player's own input is no news to it, but is not confirmed before it has come back.
        self.batch_since = (publisher.batch_bytes() > 0).then(|| self.batch_since.unwrap_or(now));
        if self.batch_since.take_if(|since| now >= *since + self.max_hold * 2).is_some() {
            self.queue_batch(out, roster, publisher);
        }
        deadline
    }

    /// Has what was published leave with each subscriber's next datagram.
    fn queue_batch(&self, out: &mut impl Outbox, roster: &Roster, publisher: &mut Publisher) {
        if let Some(batch) = publisher.take_batch() {
            let live = roster.players().filter(|player| self.subscribers.get(player).is_some());
            let message = ToClient::Inputs { batch: Rest(batch) };
            out.queue(live.map(|player| player.connection), &message);
        }
    }
}

impl Subscriber {
    /// The least time between datagrams that let it confirm a frame. None if they are held as long
    /// as any other.
    fn min_gap(&self, rules: &Rules, seats: usize) -> Option<Duration> {
        // Waiting stalls a player who does not predict, or who has used its prediction up.
        let may_stall = rules.pacing == Pacing::RunAhead || self.has_poor_link;
        match seats {
            ..=2 => Some(Duration::ZERO),
            3..=CROWD_SEATS if may_stall => Some(rules.sim_rate_hz.period() / 2),
            _ => None,
        }
    }

    /// Whether a change may be sent at once.
    fn pay_for_change(&mut self, now: Time, rules: &Rules) -> bool {
        let price = rules.sim_rate_hz.period() / CHANGES_PER_FRAME;
        let can_pay = self.changes_paid_at < now + price * CHANGE_BURST;
        if can_pay {
            self.changes_paid_at = self.changes_paid_at.max(now) + price;
        }
        can_pay
    }

    fn note_sent(&mut self, now: Time, link: Option<&Link>, confirmable: Frame, complete: Frame) {
        (self.confirmable, self.waiting_since, self.last_sent) = (confirmable, None, now);
        let Some(link) = link else { return };
        let is_long = link.round_trip().median().is_some_and(|it| it >= LONG_ROUND_TRIP);
        self.has_poor_link = is_long || is_lossy(link);
        if self.receipts.len() == MAX_RECEIPTS {
            self.receipts.pop_back();
        }
        self.receipts.push_back((link.mark(), complete));
    }
}

/// How far the two seats that are furthest behind have got.
struct Ends {
    last_seat: Option<Slot>,
    lowest: Frame,
    second_lowest: Option<Frame>,
}

impl Ends {
    fn of(roster: &Roster, history: &History) -> Self {
        let (mut last_seat, mut lowest, mut second) = (None, Frame::MAX, Frame::MAX);
        for seat in roster.playing() {
            let end = seat.track(history).end();
            second = second.min(lowest.max(end));
            if end < lowest {
                (last_seat, lowest) = (Some(seat.name), end);
            }
        }
        let lowest = lowest.min(history.complete());
        Self { last_seat, lowest, second_lowest: (second < Frame::MAX).then_some(second) }
    }

    /// How far all the seats but `seat` have got. For a lone seat, how far that has got.
    fn without(&self, seat: Slot) -> Frame {
        self.second_lowest.filter(|_| self.last_seat == Some(seat)).unwrap_or(self.lowest)
    }
}
