//! What a session has in every phase: its members, its history, its checksum vote and its record.

use std::time::Duration;

use lockstep_core::{Frame, Slot, SlotInput, SlotSet, Status};
use lockstep_proto::history::History;
use lockstep_proto::{Refusal, Rules};

use super::arbiter::Arbiter;
use super::archive::Archive;
use super::catch_up::Supply;
use super::feed::Feed;
use super::members::Members;
use crate::context::Context;
use crate::token::Charter;

#[derive(Debug)]
pub(super) struct Room {
    pub(super) charter: Charter,
    pub(super) members: Members,
    pub(super) feed: Feed,
    pub(super) arbiter: Arbiter,
    pub(super) archive: Archive,
}

impl Room {
    pub(super) fn new(charter: Charter) -> Self {
        let rules = &charter.info.rules;
        Self {
            members: Members::default(),
            feed: Feed::new(History::new(rules.players()), rules),
            arbiter: Arbiter::default(),
            archive: Archive::default(),
            charter,
        }
    }

    pub(super) fn rules(&self) -> &Rules {
        &self.charter.info.rules
    }

    pub(super) fn all_slots(&self) -> SlotSet {
        Slot::all(self.rules().players()).collect()
    }

    /// Gives a seat of a running match up for good. Its slots are gone from their next frame on.
    pub(super) fn release(&mut self, name: Slot) {
        let slots = self.members.roster.remove(name).map_or(SlotSet::EMPTY, |seat| seat.slots);
        slots.iter().for_each(|slot| self.feed.publish(slot, &SlotInput::new(Status::Gone, &[])));
    }

    /// Releases seats, and tells their players why.
    pub(super) fn expel(
        &mut self,
        cx: &mut Context,
        names: SlotSet,
        refusal: impl Fn() -> Refusal,
    ) {
        for name in names.iter() {
            if let Some(connection) =
                self.members.roster.get(name).and_then(|seat| seat.connection())
            {
                cx.connections.refuse(cx.now, connection, refusal());
            }
            self.release(name);
        }
    }

    /// Whether a member that lacks the frames from `from` on can be brought up to date.
    pub(super) fn check_supply(&self, cx: &Context, from: Frame) -> Result<(), Refusal> {
        supply(cx, &self.charter, &self.feed, &self.arbiter, &self.archive, &self.members)
            .check(from)
    }

    /// Lets spectators see what the players have held for `delay`.
    pub(super) fn release_frames(&mut self, cx: &mut Context, delay: Duration) {
        self.feed.collect_receipts(cx, &mut self.members.roster);
        let until = self.feed.acknowledged() - self.rules().sim_rate_hz.frames_covering(delay);
        self.members.audience.advance(cx, self.feed.history(), until);
    }

    /// Records the newest frames, and drops the oldest that nobody needs.
    pub(super) fn keep_history(&mut self, cx: &mut Context) {
        let Self { charter: Charter { info, .. }, members, feed, arbiter, archive } = self;
        archive.record(cx, info, feed.history(), feed.acknowledged());
        let pins = [members.catch_up.pinned(), arbiter.broker.pinned().map(|frame| frame - 1)];
        let wanted = pins.into_iter().flatten().min().unwrap_or(Frame::MAX);
        archive.trim(cx, &info.rules, feed.past_mut(), wanted, members.audience.frontier());
    }

    /// Moves on everything that travels in parcels: old history, states, and members catching up.
    pub(super) fn poll_transfers(&mut self, cx: &mut Context) {
        let Self { charter, members, feed, arbiter, archive } = self;
        if archive.backfill(cx, &charter.info.rules, &members.roster, feed.past_mut()) {
            members.audience.forget_place();
        }
        arbiter.poll(cx, &charter.info, members);
        if !members.catch_up.is_idle() {
            let supply = supply(cx, charter, feed, arbiter, archive, members);
            for (member, excerpt) in
                members.catch_up.poll(cx, supply, &mut arbiter.broker, &mut members.courier)
            {
                match member.seat {
                    Some(seat) => feed.subscribe(cx, &mut members.roster, seat, &excerpt),
                    None => members.audience.subscribe(cx, member.connection, &excerpt),
                }
            }
        }
        members.courier.poll(cx, &charter.info.rules);
    }
}

fn supply<'a>(
    cx: &Context,
    charter: &'a Charter,
    feed: &'a Feed,
    arbiter: &Arbiter,
    archive: &Archive,
    members: &Members,
) -> Supply<'a> {
    let snapshot = arbiter.snapshot_frame(&charter.info);
    Supply {
        history: feed.history(),
        rules: &charter.info.rules,
        spectator_frontier: members.audience.frontier(),
        snapshot,
        snapshot_is_doubtful: arbiter.snapshot_is_doubtful(&members.roster),
        expects_snapshot: charter.info.rules.snapshot_late_join
            && snapshot.is_none()
            && archive.awaits_votes(cx.now),
        is_backfilling: archive.is_backfilling(),
        history_limit_frames: cx.config.session.history_limit_frames,
    }
}
