//! The parts that a match has only while it is played: they take the players' inputs, substitute the
//! late ones, and keep the pace.

use std::time::Duration;

use lockstep_core::{Anchor, Frame, Slot, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::wire::ToClient;
use lockstep_proto::{DirectiveLog, Refusal};

use super::current_match::{InPlay, Match};
use super::inputs::{Substitution, Validator};
use super::pacing::{Health, Pace};
use super::seats::{PerPlayer, Roster, Seat};
use crate::context::Context;
use crate::outbox::Outbox;

const TUNING_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(super) struct Play {
    validators: PerPlayer<Validator>,
    /// None if the match waits for late players.
    substitution: Option<Substitution>,
    pace: Pace,
    health: Health,
    next_tuning: Time,
    /// How many seats there were at the last poll.
    seats: usize,
}

impl Play {
    /// Starts the clock at `start`. Nobody is substituted before `respite_until`.
    pub(super) fn new(cx: &Context, current: &Match, start: Anchor, respite_until: Time) -> Self {
        let (config, rules) = (&cx.config.session, current.rules());
        let substitution =
            || Substitution::new(cx.now, respite_until, rules, config.max_substitutions_per_tick);
        Self {
            validators: PerPlayer::new(rules.players()),
            substitution: rules.substitutes().then(substitution),
            pace: Pace::new(config, rules, start, current.directives()),
            health: Health::new(start.at, rules.players()),
            next_tuning: cx.now,
            seats: 0,
        }
    }

    /// Tells a member what it needs to play along: the directives so far, and the clock.
    pub(super) fn greet(&self, out: &mut impl Outbox, to: ConnectionId, directives: &DirectiveLog) {
        for directive in directives.iter() {
            out.queue([to], &directive.to_message());
        }
        out.tell(to, &ToClient::Clock { anchor: self.pace.clock() });
    }

    /// A datagram has come from a player.
    pub(super) fn hear_player(&mut self, now: Time) {
        if let Some(substitution) = &mut self.substitution {
            substitution.hear(now);
        }
    }

    /// A player starts its stream of inputs at `frame`.
    pub(super) fn seek(
        &mut self,
        roster: &Roster,
        current: &Match,
        seat: Slot,
        frame: Frame,
    ) -> Result<(), Refusal> {
        let Some(Seat { player: Some(player), slots, .. }) = roster.seat(seat) else {
            return Ok(());
        };
        let new = || Validator::new(*slots, current.rules());
        self.validators.get_or_insert_with(player, new).seek(frame, current.history())
    }

    /// Takes a player's batch, and returns whether it had any new frame.
    pub(super) fn receive_inputs(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        InPlay { rules, publisher, players, .. }: InPlay<'_>,
        seat: Slot,
        batch: &[u8],
    ) -> Result<bool, Refusal> {
        let Some(Seat { player: Some(player), slots, .. }) = roster.seat(seat) else {
            return Ok(false);
        };
        let validator =
            self.validators.get_or_insert_with(player, || Validator::new(*slots, rules));
        let before = validator.end();
        let limit = self.pace.stamp_limit(now, rules, publisher.history());
        validator.receive(batch, limit, rules, publisher)?;

        // In this order, a stall of the whole match is not taken for the time that inputs need.
        self.pace.note_progress(now, out, roster, publisher.history());
        self.pace.note_inputs(now, player, validator.end());
        players.limit_batch(out, roster, publisher);
        Ok(validator.end() > before)
    }

    /// A player has said that it leaves. Call this while it still has its seat.
    pub(super) fn take_leave(&mut self, roster: &Roster, parts: InPlay<'_>, seat: Slot) {
        if let Some(validator) = roster.player(seat).and_then(|it| self.validators.get_mut(it)) {
            validator.publish_late_commands(parts.publisher);
        }
    }

    /// Publishes the substitutes that are due, and returns when to look again.
    pub(super) fn poll(&mut self, cx: &mut Context, roster: &Roster, parts: InPlay<'_>) -> Time {
        let (now, out, publisher) = (cx.now, &mut cx.connections, parts.publisher);
        // A seat that has been released may be the one that everyone was waiting for.
        if roster.seats().len() < self.seats {
            self.pace.note_progress(now, out, roster, publisher.history());
        }
        self.seats = roster.seats().len();
        let Some(substitution) = &mut self.substitution else { return Time::NEVER };
        let count = &mut cx.stats.substituted_frames;
        substitution.poll(now, out, &self.pace, roster, publisher, count)
    }

    /// Tunes the delays, and reports on the players, when it is time to.
    pub(super) fn tick(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        parts: InPlay<'_>,
    ) {
        let history = parts.publisher.history();
        if now >= self.next_tuning {
            self.next_tuning = now + TUNING_INTERVAL;
            let max_hold = self.pace.tune(now, out, parts.rules, roster, history, parts.directives);
            if let Some(max_hold) = max_hold {
                parts.players.set_max_hold(max_hold);
            }
        }
        self.health.tick(now, out, roster, history, self.pace.slowed_by());
    }
}
