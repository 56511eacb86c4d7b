//! A running match: takes inputs on the clock, substitutes late ones, and tunes the delays.

use std::time::Duration;

use lockstep_core::run_ahead::RunAheadCommand;
use lockstep_core::{Anchor, Slot, Status, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::wire::ToClient;
use lockstep_proto::{Pacing, Refusal, Rules};

use super::audience::Audience;
use super::clock;
use super::feed::Feed;
use super::roster::Roster;
use super::router::Router;
use super::standings::Standings;
use super::substitution::Substitution;
use crate::context::Context;

const TUNING_INTERVAL: Duration = Duration::from_millis(200);
const STANDINGS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Play {
    clock: Anchor,
    /// How many there were at the last poll.
    seats: usize,
    substitution: Option<Substitution>,
    /// Under run-ahead only.
    router: Option<Router>,
    standings: Standings,
    next_tuning: Time,
    next_standings: Time,
}

impl Play {
    /// Starts the clock. Nobody is substituted before `calm_until`.
    pub(super) fn new(
        cx: &Context,
        rules: &Rules,
        clock: Anchor,
        calm_until: Time,
        run_ahead: Vec<RunAheadCommand>,
    ) -> Self {
        Self {
            clock,
            seats: 0,
            substitution: rules.substitutes().then(|| Substitution::new(cx.now, calm_until, rules)),
            router: (rules.pacing == Pacing::RunAhead)
                .then(|| Router::new(rules, clock.at, run_ahead.into())),
            standings: Standings::new(rules.players()),
            next_tuning: cx.now,
            next_standings: clock.at + STANDINGS_INTERVAL,
        }
    }

    /// Tells a member what it needs to play along.
    pub(super) fn greet(&self, cx: &mut Context, connection: ConnectionId) {
        if let Some(router) = &self.router {
            router.greet(cx, connection);
        }
        cx.connections.tell(connection, &ToClient::Clock { anchor: self.clock });
    }

    pub(super) fn hear_player(&mut self, now: Time, rules: &Rules) {
        if let Some(substitution) = &mut self.substitution {
            substitution.hear(now, rules);
        }
    }

    pub(super) fn receive_inputs(
        &mut self,
        cx: &mut Context,
        rules: &Rules,
        roster: &mut Roster,
        feed: &mut Feed,
        name: Slot,
        batch: &[u8],
    ) -> Result<(), Refusal> {
        let Some(seat) = roster.get_mut(name) else { return Ok(()) };
        let Some(player) = &mut seat.player else { return Ok(()) };
        let (limit, end) =
            (clock::stamp_limit(cx, self.clock, rules, feed.history()), player.inlet.end());
        player.inlet.receive(batch, limit, rules, feed)?;
        if player.inlet.end() > end {
            seat.last_active = cx.now;
        }

        if self.router.is_none() {
            player.advisor.observe(
                cx.now,
                player.inlet.end() - 1 - player.delay_frames,
                self.clock,
                rules,
            );
            self.move_clock_if_stalled(cx, rules, roster, feed);
        }
        feed.limit_batch(cx, roster);
        Ok(())
    }

    /// Acts on released seats, writes the substitutes that are due, and returns when to look again.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context,
        rules: &Rules,
        roster: &Roster,
        feed: &mut Feed,
    ) -> Time {
        let seats = roster.seats().len();
        if std::mem::replace(&mut self.seats, seats) > seats && self.router.is_none() {
            self.move_clock_if_stalled(cx, rules, roster, feed);
        }
        self.substitution
            .as_mut()
            .map_or(Time::NEVER, |it| it.poll(cx, self.clock, rules, roster, feed))
    }

    pub(super) fn tick(
        &mut self,
        cx: &mut Context,
        rules: &Rules,
        roster: &mut Roster,
        feed: &mut Feed,
        audience: &Audience,
    ) {
        if cx.now >= self.next_tuning {
            self.next_tuning = cx.now + TUNING_INTERVAL;
            match &mut self.router {
                Some(router) => router.govern(cx, rules, roster, feed, audience.connections()),
                None => advise_on_the_clock(cx, rules, roster, feed),
            }
        }
        self.standings.sample(roster, feed.history());
        if cx.now >= self.next_standings {
            self.next_standings = cx.now + STANDINGS_INTERVAL;
            self.standings.announce(
                cx,
                roster,
                feed.history(),
                self.router.as_ref().and_then(Router::slowed_by),
                roster.connections().chain(audience.connections()),
            );
        }
    }

    /// The new anchor must go out before whatever ends the stall: an input, or a seat's release.
    fn move_clock_if_stalled(
        &mut self,
        cx: &mut Context,
        rules: &Rules,
        roster: &Roster,
        feed: &Feed,
    ) {
        if let Some(anchor) =
            clock::slipped(cx, self.clock, rules.sim_rate_hz, roster, feed.history())
        {
            self.clock = anchor;
            cx.connections.announce(roster.connections(), &ToClient::Clock { anchor });
        }
    }
}

fn advise_on_the_clock(cx: &mut Context, rules: &Rules, roster: &mut Roster, feed: &Feed) {
    let max = cx.config.session.max_input_delay_frames.into();
    for seat in roster.seats_mut() {
        let is_substituted = seat.track(feed.history()).last().status() == Status::Substituted;
        if let Some(player) = &mut seat.player {
            let needed = player.advisor.needed_on_the_clock(rules, is_substituted).min(max);
            player.advisor.advise(cx, player.connection, needed, 0);
        }
    }
}
