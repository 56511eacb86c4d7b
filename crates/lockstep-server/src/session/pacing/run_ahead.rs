//! Run-ahead pacing: measures the links, has the governor choose the run-ahead and the rate, and
//! announces each change as a directive. It also says how long inputs may be held to group them.

use std::time::Duration;

use lockstep_core::run_ahead::{Decision, Governor, PlayerMetrics, grouping_interval};
use lockstep_core::{Anchor, CommandId, Damper, Frame, Rate, Slot, Time};
use lockstep_link::{KEEP_ALIVE, Link};
use lockstep_proto::history::History;
use lockstep_proto::limits::{LINK_SILENCE, link_pace};
use lockstep_proto::{Directive, DirectiveLog, Rules};

use super::delay_advice::{Advice, DelayAdvice};
use super::latency::{Trip, cushion_frames, latency};
use super::rate_limit::RateLimit;
use crate::config::SessionConfig;
use crate::outbox::{Links, Outbox};
use crate::session::inputs::CROWD_SEATS;
use crate::session::seats::{PerPlayer, Roster};

/// A group must leave before the link's keep-alive does, or that goes out empty.
const MAX_GROUP: Duration = KEEP_ALIVE.saturating_sub(Duration::from_millis(5));
/// On a link that loses this much, grouping would make each loss cost too long.
const UNGROUPED_LOSS_PERCENT: u8 = 1;
const USUAL_SLACK_PERCENT: u32 = 10;

#[derive(Debug)]
pub(crate) struct RunAhead {
    start: Anchor,
    /// The governor works on the match's own time, in which a higher speed makes every path longer.
    speed_percent: u32,
    governor: Governor,
    is_fixed: bool,
    damper: Damper,
    rate_limit: RateLimit,
    advice: DelayAdvice,
    announced: Setting,
    next_id: CommandId,
    trips: PerPlayer<Trip>,
    /// The latest trip of each unfinished player, in the match's time. Zero if there is none yet.
    measured: Vec<(Slot, Duration)>,
    /// The largest error of those trips.
    error: Duration,
    metrics: Vec<PlayerMetrics>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Setting {
    run_ahead_frames: u32,
    rate: Rate,
    /// The slowest player, while it is given a higher rate than the others to show what it can do.
    on_trial: Option<Slot>,
}

impl RunAhead {
    pub(super) fn new(
        config: &SessionConfig,
        rules: &Rules,
        start: Anchor,
        speed_percent: u32,
        directives: &DirectiveLog,
    ) -> Self {
        let mut governor = Governor::new(rules.sim_rate_hz);
        governor.min_rate = rules.min_sim_rate_hz;
        governor.slack_percent = rules.run_ahead_slack_percent;
        governor.min_run_ahead_frames = rules.min_run_ahead_frames;
        let last = directives.run_ahead_commands().last();
        let run_ahead_frames = last.map_or(rules.min_run_ahead_frames, |it| it.run_ahead_frames);
        let rate = last.map_or(rules.sim_rate_hz, |it| it.rate);
        Self {
            start,
            speed_percent,
            governor,
            is_fixed: config.is_run_ahead_fixed,
            damper: Damper::new(run_ahead_frames),
            rate_limit: RateLimit::new(start.at),
            advice: DelayAdvice::new(rules.players()),
            announced: Setting { run_ahead_frames, rate, on_trial: None },
            next_id: last.map_or(CommandId::default(), |it| it.id + 1),
            trips: PerPlayer::new(rules.players()),
            measured: Vec::new(),
            error: Duration::ZERO,
            metrics: Vec::new(),
        }
    }

    pub(super) fn start(&self) -> Anchor {
        self.start
    }

    /// Goes on at this speed, and from `resumed` after a pause.
    pub(super) fn set_tempo(&mut self, now: Time, speed_percent: u32, resumed: Option<Anchor>) {
        (self.start, self.speed_percent) = (resumed.unwrap_or(self.start), speed_percent);
        self.rate_limit.note_change(now);
    }

