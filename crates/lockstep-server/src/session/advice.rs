//! The input delay that suits one player's link.

use std::time::Duration;

use lockstep_core::{Anchor, Damper, Frame, MedianFilter, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::Rules;
use lockstep_proto::wire::ToClient;

use crate::context::Context;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(90);
/// A link needs more delay once its inputs come this close to being substituted.
const GRACE_MARGIN_FRAMES: u32 = 2;

#[derive(Debug)]
pub(super) struct Advisor {
    /// From when an input was due to be read until it arrived. Unlike lateness, this does not
    /// depend on the delay, so the advice cannot chase its own effect.
    trips: MedianFilter,
    next_sample: Time,
    damper: Damper,
    told: (u32, u32),
}

impl Default for Advisor {
    fn default() -> Self {
        Self {
            trips: MedianFilter::default(),
            next_sample: Time::ZERO,
            damper: Damper::new(0),
            told: (0, 0),
        }
    }
}

impl Advisor {
    /// An input has arrived that the player stamped just before running `frame`.
    pub(super) fn observe(&mut self, now: Time, frame: Frame, clock: Anchor, rules: &Rules) {
        if now >= self.next_sample && now >= clock.at {
            self.next_sample = now + SAMPLE_INTERVAL;
            self.trips.push(now.since(clock.due(frame, rules.sim_rate_hz)));
        }
    }

    /// Under rollback, the delay with which the player's inputs reach the relay by their frame; or 0
    /// if the session's own delay will do.
    pub(super) fn needed_on_the_clock(&self, rules: &Rules, is_substituted: bool) -> u32 {
        let trip = self.trips.high().map_or(0, |trip| rules.sim_rate_hz.frames_covering(trip));
        let tolerated = rules.first_delay_frames() + rules.input_substitution_grace_frames;
        let is_at_risk =
            rules.substitutes() && (is_substituted || trip + GRACE_MARGIN_FRAMES > tolerated);
        if rules.per_player_delay || is_at_risk { trip } else { 0 }
    }

    /// Steadies `needed_frames`, and tells the player if the advice has changed.
    pub(super) fn advise(
        &mut self,
        cx: &mut Context,
        player: ConnectionId,
        needed_frames: u32,
        hold_frames: u32,
    ) {
        let delay_frames = self.damper.update(cx.now, needed_frames);
        if std::mem::replace(&mut self.told, (delay_frames, hold_frames))
            != (delay_frames, hold_frames)
        {
            cx.connections.queue([player], &ToClient::Advice { delay_frames, hold_frames });
        }
    }
}
