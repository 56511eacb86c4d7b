//! Acts on the checksum vote: records what was agreed, announces desyncs, and has states fetched.

use lockstep_core::{Checkpoint, Frame, Slot, SlotSet};
use lockstep_proto::MatchInfo;
use lockstep_proto::history::History;
use lockstep_proto::wire::ToClient;

use super::broker::{Broker, Order};
use super::members::Members;
use super::roster::Roster;
use super::vote::{Electorate, Finding, Side, Vote};
use crate::RelayEvent;
use crate::connections::Member;
use crate::context::Context;

/// What a match's referee has to say.
#[derive(Debug, Clone, Copy)]
pub(crate) enum RefereeNews<'a> {
    Following(bool),
    Checkpoint(Checkpoint),
    State(Frame, Option<&'a [u8]>),
}

#[derive(Debug, Default)]
pub(super) struct Arbiter {
    vote: Vote,
    pub(super) broker: Broker,
}

impl Arbiter {
    /// The frame of the newest state that could serve as a snapshot.
    pub(super) fn snapshot_frame(&self, info: &MatchInfo) -> Option<Frame> {
        info.rules
            .snapshot_late_join
            .then(|| self.vote.latest_agreed())
            .flatten()
            .map(|side| side.checkpoint.frame)
    }

    /// Whether that state rests on fewer than half of the seats, because the others were away.
    pub(super) fn snapshot_is_doubtful(&self, roster: &Roster) -> bool {
        let is_minority =
            |side: Side| !side.has_referee && side.seats.len() * 2 < roster.seats().len();
        self.vote.latest_agreed().is_some_and(is_minority)
    }

    /// Counts a player's checksum, unless it is of a frame that cannot have one.
    pub(super) fn cast(
        &mut self,
        cx: &Context,
        info: &MatchInfo,
        roster: &Roster,
        history: &History,
        seat: Slot,
        checkpoint: Checkpoint,
    ) {
        let frame = checkpoint.frame;
        if frame > Frame::ZERO
            && frame <= history.complete()
            && frame.0.is_multiple_of(info.rules.checksum_interval_frames)
        {
            self.vote.cast(cx.now, Some(seat), checkpoint, electorate(roster));
        }
    }

    pub(super) fn hear_referee(&mut self, cx: &Context, roster: &Roster, news: RefereeNews<'_>) {
        match news {
            RefereeNews::Following(refereed) => self.vote.refereed = refereed,
            RefereeNews::Checkpoint(checkpoint) => {
                self.vote.cast(cx.now, None, checkpoint, electorate(roster))
            }
            RefereeNews::State(frame, state) => self.broker.hear_referee(frame, state),
        }
    }

    pub(super) fn heal(&mut self, cx: &mut Context, info: &MatchInfo, member: Member) {
        let at_least = member.seat.and_then(|seat| self.vote.healing_from(seat));
        match at_least.filter(|_| info.rules.snapshot_late_join) {
            Some(at_least) => self.broker.order(Order { member, at_least }),
            None => cx.connections.tell(member.connection, &ToClient::CannotHeal),
        }
    }

    /// Repeats a desync that concerns `seat`, which may have been announced while it was away.
    pub(super) fn remind(&self, cx: &mut Context, roster: &Roster, seat: Slot) -> Option<()> {
        let (frame, is_blamed) = self.vote.standing_desync(seat)?;
        let blamed = roster.slots(|it| is_blamed && it.name == seat);
        cx.connections.tell(roster.get(seat)?.connection()?, &ToClient::Desync { frame, blamed });
        Some(())
    }

    /// The seat's client has a new state.
    pub(super) fn pardon(&mut self, seat: Slot) {
        self.vote.pardon(seat);
    }

    pub(super) fn tick(&mut self, cx: &Context, roster: &Roster) {
        self.vote.close_overdue(cx.now, electorate(roster));
    }

    pub(super) fn poll(&mut self, cx: &mut Context, info: &MatchInfo, members: &mut Members) {
        while let Some(finding) = self.vote.findings.pop_front() {
            match finding {
                Finding::Agreed(checkpoint) => {
                    cx.emit(|| RelayEvent::Agreed { id: info.id, checkpoint });
                    cx.connections
                        .queue(members.audience.connections(), &ToClient::Agreed { checkpoint });
                }
                Finding::Desync { blamed, sides } => {
                    let frame = sides[0].checkpoint.frame;
                    let blamed: SlotSet =
                        blamed | members.roster.slots(|seat| blamed.contains(seat.name));
                    tracing::warn!(id = %info.id, %frame, ?blamed, "desync");
                    cx.stats.desyncs += 1;
                    cx.connections
                        .announce(members.connections(), &ToClient::Desync { frame, blamed });
                    if cx.config.session.desync_reports {
                        self.broker.exchange(sides);
                    }
                }
            }
        }

        self.broker.poll_evidence(cx, info, &members.roster, &mut members.courier);
        for (member, snapshot) in
            self.broker.poll_orders(cx, info, &members.roster, || self.vote.latest_agreed())
        {
            if members.catch_up.settle(member, snapshot.as_ref()) {
                continue;
            }
            match snapshot {
                Some(snapshot) => {
                    cx.stats.snapshots += 1;
                    members.courier.send(member.connection, snapshot.parcel);
                }
                None => cx.connections.tell(member.connection, &ToClient::CannotHeal),
            }
        }
    }
}

fn electorate(roster: &Roster) -> Electorate {
    Electorate {
        seated: roster.names(|_| true),
        connected: roster.names(|seat| seat.player.is_some()),
    }
}
