//! Owns the history, and streams what is published to the players.
//!
//! The stream is encoded once for all of them. A player is sent a datagram as soon as it can confirm
//! another frame with it, and otherwise within a frame. With two players that is at once; with more,
//! a gap between datagrams keeps it to about once a frame. Under run-ahead the router may allow a
//! longer hold, to group frames.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::{Frame, Slot, SlotInput, SlotSet, Status, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::history::{BatchWriter, History, Track};
use lockstep_proto::wire::{Rest, ToClient};
use lockstep_proto::{Pacing, Rules};

use super::roster::{Roster, Seat};
use super::standings::loss_percent;
use crate::context::Context;

/// A batch is cut at about this size, however soon after the last one.
const MAX_BATCH_BYTES: usize = 8 << 10;
/// With more seats, datagrams are large and some input is always waiting, so none is sent early.
const CROWD_SEATS: usize = 32;
/// A hold ends at least this far short of a frame, since a timer fires late.
const TIMER_LATENESS: Duration = Duration::from_micros(1500);
const LOSSY_PERCENT: u8 = 2;
/// A player remembers this many unacknowledged datagrams' worth of frames.
const MAX_RECEIPTS: usize = 32;
/// Players who acknowledge nothing cannot keep older frames than this from spectators and the record.
const MAX_UNACKNOWLEDGED_FRAMES: u32 = 4096;

/// One player's place in the stream.
#[derive(Debug, Default)]
pub(super) struct Outlet {
    /// How far it could confirm after the last datagram.
    confirmable: Frame,
    /// Since when an input that it needs has been held.
    waiting_since: Option<Time>,
    last_flush: Time,
    is_lossy: bool,
    /// Marks in its live lane, each with the frames that are complete by then.
    receipts: VecDeque<(u64, Frame)>,
}

#[derive(Debug)]
pub(super) struct Feed {
    history: History,
    writer: BatchWriter,
    batch: Vec<u8>,
    /// The slots published since the last poll, and whether the relay itself wrote any of it.
    news: SlotSet,
    relay_wrote: bool,
    acknowledged: Frame,
    /// The longest that an input is held.
    pub(super) max_hold: Duration,
}

impl Feed {
    /// A feed that carries on from `history`, which a player is known to hold.
    pub(super) fn new(history: History, rules: &Rules) -> Self {
        let period = rules.sim_rate_hz.period();
        Self {
            writer: BatchWriter::after(history.tracks().iter().map(Track::last)),
            batch: Vec::new(),
            news: SlotSet::EMPTY,
            relay_wrote: false,
            acknowledged: history.complete(),
            max_hold: period.saturating_sub(TIMER_LATENESS.max(period / 8)),
            history,
        }
    }

    pub(super) fn history(&self) -> &History {
        &self.history
    }

    /// For dropping and restoring old frames. New ones must go through [`Feed::publish`].
    pub(super) fn past_mut(&mut self) -> &mut History {
        &mut self.history
    }

    /// The frames before this are with some player, so they would survive a crash of the relay.
    pub(super) fn acknowledged(&self) -> Frame {
        let complete = self.history.complete();
        if self.history.is_over() {
            complete
        } else {
            self.acknowledged.max(complete - MAX_UNACKNOWLEDGED_FRAMES)
        }
    }

    /// Appends a slot's next frame, for good.
    pub(super) fn publish(&mut self, slot: Slot, input: &SlotInput) {
        self.history.push(slot, input);
        self.writer.push(slot.index(), input);
        self.news = self.news | slot.into();
        self.relay_wrote |= input.status() != Status::Present;
    }

    /// Sends a player the history from `from`, and the stream from there on.
    pub(super) fn subscribe(
        &mut self,
        cx: &mut Context,
        roster: &mut Roster,
        name: Slot,
        excerpt: &[u8],
    ) {
        self.queue_batch(cx, roster);
        if let Some(player) = roster.get_mut(name).and_then(|seat| seat.player.as_mut()) {
            player.outlet = Some(Outlet::default());
            cx.connections.tell(player.connection, &ToClient::History { excerpt: Rest(excerpt) });
        }
    }

    pub(super) fn limit_batch(&mut self, cx: &mut Context, roster: &Roster) {
        if self.writer.pending_bytes() >= MAX_BATCH_BYTES {
            self.queue_batch(cx, roster);
        }
    }

