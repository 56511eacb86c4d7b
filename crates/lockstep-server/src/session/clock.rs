//! The match's clock. When the whole match has stalled, the clock is moved to where the players are,
//! so that they go on at normal speed.

use std::time::Duration;

use lockstep_core::{Anchor, Frame, Rate, Status};
use lockstep_proto::Rules;
use lockstep_proto::history::History;

use super::roster::Roster;
use crate::context::Context;

/// Less lag than this is jitter, and the players make it up.
const MAX_LAG: Duration = Duration::from_millis(100);
const MAX_LAG_FRAMES: u32 = 3;
/// A match without a shared clock may run this much faster than the relay's, as one part in so many.
const DRIFT_DIVISOR: u32 = 20;

/// The anchor to move to, if even the player furthest ahead has fallen behind `anchor`.
pub(super) fn slipped(
    cx: &Context,
    anchor: Anchor,
    rate: Rate,
    roster: &Roster,
    history: &History,
) -> Option<Anchor> {
    let allowed = rate.frames_covering(MAX_LAG).max(MAX_LAG_FRAMES);
    let mut leader: Option<Anchor> = None;
    for seat in roster.seats() {
        let track = seat.track(history);
        let Some(player) =
            seat.player.as_ref().filter(|_| track.last().status() == Status::Present)
        else {
            continue;
        };
        let one_way =
            cx.connections.link(player.connection)?.round_trip().median().unwrap_or_default() / 2;
        // The frame that the player was about to run when it stamped its newest input.
        let frame = track.end() - 1 - player.delay_frames;
        if anchor.frames_due(cx.now - one_way, rate) <= frame + 1 + allowed {
            return None;
        }
        if leader.is_none_or(|leader| frame > leader.frame) {
            leader = Some(Anchor { frame, at: cx.now + one_way });
        }
    }
    leader
}

/// The first frame that no player may stamp yet.
pub(super) fn stamp_limit(cx: &Context, anchor: Anchor, rules: &Rules, history: &History) -> Frame {
    let elapsed = rules.sim_rate_hz.frames_in(cx.now.since(anchor.at));
    let by_time = anchor.frame + elapsed + elapsed / DRIFT_DIVISOR + rules.max_frames_ahead;
    by_time.min(history.complete()) + rules.max_frames_ahead
}