    /// How long a frame lasts if nobody holds the match up. With more than the usual slack, players
    /// can brake all the time.
    pub(crate) fn longest_period(&self) -> Duration {
        let period = self.announced.rate.at_speed(self.speed_percent).period();
        if self.governor.slack_percent > USUAL_SLACK_PERCENT { period * 11 / 10 } else { period }
    }

    /// The seat for whose machine the match runs below the session's rate.
    pub(super) fn slowed_by(&self) -> Option<Slot> {
        self.rate_limit.slowest().filter(|_| self.announced.on_trial.is_some())
    }

    /// Returns how long the relay may hold inputs. None if no player is connected.
    pub(super) fn govern(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        rules: &Rules,
        roster: &Roster,
        history: &History,
        directives: &mut DirectiveLog,
    ) -> Option<Duration> {
        let mut decision = self.decide(now, out, roster)?;
        if self.is_fixed {
            decision.run_ahead_frames = rules.min_run_ahead_frames;
        } else {
            self.advise(now, out, rules, roster, decision);
        }
        let max_hold = grouping_interval(decision.run_ahead_frames, decision.rate) / 2;

        decision.run_ahead_frames = self.damper.update(now, decision.run_ahead_frames);
        let Decision { run_ahead_frames, rate, slowest, slowest_rate, .. } = decision;
        let on_trial = (slowest_rate > rate).then_some(slowest);
        let setting = Setting { run_ahead_frames, rate, on_trial };
        if setting != self.announced {
            if rate != self.announced.rate {
                self.rate_limit.note_change(now);
            }
            self.announced = setting;
            // No player can have run this frame, since the others' inputs for it are sent later.
            directives.push_applied(self.announce(out, roster, decision, history.end()));
        }
        Some(max_hold.max(rate.period()) * 100 / self.speed_percent)
    }

    fn decide(&mut self, now: Time, links: &impl Links, roster: &Roster) -> Option<Decision> {
        let rate = self.announced.rate;
        let faster = self.governor.one_step_faster(rate);
        let reports = roster.unfinished_players().map(|player| (player.seat, player.report));
        let bearable_hz = self.rate_limit.bearable_hz(now, rate, faster, reports);
        let latency = self.measure(links, roster).map_or(Duration::ZERO, |path| {
            latency(path, self.error, rate, self.governor.slack_percent)
        });
        // The cushion and the rounding are the same for all, so everyone has the longest path's latency.
        self.metrics.clear();
        let players = roster.unfinished_players();
        self.metrics.extend(players.map(|it| PlayerMetrics::new(it.seat, latency, bearable_hz)));
        if self.metrics.is_empty() {
            return None;
        }
        let mut decision = self.governor.decide(rate, &self.metrics);
        decision.slowest = self.rate_limit.slowest().unwrap_or(decision.slowest);
        Some(decision)
    }

    /// Measures each player's trip, and returns the longest path from one player to another. That goes
    /// through the relay, so it takes half of each one's trip.
    fn measure(&mut self, links: &impl Links, roster: &Roster) -> Option<Duration> {
        let period = self.announced.rate.at_speed(self.speed_percent).period();
        let (mut longest, mut second) = (None, None);
        self.measured.clear();
        self.error = Duration::ZERO;
        for player in roster.unfinished_players() {
            let meter = self.trips.get_or_insert_with(player, Trip::default);
            let trip = links.link(player.connection).and_then(|link| meter.measure(link, period));
            let trip = trip.map(|it| it * self.speed_percent / 100);
            self.error = self.error.max(meter.error() * self.speed_percent / 100);
            self.measured.push((player.seat, trip.unwrap_or_default()));
            (longest, second) = (longest.max(trip), second.max(longest.min(trip)));
        }
        longest.map(|it| (it + second.unwrap_or(it)) / 2 + self.wait_at_relay(roster))
    }

    /// How much longer the relay may hold an input than the half frame that a latency allows for. No
    /// round trip shows that wait.
    fn wait_at_relay(&self, roster: &Roster) -> Duration {
        let period = self.announced.rate.period();
        let hold = match roster.seats().len() {
            ..=2 => Duration::ZERO,
            // This gap between datagrams is the same at any speed.
            3..=CROWD_SEATS => self.governor.session_rate.period() / 2 * self.speed_percent / 100,
            _ => period,
        };
        hold.saturating_sub(period / 2)
    }

