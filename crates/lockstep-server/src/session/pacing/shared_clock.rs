//! Rollback pacing: frames are due on the relay's clock. When the whole match has stalled, the clock
//! is moved back to where the players are, so that they go on at normal speed.

use std::time::Duration;

use lockstep_core::{Anchor, Frame, MedianFilter, Rate, Status, Time};
use lockstep_link::PROBE_INTERVAL;
use lockstep_proto::Rules;
use lockstep_proto::history::History;
use lockstep_proto::wire::ToClient;

use super::delay_advice::{Advice, DelayAdvice};
use crate::config::SessionConfig;
use crate::outbox::{Links, Outbox};
use crate::session::seats::{PerPlayer, Player, Roster};

/// A lag within either of these is jitter, and the players make it up.
const MAX_LAG: Duration = Duration::from_millis(100);
const MAX_LAG_FRAMES: u32 = 3;
/// A link needs more delay once its inputs come this close to being substituted.
const GRACE_MARGIN_FRAMES: u32 = 2;
/// At a raised speed, this much of the way from the relay is left to prediction.
const PREDICTED_FRAMES: u32 = 4;
/// For this long after a stall, inputs that are still on their way may show that there was none.
const DOUBT_TIME: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct SharedClock {
    anchor: Anchor,
    /// The anchor before the latest stall, and until when the clock may go back to it.
    before_stall: Option<(Anchor, Time)>,
    /// The rate at a speed of 100%, and at the speed in force.
    base_rate: Rate,
    rate: Rate,
    trips: PerPlayer<Trips>,
    advice: DelayAdvice,
    max_advised_frames: u32,
}

/// How long a player's inputs take from being read to arriving here. Unlike their lateness, this
/// does not depend on the delay, so advice that is based on it does not change its own cause.
#[derive(Debug, Default)]
struct Trips {
    samples: MedianFilter,
    next_sample: Time,
}

impl SharedClock {
    pub(super) fn new(
        config: &SessionConfig,
        rules: &Rules,
        anchor: Anchor,
        speed_percent: u32,
    ) -> Self {
        Self {
            anchor,
            before_stall: None,
            base_rate: rules.sim_rate_hz,
            rate: rules.sim_rate_hz.at_speed(speed_percent),
            trips: PerPlayer::new(rules.players()),
            advice: DelayAdvice::new(rules.players()),
            max_advised_frames: config.max_input_delay_frames.into(),
        }
    }

    pub(super) fn anchor(&self) -> Anchor {
        self.anchor
    }

    /// Whether no advice can raise the player's delay.
    pub(super) fn is_delay_capped(&self, rules: &Rules, player: &Player) -> bool {
        player.delay_frames >= self.max_advised_frames.min(rules.max_delay_frames())
    }

    /// Goes on at this speed: from `resumed` after a pause, and otherwise from the frame that is due next.
    pub(super) fn set_tempo(&mut self, now: Time, speed_percent: u32, resumed: Option<Anchor>) {
        let rate = self.base_rate.at_speed(speed_percent);
        self.before_stall.take_if(|_| resumed.is_some() || rate != self.rate);
        if let Some(Anchor { frame, at }) = resumed {
            // A player whose inputs are far ahead must not skip the others there with a short pause.
            let reached = self.anchor.frames_due(at, self.rate).max(self.anchor.frame + 1) - 1;
            self.anchor = Anchor { frame: frame.min(reached), at };
        } else if rate != self.rate && now > self.anchor.at {
            let frame = self.anchor.frames_due(now, self.rate);
            self.anchor = Anchor { frame, at: self.anchor.due(frame, self.rate) };
        }
        self.rate = rate;
    }

    /// A player's inputs up to `end` have arrived.
    pub(super) fn note_inputs(&mut self, now: Time, player: &Player, end: Frame) {
        let trips = self.trips.get_or_insert_with(player, Trips::default);
        if now >= trips.next_sample && now >= self.anchor.at {
            trips.next_sample = now + PROBE_INTERVAL;
            trips
                .samples
                .push(now.since(self.anchor.due(frame_when_stamped(player, end), self.rate)));
        }
    }

