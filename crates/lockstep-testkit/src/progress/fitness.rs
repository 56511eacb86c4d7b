//! How much a peer's own path and machine allow. The better they are, the more is demanded for it.
//! Nothing here depends on how well the peer is doing.

use std::time::Duration;

use lockstep_client::{Game, Pacing};
use lockstep_proto::Rules;
use lockstep_server::SessionConfig;

use crate::Peer;
use crate::conditions::Direction;

/// A game that calls no more often than this only trickles.
const TRICKLE_INTERVAL: Duration = Duration::from_secs(1);
/// The longest time between the calls of a game that must keep up, and of one that must not stall.
pub(crate) const ABLE_CALL_GAP: Duration = Duration::from_millis(250);
const SWIFT_CALL_GAP: Duration = Duration::from_millis(35);
/// The longest that a machine which must keep up takes for its deepest rollback.
const ABLE_ROLLBACK_TIME: Duration = Duration::from_millis(100);
const ABLE_DRIFT_PPM: u64 = 20_000;
const SWIFT_JITTER: Duration = Duration::from_millis(5);
/// A path must carry datagrams of this size.
const ABLE_DATAGRAM_BYTES: usize = 600;
/// What a datagram of the stream costs beside its inputs, with IP and UDP headers.
const OVERHEAD_BYTES: u32 = 80;
/// A link repeats at least two frames of this size in each datagram.
const REPEATED_FRAME_BYTES: u32 = 192;
/// The checker's own copy of the longest run-ahead.
pub(super) const MAX_RUN_AHEAD_FRAMES: u32 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fitness {
    /// It is dead, asleep or cut off, or only trickles.
    Absent,
    /// It is there, but its path has no room for the stream, or its machine cannot keep up.
    Weak,
    /// It can follow the match, however long or lossy its path is.
    Able,
    /// It can also get its input to the relay in time.
    Sound,
    /// It gives nobody a reason to wait.
    Swift,
}

/// What a match asks of its members.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Load<'a> {
    pub(crate) session: &'a SessionConfig,
    pub(crate) rules: &'a Rules,
    /// The inputs and commands of one slot.
    pub(crate) slot_bytes_per_second: u32,
}

impl Fitness {
    pub(crate) fn of<G: Game>(peer: &Peer<G>, now: Duration, load: Load<'_>) -> Self {
        let (path, machine) = (&peer.conditions, &peer.machine);
        let is_paused = machine.is_paused(now) || machine.call_interval >= TRICKLE_INTERVAL;
        if !peer.is_active() || is_paused || path.is_cut() {
            return Self::Absent;
        }
        let (hz, gap) = (load.rules.sim_rate_hz.hz(), machine.longest_gap());
        let busy_percent = (machine.frame_cost() * hz).as_millis() / 10;
        let prediction_frames = peer.client.monitor().max_prediction_frames;
        let (room, loss) = (room(peer, load), path.loss_percent);
        let is_capped = (peer.client.choices().max_frames_per_call)
            .is_some_and(|cap| load.rules.sim_rate_hz.duration_of(cap) < gap * 2);

        let is_able = room >= 2.0
            && loss <= 30
            && path.max_datagram_bytes.is_none_or(|max| max >= ABLE_DATAGRAM_BYTES)
            && busy_percent <= 50
            && machine.frame_cost() * prediction_frames <= ABLE_ROLLBACK_TIME
            && gap <= ABLE_CALL_GAP
            && machine.drift_ppm() <= ABLE_DRIFT_PPM
            && !is_capped;
        let is_sound = room >= 3.0
            && loss <= 10
            && busy_percent <= 10
            && can_be_on_time(peer, load, prediction_frames);
        let is_swift = room >= 8.0
            && loss == 0
            && busy_percent <= 2
            && path.jitter <= SWIFT_JITTER
            && gap <= SWIFT_CALL_GAP;
        match (is_able, is_sound, is_swift) {
            (false, ..) => Self::Weak,
            (true, false, _) => Self::Able,
            (true, true, false) => Self::Sound,
            (true, true, true) => Self::Swift,
        }
    }
}

/// The longest from the relay sending something to its hearing the peer's answer, without a loss or
/// a queue.
pub(super) fn turnaround<G: Game>(peer: &Peer<G>) -> Duration {
    peer.conditions.longest_round_trip() + peer.machine.longest_gap() * 2
}

/// Whether the path, less its loss, carries the stream and half as much again for catching up.
pub(crate) fn has_room<G: Game>(peer: &Peer<G>, load: Load<'_>) -> bool {
    room(peer, load) * (1.0 - f64::from(peer.conditions.loss_percent) / 100.0) >= 1.5
}

/// How many times the stream fits into the path, in its tighter direction.
fn room<G: Game>(peer: &Peer<G>, load: Load<'_>) -> f64 {
    let overhead = OVERHEAD_BYTES * load.rules.sim_rate_hz.hz();
    let fits = |direction, slots: usize| {
        let stream = overhead + load.slot_bytes_per_second.saturating_mul(slots as u32);
        peer.conditions.bandwidth(direction).map_or(f64::MAX, f64::from) / f64::from(stream)
    };
    fits(Direction::Up, peer.client.slots().len()).min(fits(Direction::Down, load.rules.players()))
}

/// Whether the longest delay that the session allows covers the peer's path.
fn can_be_on_time<G: Game>(peer: &Peer<G>, load: Load<'_>, prediction_frames: u32) -> bool {
    let Load { rules, session, .. } = load;
    // Under rollback, a game that cannot predict past another player's grace runs that much late.
    let (longest_delay, wait) = match rules.pacing {
        Pacing::RunAhead => (MAX_RUN_AHEAD_FRAMES, 0),
        _ => (
            session.max_input_delay_frames.into(),
            rules.input_substitution_grace_frames.saturating_sub(prediction_frames),
        ),
    };
    // A frame that is too large to be repeated is sent again after a loss, and perhaps twice.
    let frame_bytes = load.slot_bytes_per_second / rules.sim_rate_hz.hz() * rules.players() as u32;
    let is_repaired = peer.conditions.loss_percent > 0 && frame_bytes > REPEATED_FRAME_BYTES;
    let trips = if is_repaired { 3 } else { 1 };
    let trip = rules.sim_rate_hz.frames_covering(turnaround(peer) * trips) + 2;
    !rules.substitutes() || trip + wait <= longest_delay.min(rules.max_frames_ahead / 2)
}
