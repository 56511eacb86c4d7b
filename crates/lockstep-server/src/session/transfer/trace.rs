//! Finds the first frame of a desync. One player of each side runs the frames since the checksum before
//! again, and sends a *trace*: the checksum of the state after each.

use lockstep_core::{Checkpoint, Checksum, Frame, Slot, SlotSet, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::limits::{MAX_TRACE_FRAMES, TRANSFER_TIMEOUT};
use lockstep_proto::wire::{Features, List, ToClient};

use crate::member::Member;
use crate::outbox::{Attempt, Links, Outbox};
use crate::session::checksums::Side;
use crate::session::seats::Roster;

/// What two traces show.
#[derive(Debug, Clone, Copy)]
pub(super) enum Verdict {
    /// The first states that differ, and who can make them.
    First([Side; 2]),
    /// For these seats, the frames gave another state than they did in the match.
    Unrepeated(SlotSet),
}

#[derive(Debug)]
pub(super) struct Tracing {
    tracers: [Tracer; 2],
    until: Time,
}

#[derive(Debug)]
struct Tracer {
    seat: Slot,
    connection: ConnectionId,
    /// What it had in the match.
    checkpoint: Checkpoint,
    trace: Option<Vec<Checksum>>,
}

impl Tracing {
    /// Asks the first player of each side. None if one has no player, or one that cannot trace.
    pub(super) fn start(
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        sides: [Side; 2],
    ) -> Option<Self> {
        let [first, second] = sides.map(|Side { checkpoint, seats, .. }| {
            let player = seats.iter().find_map(|seat| roster.player(seat))?;
            let (seat, connection) = (player.seat, player.connection);
            out.supports(connection, Features::TRACES).then_some(Tracer {
                seat,
                connection,
                checkpoint,
                trace: None,
            })
        });
        let tracers = [first?, second?];
        let request = ToClient::SendTrace { frame: sides[0].checkpoint.frame };
        out.announce(tracers.each_ref().map(|it| it.connection), &request);
        Some(Self { tracers, until: now + TRANSFER_TIMEOUT })
    }

    pub(super) fn hear(&mut self, member: Member, frame: Frame, checksums: List<'_, Checksum>) {
        let is_asked =
            |it: &&mut Tracer| (it.connection, it.checkpoint.frame) == (member.connection, frame);
        if let Some(tracer) = self.tracers.iter_mut().find(is_asked) {
            let most = MAX_TRACE_FRAMES.min(frame.0) as usize + 1;
            let trace: Vec<_> = checksums.iter().take(most + 1).collect();
            tracer.trace.get_or_insert(if trace.len() <= most { trace } else { Vec::new() });
        }
    }

    /// It has failed if a trace is missing, or the two do not start from one state.
    pub(super) fn poll(&self, now: Time, links: &impl Links) -> Attempt<Verdict> {
        let [Some(left), Some(right)] = self.tracers.each_ref().map(|it| it.trace.as_ref()) else {
            let may_come = |it: &Tracer| {
                it.trace
                    .as_ref()
                    .map_or(links.link(it.connection).is_some(), |trace| !trace.is_empty())
            };
            let is_pending = now < self.until && self.tracers.iter().all(may_come);
            return if is_pending { Attempt::Pending } else { Attempt::Failed };
        };
        if left.is_empty() || left.len() != right.len() || left[0] != right[0] {
            return Attempt::Failed;
        }
        let traces = self.tracers.iter().zip([left, right]);
        let unrepeated = traces.filter(|(it, trace)| trace.last() != Some(&it.checkpoint.checksum));
        let unrepeated: SlotSet = unrepeated.map(|(it, _)| it.seat).collect();
        let first = left.iter().zip(right).position(|(left, right)| left != right);
        let Some(index) = first.filter(|_| unrepeated.is_empty()) else {
            return Attempt::Done(Verdict::Unrepeated(unrepeated));
        };
        let side = |tracer: &Tracer, trace: &[Checksum]| {
            let frame = tracer.checkpoint.frame - (trace.len() - 1 - index) as u32;
            let checkpoint = Checkpoint { frame, checksum: trace[index] };
            Side { checkpoint, seats: tracer.seat.into(), has_referee: false }
        };
        Attempt::Done(Verdict::First([side(&self.tracers[0], left), side(&self.tracers[1], right)]))
    }
}