    /// Has what was published leave with each player's next datagram.
    pub(super) fn queue_batch(&mut self, cx: &mut Context, roster: &Roster) {
        if self.writer.pending_bytes() > 0 {
            self.writer.finish(&mut self.batch);
            let live = roster.seats().iter().filter_map(live_connection);
            cx.connections.queue(live, &ToClient::Inputs { batch: Rest(&self.batch) });
        }
    }

    /// Sends to the players who are due, and returns when the next one is.
    pub(super) fn poll(&mut self, cx: &mut Context, roster: &mut Roster, rules: &Rules) -> Time {
        let (news, relay_wrote) =
            (std::mem::take(&mut self.news), std::mem::take(&mut self.relay_wrote));
        let (laggard, complete, runner_up) = self.two_lowest_ends(roster);
        // A strict player who may be substituted cannot run a frame before its own input is back.
        let needs_echo = rules.substitutes() && rules.pacing == Pacing::RunAhead;
        let seats = roster.seats().len();

        let mut deadline = Time::NEVER;
        for index in 0..seats {
            let seat = &mut roster.seats_mut()[index];
            let Some(player) = &mut seat.player else { continue };
            let Some(outlet) = &mut player.outlet else { continue };
            if relay_wrote || !(news - seat.slots).is_empty() {
                outlet.waiting_since.get_or_insert(cx.now);
            }
            let confirmable =
                if laggard == Some(seat.name) && !needs_echo { runner_up } else { complete };
            let mut due = outlet.waiting_since.map_or(Time::NEVER, |since| since + self.max_hold);
            if confirmable > outlet.confirmable {
                due = due.min(outlet.last_flush + self.min_gap(rules, seats, outlet));
            }
            if due > cx.now {
                deadline = deadline.min(due);
                continue;
            }
            (outlet.confirmable, outlet.waiting_since, outlet.last_flush) =
                (confirmable, None, cx.now);
            self.queue_batch(cx, roster);
            self.flush(cx, &mut roster.seats_mut()[index], complete);
        }
        deadline
    }

    /// The least time between datagrams that let a player confirm a frame.
    fn min_gap(&self, rules: &Rules, seats: usize, outlet: &Outlet) -> Duration {
        // A player who waits for the datagram, or is short of prediction after a loss, is worth more.
        let may_stall = rules.pacing == Pacing::RunAhead || outlet.is_lossy;
        match seats {
            ..=2 => Duration::ZERO,
            3..=CROWD_SEATS if may_stall => rules.sim_rate_hz.period() / 2,
            _ => self.max_hold,
        }
    }

    fn flush(&mut self, cx: &mut Context, seat: &mut Seat, complete: Frame) -> Option<()> {
        let player = seat.player.as_mut()?;
        let Outlet { receipts, is_lossy, .. } = player.outlet.as_mut()?;
        let link = &mut cx.connections.get_mut(player.connection)?.link;
        link.flush();
        *is_lossy = loss_percent(link) >= LOSSY_PERCENT;
        if receipts.len() == MAX_RECEIPTS {
            receipts.pop_back();
        }
        receipts.push_back((link.mark(), complete));
        Some(())
    }

    /// Moves [`Feed::acknowledged`] on.
    pub(super) fn collect_receipts(&mut self, cx: &Context, roster: &mut Roster) {
        for player in roster.seats_mut().iter_mut().filter_map(|seat| seat.player.as_mut()) {
            let (Some(outlet), Some(link)) =
                (&mut player.outlet, cx.connections.link(player.connection))
            else {
                continue;
            };
            while let Some((_, frame)) =
                outlet.receipts.pop_front_if(|(mark, _)| link.is_delivered(*mark))
            {
                self.acknowledged = self.acknowledged.max(frame);
            }
        }
    }

    /// The seat that has got least far, its end, and the lowest end of the others.
    fn two_lowest_ends(&self, roster: &Roster) -> (Option<Slot>, Frame, Frame) {
        let (mut laggard, mut lowest, mut second) = (None, Frame::MAX, Frame::MAX);
        for seat in roster.seats() {
            let end = seat.track(&self.history).end();
            second = second.min(lowest.max(end));
            if end < lowest {
                (laggard, lowest) = (Some(seat.name), end);
            }
        }
        (laggard, lowest, if second == Frame::MAX { lowest } else { second })
    }
}

fn live_connection(seat: &Seat) -> Option<ConnectionId> {
    seat.player.as_ref().filter(|player| player.outlet.is_some()).map(|player| player.connection)
}
