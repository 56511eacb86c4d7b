//! The relay as run-ahead's packet router: governs the run-ahead and the rate, and says how long each
//! player may hold its inputs to group them.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::run_ahead::{
    Decision, Governor, PlayerMetrics, RunAheadCommand, grouping_interval,
};
use lockstep_core::{CommandId, Damper, Frame, Rate, Slot, Time};
use lockstep_link::{ConnectionId, Link};
use lockstep_proto::Rules;
use lockstep_proto::wire::ToClient;

use super::feed::Feed;
use super::roster::Roster;
use super::standings::loss_percent;
use super::throttle::Throttle;
use crate::context::Context;

/// Joiners are sent this many of the latest commands, which covers any not yet in force.
const KEPT_COMMANDS: usize = 4;
/// A group must leave before the link's keep-alive does, or that goes out empty.
const MAX_GROUP: Duration = Duration::from_millis(95);
/// On a link that loses this much, grouping would make each loss cost too long.
const UNGROUPED_LOSS_PERCENT: u8 = 1;
/// On a link that loses this much, the run-ahead has to cover a loss.
const COVERED_LOSS_PERCENT: u8 = 2;

#[derive(Debug)]
pub(super) struct Router {
    governor: Governor,
    damper: Damper,
    /// The copies for all but the slowest player, oldest first.
    commands: VecDeque<RunAheadCommand>,
    /// Who has been given a higher rate than the others.
    favoured: Option<Slot>,
    throttle: Throttle,
    metrics: Vec<PlayerMetrics>,
}

impl Router {
    /// A router that carries on from `commands`, which are empty in a new match.
    pub(super) fn new(rules: &Rules, start: Time, mut commands: VecDeque<RunAheadCommand>) -> Self {
        let mut governor = Governor::new(rules.sim_rate_hz);
        governor.min_rate = rules.min_sim_rate_hz;
        governor.slack_percent = rules.run_ahead_slack_percent;
        governor.min_run_ahead_frames = rules.min_run_ahead_frames;
        commands.drain(..commands.len().saturating_sub(KEPT_COMMANDS));
        let mut router = Self {
            governor,
            damper: Damper::new(0),
            commands,
            favoured: None,
            throttle: Throttle::new(start),
            metrics: Vec::new(),
        };
        router.damper = Damper::new(router.current().0);
        router
    }

    pub(super) fn greet(&self, cx: &mut Context, connection: ConnectionId) {
        self.commands.iter().for_each(|&command| {
            cx.connections.queue([connection], &ToClient::RunAhead { command })
        });
    }

    /// The seat for whose machine the match runs below the session's rate.
    pub(super) fn slowed_by(&self) -> Option<Slot> {
        self.throttle.slowest().filter(|_| self.favoured.is_some())
    }

    pub(super) fn govern(
        &mut self,
        cx: &mut Context,
        rules: &Rules,
        roster: &mut Roster,
        feed: &mut Feed,
        spectators: impl Iterator<Item = ConnectionId>,
    ) {
        let (run_ahead_frames, rate) = self.current();
        self.measure(cx, roster, rate);
        if self.metrics.is_empty() {
            return;
        }
        let mut decision = self.governor.decide(rate, &self.metrics);
        decision.slowest = self.throttle.slowest().unwrap_or(decision.slowest);
        self.advise(cx, rules, roster, decision);
        let router_grouping = grouping_interval(decision.run_ahead_frames, decision.rate) / 2;
        feed.max_hold = router_grouping.max(decision.rate.period());

        decision.run_ahead_frames = self.damper.update(cx.now, decision.run_ahead_frames);
        let favoured = (decision.slowest_rate > decision.rate).then_some(decision.slowest);
        if (decision.run_ahead_frames, decision.rate, favoured)
            != (run_ahead_frames, rate, self.favoured)
        {
            if decision.rate != rate {
                self.throttle.note_change(cx.now);
            }
            self.favoured = favoured;
            // No player can have run this frame, since the others' inputs for it come after the command.
            self.announce(cx, roster, spectators, decision, feed.history().end());
        }
    }

    fn current(&self) -> (u32, Rate) {
        let first = (self.governor.min_run_ahead_frames, self.governor.session_rate);
        self.commands.back().map_or(first, |command| (command.run_ahead_frames, command.rate))
    }