    /// Advises the delay with which a player's inputs reach the relay by their frame: to everyone if
    /// each has a delay of its own, and otherwise to those who would be substituted.
    pub(super) fn advise(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        rules: &Rules,
        roster: &Roster,
        history: &History,
    ) {
        let tolerated = rules.first_delay_frames() + rules.input_substitution_grace_frames;
        // Above its own rate, a match outruns the prediction that was chosen for it.
        let longest = roster.player_connections().filter_map(|id| out.round_trip(id)).max();
        let way_down = self.rate.frames_covering(longest.unwrap_or_default() / 2);
        let unpredicted =
            (self.rate > self.base_rate).then(|| way_down.saturating_sub(PREDICTED_FRAMES));
        for player in roster.players() {
            let trip = self.trips.get(player).and_then(|trips| trips.samples.high());
            let trip_frames = trip.map_or(0, |trip| self.rate.frames_covering(trip));
            let track = history.track(player.seat);
            let is_substituted = track.last().status() == Status::Substituted;
            // A player sends only inputs that lie past its substitutes. Those may be further ahead of
            // the complete frames than its delay, and then there would be no trip to measure.
            let lead_frames = track.end().since(history.complete()) + 1;
            let trip_frames =
                if is_substituted { trip_frames.max(lead_frames) } else { trip_frames };
            let is_at_risk = rules.substitutes()
                && (is_substituted || trip_frames + GRACE_MARGIN_FRAMES > tolerated);
            let needed = if rules.per_player_delay || is_at_risk { trip_frames } else { 0 };
            let needed = unpredicted.map_or(needed, |frames| trip_frames + frames);
            let delay_frames = needed.min(self.max_advised_frames);
            self.advice.give(now, out, player, Advice { delay_frames, hold_frames: 0 });
        }
    }

    /// The players must get the new anchor before whatever ends the stall, or they would fast-forward.
    pub(super) fn move_if_stalled(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        history: &History,
    ) {
        self.before_stall.take_if(|(_, until)| now >= *until);
        let lagging = self.lagging_leader(now, out, roster, history);
        if lagging.is_some() {
            let before = self.before_stall.map_or(self.anchor, |(before, _)| before);
            self.before_stall = Some((before, now + DOUBT_TIME));
        }
        if let Some(anchor) = lagging.or_else(|| self.lone_runner(now, roster, history)) {
            self.anchor = anchor;
            out.announce(roster.player_connections(), &ToClient::Clock { anchor });
        }
    }

    /// Where the only player is, if that is ahead of the clock. It waits for nobody, so it has played on through
    /// an outage which looked like a stall.
    fn lone_runner(&self, now: Time, roster: &Roster, history: &History) -> Option<Anchor> {
        let (before, _) = self.before_stall.filter(|_| roster.playing().count() == 1)?;
        let seat = roster.playing().next()?;
        let frame = frame_when_stamped(seat.player.as_ref()?, seat.track(history).end());
        let frame = frame.min(before.frames_due(now, self.rate));
        (frame > self.anchor.frames_due(now, self.rate) + self.allowed_lag_frames())
            .then_some(Anchor { frame, at: now })
    }

    fn allowed_lag_frames(&self) -> u32 {
        self.rate.frames_covering(MAX_LAG).max(MAX_LAG_FRAMES)
    }

    /// Where the player furthest ahead is, if even that one has fallen behind the clock.
    fn lagging_leader(
        &self,
        now: Time,
        links: &impl Links,
        roster: &Roster,
        history: &History,
    ) -> Option<Anchor> {
        let allowed = self.allowed_lag_frames();
        let mut leader: Option<Anchor> = None;
        for player in roster.players() {
            let track = history.track(player.seat);
            if track.last().status() != Status::Present {
                continue;
            }
            let one_way =
                links.link(player.connection)?.round_trip().median().unwrap_or_default() / 2;
            let frame = frame_when_stamped(player, track.end());
            if self.anchor.frames_due(now - one_way, self.rate) <= frame + 1 + allowed {
                return None;
            }
            if leader.is_none_or(|leader| frame > leader.frame) {
                leader = Some(Anchor { frame, at: now + one_way });
            }
        }
        leader
    }
}

/// The frame that `player` was about to run when it stamped the input before `end`.
fn frame_when_stamped(player: &Player, end: Frame) -> Frame {
    end - 1 - player.delay_frames
}