    /// Gives each player a delay of its own if the rules call for one, and lets it hold its inputs for
    /// as many frames as the run-ahead has to spare on its path. A hold does not count as latency, or it
    /// would raise the run-ahead that allows it.
    fn advise(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        rules: &Rules,
        roster: &Roster,
        Decision { run_ahead_frames, rate, .. }: Decision,
    ) {
        let (real_rate, slack) = (rate.at_speed(self.speed_percent), rules.run_ahead_slack_percent);
        let has_own_delay = rules.per_player_delay || rules.substitutes();
        let slack_frames = (run_ahead_frames * slack).div_ceil(100);
        let longest_hold = longest_hold_frames(rules, run_ahead_frames, real_rate);
        let wait_at_relay = self.wait_at_relay(roster);

        let mut shortest_hold = u32::MAX;
        for (player, &(seat, own)) in roster.unfinished_players().zip(&self.measured) {
            let others = self.measured.iter().filter(|(other, _)| *other != seat);
            let farthest = others.map(|&(_, trip)| trip).max().unwrap_or(own);
            let mut path = (own + farthest) / 2;
            if has_own_delay {
                path = path.max(own);
            }
            // Half a period is added, since the players' frames do not begin together.
            let path_frames = rate.frames_covering(path + wait_at_relay + rate.period() / 2);
            let spare_frames = run_ahead_frames.saturating_sub(slack_frames + path_frames);

            let link = out.link(player.connection);
            let loss = link.map(Link::loss_percent);
            let may_hold =
                !rules.per_player_delay && loss.is_some_and(|loss| loss < UNGROUPED_LOSS_PERCENT);
            let hold_frames = if may_hold { spare_frames.min(longest_hold) } else { 0 };
            shortest_hold = shortest_hold.min(hold_frames);

            // Everyone brakes by the shared run-ahead's cushion. And that run-ahead has a limit, but a
            // player whose delay is less than its round trip could never get ahead of its substitutes.
            let own = own + wait_at_relay;
            let least_frames = rate.frames_covering(own) + cushion_frames(run_ahead_frames, slack);
            let own_frames = self
                .governor
                .run_ahead_for(latency(own, self.error, rate, slack), rate)
                .max(least_frames);
            let delay_frames = if has_own_delay { own_frames } else { 0 };

            // A silent player is sent only keep-alives. When it wakes, it knows the match as of the last
            // one, and hears no more for a round trip. Its first inputs must last that long, or they
            // would end its substitutes and then make the others wait.
            let is_silent = link.is_some_and(|it| now.since(it.last_heard()) >= LINK_SILENCE);
            let lead_frames = if is_silent && rules.substitutes() {
                real_rate.frames_covering(KEEP_ALIVE) + rate.frames_covering(own)
            } else {
                0
            };
            let advice = Advice { delay_frames, hold_frames };
            self.advice.give_with_lead(now, out, player, advice, lead_frames);
        }
        for connection in roster.player_connections() {
            out.set_pace(connection, link_pace(real_rate, shortest_hold));
        }
    }

    /// Sends the slowest player its own copy of the directive, and returns the others' copy.
    fn announce(
        &mut self,
        out: &mut impl Outbox,
        roster: &Roster,
        decision: Decision,
        frame: Frame,
    ) -> Directive {
        let [for_others, for_slowest] =
            decision.commands(self.next_id, frame).map(Directive::RunAhead);
        self.next_id = self.next_id + 1;
        let slowest = roster.player(decision.slowest).map(|player| player.connection);
        let others = roster.connections().filter(|&connection| Some(connection) != slowest);
        out.queue(others, &for_others.to_message());
        out.queue(slowest, &for_slowest.to_message());
        for_others
    }
}

fn longest_hold_frames(rules: &Rules, run_ahead_frames: u32, rate: Rate) -> u32 {
    let by_run_ahead = rate.frames_in(grouping_interval(run_ahead_frames, rate));
    let frames = by_run_ahead.min(rate.frames_in(MAX_GROUP).saturating_sub(1));
    if rules.substitutes() { frames.min(rules.input_substitution_grace_frames / 4) } else { frames }
}