    fn measure(&mut self, cx: &Context, roster: &Roster, rate: Rate) {
        let players =
            roster.seats().iter().filter_map(|seat| Some((seat.name, seat.player.as_ref()?)));
        let reports = players.clone().map(|(slot, player)| (slot, player.report));
        let logic_rate_hz = self.throttle.slowest_hz(cx.now, &self.governor, rate, reports);
        self.metrics.clear();
        self.metrics.extend(players.map(|(slot, player)| {
            let latency = cx.connections.link(player.connection).and_then(|it| latency(it, rate));
            PlayerMetrics::new(slot, latency.unwrap_or_default(), logic_rate_hz)
        }));
    }

    fn advise(&self, cx: &mut Context, rules: &Rules, roster: &mut Roster, decision: Decision) {
        let Decision { run_ahead_frames, rate, .. } = decision;
        let has_own_delay = rules.per_player_delay || rules.substitutes();
        let reserve = (run_ahead_frames * rules.run_ahead_slack_percent).div_ceil(100);
        let mut longest_hold = rate
            .frames_in(grouping_interval(run_ahead_frames, rate))
            .min(rate.frames_in(MAX_GROUP).saturating_sub(1));
        if rules.substitutes() {
            longest_hold = longest_hold.min(rules.input_substitution_grace_frames / 4);
        }

        let mut shortest_hold = u32::MAX;
        for own in &self.metrics {
            let Some(player) = roster.get_mut(own.slot).and_then(|seat| seat.player.as_mut())
            else {
                continue;
            };
            let others = self
                .metrics
                .iter()
                .filter(|other| other.slot != own.slot)
                .map(|other| other.latency);
            let mut path = (own.latency + others.max().unwrap_or(own.latency)) / 2;
            if has_own_delay {
                path = path.max(own.latency);
            }
            // The half period that stays in the path is the room that players' phases need.
            let spare = run_ahead_frames
                .saturating_sub(reserve + rate.frames_covering(path.saturating_sub(rate.period())));
            let may_hold = !rules.per_player_delay
                && cx
                    .connections
                    .link(player.connection)
                    .map(loss_percent)
                    .is_some_and(|loss| loss < UNGROUPED_LOSS_PERCENT);
            let hold_frames = if may_hold { spare.min(longest_hold) } else { 0 };
            shortest_hold = shortest_hold.min(hold_frames);

            let needed =
                if has_own_delay { self.governor.run_ahead_for(own.latency, rate) } else { 0 };
            player.advisor.advise(cx, player.connection, needed, hold_frames);
        }
        for connection in roster.connections() {
            if let Some(connection) = cx.connections.get_mut(connection) {
                connection.link.set_pace(rate.period() * 3 / 2 + rate.duration_of(shortest_hold));
            }
        }
    }

    fn announce(
        &mut self,
        cx: &mut Context,
        roster: &Roster,
        spectators: impl Iterator<Item = ConnectionId>,
        decision: Decision,
        frame: Frame,
    ) {
        let id = self.commands.back().map_or(CommandId::default(), |last| last.id + 1);
        let [for_others, for_slowest] = decision.commands(id, frame);
        let slowest = roster.get(decision.slowest).and_then(|seat| seat.connection());
        let others = roster.connections().filter(|&connection| Some(connection) != slowest);
        cx.connections.queue(others.chain(spectators), &ToClient::RunAhead { command: for_others });
        cx.connections.queue(slowest, &ToClient::RunAhead { command: for_slowest });

        if self.commands.len() == KEPT_COMMANDS {
            self.commands.pop_front();
        }
        self.commands.push_back(for_others);
    }
}

/// The round trip plus one period, plus the mean wait to be sent. Any longer hold comes out of spare
/// cushion, so it cannot raise the run-ahead, and with it the hold.
fn latency(link: &Link, rate: Rate) -> Option<Duration> {
    // What a lost datagram held comes with the next one.
    let resend =
        if loss_percent(link) >= COVERED_LOSS_PERCENT { rate.period() } else { Duration::ZERO };
    Some(link.round_trip().high()? + rate.period() * 3 / 2 + resend)
}
